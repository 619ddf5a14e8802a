"""One case under the dry run, where every value is zero. It runs where PyTorch is absent."""

import importlib
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path

import mindspore as ms

from benchmarks.yardstick.forking import run_each
from benchmarks.yardstick.stages import SECONDS_PER_CASE, call, tensors


def _dry_run(item: tuple[Path, Path]) -> Iterator[None]:
    converted, answers = item
    expected = pickle.loads(answers.read_bytes())
    sys.path.insert(0, str(converted))
    ms.set_device("Ascend")
    cell = importlib.import_module(answers.stem).build()
    cell.set_train(False)

    def outputs() -> list[ms.Tensor]:
        return [one for one in call(cell, tensors(expected["inputs"])) if isinstance(one, ms.Tensor)]

    pairs = zip(expected["outputs"], expected["is tensor"], strict=True)
    shapes = [one.asnumpy().shape for one in outputs()]
    if shapes != [tuple(want.shape) for want, is_tensor in pairs if is_tensor]:
        raise ValueError("other shapes")
    if expected["gradients"] and (weights := cell.trainable_params()):
        gradients = ms.grad(lambda: sum(one.sum() for one in outputs() if one.is_floating_point()), None, weights)()
        for gradient in gradients:
            gradient.asnumpy()  # waits for its kernel
    yield None


def check_all(converted: Path, answers: list[Path], jobs: int) -> dict[str, str | None]:
    """What stops each case."""
    ends = run_each(_dry_run, [(converted, path) for path in answers], jobs, SECONDS_PER_CASE)
    return {path.stem: results[-1] if results else "exited early" for (_, path), results in ends}
