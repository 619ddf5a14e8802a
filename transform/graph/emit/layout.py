"""Break lines that are too long, the way that formatters do."""

from typing import Any

import libcst as cst

from transform.syntax.nodes import code_of, parenthesized
from transform.syntax.tree import children, with_children

WIDTH = 120
_INDENT = 4
_ITEMS: dict[type, str] = {cst.Call: "args", cst.List: "elements", cst.Tuple: "elements", cst.Dict: "elements"}


def wrapped(statement: Any, depth: int = 0) -> Any:
    room = WIDTH - _INDENT * depth
    if type(statement) is cst.SimpleStatementLine:
        small: Any = statement.body[0]
        if _fits(small, room) or getattr(small, "value", None) is None:
            return statement
        value = parenthesized(small.value) if type(small.value) is cst.Tuple else small.value
        lead = len(code_of(small)) - len(code_of(small.value))
        return statement.with_changes(body=[small.with_changes(value=_broken(value, 0, room, lead))])
    changes = _signature(statement, room) if type(statement) is cst.FunctionDef else {}
    if isinstance(getattr(statement, "body", None), cst.IndentedBlock):
        changes["body"] = statement.body.with_changes(body=[wrapped(line, depth + 1) for line in statement.body.body])
    if orelse := getattr(statement, "orelse", None):
        changes["orelse"] = wrapped(orelse, depth)
    return statement.with_changes(**changes)


def _signature(function: cst.FunctionDef, room: int) -> dict[str, Any]:
    """The changes that lay the parameters out. A helper's may fit on one line once their annotations are gone."""
    given = function.params
    groups: dict[str, Any] = {"params": given.params, "star_arg": [given.star_arg], "star_kwarg": [given.star_kwarg]}
    listed = [part for group in groups.values() for part in group if isinstance(part, cst.Param)]
    none = cst.SimpleWhitespace("")

    def laid_out(between: Any, last: dict[str, Any]) -> cst.Parameters:
        new = {part: part.with_changes(comma=between, whitespace_after_param=none) for part in listed}
        new |= {
            part: new[part].with_changes(comma=cst.MaybeSentinel.DEFAULT).with_changes(**last) for part in listed[-1:]
        }
        stars = {
            field: new[part] for field, group in groups.items() for part in group if part in new and field != "params"
        }
        return given.with_changes(params=[new[part] for part in given.params], **stars)

    spaced = cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))
    length = len(code_of(flat := laid_out(spaced, {})))
    if length <= room - len(f"def {function.name.value}():"):
        return {"params": flat, "whitespace_before_params": none}
    if length <= room - _INDENT:
        params = laid_out(spaced, {"whitespace_after_param": _newline(0)})
    else:
        params = laid_out(cst.Comma(whitespace_after=_newline(1)), {"comma": cst.Comma(whitespace_after=_newline(0))})
    return {"params": params, "whitespace_before_params": _newline(1)}


def _fits(node: cst.CSTNode, room: int) -> bool:
    code = code_of(node)
    return "\n" in code or len(code) <= room


def _newline(level: int) -> cst.ParenthesizedWhitespace:
    return cst.ParenthesizedWhitespace(indent=True, last_line=cst.SimpleWhitespace(" " * _INDENT * level))


def _broken(node: Any, level: int, room: int, lead: int = 0) -> Any:
    """`lead` is what else stands on the line."""
    if _fits(node, room - _INDENT * level - lead):
        return node
    items = getattr(node, _ITEMS.get(type(node), ""), ())
    if type(node) is cst.ListComp:
        clause = node.for_in.with_changes(whitespace_before=_newline(level + 1))
        return _opened(node.with_changes(elt=_broken(node.elt, level + 1, room), for_in=clause), level, _newline(level))
    if items and (type(node) is not cst.Call or _fits(node.func, room - _INDENT * level - lead - 1)):
        return _opened(_spread(node, level, room), level, None)
    widest = max(children(node), key=lambda child: len(code_of(child)), default=None)
    rest = len(code_of(node)) - len(code_of(widest)) if widest else 0
    return with_children(node, lambda child: _broken(child, level, room, lead + rest) if child is widest else child)


def _opened(node: Any, level: int, closing: cst.ParenthesizedWhitespace | None) -> Any:
    opening = _newline(level + 1)
    if type(node) is cst.Call:
        return node.with_changes(whitespace_before_args=opening)
    if type(node) is cst.Tuple:
        return node.with_changes(lpar=[cst.LeftParen(opening)], rpar=[cst.RightParen()])
    if type(node) is cst.Dict:
        return node.with_changes(lbrace=cst.LeftCurlyBrace(opening))
    node = node.with_changes(lbracket=cst.LeftSquareBracket(opening))
    return node.with_changes(rbracket=cst.RightSquareBracket(closing)) if closing else node


def _spread(node: Any, level: int, room: int) -> Any:
    """The items on one line of their own if they fit there, and otherwise one on each line."""
    field = _ITEMS[type(node)]
    items = [item.with_changes(comma=cst.MaybeSentinel.DEFAULT) for item in getattr(node, field)]
    is_short = sum(len(code_of(item)) + 2 for item in items) - 2 <= room - _INDENT * (level + 1)
    if type(node) is cst.Call and (is_short or len(items) == 1):
        last = _broken(items[-1], level + 1, room).with_changes(whitespace_after_arg=_newline(level))
        return node.with_changes(args=[*items[:-1], last])
    commas = [cst.Comma(whitespace_after=_newline(level + (item is not items[-1]))) for item in items]
    spread = [_broken(item, level + 1, room, 1).with_changes(comma=c) for item, c in zip(items, commas, strict=True)]
    return node.with_changes(**{field: spread})
