"""Text to syntax trees: documents, registries, graph.quant and single expressions."""

from functools import cache
from pathlib import Path
from typing import Any

import lark

from transform.common.errors import MindportError
from transform.graph.io.nnef import syntax
from transform.graph.io.nnef.syntax import Assignment, Call, Document, Expression, Fragment, Name

_TOKEN_WORDS = {
    "NAME": "a name",
    "QUOTED_NAME": "a name",
    "NUMBER": "a number",
    "STRING": "a string",
    "EQUALS": "'='",
    "EXTENSION": "'extension'",
    "$END": "the end of the file",
}


class _Misplaced(Exception):
    """What the grammar allows and the language does not."""


def _unquoted(literal: str) -> str:
    pieces = literal[1:-1].split("\\\\")
    return "\\".join(piece.replace("\\", "") for piece in pieces)


def _unique(pairs: list[tuple[str, Any]], what: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise _Misplaced(f"{what} {key!r} is given twice")
        found[key] = value
    return found


@lark.v_args(inline=True)
class _Trees(lark.Transformer[lark.Token, Any]):
    binary = staticmethod(lambda left, operator, right: syntax.Binary(left, str(operator), right))
    choice = staticmethod(lambda *parts: syntax.Choice(*parts))
    item = staticmethod(lambda *parts: syntax.Item(*parts))
    section = staticmethod(lambda *parts: syntax.Section(*parts))
    comprehension = staticmethod(lambda *parts: syntax.Comprehension(*parts))
    array = body = loops = names = staticmethod(lambda *items: list(items))
    tuple = staticmethod(lambda *items: items)
    loop = staticmethod(lambda target, _, sequence: (target, sequence))
    no_body = staticmethod(lambda: None)
    type = staticmethod(lambda *parts: str(parts[0]) if len(parts) == 1 else "")
    array_type = staticmethod(lambda item: f"{item}[]")
    true = staticmethod(lambda: True)
    false = staticmethod(lambda: False)
    string = staticmethod(lambda token: _unquoted(token))
    named = staticmethod(lambda name, _, value: {name.text: value})
    parameter = staticmethod(lambda name, kind, default: (name.text, (kind, default)))
    parameters = staticmethod(lambda *pairs: _unique(list(pairs), "the parameter"))
    fragments = staticmethod(lambda *found: _unique([(each.name, each) for each in found], "the fragment"))
    quantisations = staticmethod(lambda *pairs: _unique(list(pairs), "the tensor"))

    def number(self, token: str) -> int | float:
        return int(token) if token.isdigit() and len(token) <= 20 else float(token)

    def name(self, token: lark.Token) -> Name:
        return Name(str(token) if token.type == "NAME" else _unquoted(token[1:]))

    def unary(self, operator: str, operand: Expression) -> Expression:
        is_literal = operator == "-" and type(operand) in (int, float)
        return -operand if is_literal else syntax.Unary(str(operator), operand)

    def call(self, name: Name, generic: str | None, *arguments: Expression) -> Call:
        named = [pair for each in arguments if isinstance(each, dict) for pair in each.items()]
        positional = [each for each in arguments if not isinstance(each, dict)]
        return Call(name.text, positional, _unique(named, "the argument"), generic and generic[1:-1].strip())

    def assignment(self, target: Expression, equals: lark.Token, value: Expression) -> Assignment:
        return Assignment(target, value, equals.line or 0, equals.column or 0)

    def fragment(self, name: Name, generic: str | None, parameters: Any, results: Any, body: Any) -> Fragment:
        default = generic and generic[:-1].partition("=")[2].strip()
        defaults = {key: value for key, (_, value) in parameters.items()}
        index_lists = frozenset(key for key, (kind, _) in parameters.items() if kind == "integer[]")
        return Fragment(name.text, defaults, list(results), body, default or None, index_lists)

    def graph(self, name: Name, inputs: list[Name], outputs: list[Name], body: list[Assignment]) -> Fragment:
        parameters = _unique([(each.text, None) for each in inputs], "the input")
        return Fragment(name.text, parameters, [each.text for each in outputs], body)

    def extensions(self, *tokens: str) -> list[str]:
        return [" ".join(token[:-1].split()[1:]) for token in tokens]

    def quantisation(self, key: lark.Token, call: Call) -> Any:
        return (_unquoted(key) if key.type == "STRING" else self.name(key).text), call

    def document(self, version: str, extensions: list[str], fragments: Any, graph: Fragment) -> Document:
        if not 1 <= float(version) < 2:
            raise MindportError(f"NNEF version {version} is not supported, only 1.x")
        return Document(graph, extensions, fragments)


@cache
def _parser() -> lark.Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    starts = ["document", "fragments", "quantisations", "expression"]
    return lark.Lark(grammar, parser="lalr", start=starts, transformer=_Trees())


def _expected(terminals: set[str]) -> str:
    spelled = {each.name: f"'{each.pattern.value}'" for each in _parser().terminals if each.pattern.type == "str"}
    if {"NUMBER", "NAME"} <= terminals:
        return "a value"
    operators = {"IN", "POWER", "IF", "LSQB"} if "POWER" in terminals else set()
    words = sorted({word for name in terminals - operators if (word := _TOKEN_WORDS.get(name) or spelled.get(name))})
    return " or ".join(words) or "something else"


def _parse(content: bytes, start: str, file: str) -> Any:
    # Bytes that are not UTF-8 do no harm in a comment, and are a syntax error anywhere else.
    text = content.decode("utf-8-sig", errors="replace")
    session: Any = _parser().parse_interactive(text, start=start)
    try:
        return session.resume_parse()
    except lark.UnexpectedInput as error:
        if isinstance(error, lark.UnexpectedToken):
            found = "the file ends" if error.token.type == "$END" else f"found {str(error.token)[:30]!r}"
        else:
            found = f"found {text[error.pos_in_stream or 0]!r}"
        if content[:2] in (b"\xff\xfe", b"\xfe\xff"):
            raise MindportError(f"{file}: the text is UTF-16; save it as UTF-8") from None
        expected = _expected(session.accepts())
        raise MindportError(f"{file}:{error.line}:{error.column}: expected {expected}, but {found}") from None
    except _Misplaced as error:
        token = session.lexer_thread.state.last_token
        raise MindportError(f"{file}:{token.line}:{token.column}: {error}") from None
    except MindportError as error:
        raise MindportError(f"{file}: {error}") from None


def parse_document(content: bytes, file: str) -> Document:
    document: Document = _parse(content, "document", file)
    return document


def parse_fragments(content: bytes, file: str) -> dict[str, Fragment]:
    return dict(_parse(content, "fragments", file))


def parse_quantisations(content: bytes, file: str) -> dict[str, Call]:
    return dict(_parse(content, "quantisations", file))


@cache
def parse_expression(text: str) -> Expression:
    return _parse(text.encode(), "expression", repr(text))
