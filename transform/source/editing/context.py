"""What the passes over one file share: the names that they may use, and what they have to report."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import count
from pathlib import Path
from typing import Any, cast

import libcst as cst

from transform.common.diagnostics import ADVICE, MARK
from transform.rulebook.book import RuleBook
from transform.rulebook.structural import META, SUPPORT, Member
from transform.source.analysis.modules.program import Program
from transform.source.analysis.result import Analysis
from transform.source.analysis.training.plan import TrainingPlan
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.kinds import COMPLEX, MODULE_IO, OPEN, TENSORS
from transform.source.analysis.zero_weights import zeroes_weights
from transform.syntax.nodes import Expression, dotted, takes_comments
from transform.syntax.positions import Locator
from transform.syntax.tree import Index, Node, Replacement, descendants, with_children

parse_template = cache(lambda text: cst.parse_expression(text.strip()))


@dataclass(frozen=True)
class Note:
    node: Node
    code: str
    message: str
    advice: str
    api: str | None


@dataclass
class RewriteContext:
    """Unless it says otherwise, a node here is one of the author's tree, which is what analysis knows."""

    book: RuleBook
    index: Index
    locator: Locator
    analysis: Analysis
    training: TrainingPlan
    #: Whether the settings silence a diagnostic's code.
    ignores: Callable[[str], bool]
    #: Gives the file's import of the helpers, with `{}` where their module's local name goes.
    support_import: Callable[[], str]
    program: Program
    #: The file's absolute path, if it has one.
    place: Path | None
    is_package: bool = False
    #: Whether the program may keep the outputs of inner layers, which an in-place layer then overwrites.
    watches_layers: Callable[[], bool] = bool
    #: Whether it keeps a second name for a weight's memory, which giving the weight new memory would leave behind.
    has_weight_aliases: Callable[[], bool] = bool
    #: The nodes that stay as they are, though what is inside them may change.
    kept: set[Node] = field(default_factory=set)
    adjusts_operators: bool = True
    line_length: int = 120
    checks_graph: bool = False

    #: The places that count on adjusted operators.
    adjusted: list[Node] = field(default_factory=list)
    #: What a write may have to find: views, with what they are views of, and the uses of `.data` and `.detach()`.
    linked: dict[Node, list[Node]] = field(default_factory=dict)
    detached: set[Node] = field(default_factory=set)
    #: The targets of the writes that compiled code would lose.
    shared: set[Node] = field(default_factory=set)
    #: From folding: what an expression comes to, which is a new constant or one of its own parts; and the parts that
    #: can then never run.
    folded: dict[Node, Expression] = field(default_factory=dict)
    dead: set[Node] = field(default_factory=set)
    #: Whether the body of an `if` runs, where that is settled; and the statements that go.
    branches: dict[Node, bool] = field(default_factory=dict)
    dropped: set[Node] = field(default_factory=set)
    #: What stays bound to the name of an import that goes.
    rebound: dict[Node, Expression] = field(default_factory=dict)
    #: From lowering: what each node has become, if it has changed.
    lowered: dict[Node, Replacement] = field(default_factory=dict)
    #: The statements that rewrites have put before and after another.
    before: dict[Node, list[Any]] = field(default_factory=lambda: defaultdict(list))
    after: dict[Node, list[Any]] = field(default_factory=lambda: defaultdict(list))

    notes: list[Note] = field(default_factory=list)
    #: Comments to put above a statement, and the APIs whose marks there are now stale.
    marks: dict[Node, list[str]] = field(default_factory=lambda: defaultdict(list))
    filled: dict[Node, set[str]] = field(default_factory=lambda: defaultdict(set))
    #: How often each API was converted.
    converted: Counter[str] = field(default_factory=Counter)
    _new_names: set[str] = field(default_factory=set)
    _names: dict[Node, dict[str, list[cst.Name]]] = field(default_factory=dict)

    @cached_property
    def attribute_stores(self) -> dict[str, list[cst.Attribute]]:
        stores: dict[str, list[cst.Attribute]] = {}
        for attribute in filter(self.index.is_target, self.index.all(cst.Attribute)):
            stores.setdefault(attribute.attr.value, []).append(attribute)
        return stores

    @cached_property
    def kept_states(self) -> list[Node]:
        """The models' states that get a name, in a file that assigns to a tensor's `data`."""
        values = (statement.value for statement in self.index.all(cst.Assign) if Member.DATA in self.attribute_stores)
        uses = (
            (value, self.analysis.uses.get(value)) for value in values if type(value) is cst.Call and not value.args
        )
        return [value for value, use in uses if use and self.book.returns(use.api) == "state"]

    def needs_weights_memory(self) -> bool:
        return bool(self.kept_states) or self.has_weight_aliases()

    @cached_property
    def renamed_attributes(self) -> set[str]:
        """Those that get a second name, as `a` does in `b = self.a`."""
        assigned = (statement.value for statement in self.index.all(cst.Assign))
        return {value.attr.value for value in assigned if type(value) is cst.Attribute}

    @cached_property
    def uses_by_api(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for node, use in self.analysis.uses.items():
            found.setdefault(use.api, []).append(node)
        return found

    @cached_property
    def with_infinity(self) -> set[Node]:
        """The top-level statements that spell out an infinity, as masks for attention do."""
        index, infinities = self.index, self.book.vocabulary.infinities
        words: list[tuple[str, Sequence[Node]]] = [*index.names.items(), *index.attributes.items()]
        words += [(node.value, [node]) for node in index.all(cst.SimpleString)]
        found = (nodes for word, nodes in words if word.lower().strip("'\"-") in infinities)
        return {index.top_statement(node) for nodes in found for node in nodes}

    @cached_property
    def reads_settings(self) -> bool:
        return self.place is not None and self.program.reads_settings(self.place)

    @cached_property
    def names_meta(self) -> bool:
        return any(text.value[1:-1] == META for text in self.index.all(cst.SimpleString))

    @cached_property
    def uses_numpy(self) -> bool:
        return any("numpy" in meanings for meanings in self.analysis.bound.values())

    @cached_property
    def names_doubles(self) -> bool:
        names = {use.api.rpartition(".")[2] for use in self.analysis.uses.values()}
        return not names.isdisjoint(self.book.vocabulary.double_precision)

    @cached_property
    def zeroes_weights(self) -> bool:
        return zeroes_weights(self.analysis)

    @cached_property
    def has_complex_tensors(self) -> bool:
        return any(value.kinds & COMPLEX for value in self.analysis.values.values())

    def names_in(self, function: Node) -> dict[str, list[cst.Name]]:
        if function not in self._names:
            self._names[function] = defaultdict(list)
            for name in (part for part in descendants(function) if type(part) is cst.Name):
                self._names[function][name.value].append(name)
        return self._names[function]

    def put_before(self, statement: Node, *new: Node) -> None:
        """`statement` must not have been lowered yet: it is the node being rewritten, or one around that.

        Small statements go beside a small one, such as an assignment, and whole lines beside one of a block's.
        """
        self.before[statement] += new

    def put_after(self, statement: Node, *new: Node) -> None:
        self.after[statement] += new

    def new_name(self, wish: str, shared: bool = False) -> str:
        """A name for a variable of ours, which nothing else in the file has. A shared one may be given out again."""
        names = (f"{wish}_{number}" if number > 1 else wish for number in count(1))
        name = next(name for name in names if name not in self.analysis.bound and name not in self._new_names)
        if not shared:
            self._new_names.add(name)
        return name

    def is_pytorch(self, node: Node) -> bool:
        """Whether values of unknown origin may be PyTorch's here."""
        if self.analysis.dialect != "mixed":
            return self.analysis.dialect == "pytorch"
        if any(outer in self.analysis.pytorch_parts for outer in self.index.ancestors(node)):
            return True
        info = self.class_of(node)
        return info is not None and info.pytorch

    def may_be_tensor(self, node: Node) -> bool:
        """Whether a tensor has been seen to reach the node. In `forward`, anything unknown counts too."""
        kinds = self.analysis.value(node).kinds
        return bool(kinds & (TENSORS | MODULE_IO) or (kinds & OPEN and self.is_in_forward(node)))

    def is_in_forward(self, node: Node) -> bool:
        method = self.index.enclosing(node, cst.FunctionDef)
        return method is not None and method.name.value == Member.FORWARD

    def class_of(self, node: Node) -> ClassInfo | None:
        definition = self.index.enclosing(node, cst.ClassDef)
        return self.analysis.classes.get(definition) if definition else None

    @cached_property
    def local_names(self) -> dict[str, str | None]:
        """For each module that a form may use, a name that means nothing else here. None stands for `ms.NAME`."""
        return {namespace: self._free_name(namespace) for namespace in self.book.form_modules}

    def _free_name(self, namespace: str) -> str | None:
        bound, module = self.analysis.bound, self.book.form_modules[namespace]
        if namespace not in bound or bound[namespace] == {module}:
            return next((name for name, meanings in bound.items() if meanings == {module}), namespace)
        if "." in module:
            return None
        names = (module + "_" * length for length in count())
        return next(name for name in names if name not in bound or bound[name] == {module})

    def namespace(self, name: str) -> Expression:
        if local := self.local_names[name]:
            return cst.Name(local)
        found = self.namespace(self.book.target.top_namespace)
        for step in self.book.form_modules[name].split(".")[1:]:
            found = cst.Attribute(found, cst.Name(step))
        return found

    def helper(self, name: str) -> cst.Attribute:
        return cst.Attribute(self.namespace(SUPPORT), cst.Name(name))

    def expression(self, text: str, at: Node) -> Expression:
        """A rule's expression that has no parameters in it."""
        return cast(Expression, self.localized(parse_template(text), at))

    def localized(self, node: Node, at: Node) -> Node:
        """A piece of a rule, with MindSpore's modules under the names that they have in this file."""
        match node:
            case cst.Name(value=name) if name in self.local_names:
                return self.namespace(name)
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
        return None if name in self.analysis.bound else dotted(name)

    def statement_of(self, node: Node) -> Node:
        return next(filter(takes_comments, (node, *self.index.ancestors(node))))

    def report(
        self, node: Node, code: str, message: str, advice: str | None = None, api: str | None = None, mark: bool = True
    ) -> None:
        advice = " ".join((advice or ADVICE[code]).split())
        is_ignored = self.ignores(code)
        if not is_ignored:
            self.notes.append(Note(node, code, message, advice, api))
        if mark and not (is_ignored and code >= "MP200"):  # a gap raises, so it keeps its comment
            self.mark(node, f"{code} {message}. {advice}")

    def mark(self, node: Node, text: str) -> None:
        # The file's encoding may not have every character of a user's rule.
        self.marks[self.statement_of(node)].append(f"{MARK} {text}".encode("ascii", "backslashreplace").decode())
