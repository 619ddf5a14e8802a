"""Stand-ins for what has no mapping. They raise when they are reached, and not before."""

from __future__ import annotations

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


def _names(namespace: str, members: dict[str, Any]) -> Any:
    """A module of PyTorch as a value, for code such as `getattr(nn, name)`."""

    class Names:
        def __getattr__(self, name: str) -> Any:
            raise AttributeError(f"{namespace}.{name} does not exist, or has no MindSpore mapping")

    names = Names()
    vars(names).update(members)
    return names
