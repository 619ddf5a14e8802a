"""Runs a trial on both frameworks. Only the worker imports this module."""

import linecache
import sys
import traceback
import zlib
from collections.abc import Callable, Iterator, Mapping, Set
from functools import cache, lru_cache
from itertools import chain
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import torch

from transform.verify.differences import GRADIENTS, VALUES, Drawn, Named, Opaque, Record, differences
from transform.verify.frameworks import Framework, MindSpore, Terms, Torch
from transform.verify.trials import ENTRY_POINT, Array, Outcome, Trial

TORCH, MINDSPORE = Torch(), MindSpore()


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


class _Run:
    """One call of `example` on one framework."""

    def __init__(self, framework: Framework, trial: Trial, lazy: Set[int] = frozenset()) -> None:
        self.framework = framework
        self.trial = trial
        self.inputs = {name: array or _fixtures()[name] for name, array in trial.inputs.items()}
        #: The layers that get their weights at their first call. PyTorch's run finds out which they are.
        self.lazy = set(lazy)
        self.layers: list[Any] = []
        self.data: list[Array] = []
        self.weights: dict[str, Any] = {}
        #: The float tensors of the result, and the arrays that weigh them in the loss.
        self.terms: Terms = []
        self.seen: dict[str, Any] = {}

    def plain(self) -> "_Run":
        self.framework.reset()
        self._call({})
        return self

    def with_gradients(self, data: list[Array]) -> "_Run":
        floats = {name: array for name, array in self.inputs.items() if "float" in array.dtype}
        arrays = {name: array for name, array in floats.items() if name not in self.trial.constants}
        arrays |= {f"data #{number}": array for number, array in enumerate(data, 1)}
        weights: list[Any] = []

        def call(*leaves: Any) -> Terms:
            self._call(dict(zip(arrays, map(self.framework.copy, leaves), strict=True)))
            weights.extend(self.weights.values())
            return self.terms

        self.framework.reset()
        found = self.framework.gradients(call, [self.framework.tensor(array) for array in arrays.values()], weights)
        self.seen["gradient"] = dict(zip((*arrays, *self.weights), found, strict=True))
        return self

    def _call(self, given: Mapping[str, Any]) -> None:
        tensors = {name: self.framework.tensor(array) for name, array in self.inputs.items()} | dict(given)

        def data(*shape: int) -> Any:
            name = f"data #{len(self.data) + 1}"
            self.data.append(Array("float32", _normal(name, shape)))
            if name not in tensors:
                tensors[name] = self.framework.tensor(self.data[-1])
            return tensors[name]

        if self.framework is MINDSPORE:
            _load("ms_support", self.trial.support)
        source = self.trial.converted if self.framework is MINDSPORE else self.trial.original
        module = _load("example", source, data=data, seeded=data, run=self._run, drawn=Drawn, hide=lambda value: value)
        result = getattr(module, ENTRY_POINT)(*(tensors[name] for name in self.inputs))
        self.seen = {"result": self._freeze(result, self.terms)}
        # Random initialisers are judged by drawn(), so an input that is passed to it is not compared again.
        self.seen["input"] = {
            name: self.framework.array(tensor) for name, tensor in tensors.items() if not _is_drawn(tensor, result)
        }
        self.seen["state_dict of layer"] = [self._freeze(self.framework.state(layer), []) for layer in self.layers]

    def _run(self, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not any(layer is known for known in self.layers):
            number = len(self.layers)
            self.layers.append(layer)
            if self.framework is TORCH and any(map(torch.nn.parameter.is_lazy, TORCH.state(layer).values())):
                self.lazy.add(number)
            if number in self.lazy:
                layer(*args, **kwargs)
            self._seed(layer, number)
        return layer(*args, **kwargs)

    def _seed(self, layer: Any, number: int) -> None:
        for key, tensor in sorted(self.framework.state(layer).items()):
            old = self.framework.array(tensor)
            is_weight = isinstance(tensor, self.framework.parameter_class)
            # A buffer that the example passed in, such as a loss's class weights, keeps its values.
            given = (*self.inputs.values(), *self.data)
            is_given = not is_weight and any(np.array_equal(old.values, array.values) for array in given)
            if "float" in old.dtype and old.values.size and not is_given:
                values = _normal(f"{number} {key}", old.values.shape) / 2
                values = abs(values) + 0.5 if key.endswith("var") else values
                self.framework.overwrite(tensor, Array(old.dtype, np.asarray(values, old.values.dtype)))
                if is_weight and all(tensor is not known for known in self.weights.values()):
                    self.weights[f"{key} of layer {number}"] = tensor

    def _freeze(self, value: Any, terms: Terms) -> Any:
        """A copy of a result without the framework's classes. Its float tensors are added to `terms`."""
        if isinstance(value, self.framework.tensor_class):
            array = self.framework.array(value)
            if array.values.dtype.kind in "fc" and array.values.size:
                factor = _normal(f"output {len(terms)}", array.values.shape)
                if array.values.dtype.kind == "c":
                    factor = factor + 1j * _normal("imaginary", factor.shape)
                terms.append((value, np.asarray(factor)))
            return array
        if isinstance(value, self.framework.layer_class):
            shapes = {key: tuple(tensor.shape) for key, tensor in self.framework.state(value).items()}
            return {"training": value.training, "shapes of the state_dict": shapes}
        if named := self.framework.named(value):
            return named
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


def _is_drawn(tensor: Any, result: Any) -> bool:
    if isinstance(result, Drawn):
        return result.tensor is tensor
    return isinstance(result, list | tuple) and any(_is_drawn(tensor, item) for item in result)


def run_trial(trial: Trial) -> Outcome:
    try:
        want = _Run(TORCH, trial).plain()
    except BaseException as error:
        return Outcome("rejected", _describe(error))
    outcome = _compare(want, _Run(MINDSPORE, trial, want.lazy).plain, "")
    if outcome.status != "matches" or not (trial.gradients and trial.values and want.terms):
        return outcome
    try:
        backward = _Run(TORCH, trial).with_gradients(want.data)
    except Exception:
        # PyTorch has no gradient here either.
        return outcome
    if not backward.seen["gradient"] or any(differences(want.seen["result"], backward.seen["result"], "")):
        return outcome
    return _compare(backward, lambda: _Run(MINDSPORE, trial, want.lazy).with_gradients(want.data), "under ms.grad, ")


def _compare(want: _Run, run: Callable[[], _Run], context: str) -> Outcome:
    try:
        got = run()
    except BaseException as error:
        return Outcome("raises", context + _describe(error))
    for name, ours in want.seen.get("gradient", {}).items():
        # Where PyTorch's gradient is not finite, there is none to match.
        theirs = got.seen["gradient"].get(name)
        if theirs and theirs.values.shape == ours.values.shape:
            np.copyto(theirs.values, ours.values, casting="unsafe", where=~np.isfinite(ours.values))
    found = (
        differences(
            seen, got.seen[place], place, GRADIENTS if place == "gradient" else VALUES if want.trial.values else None
        )
        for place, seen in want.seen.items()
    )
    first = next(chain.from_iterable(found), None)
    return Outcome("differs", context + first) if first else Outcome("matches")


def _describe(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).partition("- C++ Call Stack")[0].splitlines() if line.strip(" -")]
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "ms_support.py"]
    place = f" (in {frames[-1].name}: {frames[-1].line})" if frames else ""
    return f"{type(error).__name__}: {' '.join(lines)[:300]}{place}"
