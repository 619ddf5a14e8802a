"""Syntax trees to text. Only what the writer builds is covered: flat calls, literals and arithmetic on dimensions."""

import numpy as np

from transform.graph.io.nnef.syntax import Assignment, Binary, Call, Document, Expression, Fragment, Name


def expression_text(node: Expression) -> str:
    match node:
        case Name(text):
            return text
        case bool():
            return "true" if node else "false"
        case int():
            return str(node)
        case float():
            # Readers hold scalars in 32 bits, so the shortest spelling of those bits is enough.
            return str(np.format_float_positional(np.float32(node), trim="0"))
        case str():
            return "'" + "".join(f"\\{letter}" if letter in "\\'\"" else letter for letter in node) + "'"
        case list():
            return f"[{', '.join(map(expression_text, node))}]"
        case tuple():
            return f"({', '.join(map(expression_text, node))})"
        case Binary(left, operator, right):
            return f"({expression_text(left)} {operator} {expression_text(right)})"
        case Call(name, positional, named, generic):
            arguments = [*map(expression_text, positional), *(f"{k} = {expression_text(v)}" for k, v in named.items())]
            return f"{name}{f'<{generic}>' if generic else ''}({', '.join(arguments)})"
    raise TypeError(f"cannot print {node!r}")


def _block(head: str, body: list[Assignment] | None) -> list[str]:
    lines = (f"    {expression_text(each.target)} = {expression_text(each.value)};" for each in body or [])
    return [head, "{", *lines, "}"]


def _fragment(fragment: Fragment) -> list[str]:
    typed = [", ".join(f"{name}: tensor<scalar>" for name in part) for part in (fragment.parameters, fragment.results)]
    return _block(f"fragment {fragment.name}({typed[0]}) -> ({typed[1]})", fragment.body)


def document_text(document: Document) -> str:
    graph = document.graph
    paragraphs = [
        ["version 1.0;"],
        [f"extension {extension};" for extension in document.extensions],
        *map(_fragment, document.fragments.values()),
        _block(f"graph {graph.name}({', '.join(graph.parameters)}) -> ({', '.join(graph.results)})", graph.body),
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def quantisations_text(entries: dict[str, Call]) -> str:
    return "".join(f'"{name}": {expression_text(call)};\n' for name, call in entries.items())
