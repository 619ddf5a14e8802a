"""The time and memory of `verify --run`, and of running the same script plainly on each side."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import transform
from benchmarks.without_torch import python_without_torch

#: Sets MindSpore up as `verify` does. Its threads would otherwise spin, and flatter the ratio.
_START_PORT = """
import os, runpy, sys
import mindspore as ms
ms.runtime.launch_blocking()
ms.runtime.dispatch_threads_num(1)
ms.device_context.cpu.op_tuning.threads_num(1)
del sys.argv[0]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""
_SCRIPT = """
import sys
import torch
from torch import nn

model = nn.Sequential({layers})
optimizer = torch.optim.AdamW(model.parameters())
for step in range(int(sys.argv[1])):
    optimizer.zero_grad()
    loss = model(torch.randn({shape})).pow(2).mean()
    loss.backward()
    optimizer.step()
"""
_BLOCK = "nn.Conv2d({}, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()"
#: Its layers, the shape of a batch, and the numbers of steps.
MODELS = {
    "tiny": ("nn.Linear(8, 64), nn.Tanh(), nn.Dropout(0.1), nn.Linear(64, 2)", "32, 8", (10, 300)),
    "wide": ("nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1024)", "64, 1024", (10, 40)),
    "convolutions": (f"{_BLOCK.format(3)}, {_BLOCK.format(32)}, {_BLOCK.format(32)}", "16, 3, 32, 32", (10,)),
    "transformer": (
        "*(nn.TransformerEncoderLayer(128, 4, 512, batch_first=True) for _ in range(4))",
        "12, 64, 128",
        (10,),
    ),
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(name: str) -> Iterator[tuple[int, Cost, Cost]]:
    layers, shape, counts = MODELS[name]
    with tempfile.TemporaryDirectory() as scratch:
        original, port, python = Path(scratch, "original"), Path(scratch, "port"), python_without_torch()
        original.mkdir()
        (original / "train.py").write_text(_SCRIPT.format(layers=layers, shape=shape))
        transform.convert_tree(original, port)
        for steps in counts:
            first = _cost([sys.executable, original / "train.py", steps])
            second = _cost([python, "-c", _START_PORT, port / "train.py", steps])
            verify = [Path(sys.executable).with_name("mindport"), "verify", original, port, "--steps", steps]
            verified = _cost([*verify, "--run", f"train.py {steps}", "--mindspore-python", python])
            yield steps, Cost(first.seconds + second.seconds, max(first.megabytes, second.megabytes)), verified


def _cost(command: list[object]) -> Cost:
    """Of the process, and of those that it has waited for."""
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "GLOG_v": "4"}
    process = subprocess.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
