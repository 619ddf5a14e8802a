"""Where nodes stand in the source. libcst's PositionProvider would cost three times the parse."""

from collections.abc import Sequence

import libcst as cst

from transform.source.parsing import split_lines
from transform.source.tree import Index, Node, children


def positions(index: Index, nodes: Sequence[Node], text: str) -> list[tuple[int, int]]:
    """Each node's line and column, from 1. The tree is printed once, with a tag before a name in each node."""
    tag = "ǁ"  # a letter, so that a tagged name is still a name
    while tag in text:
        tag += "ǁ"
    anchors = [_anchor(node) for node in nodes]
    numbers = {anchor: number for number, anchor in enumerate(anchors)}

    def tagged(original: Node, node: Node) -> Node:
        if original not in numbers:
            return node
        prefix = f"{tag}{numbers[original]}{tag}_"
        if isinstance(node, cst.Attribute):
            return node.with_changes(attr=cst.Name(prefix + node.attr.value))
        return node.with_changes(value=prefix + node.value) if isinstance(node, cst.Name) else node

    found: dict[int, tuple[int, int]] = {}
    for line, content in enumerate(split_lines(index.rebuild(tagged).code), 1):
        first, *pieces = content.split(tag)
        column = len(first)
        for number, rest in zip(pieces[::2], pieces[1::2], strict=True):
            found[int(number)] = line, column + 1
            column += len(rest) - 1
    return [found.get(numbers[anchor], (1, 1)) for anchor in anchors]


def _anchor(node: Node) -> Node:
    """The name to point at: a method's own, and otherwise the first one."""
    if isinstance(node, cst.ClassDef):
        return node.name
    if isinstance(node, cst.Call):
        return _anchor(node.func)
    if isinstance(node, cst.Name) or (isinstance(node, cst.Attribute) and not _is_dotted(node)):
        return node
    inside = children(node)
    return _anchor(inside[0]) if inside else node


def _is_dotted(node: Node) -> bool:
    return isinstance(node, cst.Name) or (isinstance(node, cst.Attribute) and _is_dotted(node.value))
