"""Runs one side of a trial. Only a worker imports this module."""

import linecache
import os
import sys
import traceback
import zlib
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from transform.harness.frameworks import adapter_for
from transform.harness.frameworks.base import Framework
from transform.verify.rules.trials import (
    ENTRY_POINT,
    FRAMEWORK_VARIABLE,
    Array,
    Drawn,
    Job,
    Named,
    Observation,
    Opaque,
    Record,
)

#: Pairs of a float tensor of the result and the NumPy array that weighs it in the loss.
Terms = list[tuple[Any, Any]]

FRAMEWORK: Framework = adapter_for(os.environ[FRAMEWORK_VARIABLE])
FRAMEWORK.configure()


def observe(job: Job) -> Observation:
    return _ExampleRun(FRAMEWORK, job).observe()


def _normal(name: str, shape: tuple[int, ...]) -> Any:
    return np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape).astype(np.float32)


@cache
def _fixtures() -> dict[str, Array]:
    shapes = {"x": (3, 4), "y": (3, 4), "v": (4,), "seq": (2, 4, 6), "img": (2, 4, 6, 6), "vol": (2, 4, 4, 4, 4)}
    values = {name: _normal(name, shape) for name, shape in shapes.items()} | {
        "p": 1 / (1 + np.exp(-_normal("p", (3, 4)))),
        "sq": _normal("sq", (4, 4)) / 2 + 3 * np.eye(4, dtype=np.float32),
        "mask": np.array([[1, 0, 0, 1], [0, 1, 0, 0], [1, 1, 0, 1]], bool),
        "ints": np.array([[0, 2, 1, 2], [1, 0, 2, 0], [2, 1, 0, 1]], np.int64),
        "labels": np.array([2, 0, 1], np.int64),
    }
    return {name: Array(str(array.dtype), array) for name, array in values.items()}


@lru_cache(maxsize=256)
def _compiled(source: str, file: str) -> CodeType:
    return compile(source, file, "exec", dont_inherit=True)


def _load(name: str, source: str, **names: object) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    module.__dict__.update(names, __file__=f"{name}.py")
    linecache.cache[f"{name}.py"] = (len(source), None, source.splitlines(keepends=True), f"{name}.py")
    exec(_compiled(source, f"{name}.py"), module.__dict__)
    return module


