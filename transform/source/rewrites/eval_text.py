"""Text is never converted, so where it names PyTorch's layers, as a config's may, it is given their twins."""

import ast
from contextlib import suppress
from itertools import takewhile

import libcst as cst

from transform.rulebook.helpers.generated import is_usable, namespace_name, package_name
from transform.rulebook.structural import PYTORCH, Helper
from transform.rulebook.structural import TENSOR as TENSOR_API
from transform.source.analysis.flow.imports import bound_name
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import Expression, call, literal_of
from transform.syntax.parsing import native_tree
from transform.syntax.tree import Node, descendants


@rewrite(calls=["builtins.eval"])
def evaluated_text(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    """`eval(text)` would find MindSpore's `nn`, whose layers take other arguments, or no name at all."""
    if not _runs_in_own_scope(context, original):
        return node
    text = original.args[0].value
    named = _names_in(text)
    stars, entries = _stand_ins(context, original, None if named is None else named | _names_before_dots(text))
    if not stars and not entries:
        return node
    if named is not None:
        _mark_methods(context, original)
    usual = [argument.value for argument in node.args[1:]] or [call(cst.Name("globals")), call(cst.Name("locals"))]
    scope = cst.Dict([*map(cst.StarredDictElement, (*stars, *usual)), *entries])
    return node.with_changes(args=[node.args[0], cst.Arg(scope)])


@rewrite(calls=["builtins.exec"])
def executed_text(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    """As in `exec(f"self.conv{i} = nn.Conv2d(...)")`. What the text assigns has to land where it did."""
    if not _runs_in_own_scope(context, original):
        return node
    text = original.args[0].value
    _, entries = _stand_ins(context, original, (_names_in(text) or set()) | _names_before_dots(text))
    if not entries:
        return node
    if original.args[1:] or not context.index.enclosing(original, cst.FunctionDef):
        advice = "Write the statements out, or move the call into a function, and convert again."
        context.report(original, "MP201", "the text that exec runs names PyTorch, and is not converted", advice)
        return node
    _mark_methods(context, original)
    scope = cst.Dict([cst.StarredDictElement(call(cst.Name("globals"))), *entries])
    return node.with_changes(args=[node.args[0], cst.Arg(scope), cst.Arg(call(cst.Name("locals")))])


@rewrite(calls=["importlib.import_module", "builtins.__import__"])
def imported_by_name(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    """As in `import_module(module)` after `module, name = config["target"].rsplit(".", 1)`."""
    if not original.args or not context.is_pytorch(original):
        return node
    name = literal_of(original.args[0].value)
    is_builtin = context.analysis.value(original.func).symbol == "builtins.__import__"
    if isinstance(name, str):
        is_top = is_builtin and len(original.args) == 1
        api = context.book.canonical(name.partition(".")[0] if is_top else name)
        return context.helper(package_name(api)) if is_usable(api, context.book) else node
    if is_builtin or _names_in(original.args[0].value) is not None or not _splits_dotted_names(context, original):
        return node
    return node.with_changes(func=call(context.helper(Helper.IMPORTER), context.helper(package_name(PYTORCH))))


def _mark_methods(context: RewriteContext, at: cst.Call) -> None:
    """What a twin gives is a MindSpore tensor, so a method that the text goes on to call is MindSpore's."""
    for piece in _written_pieces(at.args[0].value):
        for rest in piece.replace("].", ").").split(").")[1:]:
            name = "".join(takewhile(lambda letter: letter.isalnum() or letter == "_", rest))
            rule = context.book.rules.get(f"{TENSOR_API}.{name}")
            if rule and rule.same is not True:
                message = f"`.{name}` in this text is not converted, and may differ in MindSpore"
                context.report(at, "MP201", message, "Write the code out, and convert again.")
                return


def _written_pieces(text: Node) -> list[str]:
    pieces = (part.value if type(part) is cst.FormattedStringText else literal_of(part) for part in descendants(text))
    return [piece for piece in pieces if isinstance(piece, str)]


def _runs_in_own_scope(context: RewriteContext, node: cst.Call) -> bool:
    scopes = (argument.value for argument in node.args[1:])
    return bool(node.args) and not node.args[0].star and all(_is_own_scope(context, scope) for scope in scopes)


def _stand_ins(
    context: RewriteContext, at: cst.Call, named: set[str] | None
) -> tuple[list[Expression], list[cst.DictElement]]:
    """For the file's star imports of the library, and for those of its other imports that the text may name."""
    starred = (api for statement, api in context.analysis.imports.items() if type(statement) is cst.ImportFrom)
    stars: list[Expression] = [call(cst.Name("vars"), context.helper(namespace_name(api))) for api in starred]
    entries = []
    for name, api in sorted(_imported_apis(context).items()):
        if named is not None and name not in named:
            continue
        if value := _stand_in(context, at, api):
            entries.append(cst.DictElement(context.string(name, at), value))
        elif named is not None or _is_called(context, at):
            message = f"this text may name {api}, which has no MindSpore mapping"
            context.report(at, "MP201", message, context.book.advice(api) or "Port that use by hand.", api)
    return stars, entries


def _is_own_scope(context: RewriteContext, scope: Node) -> bool:
    own = ("builtins.globals", "builtins.locals", "builtins.vars")
    return type(scope) is cst.Call and not scope.args and context.analysis.value(scope.func).symbol in own


def _is_called(context: RewriteContext, node: Node) -> bool:
    return getattr(context.index.parent[node], "func", None) is node


def _imported_apis(context: RewriteContext) -> dict[str, str]:
    """The API behind each name that only an import binds, which may be a star import from the project."""
    analysis = context.analysis
    found = {
        name: api
        for module in analysis.scope.stars
        for name, api in context.program.project.starred_apis(module).items()
    }
    found |= {bound_name(alias): api for alias, api in analysis.imports.items() if type(alias) is cst.ImportAlias}
    return {name: api for name, api in found.items() if not analysis.bound.get(name)}


def _stand_in(context: RewriteContext, at: Node, api: str) -> Expression | None:
    rule = context.book.rules.get(api)
    if rule and (text := rule.value or rule.twin):
        return context.expression(text, at)
    return context.helper(package_name(api)) if is_usable(api, context.book) else None


def _names_in(text: Node) -> set[str] | None:
    """The names that the text reads, or that it starts with if the rest is computed. None if they are not in sight."""
    if isinstance(whole := literal_of(text), str):
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            return {part.id for part in ast.walk(native_tree(whole.strip())) if isinstance(part, ast.Name)}
    first, dot, _ = _start_of(text).partition(".")
    return {first} if dot and (first.isidentifier() or not first) else None


def _names_before_dots(text: Node) -> set[str]:
    """In the written pieces of a text that is put together at run time, and so cannot be parsed."""
    found = set()
    for piece in _written_pieces(text):
        words = "".join(c if c.isalnum() or c in "_." else " " for c in piece).split()
        found |= {word.partition(".")[0] for word in words if "." in word}
    return found


def _start_of(text: Node) -> str:
    match text:
        case cst.FormattedString(parts=[cst.FormattedStringText(value=start), *_]):
            return start
        case cst.BinaryOperation(left=start) | cst.Call(func=cst.Attribute(value=start, attr=cst.Name("format"))):
            return _start_of(start)
    return whole if isinstance(whole := literal_of(text), str) else ""


def _splits_dotted_names(context: RewriteContext, node: Node) -> bool:
    around = context.index.enclosing(node, cst.FunctionDef) or context.index.top_statement(node)
    if context.index.parent[around] is context.index.root and type(around) is not cst.FunctionDef:
        around = context.index.root
    calls = (part for part in descendants(around) if type(part) is cst.Call and part.args)
    methods = (one.func for one in calls if literal_of(one.args[0].value) == ".")
    return any(type(one) is cst.Attribute and one.attr.value in ("split", "rsplit", "rpartition") for one in methods)
