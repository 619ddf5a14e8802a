"""Stand-ins for what has no mapping. They raise when they are reached, and not before."""

from __future__ import annotations

import importlib
import types
from collections.abc import Callable
from typing import Any, NoReturn


class NotPorted(BaseException):
    """A place marked TODO was reached. It is no Exception, so that `except Exception` cannot hide it."""


class _Gap:
    def __init__(self, api: str, defer: int = 0) -> None:
        self._api, self._defer = api, defer

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotPorted(f"{self._api} has not been ported to MindSpore: see the TODO above the line that uses it")

    __bool__ = __iter__ = __getitem__ = __enter__ = __exit__ = __float__ = __index__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse
    __hash__ = object.__hash__

    def __call__(self, *args: Any, **kwargs: Any) -> _Gap:
        return _Gap(self._api, self._defer - 1) if self._defer else self._refuse()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type]:
        return (type("Unported", (), {"__new__": staticmethod(self._refuse)}),)

    def __instancecheck__(self, instance: object) -> bool:
        return False  # nothing can have made one

    def __repr__(self) -> str:
        return f"todo({self._api!r})"


def todo(api: str, defer: int = 0) -> Any:
    """The place of a PyTorch API that was not converted. The first `defer` calls pass, as a decorator's must."""
    return _Gap(api, defer)


def pattern(api: Any) -> Any:
    """Holds what a `case` compares with. For a gap that is a class which nothing matches, since nothing made one."""
    return types.SimpleNamespace(value=type("Unported", (), {}) if isinstance(api, _Gap) else api)


def _names(namespace: str, members: dict[str, Any]) -> Any:
    """A module of PyTorch as a value, for code such as `getattr(nn, name)`."""

    def missing(name: str) -> NoReturn:
        raise AttributeError(f"{namespace}.{name} does not exist, or has no MindSpore mapping")

    names = type("Names", (types.ModuleType,), {"__getattr__": staticmethod(missing), "__all__": list(members)})
    module = names(namespace)
    vars(module).update(members)
    return module


def importer(library: Any) -> Callable[..., Any]:
    """`importlib.import_module`, in which the names of the library's modules give their twins."""

    def import_module(name: str, package: str | None = None) -> Any:
        top, *steps = name.split(".")
        if top != library.__name__:
            return importlib.import_module(name, package)
        found = library
        for step in steps:
            if not hasattr(found, step):
                raise ModuleNotFoundError(f"{name} does not exist, or has no MindSpore mapping", name=name)
            found = getattr(found, step)
        return found

    return import_module
