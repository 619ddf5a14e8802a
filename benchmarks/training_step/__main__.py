"""Prints ratios of wall times. `taskset -c 0` gives those for one core."""

import importlib
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from transform import convert_tree

STEPS, ROUNDS = 5, 7


def batch_for(name: str) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    if name == "resnet":
        return random.standard_normal((16, 3, 32, 32), np.float32), random.integers(100, size=16)
    return random.integers(100, size=(8, 64)), random.integers(100, size=(8, 64))


def median_seconds(runs: dict[str, tuple[Callable[[Any], float], Any]]) -> dict[str, float]:
    """They take turns, so that all meet the same machine. The first round warms up."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(ROUNDS + 1):
        for name, (train, batch) in runs.items():
            time.sleep(0.2)  # the threads of the last one spin on
            start = time.perf_counter()
            train([batch] * STEPS)
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(found[1:]) for name, found in times.items()}


def jitted(port: Any, name: str) -> Callable[[Any], float]:
    import mindspore as ms

    model, optimizer, _ = port.trainer(name)
    loss_of = port.loss_of

    def forward(x: Any, y: Any) -> Any:
        return loss_of(model(x), y)

    with_gradients = ms.value_and_grad(forward, None, optimizer.parameters)

    @ms.jit
    def step(x: Any, y: Any) -> Any:
        loss, gradients = with_gradients(x, y)
        optimizer(gradients)
        return loss

    return lambda batches: [step(x, y) for x, y in batches][-1].item()


def main(folder: str) -> None:
    convert_tree(shutil.copy(Path(__file__).with_name("original.py"), folder), in_place=True)
    sys.path.insert(0, folder)
    port = importlib.import_module("original")  # first, since its helpers set MindSpore up for the CPU
    import mindspore as ms
    import torch

    from benchmarks.training_step import by_hand, original

    for name in sys.argv[1:] or ("resnet", "gpt", "lstm"):
        ours, theirs = [*map(ms.Tensor, batch_for(name))], [*map(torch.from_numpy, batch_for(name))]
        runs = {"converted": (port.trainer(name)[2], ours), "jitted": (jitted(port, name), ours)}
        runs |= {"by hand": (by_hand.trainer(name), ours), "PyTorch": (original.trainer(name)[2], theirs)}
        seconds = median_seconds(runs)
        for kind in ("converted", "jitted"):
            ratios = (f"{seconds[kind] / seconds[other]:.2f} times {other}" for other in ("by hand", "PyTorch"))
            print(f"{name}, {kind}: {1000 * seconds[kind] / STEPS:.0f} ms a step;", ", ".join(ratios), flush=True)


with tempfile.TemporaryDirectory() as scratch:
    main(scratch)
