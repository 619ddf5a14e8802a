"""A converted training step against one written directly in MindSpore: time, and memory over 1,000 steps."""

import resource
import statistics
import sys
import time
import types
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.experimental import optim

from transform import convert_source

PYTORCH = """
import torch
import torch.nn.functional as F
from torch import nn

def cnn():
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.Flatten(), nn.Linear(32 * 8 * 8, 10),
    )

def transformer():
    layers = [nn.TransformerEncoderLayer(64, 4, 128, 0.0, batch_first=True) for _ in range(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16 * 64, 10))

def make_optimizer(model):
    return torch.optim.AdamW(model.parameters(), 1e-3)

def train(model, optimizer, batches):
    for x, y in batches:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        loss.item()
"""


def native_cnn() -> nn.Cell:
    def block(inputs: int, outputs: int) -> list[nn.Cell]:
        return [
            nn.Conv2d(inputs, outputs, 3, pad_mode="pad", padding=1, has_bias=True),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
        ]

    return nn.SequentialCell(*block(3, 16), nn.MaxPool2d(2, 2), *block(16, 32), nn.Flatten(), nn.Dense(32 * 8 * 8, 10))


def native_transformer() -> nn.Cell:
    layers = [nn.TransformerEncoderLayer(64, 4, 128, 0.0, batch_first=True) for _ in range(2)]
    return nn.SequentialCell(*layers, nn.Flatten(), nn.Dense(16 * 64, 10))


def native_training(model: nn.Cell) -> Callable[[Any], None]:
    optimizer = optim.AdamW(model.set_train().trainable_params(), 1e-3)
    gradients = ms.value_and_grad(lambda x, y: ops.cross_entropy(model(x), y), None, optimizer.parameters)

    def train(batches: Any) -> None:
        for x, y in batches:
            loss, grads = gradients(x, y)
            optimizer(grads)
            loss.item()

    return train


def converted_program() -> dict[str, Any]:
    conversion = convert_source(PYTORCH)
    support = sys.modules["ms_support"] = types.ModuleType("ms_support")
    exec(conversion.support, vars(support))
    names: dict[str, Any] = {"__name__": "program"}
    exec(conversion.code, names)
    return names


def seconds(train: Callable[..., None], *arguments: Any) -> float:
    start = time.process_time()
    train(*arguments)
    return time.process_time() - start


def main() -> None:
    # Threads that wait for each other spin, and would count as work.
    ms.runtime.launch_blocking()
    ms.runtime.dispatch_threads_num(1)
    ms.device_context.cpu.op_tuning.threads_num(1)
    program, random = converted_program(), np.random.default_rng(0)
    for name, native, shape in (
        ("cnn", native_cnn, (16, 3, 16, 16)),
        ("transformer", native_transformer, (16, 16, 64)),
    ):
        batches = [(ms.tensor(random.normal(size=shape), ms.float32), ms.tensor(random.integers(10, size=16)))] * 20
        model, by_hand = program[name](), native_training(native())
        converted = (program["train"], model, program["make_optimizer"](model), batches)
        ratios = [seconds(*converted) / seconds(by_hand, batches) for _ in range(8)][1:]
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for _ in range(50):
            seconds(*converted)
        growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
        print(
            f"{name}: CPU time ratio {statistics.median(ratios):.2f}; memory grew {growth:.0f} MB over 1,000 steps",
            flush=True,
        )


if __name__ == "__main__":
    main()
