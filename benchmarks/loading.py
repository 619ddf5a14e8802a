"""How much faster two workers load a CPU-heavy dataset than none, in a converted program. Needs two idle cores."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.without_torch import python_without_torch
from transform import convert_tree

PROGRAM = """
import multiprocessing
import time
import torch


def work(place):
    return float(sum(n * n % 7 for n in range(300_000)))


class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 256

    def __getitem__(self, place):
        return torch.full((3, 32, 32), work(place))


def seconds(workers):
    start = time.perf_counter()
    for batch in torch.utils.data.DataLoader(Slow(), 8, num_workers=workers):
        float(batch.sum())
    return time.perf_counter() - start


def bare_seconds(processes):
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        start = time.perf_counter()
        pool.map(work, range(256))
        return time.perf_counter() - start


print(f"this machine, one bare process / two: {bare_seconds(1) / bare_seconds(2):.2f}")
none, two = seconds(0), seconds(2)
print(f"no workers / two: {none:.2f} s / {two:.2f} s = {none / two:.2f} (goal: at least 1.6)")
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "load.py")
        script.write_text(PROGRAM)
        convert_tree(folder, in_place=True)
        subprocess.run([python_without_torch(), script], check=True)


if __name__ == "__main__":
    main()
