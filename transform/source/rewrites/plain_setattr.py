"""`setattr(self, "fc", layer)`, which a rule has written for a statement, is `self.fc = layer`."""

from keyword import iskeyword

import libcst as cst

from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import clean_up
from transform.syntax.nodes import literal_of, path_of, standing_alone
from transform.syntax.tree import Replacement


@clean_up(cst.Expr)
def assign_attribute(context: RewriteContext, original: cst.Expr, node: cst.Expr) -> Replacement:
    match node.value:
        case cst.Call(func=cst.Name("setattr"), args=[owner, key, value]) if original.value in context.analysis.uses:
            name = literal_of(key.value)
        case _:
            return node
    is_plain = isinstance(name, str) and name.isidentifier() and not (iskeyword(name) or name.startswith("__"))
    if not (is_plain and path_of(owner.value)) or name in context.book.changing_names:
        return node
    target = cst.AssignTarget(cst.Attribute(owner.value, cst.Name(name)))
    return cst.Assign([target], standing_alone(value.value), node.semicolon)
