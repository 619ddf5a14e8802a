"""What a function of another file is given, gives back and writes to.

The file may be converted already, so APIs count by their last name, in either framework's spelling. The order of the
statements is followed, but all branches count at once.
"""

from __future__ import annotations

import ast
import operator
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from transform.rulebook.libraries import library_of
from transform.rulebook.structural import SUPPORT, Keyword, Member
from transform.source.analysis.modules.outline import Imported, source_of
from transform.source.analysis.modules.project import FUNCTION, MODULE_FILE, Project, function_named
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.kinds import Value
from transform.syntax.parsing import native_tree

# Where a value may come from, as bits. With none, it is plain Python data.
FROM_PYTORCH = 1 << 0
FROM_NUMPY = 1 << 1
FROM_ELSEWHERE = 1 << 2
#: One of PyTorch's own optimisers, or its twin.
IS_OPTIMIZER = 1 << 3

#: How many calls deep a summary looks. What is deeper counts as unknown.
_MAX_DEPTH = 20
_Function = ast.FunctionDef | ast.AsyncFunctionDef
#: Builtins and methods whose result holds what they are given.
_HAND_ON = frozenset({
    "dict", "enumerate", "filter", "get", "getattr", "items", "iter", "list", "next", "pop", "reversed", "sorted",
    "tuple", "values", "zip",
})  # fmt: skip
#: These give plain Python data. A method such as `x.float()` is not the builtin of its name.
_PLAIN_BUILTINS = frozenset({
    "bool", "float", "format", "int", "isinstance", "len", "open", "print", "range", "repr", "str",
})  # fmt: skip
_PLAIN_MEMBERS = frozenset({"format", "item", "tolist", Member.SHAPE, Member.SIZE})


class Origin(NamedTuple):
    sources: int = 0
    #: The parameters that it may be, hold or be a view of; whether it may be a view; and whether a detached one.
    shares: frozenset[str] = frozenset()
    is_view: bool = False
    is_detached: bool = False


_PLAIN, _UNKNOWN = Origin(), Origin(FROM_ELSEWHERE)


def _joined(origins: Iterable[Origin]) -> Origin:
    joined = _PLAIN
    for one in origins:
        if joined is _PLAIN:
            joined = one
        elif one is not _PLAIN and one != joined:
            joined = Origin._make(map(operator.or_, joined, one))
    return joined


def _view_of(origin: Origin, detaches: bool = False) -> Origin:
    return origin._replace(is_view=True, is_detached=origin.is_detached or detaches) if origin.shares else origin


class Handover(NamedTuple):
    """A call of one of the project's functions or classes, or a use of one or its module that may lead to any call."""

    callee: Value
    positional: Sequence[Origin]
    keywords: dict[str | None, Origin]
    is_call: bool = True


@dataclass
class Summary:
    parameters: list[str] = field(default_factory=list)
    writes: set[str] = field(default_factory=set)
    #: Whether one of those writes goes through `.data` or the like.
    writes_detached: bool = False
    result: Origin = _PLAIN
    handovers: list[Handover] = field(default_factory=list)
    #: All that its expressions come from.
    sources: int = 0
    names: dict[str, Origin] = field(default_factory=dict)


class Summaries:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._found: dict[tuple[object, ...], Summary | None] = {}

    def of_callee(self, callee: Value, method: str | None = None, depth: int = 0) -> Summary | None:
        """Of another file's function, or of a method of the class that `callee` is."""
        if isinstance(callee.definition, ClassInfo):
            provider = callee.definition.provider(method or "__init__")
            if provider and provider.file:
                return self._of(provider.file, (provider.name, method or "__init__"), depth)
        elif (callee.symbol or "").startswith(FUNCTION):
            file, name = function_named(callee.symbol or "")
            return self._of(file, (name,), depth)
        return None

    def of_method(self, file: Path, owner: str, method: str) -> Summary | None:
        return self._of(file, (owner, method), 0)

    def of_script(self, file: Path, depth: int = 0) -> Summary | None:
        return self._of(file, (), depth)

    def of_parts(self, file: Path, using: Collection[str] | None = None) -> Iterator[Summary]:
        """Of the top-level code, and the definitions: all, or those that may use one of the names."""
        outline = self.project.outline(file)
        names = ["", *outline.definitions] if using is None else outline.mentioning(using)
        return filter(None, (self._of(file, (name,) if name else (), 0) for name in names))

    def _of(self, file: Path, names: tuple[str, ...], depth: int) -> Summary | None:
        key = (file, names)
        if key not in self._found and depth <= _MAX_DEPTH:
            self._found[key] = None  # ends recursion
            self._found[key] = self._summarized(file, names, _Flow(self, file, depth))
        return self._found.get(key)

    def _summarized(self, file: Path, names: tuple[str, ...], flow: _Flow) -> Summary | None:
        outline = self.project.outline(file)
        if not names:
            return flow.of_block(native_tree(outline.script).body)
        definition = outline.definitions.get(names[0])
        node = definition and (definition.parsed_method(names[1]) if names[1:] else definition.parsed())
        if isinstance(node, _Function):
            return flow.of_function(node)
        if isinstance(node, ast.ClassDef):
            return flow.of_block([*node.bases, *node.keywords, *node.body])
        return None


