"""Turn what a rule's holes evaluate to into terms."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy

from transform.common.errors import MindportError
from transform.graph.analysis.values import SMALL
from transform.graph.emit import names
from transform.graph.emit.rule_functions import known, plain
from transform.graph.emit.rules import Target
from transform.graph.emit.sizes import size_term
from transform.graph.emit.terms import Apply, Member, Read, Setting, Term, Words
from transform.graph.passes.flow import Op, Value, dtype_name

#: A constant up to this size has its numbers written in the code.
_SPELLED_OUT = 8
_VAGUE = frozenset({"value", "left", "right", "parts", "operand"})
_ROLES = {"Add": "bias", "Mul": "scale"}


@dataclass
class Operands:
    """The terms of one operator."""

    target: Target
    op: Op
    scope: Words
    #: What several operators use. The outermost class holds it, and passes it to its blocks.
    shared: dict[Value, Member]
    _held: dict[str, Member] = field(default_factory=dict)

    def apply(self, text: str, *parts: Any, name: str = "value") -> Apply:
        """An expression over a, b, c and d."""
        template = self.target.template(text)
        given = dict(zip("abcd", (self.term(part, name) for part in parts), strict=False))
        return Apply(template, tuple(given[hole.source.co_names[0]] for hole in template.holes))

    def term(self, data: Any, name: str = "value") -> Term:
        if isinstance(data, Setting | Read | Apply | Member):
            return data
        if isinstance(data, Value):
            return self._tensor(data, name)
        if isinstance(data, sympy.Basic):
            self._require_tensors()
            return size_term(self, data)
        if isinstance(data, slice):
            bounds = [self.apply("None") if part is None else part for part in (data.start, data.stop, data.step)]
            return Apply("slice", tuple(map(self.term, bounds, ("start", "stop", "step"))))
        if data is ...:
            return self.apply("...")
        if isinstance(data, tuple | list) and not _is_literal(data):
            return Apply("tuple" if isinstance(data, tuple) else "list", tuple(self.term(part, name) for part in data))
        return Setting(data, name)

    def at(self, x: Any, index: list[Any]) -> Apply:
        return Apply(
            "index",
            (self.term(x), *(self.apply("None") if item is None else self.term(item, "index") for item in index)),
        )

    def dtype(self, kind: str | int | Value | None) -> Term:
        if isinstance(kind, Value) and kind.dtype is None and not kind.is_known:
            return self.apply("a.dtype", kind)
        name = kind.dtype if isinstance(kind, Value) else dtype_name(kind) if isinstance(kind, int) else kind
        if name not in self.target.spelling.dtypes:
            raise MindportError(f"{self.target.name} has no tensors of the type {name}")
        return self.apply(f"xp.{name}")

    def ints(self, value: Value | None) -> Any:
        """A tuple of Python numbers, known now or when the model runs."""
        if value is None or value.is_const:
            return known(value)
        if value.sizes is not None:
            return tuple(value.sizes.flat)
        self._require_tensors()
        return self.apply("xp.tolist(a)" if value.rank == 1 else "xp.tolist(xp.reshape(a, (-1,)))", value)

    def scalar(self, value: Value | None, default: Any = None) -> Any:
        if value is None:
            return default
        return plain(value.array.reshape(-1)[0]) if value.is_known else self.apply("xp.item(a)", value)

    def number(self, value: Value | None, other: Value | None) -> Any:
        """The value as a Python number, where that leaves the type and the shape of the result as they are."""
        if not (value and other and value.is_known and value.count == 1) or (other.is_known and other.count == 1):
            return value
        is_fit = value.dtype in ("float32", "float16", "int64", "int32") and (value.rank or 0) <= (other.rank or 0)
        is_held = value.is_learned or (value.is_named and names.weight_scope(value.name))
        return self.scalar(value) if is_fit and not is_held else value

    def _tensor(self, value: Value, name: str) -> Term:
        if value.is_known:
            self._require_tensors()
        if value.sizes is not None:
            return self.apply("xp.from_sizes(a, b)", value.sizes.tolist(), self.dtype(value))
        if value.fill is not None:
            return self.apply("xp.full(a, b, c)", value.shape, plain(value.fill), self.dtype(value), name="shape")
        if not value.is_const:
            return Read(value)
        if value.is_shared or (value.uses > 1 and (value.count or 0) > (_SPELLED_OUT if value.is_named else SMALL)):
            if value not in self.shared:
                self.shared[value] = self._stored(value, name)
            return Read(value)
        key = f"{name} {id(value)}"
        if key not in self._held:
            self._held[key] = self._stored(value, name)
        return self._held[key]

    def _stored(self, value: Value, name: str) -> Member:
        spelling, kind = self.target.spelling, self.dtype(value)
        own = names.weight_words(value.name) if value.is_named or "." in value.name else ()
        noun = ("weight" if value.is_named else "constant") if len(name) < 3 or name in _VAGUE else name
        if 0 < (value.count or 0) <= (1 if value.is_named or value.is_learned else _SPELLED_OUT):
            data = np.frompyfunc(plain, 1, 1)(np.array(list(value.array.flat), object)).reshape(value.shape).tolist()
            start = self.apply("xp.tensor(a, b)", data, kind, name=noun)
        else:
            start = self.apply(
                "xp.zeros(a)" if value.dtype == "float32" else "xp.zeros_as(a, b)", value.shape, kind, name="shape"
            )
        creation = self.apply(spelling.parameter if value.is_learned else spelling.buffer, start)
        member = Member(creation, {"": value}, own or (*self.scope, noun), noun, is_buffer=not value.is_learned)
        role = _ROLES.get(self.op.kind, noun) if value.is_learned else "constant"
        if self.op.kind == "Conv":
            role = "kernel" if value is self.op.inputs[1] else "bias"
        if (layer := names.layer_title(value.name, self.op.scope)) is not None:
            member.title = (*layer, role)
        elif value.is_learned and not own and not value.is_named:
            member.title = names.weight_words(value.name) or (*self.scope, role)
        return member

    def _require_tensors(self) -> None:
        if not self.target.spelling.has_tensors:
            raise MindportError(f"{self.target.name} can neither return a constant nor compute with a shape")


def _is_literal(data: Any) -> bool:
    if isinstance(data, tuple | list):
        return all(map(_is_literal, data))
    return data is None or isinstance(data, int | float | str)
