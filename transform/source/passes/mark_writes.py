"""Two kinds of write that no helper can make the same, since MindSpore copies at other places than PyTorch.

Both are looked for within one function, in the order of its source.
"""

from collections.abc import Iterator
from functools import cached_property

import libcst as cst

from transform.source.analysis.flow.attributes import is_weight
from transform.source.analysis.origins import makes_parameter_of
from transform.source.analysis.values import kinds as kind
from transform.source.analysis.values.aliasing import OUTSIDE, Alias, Storage, aliases_in
from transform.source.editing.context import RewriteContext
from transform.source.editing.writes import may_write_tensor
from transform.syntax.nodes import path_of
from transform.syntax.tree import Node, children, descendants

Memory = frozenset[Storage]
#: Their gradient reads their operands.
_PRODUCTS = (cst.Multiply, cst.Divide, cst.Power, cst.MatrixMultiply)
_DATA = kind.TENSORS | kind.OPEN


def mark_writes(context: RewriteContext, tree: cst.Module) -> cst.Module:
    analysis, index = context.analysis, context.index
    candidates = (target for target, writes in analysis.writes.items() if any(one.is_detached for one in writes))
    detached = [target for target in candidates if _is_data(context, target)]
    aliases = {*analysis.escaped_views, *(one for write in analysis.visible_writes for one in write.differing_ways)}
    copies = [alias.result for alias in aliases if analysis.has_effect(alias.result, "copies_if_permuted")]
    detached += [alias.result for alias in aliases if analysis.detaches(alias)]
    owners = {index.enclosing(node, cst.FunctionDef) or index.root for node in (*detached, *copies)}
    for owner in owners:
        body = _Body(context, owner)
        for target in body.stale_operands():
            message = (
                "this write may miss the gradient of an operator that read the tensor through a view, or after a write"
            )
            context.report(target, "MP201", message, "Write after `backward`, or give the operator a `clone()`.")
        for copy in body.lost_copies(copies):
            message = "PyTorch copies here if the tensor has kept a transposed layout, and MindSpore shares its memory"
            context.report(copy, "MP201", message, "If a later write must not reach both, add `clone()`.")
    return tree


def _is_data(context: RewriteContext, target: Node) -> bool:
    """Whether what is written to may be a tensor other than a weight or its gradient."""
    analysis, parent = context.analysis, context.index.parent[target]
    if target in context.kept or target in context.dead or not context.is_pytorch(target):
        return False
    if isinstance(parent, cst.AugAssign) and not may_write_tensor(context, parent):
        return False
    if makes_parameter_of(target, context.index, analysis):
        return False
    ways = (node for alias in aliases_in(analysis.value(target).storages) for node in alias.inputs)
    for node in (target, *ways):
        is_parameter = is_weight(node) or analysis.value(node).kinds & kind.PARAMETER
        if is_parameter or analysis.has_effect(node, "reads_gradients"):
            return False
    return True


