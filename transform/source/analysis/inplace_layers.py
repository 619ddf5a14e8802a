"""Whether anything can see that a layer such as `nn.ReLU(inplace=True)` writes to its input."""

import libcst as cst

from transform.rulebook.structural import MODULE_LIST, SEQUENTIAL
from transform.source.analysis.result import Analysis
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.kinds import LIST, MODULE, STR, UNKNOWN
from transform.syntax.nodes import path_of
from transform.syntax.tree import Index, Node, descendants


def has_private_input(builder: Node, index: Index, analysis: Analysis) -> bool:
    return _Question(builder, index, analysis).is_safe(builder)


class _Question:
    def __init__(self, builder: Node, index: Index, analysis: Analysis) -> None:
        self.builder, self.index, self.analysis, self.book = builder, index, analysis, analysis.book
        self.reads_checked = False

    def is_safe(self, node: Node) -> bool:
        """Whether the layer, as this expression hands it on, only ever gets input that nothing else reads."""
        parent = self.index.parent[node]
        match parent:
            case cst.IfExp() | cst.BooleanOperation():
                return getattr(parent, "test", None) is node or self.is_safe(parent)
            case cst.If() | cst.Comparison() | cst.UnaryOperation():
                return True
            case cst.Call(args=[first, *_]) if parent.func is node:
                return self.analysis.is_private(first.value)
            case cst.Assign() | cst.AnnAssign():
                return self._is_stored_safely(parent)
            case cst.Element() | cst.Arg():
                return self._follows_layer(parent)
        return False

    def _is_stored_safely(self, statement: cst.Assign | cst.AnnAssign) -> bool:
        targets = [t.target for t in statement.targets] if isinstance(statement, cst.Assign) else [statement.target]
        if not self.index.enclosing(statement, cst.FunctionDef):
            return False
        for target in targets:
            owner = self.analysis.value(target.value).instance_of if type(target) is cst.Attribute else None
            if type(target) is not cst.Name and not isinstance(owner, ClassInfo):
                return False
            if isinstance(owner, ClassInfo) and owner.layer == SEQUENTIAL:
                return self._adds_earlier(statement, "self")
        if self.reads_checked:
            return True
        self.reads_checked = True
        return all(self.is_safe(read) for read in self.analysis.layer_reads.get(self.builder, ()))

    def _follows_layer(self, slot: cst.Element | cst.Arg) -> bool:
        """Whether it stands in a chain of layers behind one that makes a new tensor."""
        parents = self.index.parent
        holder = parents[slot]
        if (
            type(holder) is cst.Tuple
            and len(holder.elements) == 2
            and self.analysis.value(holder.elements[0].value).surely(STR)
        ):
            outer = parents[holder]  # a named entry, for an OrderedDict
            return isinstance(outer, cst.Element | cst.Arg) and self._follows_layer(outer)
        if isinstance(holder, cst.Call):
            if type(holder.func) is cst.Attribute and holder.func.attr.value in self.book.vocabulary.layer_adders:
                return self._is_added_behind_layer(holder, holder.func.value)
            if not self._builds_chain(holder):
                return False
        siblings = holder.args if isinstance(holder, cst.Call) else holder.elements  # type: ignore[attr-defined]
        consumer = parents.get(parents[holder])
        built = self.analysis.value(consumer).instance_of if type(consumer) is cst.Call else None
        if built != SEQUENTIAL and self.book.has(built, "holds_layers"):
            return False
        if any(self._makes_new(sibling.value) for sibling in siblings[: list(siblings).index(slot)]):
            return True
        if type(parents[holder]) is cst.AugAssign:
            return self._is_added_behind_layer(holder, parents[holder].target)  # type: ignore[attr-defined]
        return isinstance(parents[holder], cst.Arg) and self._follows_layer(parents[holder])  # type: ignore[arg-type]

    def _builds_chain(self, call: cst.Call) -> bool:
        if self.analysis.value(call).instance_of == SEQUENTIAL:
            return True
        if type(call.func) is cst.Attribute and call.func.attr.value == "__init__":
            owner = self.analysis.value(call.func.value).instance_of
            return isinstance(owner, ClassInfo) and SEQUENTIAL in owner.bases
        return False

    def _is_added_behind_layer(self, node: Node, chain: cst.BaseExpression) -> bool:
        # Whoever walks a ModuleList may keep each layer's output.
        is_list = self.analysis.value(chain).instance_of == MODULE_LIST
        return not is_list and self._adds_earlier(node, path_of(chain))

    def _adds_earlier(self, node: Node, chain: str | None) -> bool:
        """Whether a statement that runs before the node puts a layer that makes a new tensor into the chain."""
        for ancestor in self.index.ancestors(node):
            block = self.index.parent.get(ancestor)
            if type(ancestor) is cst.FunctionDef or chain is None:
                return False
            if type(block) is cst.IndentedBlock:
                earlier = block.body[: list(block.body).index(ancestor)]  # type: ignore[arg-type]
                if any(self._adds(part, chain) for statement in earlier for part in descendants(statement)):
                    return True
        return False

    def _adds(self, node: Node, chain: str) -> bool:
        match node:
            case cst.Call(func=cst.Attribute(value=owner, attr=cst.Name(name)), args=[*_, added]) if (
                name in self.book.vocabulary.layer_adders
            ):
                return path_of(owner) == chain and self._makes_new(added.value)
            case cst.AugAssign(target=target) | cst.Assign(targets=[cst.AssignTarget(target)]):
                is_child = type(target) is cst.Attribute and path_of(target.value) == chain
                return (path_of(target) == chain or (is_child and chain == "self")) and self._makes_new(node.value)
        return False

    def _makes_new(self, node: cst.BaseExpression) -> bool:
        value = self.analysis.value(node)
        if isinstance(node, cst.Tuple | cst.List):
            return any(self._makes_new(element.value) for element in node.elements)
        if value.builders or not value.kinds & (MODULE | UNKNOWN | LIST) or (value.kinds == LIST and not value.element):
            return False
        layer = value.instance_of
        if layer == SEQUENTIAL:
            return value.element is not None
        return not self.book.has(layer, "passes_input", "may_pass_input")
