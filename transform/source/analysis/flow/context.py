"""The state of one file's analysis: the current scope, and how names are read, bound and written through."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import libcst as cst

from transform.rulebook.book import RuleBook
from transform.rulebook.expressions import BUILTINS
from transform.rulebook.libraries import library_of
from transform.rulebook.structural import BUFFER, Keyword
from transform.source.analysis.modules.program import Program
from transform.source.analysis.modules.project import FUNCTION, MODULE_FILE, Project
from transform.source.analysis.result import Analysis
from transform.source.analysis.values.aliasing import OUTSIDE, Write, aliases_in
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.kinds import (
    ANYTHING,
    MAYBE_EMPTY,
    MODULE_IO,
    NONE,
    OPEN,
    OTHER,
    TENSOR,
    TENSORS,
    UNKNOWN,
    Value,
    join,
)
from transform.source.analysis.values.scopes import Function, Names, Scope, differing, merge
from transform.syntax.nodes import literal_of, path_of
from transform.syntax.tree import Index, Node

_BUILTINS = {name: Value(OTHER, f"builtins.{name}") for name in BUILTINS}


def is_own_function(value: Value) -> bool:
    """Whether it is a function of the project, in this file or another."""
    return type(value.definition) is Function or (value.symbol or "").startswith(FUNCTION)


def _is_projects(value: Value) -> bool:
    return is_own_function(value) or (value.symbol or "").startswith(MODULE_FILE)


def _has_left(value: Value) -> bool:
    return any(storage.external and not storage.argument for storage in value.storages)


@dataclass
class Context:
    book: RuleBook
    program: Program
    path: Path | None
    index: Index
    analysis: Analysis
    scope: Scope
    #: By the type of an expression.
    evaluators: Mapping[type, Callable[[Context, Any], Value]]
    #: Analyses a function's body, once.
    summarize: Callable[[Context, Function], None]
    define: Callable[[Context, cst.FunctionDef | cst.ClassDef], None]
    #: For each class, where its methods assign to an attribute of `self` or register a buffer.
    attributes_of_self: dict[cst.ClassDef, list[cst.Attribute]] = field(default_factory=dict)
    generators: set[cst.FunctionDef | None] = field(default_factory=set)
    #: Methods and attributes that the file's own classes define.
    own_members: set[str] = field(default_factory=set)
    #: By the spelling of an object, where an attribute that no tensor has is taken from it.
    foreign_attributes: dict[str | None, list[Node]] = field(default_factory=lambda: defaultdict(list))
    #: The project's functions and modules that have been used as values.
    handed_on: dict[object, Value] = field(default_factory=dict)
    #: The tensors read so far in the current statement.
    reads: list[tuple[Node, Value]] = field(default_factory=list)
    #: Names that are tested for their type in the current function, so that one use says nothing about the next.
    tested: set[str] = field(default_factory=set)

    @cached_property
    def has_nameless_writer(self) -> bool:
        """Whether something that writes to its argument is a value: an API, a lambda, or a layer in a table."""
        index = self.index
        for name in self.book.spellings.writers.intersection(index.attributes):
            for node in index.attributes[name]:
                if getattr(index.parent[node], "func", None) is not node or index.enclosing(node, cst.Lambda):
                    return True
        flags = (arg for arg in index.all(cst.Arg) if path_of(arg.keyword) == Keyword.INPLACE)
        calls = (index.parent[arg] for arg in flags if literal_of(arg.value) is not False)
        return any(type(index.parent[call]) in (cst.DictElement, cst.Lambda, cst.Param) for call in calls)

    @cached_property
    def names_buffer(self) -> bool:
        name = BUFFER.rpartition(".")[2]
        return name in self.index.attributes or name in self.index.names

    @property
    def project(self) -> Project:
        return self.program.project

    def evaluate(self, node: cst.BaseExpression) -> Value:
        value = self.analysis.values[id(node)] = self.evaluators[type(node)](self, node)
        if value.symbol:
            self.analysis.named[id(node)] = node
        elif not value.definition:
            return value
        if value.kinds == OTHER and _is_projects(value):
            parent = self.index.parent[node]
            if type(parent) is not cst.Attribute and getattr(parent, "func", None) is not node:
                self.handed_on[value.symbol or value.definition] = value
        return value

    def is_api(self, symbol: str | None) -> bool:
        return symbol is not None and library_of(symbol) in self.book.libraries

    def look_up(self, name: str) -> Value:
        scope = self.scope
        if name in scope.names:
            return scope.names[name]
        while scope.parent:
            scope = scope.parent
            if name in scope.ever:
                value = scope.ever[name]
                return value.but(storages=OUTSIDE, unseen_writes=frozenset()) if value.storages else value
        for module in reversed(scope.stars):
            if found := self.project.starred(module, name):
                if not self.is_api(found.symbol) or found.aliased:
                    self.analysis.bound[name].add(None)
                return found
        if name in _BUILTINS:
            return _BUILTINS[name]
        self.analysis.bound[name].add(None)
        return Value(UNKNOWN, storages=OUTSIDE)

    def read(self, node: Node, value: Value) -> None:
        if value.storages:
            self.reads.append((node, value))
            for write in value.unseen_writes:
                write.notice(value.storages)
        for builder in value.builders:
            self.analysis.layer_reads[builder].add(node)

    def bind(self, name: str, value: Value, by_import: bool = False) -> None:
        scope = self.scope
        if not (by_import and self.is_api(value.symbol) and not value.aliased):
            self.analysis.bound[name].add(value.symbol if by_import else None)
        earlier = scope.ever.get(name)
        scope.bind(name, value.but(unseen_writes=frozenset()) if value.unseen_writes else value)
        if earlier and (earlier.symbol or value.symbol) and not value.definition:
            self._note_ambiguity([earlier, value], scope.ever[name])
        if scope.body_of:
            scope.body_of.values[name] = value

    def merge(self, branches: list[Names]) -> None:
        self.scope.names = merged = merge(branches)
        for name in differing(branches[0], merged):
            value = merged[name]
            if value.kinds & OTHER and value.kinds & UNKNOWN:
                self._note_ambiguity([names[name] for names in branches if name in names], value)

    def _note_ambiguity(self, values: list[Value], joined: Value) -> None:
        if not joined.symbol:
            self.analysis.ambiguous_imports.update(v.symbol for v in values if v.symbol and self.is_api(v.symbol))

    def self_class(self, node: Node | None) -> ClassInfo | None:
        """The class of the enclosing method, if the node is its `self`."""
        scope: Scope | None = self.scope
        while scope and type(node) is cst.Name:
            if scope.function and scope.function.self_name == node.value:
                return scope.function.owner
            scope = scope.parent
        return None

    def key_of(self, node: Node) -> str | None:
        """The entry of the scope's names that holds the expression: `x` or `self.x`."""
        if type(node) is cst.Name or (type(node) is cst.Attribute and self.self_class(node.value)):
            return path_of(node)
        return None

    def is_no_tensor(self, node: Node) -> bool:
        """Whether the object is seen to have an attribute that no tensor has, as `args` in `args.epochs` is."""
        places = self.foreign_attributes.get(path_of(node) or "", [])
        if type(node) is not cst.Name or node.value not in self.scope.names or not self.scope.function:
            return bool(places)
        return any(self.index.holds(self.scope.function.node, place) for place in places)

    def refine(self, node: Node, value: Value | None = None) -> None:
        """The node was just used as only a tensor, or the given value, can be."""
        key = self.key_of(node)
        known = self.scope.names.get(key or "")
        if key and known and known.kinds & OPEN and key not in self.tested and self.scope.pytorch:
            value = value or Value(TENSOR | known.kinds & (TENSORS | NONE))
            self.scope.names[key] = known.but(kinds=value.kinds, instance_of=value.instance_of, element=None)

    def write(
        self,
        target: Node,
        value: Value,
        rebinds: bool = False,
        inside: Node | None = None,
        is_detached: bool = False,
        is_presumed: bool = False,
    ) -> None:
        """Record a write to the target's memory. With `rebinds`, its own name gets the new value in any case."""
        write = Write(inside or target, aliases_in(value.storages), is_presumed=is_presumed)
        self.analysis.writes[target].append(write)
        write.visible = not value.storages or any(storage.external for storage in value.storages)
        write.is_detached = is_detached or any(map(self.analysis.detaches, write.through))
        if function := self.scope.function:
            arguments = {storage.argument for storage in value.storages if storage.argument}
            function.writes |= arguments
            function.sure_writes |= set() if is_presumed else arguments
            function.writes_detached |= write.is_detached and bool(arguments)
        for node, other in self.reads:
            if other.storages & value.storages and not self.index.holds(inside or target, node):
                write.notice(other.storages)
        holder = self.key_of(target) if rebinds else None
        self._mark(write, value, holder)

    def _mark(self, write: Write, target: Value, holder: str | None = None) -> None:
        names, is_outside, has_left = self.scope.names, target.storages >= OUTSIDE, _has_left(target)
        for name, other in names.items():
            # What has gone into an attribute may have come back out of one.
            may_meet = (is_outside and _has_left(other)) or (has_left and other.storages >= OUTSIDE)
            if name != holder and (may_meet or not other.storages.isdisjoint(target.storages)):
                names[name] = other.but(unseen_writes=other.unseen_writes | {write})

    def store_outside(self, place: Node, value: Value) -> None:
        """The value goes into an attribute, where any code may write to it."""
        through = aliases_in(value.storages)
        if _has_left(value):
            self.analysis.escaped_views |= through  # of another attribute, or of a global
        elif value.storages:
            self.analysis.possible_writes.append(write := Write(place, through))
            self._mark(write, value)
        for name, other in self.scope.names.items():
            if "." in name and other.storages & value.storages:
                self.leave_together(value, other)
        self.escape(value)

    def escape(self, value: Value) -> None:
        for storage in value.storages:
            storage.external = True

    def lend(self, values: Iterable[Value]) -> None:
        """The values go to code that may keep them."""
        for value in values:
            for storage in value.storages - OUTSIDE:
                storage.presumed = True

    def leave_together(self, first: Value, second: Value) -> None:
        """Both values leave the function. If one is a view of the other, a write elsewhere has to reach both."""
        ways = aliases_in(first.storages), aliases_in(second.storages)
        is_shared = any(not storage.alias for storage in (first.storages & second.storages) - OUTSIDE)
        has_tensor = (first.kinds | second.kinds) & (TENSORS | MODULE_IO)
        if is_shared and has_tensor and (ways[0] < ways[1] or ways[1] < ways[0]):
            self.analysis.escaped_views |= ways[0] ^ ways[1]

    def attribute(self, info: ClassInfo, name: str) -> Value:
        """What instances of one of the project's classes hold under the name."""
        provider = info.provider(name)
        if not provider:
            return Value(TENSOR if info.has_buffer(name) else UNKNOWN, storages=OUTSIDE)
        if "__init__" in provider.methods:
            self.summarize(self, provider.methods["__init__"])
        value = provider.values.get(name, ANYTHING)
        if isinstance(function := value.definition, Function):
            return self.result_of(function) if "builtins.property" in function.decorators else value
        if name in info.changing or value.kinds == NONE:
            value = join(value, Value(TENSOR if info.has_buffer(name) else UNKNOWN))
        if name in info.emptied:
            value = join(value, Value(TENSOR | MAYBE_EMPTY))
        return value.but(storages=OUTSIDE, unseen_writes=frozenset(), view=False, aliased=True)

    def result_of(self, function: Function) -> Value:
        self.summarize(self, function)
        return function.result if function.finished and function.result else ANYTHING
