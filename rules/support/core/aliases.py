"""Tensors that share memory. They see each other's values by themselves, but each has a history of its own."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from mindspore import Tensor

from ._mindspore_private import _indexed_parent
from .compiling import _is_compiling, _refuse_compiling


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class _Aliases:
    """The tensors that are known to share one block of memory.

    A tensor and its views are one family, whose gradients go the same way. One that is detached starts another.
    """

    by_address: ClassVar[dict[int, _Aliases]] = {}

    def __init__(self, address: int) -> None:
        self._address = address
        self._members: dict[int, weakref.ref[Tensor]] = {}
        self.families: dict[int, object] = {}
        #: Whether the backward pass is known not to need the values in that memory.
        self.is_writable = False

    @classmethod
    def joined_by(cls, tensor: Tensor, family: object = None) -> _Aliases:
        address, key = _address(tensor), id(tensor)
        group = cls.by_address.get(address)
        if group is None:
            group = cls.by_address[address] = cls(address)
        if key not in group._members:
            group._members[key] = weakref.ref(tensor, lambda _: group.leave(key))
            group.families[key] = family or object()
        elif family and (own := group.families[key]) is not family:
            group.families = {one: family if other is own else other for one, other in list(group.families.items())}
        return group

    def leave(self, key: int) -> None:
        self._members.pop(key, None)
        self.families.pop(key, None)
        if not self._members and self.by_address.get(self._address) is self:
            del self.by_address[self._address]

    def tensors(self) -> list[Tensor]:
        found = []
        for key, member in list(self._members.items()):
            tensor = member()
            if tensor is not None and _address(tensor) == self._address:
                found.append(tensor)
            else:  # it has been given other memory
                self.leave(key)
        return found


def _link(view: Tensor, base: Tensor | None) -> None:
    """Also to what the base was itself taken from by an index."""
    while base is not None and view.size and _address(view) == _address(base):
        _Aliases.joined_by(view, _Aliases.joined_by(base).families[id(base)])
        view, base = base, _indexed_parent(base)


def _aliases_of(tensor: Tensor) -> _Aliases:
    if earlier := _Aliases.by_address.get(_address(tensor)):
        earlier.tensors()  # forgets a block that was freed, and whose address is in use again
    _link(tensor, _indexed_parent(tensor))
    return _Aliases.joined_by(tensor)


def _is_alone(tensor: Tensor) -> bool:
    """Whether no other tensor is known to share its memory, and no array can count on that."""
    group = _aliases_of(tensor)
    return not group.is_writable and len(group.tensors()) == 1


def _tensors_within(value: Any, depth: int = 3) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif depth:
        held = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        for part in value if isinstance(value, (list, tuple)) else held.values():
            yield from _tensors_within(part, depth - 1)


def linked(views: Any, *bases: Any, shares_history: bool = True) -> Any:
    """`views` itself. A write to one of them, or to what they are views of, now reaches the others' gradients too."""
    if not _is_compiling():  # there each write that needs the link is refused
        _link_all(views, bases, shares_history)
    return views


def _link_all(views: Any, bases: Any, shares_history: bool) -> None:
    known = list(_tensors_within(bases))
    if not shares_history:
        linked(known)
        known = []
    for view in _tensors_within(views):
        for base in known:
            _link(view, base)
        if view.size and all(_address(view) != _address(base) for base in known):
            _Aliases.joined_by(view)
            known.append(view)


def shared(tensor: Any) -> Any:
    """`tensor` itself, before a write that other names must see. Compiled code would lose that, so it is refused."""
    if _is_compiling():
        _refuse_compiling("a write that other names can see", "write to the tensor by the name that is read later")
    return tensor


def data_of(tensor: Any) -> Any:
    """`tensor.data`, where a write has to pass between the two."""
    return linked(linked(shared(tensor)).data) if isinstance(tensor, Tensor) else tensor.data


def detached(tensor: Any) -> Any:
    """The same for `tensor.detach()`."""
    return data_of(tensor) if isinstance(tensor, Tensor) else tensor.detach()


def _offsets(tensor: Tensor) -> Any:
    """Where in its memory each element lies."""
    found = np.full(tensor.shape, tensor.storage_offset())
    for steps, stride in zip(np.indices(tensor.shape, sparse=True), tensor.stride()):
        found += steps * stride
    return found


def _viewing(memory: Tensor, offset: int, shape: tuple[int, ...], strides: Any) -> Tensor:
    view = Tensor(0, memory.dtype)
    view.set_(memory.untyped_storage(), offset, shape or (1,), tuple(strides) or (1,))
    return view.reshape(shape)


def _whole_memory(tensor: Tensor) -> Tensor:
    return _viewing(tensor, 0, (tensor.untyped_storage().nbytes() // tensor.itemsize,), (1,))