def given_to(
    parameters: Sequence[str], positional: Sequence[Origin], keywords: dict[str | None, Origin]
) -> dict[str, Origin]:
    named = {name: origin for name, origin in keywords.items() if name}
    return dict(zip(parameters, positional, strict=False)) | named


class _Flow:
    def __init__(self, summaries: Summaries, file: Path, depth: int) -> None:
        self.summaries, self.project, self.book = summaries, summaries.project, summaries.project.book
        self.file, self.depth = file, depth
        self.summary = Summary()
        self.names = self.summary.names
        #: Looked up only when they are used, since that parses the other file.
        self.imported: dict[str, Imported] = {}
        self.inner: list[_Function] = []
        #: What is passed to functions that are picked at run time.
        self.given_indirectly = [_UNKNOWN]

    def of_block(self, body: Iterable[ast.AST]) -> Summary:
        self._block(body, is_certain=True)
        return self._finish()

    def of_function(self, node: _Function) -> Summary:
        self.summary.parameters = [one.arg for one in (*node.args.posonlyargs, *node.args.args)]
        self._enter(node, shares=True)
        return self._finish()

    def _finish(self) -> Summary:
        result, outer = self.summary.result, self.names
        for node in self.inner:
            self.names = dict(outer)
            self._enter(node, shares=False)
        self.summary.result = result
        return self.summary

    def _enter(self, node: _Function, shares: bool) -> None:
        given = node.args
        for parameter in filter(None, (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg)):
            declared = self.project.resolve(self.file, parameter.annotation) if parameter.annotation else None
            sources = self._of_library(declared.symbol or "") if declared and declared.symbol else FROM_ELSEWHERE
            if node.name == Member.FORWARD and not declared:
                sources |= FROM_PYTORCH
            if declared and library_of(declared.symbol or "") in ("typing", "collections"):
                sources = FROM_ELSEWHERE
            self.names[parameter.arg] = Origin(sources, frozenset([parameter.arg] if shares else []))
        self._block(node.body, is_certain=True)

    def _block(self, body: Iterable[ast.AST], is_certain: bool) -> None:
        for node in body:
            self._statement(node, is_certain)

    def _statement(self, node: ast.AST, is_certain: bool) -> None:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self.inner.append(node)
            case ast.Import(names=aliases):
                for alias in aliases:
                    module = alias.name if alias.asname else alias.name.partition(".")[0]
                    self.imported[alias.asname or module] = Imported(module, None)
            case ast.ImportFrom(names=aliases):
                for alias in aliases:
                    self.imported[alias.asname or alias.name] = Imported(source_of(node), alias.name)
            case ast.Assign(targets=targets, value=value):
                origin = self.evaluate(value)
                for target in targets:
                    self._assign(target, origin, is_certain)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign(target, self.evaluate(value), is_certain)
            case ast.AugAssign(target=target, value=value):
                self._write(self.evaluate(target))
                self._assign(target, Origin(self.evaluate(value).sources), is_certain=False)
            case ast.Return(value=ast.expr() as value):
                self.summary.result = _joined([self.summary.result, self.evaluate(value)])
            case ast.For() | ast.AsyncFor():
                self._assign(node.target, self.evaluate(node.iter), is_certain)
                self._block([*node.body, *node.orelse], is_certain=False)
            case ast.withitem(optional_vars=ast.expr() as target):
                self._assign(target, self.evaluate(node.context_expr), is_certain)
            case ast.expr():
                self.evaluate(node)
            case _:
                self._block(ast.iter_child_nodes(node), is_certain and isinstance(node, ast.With))

    def _assign(self, target: ast.expr, origin: Origin, is_certain: bool) -> None:
        match target:
            case ast.Name(id=name):
                self.names[name] = origin if is_certain else _joined([self.names.get(name, _PLAIN), origin])
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                for part in parts:
                    self._assign(part, origin, is_certain)
            case ast.Starred(value=inner):
                self._assign(inner, origin, is_certain)
            case ast.Subscript(value=owner) | ast.Attribute(value=owner):
                held = self.evaluate(owner)
                if isinstance(target, ast.Subscript) and not isinstance(getattr(target.slice, "value", None), str):
                    self._write(held)
                self._fill(owner, Origin(origin.sources))

    def _write(self, target: Origin) -> None:
        self.summary.writes |= target.shares
        self.summary.writes_detached |= target.is_detached

    def _fill(self, holder: ast.expr, origin: Origin) -> None:
        while isinstance(holder, ast.Attribute | ast.Subscript):
            holder = holder.value
        if isinstance(holder, ast.Name) and holder.id in self.names:
            self._assign(holder, origin, is_certain=False)

    def evaluate(self, node: ast.expr) -> Origin:
        if type(node) is ast.Constant:
            return _PLAIN
        origin = self._evaluate(node)
        self.summary.sources |= origin.sources
        return origin

    def _evaluate(self, node: ast.expr) -> Origin:
        match node:
            case ast.Call():
                return self._call(node)
            case ast.Name(id=name) if name in self.names:
                return self.names[name]
            case ast.Name() | ast.Attribute() if (known := self._resolve(node)) is not None:
                return self._of_value(node, known)
            case ast.Attribute(value=owner, attr=name):
                origin = self.evaluate(owner)
                if name in _PLAIN_MEMBERS:
                    return _PLAIN
                spellings = self.book.spellings
                return _view_of(origin, name in spellings.detachers) if name in spellings.viewers else origin
            case ast.Subscript(value=owner, slice=index):
                self.evaluate(index)
                origin = self.evaluate(owner)
                return origin if isinstance(getattr(index, "value", None), str) else _view_of(origin)
            case ast.NamedExpr(target=target, value=value):
                self._assign(target, origin := self.evaluate(value), is_certain=False)
                return origin
        for clause in getattr(node, "generators", ()):
            self._assign(clause.target, self.evaluate(clause.iter), is_certain=False)
        if isinstance(node, ast.Lambda):
            self.names |= {part.arg: _UNKNOWN for part in node.args.args if part.arg not in self.names}
        origin = _joined([self.evaluate(part) for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)])
        if isinstance(node, ast.Yield | ast.YieldFrom):
            self.summary.result = _joined([self.summary.result, origin])
        if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare):
            return Origin(origin.sources)
        return _PLAIN if isinstance(node, ast.JoinedStr) else origin

    def _resolve(self, node: ast.expr) -> Value | None:
        """What a global name, or a member of a module, is. None for any other expression."""
        if isinstance(node, ast.Name) and node.id not in self.names:
            imported = self.imported.get(node.id)
            return self.project.meaning_of(self.file, imported) if imported else self.project.resolve(self.file, node)
        owner = self._resolve(node.value) if isinstance(node, ast.Attribute) else None
        if not (isinstance(node, ast.Attribute) and owner and owner.symbol):
            return None
        return self.project.member(owner.symbol, node.attr) or owner.but(symbol=f"{owner.symbol}.{node.attr}")

    def _of_value(self, node: ast.Name | ast.Attribute, known: Value) -> Origin:
        if known.definition or (known.symbol or "").startswith((FUNCTION, MODULE_FILE)):
            self.summary.handovers.append(Handover(known, self.given_indirectly, {}, is_call=False))
            return Origin(self._of_instance(known))
        if known.symbol:
            return Origin(self._of_library(known.symbol))
        home = self.summaries.of_script(known.home[0], self.depth + 1) if known.home else None
        return Origin(home.names.get(known.home[1], _UNKNOWN).sources) if home and known.home else _UNKNOWN

    def _of_instance(self, kind: Value) -> int:
        bases = kind.definition.outside_bases() if isinstance(kind.definition, ClassInfo) else []
        is_pytorch = any(self._of_library(base or "") & FROM_PYTORCH for base in bases)
        return FROM_PYTORCH if is_pytorch else FROM_ELSEWHERE

    def _of_library(self, symbol: str) -> int:
        policy, library = self.book.policy(symbol), library_of(symbol)
        if self.book.serves_others(symbol):
            return FROM_ELSEWHERE
        if policy in ("rules", "convert"):
            return FROM_PYTORCH
        if library == "numpy":
            return FROM_NUMPY
        return 0 if policy or library in sys.stdlib_module_names else FROM_ELSEWHERE

    def _call(self, node: ast.Call) -> Origin:
        function, spellings = node.func, self.book.spellings
        callee = self._resolve(function)
        name = getattr(function, "attr", None) or getattr(function, "id", "")
        positional = [self.evaluate(argument) for argument in node.args]
        keywords = {keyword.arg: self.evaluate(keyword.value) for keyword in node.keywords}
        given = _joined([*positional, *keywords.values()])
        if callee and (callee.definition or (callee.symbol or "").startswith(FUNCTION)):
            self.summary.handovers.append(Handover(callee, positional, keywords))
            return self._call_in_project(callee, positional, keywords)

        if callee and callee.symbol and not callee.symbol.startswith(MODULE_FILE):
            subject, sources = _joined(positional[:1]), self._of_library(callee.symbol)
            library = library_of(callee.symbol)
            if self.book.has(callee.symbol, "optimizes") or (library == SUPPORT and name in spellings.optimizers):
                return Origin(IS_OPTIMIZER | sources & FROM_PYTORCH)
            if sources != FROM_NUMPY and self.book.policy(callee.symbol) != "neutral":
                sources |= given.sources & ~IS_OPTIMIZER
        else:
            subject = self.evaluate(function.value if isinstance(function, ast.Attribute) else function)
            sources = (subject.sources | given.sources & FROM_PYTORCH) & ~IS_OPTIMIZER or subject.sources
            if isinstance(function, ast.Subscript | ast.Call):
                self.given_indirectly.append(given)
            if name in self.book.vocabulary.fillers and isinstance(function, ast.Attribute):
                self._fill(function.value, given)
        if name == "setattr" and node.args:
            self._fill(node.args[0], Origin(given.sources))
        if name in spellings.writers or Keyword.INPLACE in keywords:
            self._write(subject)
        self._write(keywords.get(Keyword.OUT, _PLAIN))
        if name in (_PLAIN_MEMBERS if isinstance(function, ast.Attribute) else _PLAIN_BUILTINS):
            return _PLAIN
        if name in _HAND_ON:
            return _joined([subject, given])._replace(sources=sources)
        sources = FROM_NUMPY if name in spellings.array_givers else sources
        if name in spellings.viewers:
            return _view_of(subject, name in spellings.detachers)._replace(sources=sources)
        return subject._replace(sources=sources) if name in spellings.passers else Origin(sources)

    def _call_in_project(self, callee: Value, positional: list[Origin], keywords: dict[str | None, Origin]) -> Origin:
        summary = self.summaries.of_callee(callee, depth=self.depth + 1)
        everything = _joined([*positional, *keywords.values()])
        parameters = summary.parameters[bool(callee.definition) :] if summary else []
        given = given_to(parameters, positional, keywords)
        if summary:
            written = (given.get(name, _PLAIN if name in summary.parameters else everything) for name in summary.writes)
            target = _joined(written)
            self._write(_view_of(target, detaches=True) if summary.writes_detached else target)
        if callee.definition:
            is_layer = isinstance(callee.definition, ClassInfo) and callee.definition.layer
            return (_PLAIN if is_layer else everything)._replace(sources=self._of_instance(callee))
        if summary is None:
            return Origin(FROM_ELSEWHERE | everything.sources & FROM_PYTORCH, everything.shares)
        shared = _joined(given.get(name, everything) for name in summary.result.shares)
        passed_on = everything.sources & FROM_PYTORCH if summary.result.sources & FROM_ELSEWHERE else 0
        shared = _view_of(shared, summary.result.is_detached) if summary.result.is_view else shared
        return shared._replace(sources=summary.result.sources | passed_on)
