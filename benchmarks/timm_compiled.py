"""The side of `timm_models --compiled` that runs on MindSpore. Only a worker that has no PyTorch imports this."""

import functools
import gc
import importlib
from collections.abc import Iterator
from typing import Any

import mindspore as ms
import numpy as np

from benchmarks.yardstick.criteria import difference, leaves
from benchmarks.yardstick.forking import run_each
from benchmarks.yardstick.stages import arrays, jitted, require_none
from transform.harness.frameworks.for_mindspore import use_one_thread

SECONDS_PER_MODEL = 600


def _stages(item: tuple[str, str]) -> Iterator[None]:
    """Yields once when the model has run eagerly, once under `ms.jit`, and once as reloaded MindIR."""
    name, shape = item
    random = np.random.default_rng(0)
    ms.set_seed(0)
    model = importlib.import_module("port").timm.create_model(name).set_train(False)
    for weight in model.trainable_params():
        if np.abs(weight.asnumpy()).max() < 1e-3:  # a scale that starts near zero would hide its whole block
            weight.set_data(ms.Tensor(random.uniform(0.05, 0.15, weight.shape), weight.dtype))
    images, others = (ms.Tensor(random.standard_normal([*map(int, shape.split("x"))], np.float32)) for _ in range(2))
    want = arrays(leaves(model(images)))
    if not all(np.isfinite(part).all() for part in want):
        raise ArithmeticError("the outputs are not finite, so they prove nothing")
    yield
    require_none(difference(arrays(jitted(model, (images,), {})), want))
    yield
    ms.export(model, others, file_name=name, file_format="MINDIR")
    reloaded = ms.nn.GraphCell(ms.load(f"{name}.mindir"))
    require_none(difference(arrays(leaves(reloaded(images))), want))
    yield


@functools.cache
def _prepare() -> None:
    use_one_thread()
    gc.freeze()


def compile_model(name: str, shape: str) -> list[Any]:
    """None for each stage that it passed, and then what stopped it."""
    _prepare()
    [(_, results)] = run_each(_stages, [(name, shape)], 1, SECONDS_PER_MODEL)
    return results
