"""What both sides watch in the same way: new layers, calls of layers, batches and optimisers' steps."""

from __future__ import annotations

import functools
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from transform.harness.frameworks.base import Array, Framework
from transform.verify.runs.probe.script import Place, Script


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """`around` is given the real function, and then its arguments."""
    real = getattr(owner, name)

    @functools.wraps(real)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(real, *args, **kwargs)

    setattr(owner, name, wrapper)


class Notes:
    """A value for each of some objects, in order, for as long as they live. They may define `==` as they like."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Any], Any]] = {}

    def __setitem__(self, thing: object, value: Any) -> None:
        key = id(thing)
        self._entries[key] = weakref.ref(thing, lambda _: self._entries.pop(key, None)), value

    def __contains__(self, thing: object) -> bool:
        return id(thing) in self._entries

    def get(self, thing: object) -> Any:
        return self._entries.get(id(thing), (None, None))[1]

    def items(self) -> Iterator[tuple[Any, Any]]:
        for reference, value in list(self._entries.values()):
            if (thing := reference()) is not None:
                yield thing, value


class Watcher(ABC):
    def __init__(self, framework: Framework, job: dict[str, Any]) -> None:
        self.framework = framework
        framework.seed(job["seed"])
        self.script = Script(job)
        #: Where each layer, loader and optimiser was built.
        self.built = Notes()
        #: False in a backward pass, which may run layers again, and in a forked process.
        self.is_watching = True
        self.is_loading = False
        self._is_stepping = False
        os.register_at_fork(after_in_child=lambda: setattr(self, "is_watching", False))

    @abstractmethod
    def called(self, run: Callable[[], Any], layer: Any, inputs: Any) -> Any:
        """Runs a layer, and gives its result."""

    @abstractmethod
    def is_in_model(self) -> bool: ...

    @abstractmethod
    def fetched(self, batch: Any, place: Place | None) -> None: ...

    @abstractmethod
    def optimizer_built(self, optimizer: Any) -> None: ...

    @abstractmethod
    def gradients_ready(self, optimizer: Any) -> None: ...

    @abstractmethod
    def stepped(self, optimizer: Any) -> None: ...

    def layer_built(self, layer: Any) -> None:
        if layer not in self.built:
            self.built[layer] = self.script.here(outside=layer)

    def layers(self) -> list[Any]:
        return [thing for thing, _ in self.built.items() if isinstance(thing, self.framework.layer_class)]

    def place_of(self, layer: Any) -> Place | None:
        """Where a layer's code starts if the program has it, and otherwise where it was built."""
        code = self.script.start_of(getattr(type(layer), self.framework.forward_method, None))
        return code or self.built.get(layer)

    def watch_layers(self) -> None:
        def build(real: Any, layer: Any, /, *args: Any, **kwargs: Any) -> None:
            real(layer, *args, **kwargs)
            self.layer_built(layer)

        def call(real: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not self.is_watching:
                return real(layer, *args, **kwargs)
            if type(layer).__name__ == "ParametrizationList" and not self.is_in_model():  # a weight is being read
                return self.unwatched(real, layer, *args, **kwargs)
            return self.called(lambda: real(layer, *args, **kwargs), layer, [args, list(kwargs.values())])

        wrap(self.framework.layer_class, "__init__", build)
        wrap(self.framework.layer_class, "__setstate__", build)
        wrap(self.framework.layer_class, "__call__", call)

    def watch_loaders(self, loader_class: Any, pass_class: Any) -> None:
        def build(real: Any, loader: Any, /, *args: Any, **kwargs: Any) -> None:
            real(loader, *args, **kwargs)
            samples = type(loader.dataset)
            code = getattr(samples, "__iter__", None) or getattr(samples, "__getitem__", None)
            self.built[loader] = self.script.start_of(code) or self.script.here(outside=loader)

        def start(real: Any, loader: Any) -> Any:
            loader.num_workers = loader.timeout = 0  # what another process draws cannot be seen
            started = real(loader)
            self.built[started] = self.built.get(loader)
            return started

        def fetch(real: Any, started: Any) -> Any:
            outer, self.is_loading = self.is_loading, True
            try:
                batch = real(started)
            finally:
                self.is_loading = outer
            if self.is_watching:
                self.fetched(batch, self.built.get(started))
            return batch

        wrap(loader_class, "__init__", build)
        wrap(loader_class, "__iter__", start)
        wrap(pass_class, "__next__", fetch)

    def watch_optimizers(self, base: Any) -> None:
        """For a class with PyTorch's interface, and all that derive from it."""

        def build(real: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
            real(optimizer, *args, **kwargs)
            kind = type(optimizer)
            if not hasattr(kind.step, "is_watched"):
                wrap(kind, "step", self._step)
                kind.step.is_watched = True
            self.built[optimizer] = self.script.here(outside=optimizer)
            self.optimizer_built(optimizer)

        wrap(base, "__init__", build)

    def _step(self, real: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._is_stepping or not self.is_watching:  # one optimiser may wrap another
            return real(optimizer, *args, **kwargs)
        closure = args[0] if args else kwargs.get("closure")

        def watched_closure() -> Any:
            loss = closure()  # type: ignore[misc]
            self.gradients_ready(optimizer)
            return loss

        if not callable(closure):
            self.gradients_ready(optimizer)
        elif args:
            args = (watched_closure, *args[1:])
        else:
            kwargs["closure"] = watched_closure
        self._is_stepping = True
        try:
            result = real(optimizer, *args, **kwargs)
        finally:
            self._is_stepping = False
        self.stepped(optimizer)
        return result

    def unwatched(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        outer, self.is_watching = self.is_watching, False
        try:
            return function(*args, **kwargs)
        finally:
            self.is_watching = outer

    def arrays(self, value: Any) -> list[Array | None]:
        """The tensors inside a value. None stands for one that has no plain values, such as a sparse one."""
        return [self.framework.view(tensor) for tensor in self.framework.tensors_in(value)]


def rates_by_weight(optimizer: Any) -> list[tuple[Any, float | None]]:
    """The weights of an optimiser that has groups, each with its learning rate."""
    found = []
    for group in optimizer.param_groups:
        rate = group.get("lr")
        found += [(weight, None if rate is None else float(rate)) for weight in group["params"]]
    return found
