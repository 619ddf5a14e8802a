"""PyTorch's old constructors take a `torch.Size` for sizes, and any other tuple, such as an array's shape, for data."""

import libcst as cst

from transform.rulebook.structural import Member
from transform.source.analysis.result import Analysis
from transform.source.analysis.values import kinds as kind
from transform.syntax.nodes import path_of
from transform.syntax.tree import Index, Node


def is_sizes(node: Node, index: Index, analysis: Analysis) -> bool:
    return analysis.value(node).only(kind.SHAPE) and not doubtful_reads(node, index, analysis)


def doubtful_reads(node: Node, index: Index, analysis: Analysis) -> list[cst.Attribute]:
    """The reads of `.shape` that the value comes from, if all are in sight and one may not be a tensor's."""
    if not analysis.value(node).only(kind.SHAPE):
        return []
    reads, waiting, seen = [], [node], set()
    while waiting:
        part = waiting.pop()
        if part in seen:
            continue
        seen.add(part)
        if type(part) is cst.Attribute and part.attr.value == Member.SHAPE:
            reads.append(part)
        elif type(part) is cst.Subscript:
            waiting.append(part.value)
        elif values := _assigned(part, index):
            waiting += values
        else:
            return []
    return [] if all(analysis.value(read.value).surely(kind.TENSORS | kind.MODULE_IO) for read in reads) else reads


def _assigned(node: Node, index: Index) -> list[Node]:
    """What a variable is given in its function, or an attribute in its class."""
    path = path_of(node)
    scope = index.enclosing(node, cst.FunctionDef if type(node) is cst.Name else cst.ClassDef)
    return [
        statement.value
        for statement in index.all(cst.Assign)
        if path and any(path_of(target.target) == path for target in statement.targets)
        if scope is None or index.holds(scope, statement)
    ]
