"""What the rewrites of one file share: the names they may use, and what they have to report."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import count
from typing import cast

import libcst as cst

from transform.common.diagnostics import ADVICE, MARK
from transform.rulebook.book import RuleBook
from transform.rulebook.expressions import NAMESPACES
from transform.source.analysis.classes import ClassInfo
from transform.source.analysis.findings import Findings
from transform.source.settings import Settings
from transform.syntax.nodes import Expression, dotted
from transform.syntax.tree import Index, Node, with_children

MODULES = {"ms": "mindspore", "ms_support": "ms_support"} | {
    name: f"mindspore.{name}" for name in ("mint", "nn", "ops")
}

parse_template = cache(lambda text: cst.parse_expression(text.strip()))


@dataclass(frozen=True)
class Note:
    node: Node
    code: str
    message: str
    advice: str
    api: str | None


@dataclass
class Editor:
    book: RuleBook
    index: Index
    findings: Findings
    settings: Settings = field(default_factory=Settings)
    #: The nodes that stay as they are, though what is inside them may change.
    kept: set[Node] = field(default_factory=set)
    #: Where each of ms, nn, ops, mint and ms_support is needed.
    needs: dict[str, list[Node]] = field(default_factory=lambda: defaultdict(list))
    helpers: set[str] = field(default_factory=set)
    notes: list[Note] = field(default_factory=list)
    #: Comments to put above a statement, and the APIs whose marks there are now stale.
    marks: dict[Node, list[str]] = field(default_factory=lambda: defaultdict(list))
    filled: dict[Node, set[str]] = field(default_factory=lambda: defaultdict(set))
    converted: Counter[str] = field(default_factory=Counter)
    #: Where gradients come from MindSpore's private tape.
    taped: list[Node] = field(default_factory=list)
    #: Calls that now give a value in place of writing it, and where that value has to go.
    pending: dict[Node, Expression] = field(default_factory=dict)
    _local_names: dict[str, str | None] = field(default_factory=dict)

    @cached_property
    def attribute_stores(self) -> dict[str, list[cst.Attribute]]:
        stores: dict[str, list[cst.Attribute]] = {}
        for attribute in filter(self.index.is_target, self.index.all(cst.Attribute)):
            stores.setdefault(attribute.attr.value, []).append(attribute)
        return stores

    @cached_property
    def changing_names(self) -> frozenset[str]:
        """The names that a module's member cannot keep."""
        return self.book.changing_names

    @cached_property
    def with_infinity(self) -> set[Node]:
        """The top-level statements that spell out an infinity, as masks for attention do."""
        words: list[tuple[Node, str]] = [(node, node.value) for node in self.index.all(cst.Name)]
        words += [(node, node.value) for node in self.index.all(cst.SimpleString)]
        words += [(node, node.attr.value) for node in self.index.all(cst.Attribute)]
        found = (node for node, word in words if word.lower().strip("'\"-") in ("inf", "ninf", "neg_inf"))
        return set(map(self.top_statement_of, found))

    def top_statement_of(self, node: Node) -> Node:
        return [node, *self.index.ancestors(node)][-2]

    def is_pytorch(self, node: Node) -> bool:
        """Whether values of unknown origin may be PyTorch's here."""
        if self.findings.dialect != "mixed":
            return self.findings.dialect == "torch"
        if any(outer in self.findings.pytorch_parts for outer in self.index.ancestors(node)):
            return True
        info = self.class_of(node)
        return info is not None and info.pytorch

    def class_of(self, node: Node) -> ClassInfo | None:
        definition = self.index.enclosing(node, cst.ClassDef)
        return self.findings.classes.get(definition) if definition else None

    def local_name(self, namespace: str) -> str | None:
        """A name for the module that the author does not use for anything else. None stands for `ms.NAME`."""
        if namespace not in self._local_names:
            self._local_names[namespace] = self._free_name(namespace)
        return self._local_names[namespace]

    def _free_name(self, namespace: str) -> str | None:
        bound, module = self.findings.bound, MODULES[namespace]
        if namespace not in bound or bound[namespace] == {module}:
            return next((name for name, meanings in bound.items() if meanings == {module}), namespace)
        if namespace not in ("ms", "ms_support"):
            return None
        names = (module + "_" * length for length in count())
        return next(name for name in names if name not in bound or bound[name] == {module})

    def namespace(self, name: str, at: Node) -> Expression:
        local = self.local_name(name)
        if local is None:
            return cst.Attribute(self.namespace("ms", at), cst.Name(name))
        self.needs[name].append(at)
        return cst.Name(local)

    def helper(self, name: str, at: Node) -> cst.Attribute:
        self.helpers.add(name)
        return cst.Attribute(self.namespace("ms_support", at), cst.Name(name))

    def expression(self, text: str, at: Node) -> Expression:
        """A rule's expression that has no parameters in it."""
        return cast(Expression, self.localized(parse_template(text), at))

    def localized(self, node: Node, at: Node) -> Node:
        """A piece of a rule, with MindSpore's modules under the names that they have in this file."""
        match node:
            case cst.Attribute(value=cst.Name("ms_support")):
                return self.helper(node.attr.value, at)
            case cst.Name(value=name) if name in NAMESPACES:
                return self.namespace(name, at)
            case cst.SimpleString(evaluated_value=str(text)):
                return self.string(text, at)
        return with_children(node, lambda child: self.localized(child, at))

    def string(self, text: str, at: Node) -> cst.SimpleString:
        outer = self.index.enclosing(at, cst.FormattedString)
        single = repr(text)
        if (outer and outer.end.startswith('"')) or '"' in text or "'" in text:
            return cst.SimpleString(single)
        return cst.SimpleString(f'"{single[1:-1]}"')

    def builtin(self, name: str) -> Expression | None:
        """The builtin, unless the author has a name that may hide it."""
        return None if name in self.findings.bound else dotted(name)

    @staticmethod
    def takes_comments(node: object) -> bool:
        return hasattr(node, "leading_lines")

    def statement_of(self, node: Node) -> Node:
        return next(filter(self.takes_comments, (node, *self.index.ancestors(node))))

    def report(
        self, node: Node, code: str, message: str, advice: str | None = None, api: str | None = None, mark: bool = True
    ) -> None:
        advice = " ".join((advice or ADVICE[code]).split())
        is_ignored = self.settings.ignores(code)
        if not is_ignored:
            self.notes.append(Note(node, code, message, advice, api))
        if mark and not (is_ignored and code >= "MP200"):  # a gap raises, so it keeps its comment
            # The file's encoding may not have every character of a user's rule.
            text = f"{MARK} {code} {message}. {advice}".encode("ascii", "backslashreplace").decode()
            self.marks[self.statement_of(node)].append(text)
