"""Makes libcst faster without changing a result. It alters libcst's classes, so only mindport's own process does it."""

import dataclasses
import gc
import sys
from abc import ABCMeta
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

_COMMONEST = """SimpleWhitespace Name Arg Comma Newline TrailingWhitespace EmptyLine ParenthesizedWhitespace Dot
Attribute Call AssignEqual SimpleStatementLine Assign AssignTarget Integer SimpleString Element Param Annotation"""
_is_tuned = False


class _PlainChecks(ABCMeta):
    """No class is registered with libcst's abstract ones, so the usual check gives the same answer."""

    __instancecheck__ = type.__instancecheck__


def tune_process() -> None:
    """Does nothing where libcst is loaded already: that program may hold nodes of its own."""
    global _is_tuned
    if "libcst" in sys.modules:
        return
    _is_tuned = True
    gc.disable()  # until `settle`: what imports make stays for good
    import libcst

    waiting: list[Any] = [libcst.CSTNode]
    while waiting:
        kind = waiting.pop()
        # libcst compares and hashes nodes by identity too, but in Python.
        kind.__hash__, kind.__eq__, kind.__class__ = object.__hash__, object.__eq__, _PlainChecks
        waiting += kind.__subclasses__()
    for name in _COMMONEST.split():
        _thaw(getattr(libcst, name))
    if state := getattr(sys.modules.get("libcst._nodes.internal"), "CodegenState", None):
        idle = nullcontext()
        state.record_syntactic_position = lambda *_, **__: idle  # was an empty generator, made anew for each node


def _thaw(kind: Any) -> None:
    """A frozen dataclass sets each field through a call. The constructor of an ordinary one is twice as fast."""
    copies = [
        (own.name, Any, dataclasses.field(default=own.default, default_factory=own.default_factory))
        for own in dataclasses.fields(kind)
    ]
    plain = dataclasses.make_dataclass(
        "_", copies, namespace={"__post_init__": None, "__doc__": "_"}, repr=False, eq=False
    )
    kind.__init__, kind.__setattr__, kind.__delattr__ = plain.__init__, object.__setattr__, object.__delattr__  # type: ignore[misc]


def settle() -> None:
    """Call this once the modules and the rules are loaded. The collector never looks at them again."""
    if _is_tuned:
        gc.freeze()
        gc.enable()


@contextmanager
def unvalidated() -> Iterator[None]:
    """For parsing what Python's own parser has accepted: to validate each node again takes a fifth of the time."""
    if not _is_tuned:
        yield
        return
    node: Any = sys.modules["libcst"].CSTNode
    usual, node.__post_init__ = node.__post_init__, tuple  # the cheapest thing to call
    try:
        yield
    finally:
        node.__post_init__ = usual
