"""Run a small program as it is on PyTorch, and converted on MindSpore where PyTorch is absent."""

import contextlib
import linecache
import sys
import textwrap
import types
from dataclasses import dataclass

import numpy as np

from tests.helpers.converting import IMPORTS, converted
from tests.helpers.isolation import HAS_TORCH, without_torch
from transform.harness.frameworks import adapter_for

X = np.array([[-1.5, 0.5, 2.0, -0.25], [1.0, -2.0, 0.75, 3.0], [0.1, -0.6, -1.2, 0.9]], np.float32)


@dataclass
class Tensor:
    """A tensor of either framework."""

    dtype: str
    values: np.ndarray


def assert_same(source, imports=IMPORTS, gradient=False, tolerance=None, **options):
    """The program's `main(x)` gives the same in both frameworks, with no mark. Gives the converted code.

    `main` gives tensors, arrays and plain values, in lists, tuples and dicts. With `gradient`, it gives one tensor.
    A `tolerance` is a share of each tensor's largest value.
    """
    adapter_for("torch").reset()
    with _module("original", imports + textwrap.dedent(source)) as original:
        want = _run_main(adapter_for("torch"), original.main, gradient)
    result = converted(source, imports, **options)
    assert not result.diagnostics
    _compare(_run_converted_main(result.code, result.support, gradient), want, tolerance)
    return result.code


@contextlib.contextmanager
def loaded(code, support):
    """A converted module, such as `loaded(result.code, result.support)`."""
    assert not HAS_TORCH, "converted code runs in a function that is decorated with @without_torch"
    with _module("ms_support", support), _module("converted", code) as module:
        yield module


@without_torch
def value_of(expression, code, support):
    """A plain value from a converted module."""
    with loaded(code, support) as module:
        return eval(expression, vars(module))


@contextlib.contextmanager
def _module(name, source):
    file = f"{name}.py"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)  # for tracebacks
    module = sys.modules[name] = types.ModuleType(name)
    try:
        exec(compile(source, file, "exec"), vars(module))
        yield module
    finally:
        del sys.modules[name]


@without_torch
def _run_converted_main(code, support, gradient):
    with loaded(code, support) as module:
        return _run_main(adapter_for("mindspore"), module.main, gradient)


def _run_main(framework, main, gradient):
    found = {"result": _plain(framework, main(framework.tensor(X)))}

    def losses(x):
        loss = (main(x * 1) * framework.tensor(X + 3)).sum()
        found["loss"] = _plain(framework, loss)
        return [loss]

    if gradient:
        found["gradient"] = _plain(framework, framework.gradients(losses, [framework.tensor(X)], []))
    return found


def _plain(framework, value):
    if isinstance(value, framework.tensor_class):
        return Tensor(framework.dtype_name(value.dtype), framework.plain_array(value))
    if isinstance(value, list | tuple):
        return [_plain(framework, part) for part in value]
    if isinstance(value, dict):
        return {key: _plain(framework, part) for key, part in value.items()}
    return framework.dtype_name(value) or value


def _compare(got, want, tolerance, place=""):
    if isinstance(want, Tensor | list | dict):
        assert type(got) is type(want), place
    if isinstance(want, Tensor):
        assert (got.dtype, got.values.shape) == (want.dtype, want.values.shape), place
        _compare(got.values, want.values, tolerance, place)
    elif isinstance(want, np.ndarray):
        room = tolerance * np.abs(want).max(initial=0) if tolerance else 0
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=max(room, 1e-5), err_msg=place)
    elif isinstance(want, list):
        assert len(got) == len(want), place
        _compare(dict(enumerate(got)), dict(enumerate(want)), tolerance, place)
    elif isinstance(want, dict):
        assert got.keys() == want.keys(), place
        for key in want:
            _compare(got[key], want[key], tolerance, f"{place}[{key!r}]")
    else:
        assert got == want, place