class _ExampleRun:
    """One call of `example` on one framework."""

    def __init__(self, framework: Framework, job: Job) -> None:
        self.framework = framework
        self.job = job
        self.inputs = {name: array or _fixtures()[name] for name, array in job.inputs.items()}
        self.lazy = set(job.lazy)
        self.layers: list[Any] = []
        self.data: list[Array] = []
        self.weights: dict[str, Any] = {}
        self.terms: Terms = []
        self.seen: dict[str, Any] = {}

    def observe(self) -> Observation:
        self.framework.reset()
        self.framework.seed(0)
        np.random.seed(0)
        try:
            if self.job.gradients:
                self._call_with_gradients()
            else:
                self._call({})
        except BaseException as error:
            return _failure(error)
        return Observation(self.seen, tuple(self.data), frozenset(self.lazy), bool(self.terms))

    def _call_with_gradients(self) -> None:
        floats = {name: array for name, array in self.inputs.items() if "float" in array.dtype}
        arrays = {name: array for name, array in floats.items() if name not in self.job.constants}
        arrays |= {f"data #{number}": array for number, array in enumerate(self.job.data, 1)}
        weights: list[Any] = []

        def losses(*leaves: Any) -> list[Any]:
            self._call(dict(zip(arrays, map(self.framework.copy, leaves), strict=True)))
            weights.extend(self.weights.values())
            return [self.framework.weighted_sum(output, factors) for output, factors in self.terms]

        found = self.framework.gradients(losses, [self._tensor(array) for array in arrays.values()], weights)
        self.seen["gradient"] = dict(zip((*arrays, *self.weights), map(self._array, found), strict=True))

    def _tensor(self, array: Array) -> Any:
        return self.framework.cast(self.framework.tensor(array.values), array.dtype)

    def _array(self, tensor: Any) -> Array:
        return Array(str(self.framework.dtype_name(tensor.dtype)), self.framework.plain_array(tensor))

    def _call(self, given: Mapping[str, Any]) -> None:
        tensors = {name: self._tensor(array) for name, array in self.inputs.items()} | dict(given)

        def data(*shape: int) -> Any:
            name = f"data #{len(self.data) + 1}"
            self.data.append(Array("float32", _normal(name, shape)))
            if name not in tensors:
                tensors[name] = self._tensor(self.data[-1])
            return tensors[name]

        if self.job.support is not None:
            _load("ms_support", self.job.support)
        helpers = {"data": data, "seeded": data, "run": self._run, "drawn": Drawn, "hide": _hide}
        if self.job.compiles == "example":
            helpers["data"] = helpers["seeded"] = self.framework.at_compile_time(data)
        example = getattr(_load("example", self.job.source, **helpers), ENTRY_POINT)
        if self.job.compiles == "example":
            example = self.framework.compiled(example)
        result = example(*(tensors[name] for name in self.inputs))
        self.seen = {"result": self._freeze(result, self.terms)}
        # Random initialisers are judged by drawn(), so an input that is passed to it is not compared again.
        self.seen["input"] = {
            name: self._array(tensor) for name, tensor in tensors.items() if not _is_drawn(tensor, result)
        }
        self.seen["state_dict of layer"] = [self._freeze(self.framework.state(layer), []) for layer in self.layers]

    def _run(self, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not any(layer is known for known in self.layers):
            number = len(self.layers)
            self.layers.append(layer)
            if any(map(self.framework.is_lazy, self.framework.state(layer).values())):
                self.lazy.add(number)
            if number in self.lazy:
                layer(*args, **kwargs)
            self._seed(layer, number)
        return (self.framework.compiled(layer) if self.job.compiles else layer)(*args, **kwargs)

    def _seed(self, layer: Any, number: int) -> None:
        for key, tensor in sorted(self.framework.state(layer).items()):
            old = self._array(tensor)
            is_weight = isinstance(tensor, self.framework.parameter_class) and tensor.requires_grad
            # A buffer that the example passed in, such as a loss's class weights, keeps its values.
            given = (*self.inputs.values(), *self.data)
            is_given = not is_weight and any(np.array_equal(old.values, array.values) for array in given)
            if "float" in old.dtype and old.values.size and not is_given:
                values = _normal(f"{number} {key}", old.values.shape) / 2
                values = abs(values) + 0.5 if key.endswith("var") else values
                new = Array(old.dtype, np.asarray(values, old.values.dtype))
                self.framework.overwrite(tensor, self._tensor(new))
                if is_weight and all(tensor is not known for known in self.weights.values()):
                    self.weights[f"{key} of layer {number}"] = tensor

    def _freeze(self, value: Any, terms: Terms) -> Any:
        """A copy of a result without the framework's classes. Its float tensors are added to `terms`."""
        if isinstance(value, self.framework.tensor_class):
            array = self._array(value)
            if array.values.dtype.kind in "fc" and array.values.size:
                factor = _normal(f"output {len(terms)}", array.values.shape)
                if array.values.dtype.kind == "c":
                    factor = factor + 1j * _normal("imaginary", factor.shape)
                terms.append((value, np.asarray(factor)))
            return array
        if isinstance(value, self.framework.layer_class):
            shapes = {key: tuple(tensor.shape) for key, tensor in self.framework.state(value).items()}
            return {"training": value.training, "shapes of the state_dict": shapes}
        if dtype := self.framework.dtype_name(value):
            return Named("dtype", dtype)
        if self.framework.is_device(value):
            return Named("device", str(value))
        match value:
            case Drawn(tensor):
                return Drawn(self._freeze(tensor, []))
            case np.ndarray():
                return Array(f"NumPy {value.dtype}", value.copy())
            case np.generic():
                return value.item()
            case None | bool() | bytes() | complex() | range() | slice():
                return value
            case int() | float() | str():
                return next(plain for plain in (int, float, str) if isinstance(value, plain))(value)
            case np.dtype():
                return Named("NumPy dtype", value.name)
            case tuple() if not self.job.field_names:
                return tuple(self._freeze(item, terms) for item in value)
            case tuple() if fields := getattr(value, "_fields", None) or getattr(value, "__match_args__", None):
                return Record({name: self._freeze(item, terms) for name, item in zip(fields, value, strict=False)})
            case tuple():
                return tuple(self._freeze(item, terms) for item in value)
            case Mapping():
                return {key: self._freeze(item, terms) for key, item in value.items()}
            case set() | frozenset():
                return frozenset(value)
            case list() | Iterator():
                return [self._freeze(item, terms) for item in value]
        return Opaque(type(value).__name__)


def _hide(value: Any) -> Any:
    return value


def _is_drawn(tensor: Any, result: Any) -> bool:
    if isinstance(result, Drawn):
        return result.tensor is tensor
    return isinstance(result, list | tuple) and any(_is_drawn(tensor, item) for item in result)


def _failure(error: BaseException) -> Observation:
    frames = traceback.extract_tb(error.__traceback__)
    files = {frame.filename for frame in frames}
    is_in_example = "example.py" in files
    is_in_backward = any(frame.name == "backward" for frame in frames)
    is_refusal = is_in_example and "ms_support.py" not in files and isinstance(error, TypeError | ValueError)
    return Observation(error=_describe(error), is_examples_error=is_in_example or is_in_backward, is_refusal=is_refusal)


def _describe(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).partition("- C++ Call Stack")[0].splitlines() if line.strip(" -")]
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "ms_support.py"]
    place = f" (in {frames[-1].name}: {frames[-1].line})" if frames else ""
    return f"{type(error).__name__}: {' '.join(lines)[:300]}{place}"
