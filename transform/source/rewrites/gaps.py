"""What cannot be converted becomes `ms_support.todo("its.name")`, which raises if it is reached."""

import libcst as cst

from transform.source.analysis.findings import Use
from transform.source.rewrites.editor import Editor
from transform.syntax.nodes import Expression, call
from transform.syntax.tree import Node


def gap(editor: Editor, node: Node, use: Use, why: str | None = None) -> Expression:
    """The stand-in for the API's name. `why` says what is wrong with this use of an API that has a rule."""
    code, message = ("MP102", f"{use.api} {why}") if why else ("MP101", f"{use.api} has no MindSpore mapping")
    editor.report(node, code, message, editor.book.advice(use.api) if not why else None, use.api, mark=not use.gap)
    if use.gap:
        editor.helpers.add("todo")
        return use.gap
    deferred = _calls_at_definition(editor, node)
    keywords = {"defer": cst.Integer(str(deferred))} if deferred else {}
    return call(editor.helper("todo", node), editor.string(use.api, node), **keywords)


def note_converted(editor: Editor, node: Node, use: Use) -> None:
    editor.converted[use.api] += 1
    if use.gap:
        editor.filled[editor.statement_of(node)].add(use.api)
    rule = editor.book.rules.get(use.api)
    if rule and rule.warn:
        editor.report(node, "MP201", f"{use.api} differs in MindSpore", rule.warn, use.api)


def _calls_at_definition(editor: Editor, node: Node) -> int:
    """How often the API is called just to define a function, which should not stop the import."""
    parent, own = editor.index.parent[node], int(type(node) is cst.Call)
    if type(parent) is cst.Decorator:
        return own + 1
    return own if type(parent) is cst.Param else 0
