"""Stand-ins for what has no mapping. They raise when they are reached, and not before."""

from __future__ import annotations

import importlib
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any, NoReturn, Union

from mindspore import Tensor, nn


class NotPorted(BaseException):
    """A place marked TODO was reached. It is no Exception, so that `except Exception` cannot hide it."""


class _Gap:
    def __init__(self, api: str, defer: int = 0) -> None:
        self._api, self._defer = api, defer

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotPorted(f"{self._api} has not been ported to MindSpore: see the TODO above the line that uses it")

    __iter__ = __enter__ = __exit__ = __float__ = __index__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse

    def _while_importing(self, *operands: Any) -> _Gap:
        """What a module makes of a gap as it is imported is a gap too, unless a tensor or a cell would miss out."""
        modules = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code.co_name == "<module>")
        is_imported = next((frame.f_globals.get("__name__") != "__main__" for frame in modules), False)
        if not is_imported or any(isinstance(operand, (Tensor, nn.Cell)) for operand in operands):
            self._refuse()
        return _Gap(self._api)

    def __call__(self, *args: Any, **kwargs: Any) -> _Gap:
        return _Gap(self._api, self._defer - 1) if self._defer else self._while_importing(*args, *kwargs.values())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._while_importing()

    def _is_class(self) -> bool:
        return self._api.rpartition(".")[2].lstrip("_")[:1].isupper()

    def __bool__(self) -> bool:
        return self._is_class() or self._refuse()

    def __getitem__(self, key: Any) -> _Gap:
        return self if self._is_class() else self._refuse()

    def __or__(self, other: Any) -> Any:
        return Union[self, other] if self._is_class() else self._refuse()

    __ror__ = __or__

    def __eq__(self, other: object) -> bool:
        """No class or dtype that MindSpore has is the one that it lacks."""
        if isinstance(other, (str, int, float, tuple, list, Tensor)):
            self._refuse()
        return isinstance(other, _Gap) and other._api == self._api

    def __hash__(self) -> int:
        return hash((_Gap, self._api))

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type]:
        return (type("Unported", (), {"__new__": staticmethod(self._refuse)}),)

    def __instancecheck__(self, instance: object) -> bool:
        return False  # nothing can have made one

    __subclasscheck__ = __instancecheck__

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
