"""All that analysis hands to the rewrites."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import libcst as cst

from transform.rulebook.book import RuleBook
from transform.rulebook.effects import Effect
from transform.source.analysis.modules.program import Reach
from transform.source.analysis.values.aliasing import Alias, Write
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.kinds import ANYTHING, Value
from transform.source.analysis.values.scopes import Function, Scope
from transform.syntax.tree import Node

#: "neither" imports no framework; it turns into "pytorch" if it holds something that only PyTorch code does.
Dialect = Literal["pytorch", "mixed", "mindspore", "neither"]


@dataclass(frozen=True, slots=True)
class Use:
    """A name, attribute or call that means an API of the library being converted."""

    api: str
    #: Whether it is reached through a value, as in `x.size(0)`, rather than through an import.
    member: bool = False
    #: False if only the running program can tell whether the receiver is a tensor or a module.
    certain: bool = True
    #: The `ms_support.todo(...)` call that an earlier conversion left here.
    gap: cst.Call | None = None


@dataclass
class Analysis:
    book: RuleBook
    dialect: Dialect
    #: In a mixed file, the top-level statements that are known to be PyTorch code.
    pytorch_parts: Collection[Node] = ()
    scope: Scope = field(default_factory=Scope)
    #: By the id of each expression. `named` has those that are an imported thing or a builtin.
    values: dict[int, Value] = field(default_factory=dict)
    named: dict[int, Node] = field(default_factory=dict)
    uses: dict[Node, Use] = field(default_factory=dict)
    classes: dict[cst.ClassDef, ClassInfo] = field(default_factory=dict)
    functions: list[Function] = field(default_factory=list)
    #: The writes to each expression; a loop makes more than one.
    writes: dict[Node, list[Write]] = field(default_factory=lambda: defaultdict(list))
    #: Those that other code may make to a value that has been put into an attribute.
    possible_writes: list[Write] = field(default_factory=list)
    #: Views that leave their function together with what they are views of, so that no write there can be followed.
    escaped_views: set[Alias] = field(default_factory=set)
    #: The views and casts of its arguments that a function gives back, each with that function's name.
    returned_aliases: dict[Node, str] = field(default_factory=dict)
    #: For a file that is only PyTorch code by what other files hand it: whether that surely includes tensors.
    reach: Reach = "no"
    #: Where a layer that may work in place is read, by the call that built it.
    layer_reads: dict[Node, set[Node]] = field(default_factory=lambda: defaultdict(set))
    #: Calls such as `getattr(nn, "ReLU")`, which name an API rather than call it.
    named_apis: set[Node] = field(default_factory=set)
    #: What `origins` has settled so far, for each kind of question.
    origins: dict[type, dict[Node, bool]] = field(default_factory=lambda: defaultdict(dict))
    pure_calls: set[Node] = field(default_factory=set)
    #: In a mixed file, the uses that would hold if the rest of it is PyTorch code too.
    doubts: dict[Node, Use] = field(default_factory=dict)
    #: The API that each import names, if it is the converted library's, directly or through the project's files.
    imports: dict[Node, str] = field(default_factory=dict)
    #: Imported APIs whose name may also hold something else, and so must stay bound.
    ambiguous_imports: set[str] = field(default_factory=set)
    #: Names that the author binds or reads, other than through those imports, and what the imported ones are.
    bound: dict[str, set[str | None]] = field(default_factory=lambda: defaultdict(set))

    def value(self, node: Node) -> Value:
        return self.values.get(id(node), ANYTHING)

    def is_evaluated(self, node: Node) -> bool:
        return id(node) in self.values

    def note(self, node: Node, value: Value) -> Value:
        self.values[id(node)] = value
        if value.symbol:
            self.named[id(node)] = node
        return value

    def leave_shared_libraries(self) -> None:
        """einops and its like stay as they are in a file that is not PyTorch's."""
        if self.dialect in ("neither", "mindspore"):
            serves_others = self.book.serves_others
            self.imports = {node: api for node, api in self.imports.items() if not serves_others(api)}
            self.uses = {node: use for node, use in self.uses.items() if use.gap or not serves_others(use.api)}

    def has_effect(self, node: Node, *effects: Effect) -> bool:
        """Whether the node is the use of an API that has one of the effects."""
        use = self.uses.get(node)
        return use is not None and self.book.has(use.api, *effects)

    def detaches(self, alias: Alias) -> bool:
        return alias.detaches or self.has_effect(alias.result, "detaches")

    def uses_with(self, *effects: Effect) -> list[Node]:
        apis = {api for api in {use.api for use in self.uses.values()} if self.book.has(api, *effects)}
        return [node for node, use in self.uses.items() if use.api in apis] if apis else []

    @cached_property
    def by_symbol(self) -> dict[str, list[Node]]:
        """Where each imported thing or builtin is named."""
        found = defaultdict(list)
        for key, node in self.named.items():
            if symbol := self.values[key].symbol:
                found[symbol].append(node)
        return dict(found)

    @cached_property
    def visible_writes(self) -> list[Write]:
        known = [write for writes in self.writes.values() for write in writes if write.visible]
        return known + [write for write in self.possible_writes if write.is_seen_otherwise]

    @cached_property
    def _crossed(self) -> set[Node]:
        aliases = self.escaped_views.union(*(write.through | write.seen_through for write in self.visible_writes))
        return {alias.result for alias in aliases}

    def is_written_through(self, alias: Node) -> bool:
        """Whether a write has to pass between the result of the cast or view and its input."""
        return alias in self._crossed

    def is_private(self, node: Node) -> bool:
        """Whether no other name can see the write to this expression."""
        return node in self.writes and not any(write.visible for write in self.writes[node])
