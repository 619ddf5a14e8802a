"""Break the lines that an edit has made too long. A break inside brackets never changes what code means."""

import ast
import io
import tokenize
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import pairwise, takewhile
from typing import NamedTuple

from transform.syntax.parsing import native_tree, split_lines


class _Brackets(NamedTuple):
    """Columns: after the opening one, of the closing one, and after each comma between them."""

    start: int
    end: int
    commas: list[int]
    #: Whether a comma after the last item leaves the meaning as it is.
    takes_comma: bool


def wrap_new_lines(text: str, old_lines: Collection[str], limit: int, step: str) -> str:
    """`step` is one level of indentation. A line that is several times too long was so before, and stays."""
    lines = split_lines(text)
    long = [number for number, line in enumerate(lines) if limit < len(line.rstrip()) < 3 * limit]
    known = {line.strip() for line in old_lines} if long else set()
    for number in (number for number in long if lines[number].strip() not in known):
        code = lines[number].rstrip("\r\n")
        ending = lines[number][len(code) :]
        if not (number and lines[number - 1].rstrip().endswith("\\")):
            parts = _in_parentheses(code, limit, step)
            is_whole = parts and not _may_go_on(lines, number)
            lines[number] = (ending or "\n").join(parts if is_whole else _wrapped(code, limit, step)) + ending
    return "".join(lines)


def _may_go_on(lines: list[str], number: int) -> bool:
    """Inside a call, `a = b or c` may go on in the next line. No plain name can come next in an expression."""
    codes = (lines[place].strip() for place in range(number + 1, len(lines)))
    following = next((code for code in codes if code and not code.startswith("#")), "pass")
    word = "".join(takewhile(lambda sign: f"_{sign}".isidentifier(), following))
    if word in ("if", "else", "for", "async"):
        return "#" in following or not following.endswith(":")
    return word in ("", "and", "or", "in", "is", "not") or following[len(word) :].startswith(("'", '"'))


def _wrapped(line: str, limit: int, step: str) -> Iterator[str]:
    pairs, width = _brackets_in(line) if len(line) > limit else ([], 0)
    fitting = [pair for pair in pairs if pair.start <= limit]
    if width <= limit or not fitting:
        yield line
        return
    pair = max(fitting, key=lambda pair: pair.end - pair.start)
    indent = line[: len(line) - len(line.lstrip())]
    inside = indent + step + line[pair.start : pair.end].strip()
    yield line[: pair.start]
    if len(inside) <= limit or not pair.commas:
        yield from _wrapped(inside, limit, step)
    else:
        items = [line[start:end].strip() for start, end in pairwise([pair.start, *pair.commas, pair.end])]
        items[-1] += "," if items[-1] and pair.takes_comma else ""
        for item in filter(None, items):
            yield from _wrapped(indent + step + item, limit, step)
    yield from _wrapped(indent + line[pair.end :], limit, step)


def _in_parentheses(line: str, limit: int, step: str) -> list[str]:
    """An assignment or a `return` whose value is a choice or a chain of `and` and `or`, a part on each line."""
    width, indent = _brackets_in(line)[1], line[: len(line) - len(line.lstrip())]
    if width <= limit:
        return []
    code, comment, limit = line[len(indent) : width], line[width:], limit - len(indent)
    try:
        [statement] = native_tree(code).body
    except (SyntaxError, ValueError):
        return []
    value = statement.value if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return) else None
    data = code.encode(errors="surrogatepass")
    if not isinstance(value, ast.IfExp | ast.BoolOp) or value.end_col_offset != len(data):
        return []
    head, text = data[: value.col_offset].decode(), data[value.col_offset :].decode()
    words = ("if", "else") if isinstance(value, ast.IfExp) else ("and", "or")
    cuts, depth = [0], 0
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        depth += (token.string in ("(", "[", "{")) - (token.string in (")", "]", "}"))
        cuts += [token.start[1]] if not depth and token.string in words else []
    parts = [text] if len(step + text) <= limit else [text[a:b].strip() for a, b in pairwise([*cuts, len(text)])]
    lines = [f"{head}(", *(step + part for part in parts), f"){comment}"]
    return [indent + part for part in lines] if all(len(part) <= limit for part in lines[:-1]) else []


def _brackets_in(line: str) -> tuple[list[_Brackets], int]:
    """The outermost pairs that hold something, and where the line's code ends."""
    found: list[_Brackets] = []
    commas: list[int] = []
    start = depth = width = strings = 0
    is_list = True
    if '"""' in line or "'''" in line:  # it may begin inside a string
        return [], 0
    with suppress(tokenize.TokenError, SyntaxError):  # a bracket may go on into the next line
        for token in tokenize.generate_tokens(io.StringIO(line).readline):
            # From Python 3.12 on, an f-string comes in parts. Its brackets are not to be broken.
            strings += {"FSTRING_START": 1, "FSTRING_END": -1}.get(tokenize.tok_name[token.type], 0)
            if token.type in (tokenize.COMMENT, tokenize.NEWLINE, tokenize.NL) or token.start[0] > 1:
                break
            width = token.end[1]
            if strings:
                continue
            if token.string in ("(", "[", "{"):
                start, commas, is_list = (start, commas, is_list) if depth else (width, [], True)
                depth += 1
            elif token.string in (")", "]", "}") and depth:
                depth -= 1
                if not depth and token.start[1] > start:
                    found.append(_Brackets(start, token.start[1], commas, is_list))
            elif depth == 1 and token.string in ("for", "lambda"):
                commas, is_list = [], False
            elif depth == 1 and token.string == "," and is_list:
                commas.append(width)
    return found, width
