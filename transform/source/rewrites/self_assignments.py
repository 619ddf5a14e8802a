"""`x = x.to(device)`, of which only `x = x` is left."""

import libcst as cst

from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import clean_up
from transform.syntax.nodes import (
    elements_of,
    path_of,
)
from transform.syntax.tree import Replacement


@clean_up(cst.Assign)
def drop_self_assignment(context: RewriteContext, original: cst.Assign, node: cst.Assign) -> Replacement:
    if len(node.targets) > 1:
        return node
    sides = [[path_of(part) for part in elements_of(side) or [side]] for side in (node.targets[0].target, node.value)]
    is_plain = all(path and "." not in path for path in sides[0])
    return [] if sides[0] == sides[1] and is_plain and type(original.value) in (cst.Call, cst.Tuple) else node