class _Body:
    def __init__(self, context: RewriteContext, owner: Node) -> None:
        self.context, self.analysis = context, context.analysis
        self.nodes = list(_in_order(owner))
        self.targets = {node for node in self.nodes if node in self.analysis.writes and _is_data(context, node)}

    def stale_operands(self) -> Iterator[Node]:
        """MindSpore saves a copy of a view for the backward pass. A recorded write turns its target into a view."""
        operands: set[Storage] = set()
        rewritten: set[Storage] = set()
        for node in self.nodes:
            written = self._memory(node) if node in self.targets else frozenset()
            is_detached = bool(written) and self._is_detached(node)
            if self.analysis.has_effect(node, "differentiates"):
                operands.clear()
            elif not operands.isdisjoint(written):
                if is_detached and self._meets_gradients(node):
                    yield node
            elif self._keeps_operands(node):
                for memory in map(self._memory, self._operands(node)):
                    if memory & rewritten or any(map(self._is_view, aliases_in(memory))):
                        operands |= memory
            if not is_detached:
                rewritten |= written

    def lost_copies(self, copies: list[Node]) -> Iterator[Node]:
        """What MindSpore computes is always contiguous."""
        permuted: set[Storage] = set()
        computed: set[Storage] = set()
        for place, node in enumerate(self.nodes):
            inputs = set().union(*map(self._memory, self._operands(node)))
            if self.analysis.has_effect(node, "permutes"):
                permuted |= self._memory(node) - inputs
            elif node in copies and not computed.isdisjoint(inputs):
                written = map(self._memory, filter(self._is_surely_written, self.nodes[place:]))
                if not inputs.isdisjoint(set().union(*written)):
                    yield node
            elif self._keeps_layout(node) and not inputs.isdisjoint(permuted | computed):
                computed |= self._memory(node) - inputs

    def _memory(self, node: Node) -> Memory:
        """An attribute may be anything that the function has put into one, unless its owner is an argument."""
        storages = self.analysis.value(node).storages
        if storages >= OUTSIDE and not any(map(self._is_argument, descendants(node))):
            storages |= self._stored
        return storages - OUTSIDE

    def _is_argument(self, node: Node) -> bool:
        return path_of(node) == "self" or any(storage.argument for storage in self.analysis.value(node).storages)

    @cached_property
    def _stored(self) -> Memory:
        memories = (self.analysis.value(node).storages for node in self.nodes)
        return frozenset(one for memory in memories for one in memory if one.external and not one.argument)

    def _operands(self, node: Node) -> list[Node]:
        parts = [argument.value for argument in node.args] if type(node) is cst.Call else []
        if type(node) is cst.BinaryOperation:
            parts = [node.left, node.right]
        elif type(node) is cst.Attribute:
            parts = [node.value]
        elif type(node) is cst.Call and type(node.func) is cst.Attribute:
            parts.append(node.func.value)
        return [part for part in parts if self.analysis.value(part).kinds & _DATA]

    def _is_view(self, alias: Alias) -> bool:
        return not self.analysis.has_effect(alias.result, "casts", "detaches")

    def _is_surely_written(self, node: Node) -> bool:
        return node in self.targets and not all(write.is_presumed for write in self.analysis.writes[node])

    def _is_detached(self, target: Node) -> bool:
        is_direct = any(write.is_detached for write in self.analysis.writes[target])
        return is_direct or any(map(self.analysis.detaches, aliases_in(self._memory(target))))

    def _computes(self, node: Node) -> bool:
        """Whether it is a call that may give a new tensor."""
        if type(node) is not cst.Call or type(self.context.index.parent[node]) is cst.Expr:
            return False
        value = self.analysis.value(node)
        is_alias = any(alias.result is node for alias in aliases_in(value.storages))
        is_builtin = (self.analysis.value(node.func).symbol or "").startswith("builtins.")
        return bool(value.kinds & _DATA) and not (is_alias or is_builtin)

    def _keeps_operands(self, node: Node) -> bool:
        if type(node) is cst.BinaryOperation:
            return isinstance(node.operator, _PRODUCTS) and len(self._operands(node)) == 2
        return self._computes(node) and not self.analysis.has_effect(node, "starts_afresh", "cuts_gradient")

    def _keeps_layout(self, node: Node) -> bool:
        if type(node) is cst.BinaryOperation:
            return type(node.operator) is not cst.MatrixMultiply
        if type(node) is not cst.Call or self.analysis.has_effect(node, "multiplies", "starts_afresh"):
            return False
        is_layer = self.analysis.value(node.func).kinds & kind.MODULE
        return self._computes(node) and not is_layer

    def _meets_gradients(self, node: Node) -> bool:
        context = self.context
        if context.is_in_forward(node) or context.training.taped or context.training.steps:
            return True
        return context.place is not None and context.program.shares_gradients(context.place)


def _in_order(owner: Node) -> Iterator[Node]:
    """Each after its parts, and without the functions inside."""
    waiting, found = children(owner), []
    while waiting:
        node = waiting.pop()
        if type(node) is not cst.FunctionDef:
            found.append(node)
            waiting += children(node)
    return reversed(found)
