"""An edited tree as text. Printing costs half a parse, so statements that did not change are copied from the source."""

import difflib
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import libcst as cst
from libcst._nodes.internal import CodegenState

from transform.syntax.nodes import with_changes
from transform.syntax.parsing import Parsed, SourceError, check_syntax, split_lines
from transform.syntax.positions import Locator
from transform.syntax.tree import Node, blocks, with_children

_HEADER = ("name", "params", "returns", "decorators", "type_parameters")
_NO_POSITION = nullcontext()


def render(parsed: Parsed, tree: cst.Module, locator: Locator) -> str:
    """The text of the edited tree, checked to parse."""
    outline = _Outline(locator)
    checked = _printed(outline.shortened(tree)) if parsed.native_tree else tree.code
    text = outline.filled(checked)
    if text is None:
        checked = text = tree.code
    # libcst drops form feeds, the space in `except E :` and some last line ends.
    has_spaced_colon = locator.index.all(cst.ExceptHandler) and _may_have_spaced_colon(locator.lines)
    if "\f" in parsed.text or parsed.text[-1:] != text[-1:] or has_spaced_colon:
        checked = text = _restore_lines(parsed.text, parsed.tree.code, text)
    try:
        check_syntax(checked) if parsed.native_tree else cst.parse_module(checked)
    except (SyntaxError, cst.ParserSyntaxError) as error:
        if getattr(error, "msg", None) == "too many nested parentheses":  # a chain of methods has become calls
            raise SourceError("MP003", "the converted code would be nested more deeply than Python allows") from error
        raise SourceError("MP009", f"the converted code would not parse: {error}") from error
    return text


class _Printer(CodegenState):
    """libcst's own has hooks around each node, and starts a generator in case someone wants its position."""

    # A builtin that changes nothing is called much faster than an empty method.
    before_codegen = after_codegen = staticmethod(id)  # type: ignore[assignment]

    def record_syntactic_position(self, node: Node, **ends: Node | None) -> Any:
        return _NO_POSITION


def _printed(tree: cst.Module) -> str:
    state = _Printer(tree.default_indent, tree.default_newline)
    state.add_token = state.tokens.append  # type: ignore[method-assign, assignment]
    tree._codegen(state)
    return "".join(state.tokens)


def _may_have_spaced_colon(lines: list[str]) -> bool:
    starts = (number for number, line in enumerate(lines) if line.lstrip().startswith("except"))
    headers = (lines[number].partition(":") for number in starts)
    return any(not colon or header[-1].isspace() or rest.strip() for header, colon, rest in headers)


class _Outline:
    """A tree in which one tagged name stands for each run of unchanged statements, and for each unchanged header."""

    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        #: The lines of each, and what follows its tag.
        self._runs: list[tuple[list[str], str]] = []

    def shortened(self, node: Any) -> Any:
        if type(node) not in (cst.Module, cst.IndentedBlock):
            inner = blocks(node) if type(node) is not cst.SimpleStatementLine else []
            if not inner:
                return node
            if header := self._header_of(node):
                self._runs.append((header, ":"))
                statements = self.shortened(node.body).body
                block = cst.IndentedBlock(statements, indent=node.body.indent, footer=node.body.footer)
                return cst.If(cst.Name(self._locator.tag), block, leading_lines=node.leading_lines)
            return with_children(node, lambda child: self.shortened(child) if child in inner else child)
        body: list[Node] = []
        run: list[Node] = []
        for statement in node.body:
            is_copied = self._is_copied(statement)
            if run and not (is_copied and self._follows(run[-1], statement)):
                body.append(self._stand_in(run))
                run = []
            if is_copied:
                run.append(statement)
            else:
                body.append(self.shortened(statement))
        return with_changes(node, body=[*body, self._stand_in(run)] if run else body)

    def _header_of(self, node: Any) -> list[str] | None:
        """The lines of a function up to its body, if they are unchanged. An `if` stands for them."""
        locator = self._locator
        original: Any = locator.index.parent.get(node.params) if type(node) is cst.FunctionDef else None
        if not original or any(getattr(node, field) != getattr(original, field) for field in _HEADER):
            return None
        if type(original.body) is not cst.IndentedBlock or node.body.header is not original.body.header:
            return None
        first: Any = original.body.body[0]
        lines = locator.lines[
            locator.spans[original].start - 1 : locator.spans[first].start - 1 - len(first.leading_lines)
        ]
        is_whole = lines and lines[0].lstrip().startswith(("@", "def ")) and not getattr(first, "decorators", None)
        return lines if is_whole and not lines[-1].rstrip().endswith("\\") else None

    def _is_copied(self, statement: Any) -> bool:
        """Whether it is unchanged, and its lines hold all of it."""
        span, lines = self._locator.spans.get(statement), self._locator.lines
        if not span or lines[span.stop - 2].rstrip().endswith("\\"):
            return False
        while type(statement) is not cst.SimpleStatementLine and (inner := blocks(statement)):
            if getattr(statement, "footer", None):  # comments after its last statement
                return False
            statement = inner[-1]
        return True

    def _follows(self, before: Node, after: Any) -> bool:
        spans = self._locator.spans
        return spans[before].stop + len(after.leading_lines) == spans[after].start

    def _stand_in(self, run: Sequence[Any]) -> cst.SimpleStatementLine:
        spans = self._locator.spans
        self._runs.append((self._locator.lines[spans[run[0]].start - 1 : spans[run[-1]].stop - 1], ""))
        return cst.SimpleStatementLine([cst.Expr(cst.Name(self._locator.tag))], run[0].leading_lines)

    def filled(self, text: str) -> str | None:
        """None if a run has moved to another depth."""
        pieces = text.split(self._locator.tag)
        parts = [pieces[0]]
        for (run, colon), (before, after) in zip(self._runs, pairwise(pieces), strict=True):
            if colon:
                before, after, parts[-1] = before.removesuffix("if "), after[1:], parts[-1].removesuffix("if ")
            indent = before[len(before.rstrip(" \t")) :]
            if run[0][: len(run[0]) - len(run[0].lstrip(" \t"))] != indent:
                return None
            source = "".join(run)[len(indent) :]
            rest = after[2:] if after.startswith("\r\n") else after[1:]
            has_ending = source.endswith(("\n", "\r"))
            parts += [source, rest] if has_ending and after else [source.rstrip("\r\n"), after]
        return "".join(parts)


def _restore_lines(source: str, printed: str, edited: str) -> str:
    if source == printed:
        return edited
    originals, before, after = map(split_lines, (source, printed, edited))
    if len(originals) == len(before):
        for start, place, size in difflib.SequenceMatcher(None, before, after).get_matching_blocks():
            after[place : place + size] = originals[start : start + size]
    return "".join(after)
