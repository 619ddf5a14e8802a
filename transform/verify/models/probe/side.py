"""What the original and the port have in common: a model, its inputs, and a run that is watched layer by layer."""

from __future__ import annotations

import ast
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from transform.harness.frameworks.base import Framework
from transform.verify.models.probe import arrays
from transform.verify.models.probe.arrays import Array
from transform.verify.models.probe.user_code import UserLines, import_file

Call = dict[str, Any]


class Refusal(Exception):
    """The comparison cannot go on, for a reason that the message gives in full."""


class Side(ABC):
    def __init__(self, framework: Framework) -> None:
        framework.configure()
        self.framework = framework
        self.calls: list[Call] = []
        #: Whether the original's draws are given to the port.
        self.shares_draws = False

    def call(self, method: str, *arguments: object) -> Any:
        return getattr(self, method)(*arguments)

    def find_libraries(self, path: str) -> list[str]:
        self.lines = UserLines(Path(path))
        return self.lines.libraries

    def import_file(self, path: str, top: str) -> None:
        self.module = import_file(Path(path), Path(top))

    def calls_so_far(self) -> list[Call]:
        return self.calls

    def tensor(self, array: Array) -> Any:
        return self.framework.tensor(array)

    def array(self, tensor: Any) -> Array:
        return self.framework.plain_array(tensor)

    @abstractmethod
    def layers(self) -> dict[str, Any]:
        """Every layer under its path in the original."""

    @abstractmethod
    def enter(self, call: Call, inputs: list[Any]) -> None: ...

    @abstractmethod
    def leave(self, call: Call, layer: Any, result: Any) -> Any:
        """Gives what stands in for the layer's result, or None."""

    def build(self, expression: str, seed: int, store: str, inputs: list[dict[str, Any]]) -> None:
        self.store, self.inputs, self.first_seed = store, inputs, seed
        self.shares_draws = False
        self.reseed(seed)
        layer_class = self.framework.layer_class
        with self.lines.noting_builders(layer_class):
            self.model = eval(compile(expression, "<--build>", "eval"), dict(vars(self.module)))
        if not isinstance(self.model, layer_class):
            raise Refusal(f"{expression} gives a {type(self.model).__name__}, not a {layer_class.__name__}")

    def reseed(self, seed: int) -> None:
        random.seed(seed)
        np.random.seed(seed)
        self.framework.seed(seed)

    def describe_layers(self) -> dict[str, dict[str, Any]]:
        method = self.framework.forward_method
        return {
            path: {"kind": type(layer).__name__, "place": self.lines.of_layer(layer, method), "rate": _rate(layer)}
            for path, layer in self.layers().items()
        }

    def switch(self, training: list[str] | None, resting: list[str]) -> None:
        """Put the given layers in train mode, or with None all but the `resting` ones."""
        self.framework.set_training(self.model, training is None)
        for path, layer in self.layers().items():
            if path in resting or (training and path in training):
                layer.training = path not in resting
        self.reseed(self.first_seed)

    def arguments(self) -> list[Any]:
        return [
            ast.literal_eval(one["literal"]) if "literal" in one else self.tensor(arrays.get(self.store, one["at"]))
            for one in self.inputs
        ]

    def float_positions(self) -> list[int]:
        return [place for place, one in enumerate(self.inputs) if one.get("is_float")]

    def run(self, arguments: list[Any]) -> list[Any]:
        if self.shares_draws:
            self.reseed(self.first_seed)  # Python's and NumPy's draws
        named = [(one["name"], value) for one, value in zip(self.inputs, arguments)]
        positional = [value for name, value in named if not name]
        return self.tensors(self.model(*positional, **{name: value for name, value in named if name}), numbers=True)

    def tensors(self, value: Any, numbers: bool = False) -> list[Any]:
        return self.framework.tensors_in(value, numbers)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Fills `calls` in the order in which they start. A call that returns gets its rank among those as `ended`."""
        self.calls = []
        running: list[Call] = []
        counts: dict[str, int] = {}

        def before(path: str) -> Callable[..., None]:
            def hook(layer: Any, args: Any, kwargs: Any) -> None:
                counts[path] = counts.get(path, 0) + 1
                parent = running[-1]["key"] if running else None
                call = {"key": f"{path}#{counts[path]}", "path": path, "parent": parent, "from": self.lines.here()}
                self.calls.append(call)
                running.append(call)
                self.enter(call, self.tensors([args, list(kwargs.values())]))

            return hook

        def after(layer: Any, args: Any, kwargs: Any, result: Any) -> Any:
            call = running.pop()
            call["ended"] = len(self.calls) - len(running)
            return self.leave(call, layer, result)

        with ExitStack() as hooks:
            for path, layer in self.layers().items():
                if self.can_watch(layer):
                    hooks.callback(layer.register_forward_pre_hook(before(path), with_kwargs=True).remove)
                    hooks.callback(layer.register_forward_hook(after, with_kwargs=True).remove)
            yield

    def can_watch(self, layer: Any) -> bool:
        return True

    def loss(self, place: int, output: Any) -> Any:
        """Of the output at that place. A plain sum would have no gradient through a softmax or a norm."""
        values = self.array(output)
        factors = np.random.RandomState(self.first_seed + place + 1).normal(size=values.shape)
        return (output * self.tensor(np.asarray(factors, values.dtype))).sum()


def _rate(layer: Any) -> float | None:
    """The share that a dropout layer drops."""
    if "Dropout" not in type(layer).__name__:
        return None
    rate, kept = getattr(layer, "p", None), getattr(layer, "keep_prob", None)
    if isinstance(rate, (int, float)):
        return float(rate)
    return 1.0 - float(kept) if isinstance(kept, float) else None
