"""Lay out a new call's arguments as the author laid out the old ones."""

from collections.abc import Sequence

import libcst as cst

from transform.syntax.nodes import Expression, with_changes

_DEFAULT = cst.MaybeSentinel.DEFAULT
_NO_SPACE = cst.SimpleWhitespace("")


def lay_out(
    function: Expression, arguments: Sequence[tuple[cst.Arg, cst.Arg | None]], old: cst.Call | None
) -> cst.Call:
    """Each new argument comes with the old one that it stands for, if any."""
    if not old or not old.args or not arguments:
        bare = [with_changes(arg, comma=_DEFAULT, whitespace_after_arg=_NO_SPACE) for arg, _ in arguments]
        return cst.Call(function, bare)
    *inner, last = old.args
    one_a_line = _breaks(old.whitespace_before_args) and bool(inner) and all(_breaks_after(arg) for arg in inner)
    usual: cst.Comma | cst.MaybeSentinel = _DEFAULT
    if one_a_line and isinstance(margin := old.whitespace_before_args, cst.ParenthesizedWhitespace):
        usual = cst.Comma(
            whitespace_after=cst.ParenthesizedWhitespace(indent=margin.indent, last_line=margin.last_line)
        )

    unspent = set(inner)
    laid = []
    for arg, source in arguments[:-1]:
        comma = source.comma if source and source in unspent else usual
        unspent.discard(source)
        laid.append(with_changes(arg, comma=comma, whitespace_after_arg=_NO_SPACE))
    laid.append(with_changes(arguments[-1][0], comma=last.comma, whitespace_after_arg=last.whitespace_after_arg))
    return cst.Call(function, laid, whitespace_before_args=old.whitespace_before_args)


def _breaks(space: object) -> bool:
    return isinstance(space, cst.ParenthesizedWhitespace)


def _breaks_after(arg: cst.Arg) -> bool:
    return isinstance(arg.comma, cst.Comma) and _breaks(arg.comma.whitespace_after)
