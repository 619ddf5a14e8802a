"""For `check --graph`: what a module's `forward`, and all in the file that it calls, has that `ms.jit` refuses."""

from collections.abc import Iterator

import libcst as cst

from transform.rulebook.structural import MODULE, PYTORCH, SUPPORT, Member
from transform.source.analysis.flow.attributes import is_weight
from transform.source.analysis.flow.compiled_names import unsure_reads
from transform.source.analysis.values import kinds as kind
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.scopes import Function
from transform.source.editing.candidates import calls_of
from transform.source.editing.compiled import compiled_functions
from transform.source.editing.context import RewriteContext
from transform.syntax.nodes import path_of
from transform.syntax.tree import Node, descendants

_STATEMENTS: dict[type, tuple[str, str]] = {
    cst.Try: ("`try`", "Test for the case with `if`, or catch the error around the compiled function."),
    cst.Match: ("`match`", "Write it with `if`."),
    cst.Del: ("`del`", "Leave it out: the compiler frees what is no longer needed."),
    cst.Nonlocal: ("`nonlocal`", "Return the value."),
    cst.Yield: ("`yield`", "Return a list."),
    cst.Import: ("an import inside a function", "Move it to the top of the file."),
    cst.ImportFrom: ("an import inside a function", "Move it to the top of the file."),
}
_WRITE = "Give the result a name, or assign to an index."
_HELD = "The compiler refuses it, or silently loses the gradient. Use local names and plain tuples."

Finding = tuple[Node, str, str]


def check_graph(context: RewriteContext, tree: cst.Module) -> cst.Module:
    if context.checks_graph:
        found, named_tuples = list(_layers(context)), _named_tuples(context)
        for function in compiled_functions(context):
            found += _findings(context, function, named_tuples)
        for node, subject, advice in found:
            context.report(node, "MP216", f"{subject} does not compile under ms.jit", advice, mark=False)
    return tree


def _layers(context: RewriteContext) -> Iterator[Finding]:
    """A layer is built in one place and runs in another."""
    for node, use in context.analysis.uses.items():
        rule = context.book.rules.get(use.api)
        is_layer = context.book.is_layer(use.api) or context.book.returns(use.api) == "module"
        is_set_up = use.api.startswith(f"{MODULE}.register_")
        if rule and rule.eager and (is_layer or is_set_up) and node not in context.dead:
            yield node, use.api, rule.eager
    for info in context.analysis.classes.values():
        if info.layer and "__call__" in info.methods and not info.provider(Member.FORWARD):
            yield info.methods["__call__"].node.name, "a module with only a `__call__`", "Name it `construct`."


def _findings(context: RewriteContext, function: cst.FunctionDef, named_tuples: set[str | None]) -> Iterator[Finding]:
    for node in (node for node in descendants(function.body) if node not in context.dead):
        if type(node) in _STATEMENTS:
            yield node, *_STATEMENTS[type(node)]
        elif type(node) is cst.CompFor and node.inner_for_in:
            yield node.iter, "a comprehension with several `for`s", "Nest two comprehensions, or write loops."
        elif type(node) is cst.For and node.orelse:
            yield node.iter, "a loop with an `else`", "Keep a flag."
        elif type(node) is cst.With and not any(item.item in context.analysis.uses for item in node.items):
            yield node.items[0].item, "`with`", "Enter the context around the compiled function."
        elif type(node) is cst.Attribute and path_of(node.value) == "self" and context.index.is_target(node):
            yield node, f"setting `{node.attr.value}`", _HELD
        elif type(node) is cst.Call and type(node.func) is cst.Name and node.func.value in named_tuples:
            yield node, "making a named tuple", _HELD
        elif node in context.shared or (node in context.detached and node not in context.linked):
            yield node, "a write that other names can see", "Write to the tensor by the name that is read later."
        elif type(node) is cst.Attribute and _is_changed_container(context, node):
            yield node, f"changing the container `{node.attr.value}`", _HELD
        elif type(node) is cst.Attribute and _is_kept_weight_device(context, node):
            yield node, "a weight's `device`", "Leave it out: the process has one device."
        else:
            yield from _of_value(context, node)
        if (use := context.analysis.uses.get(node)) and (rule := context.book.rules.get(use.api)):
            written = path_of(getattr(context.lowered.get(node), "func", None))
            if rule.eager:
                yield node, use.api, rule.eager
            elif (
                rule.writes
                and written
                and written.startswith(f"{context.local_names[SUPPORT]}.")
                and written[-1] == "_"
            ):
                yield node, f"the write of {use.api}", _WRITE
    yield from _skipped_decorators(context, function)
    for name in unsure_reads(function, context.index, context.dead):
        yield name, f"reading `{name.value}`, which only a loop or a branch sets,", "Give the name a value before that."


def _is_changed_container(context: RewriteContext, node: cst.Attribute) -> bool:
    """A cache on the module, which `ms.export` refuses even where `ms.jit` takes it."""
    if path_of(node.value) != "self" or not context.analysis.value(node).kinds & (kind.DICT | kind.LIST):
        return False
    parent = context.index.parent[node]
    if type(parent) is cst.Attribute:
        return parent.attr.value in context.book.vocabulary.container_changers
    return type(parent) is cst.Subscript and context.index.is_target(parent)


def _is_kept_weight_device(context: RewriteContext, node: cst.Attribute) -> bool:
    """One that is an argument mostly goes with its keyword."""
    is_of_weight = is_weight(node.value) or context.analysis.value(node.value).surely(kind.PARAMETER)
    is_device = context.analysis.value(node).kinds == kind.DEVICE
    return is_of_weight and is_device and type(context.index.parent[node]) is cst.Assign


def _of_base(context: RewriteContext, method: cst.Attribute) -> Iterator[Finding]:
    """As in `Reverse.apply(x)`."""
    owner = context.analysis.value(method.value).definition
    for base in owner.outside_bases() if isinstance(owner, ClassInfo) else ():
        if base and (rule := context.book.rules.get(base)) and rule.eager:
            yield method, base, rule.eager


def _of_value(context: RewriteContext, node: Node) -> Iterator[Finding]:
    value = context.analysis.value
    match node:
        case cst.Call(func=cst.Attribute() as method):
            yield from _of_base(context, method)
        case cst.Call(func=function) if isinstance(made := value(function).definition, ClassInfo) and not made.layer:
            yield node, "making an object", _HELD
        case cst.Arg(value=given) if context.book.is_namespace(value(given).symbol or ""):
            yield given, f"{value(given).symbol} as a value", "Look the function up in `__init__`."
        case cst.Attribute(value=cst.Name() as owner, attr=cst.Name(field)) if field in Member.RESULT_FIELDS:
            if value(owner).surely(kind.TUPLE):
                yield node, f"the field `{field}`", "Unpack the tuple, or index it."


def _named_tuples(context: RewriteContext) -> set[str | None]:
    statements = (context.index.parent[call] for call in calls_of(context, ["collections.namedtuple"]))
    return {path_of(one.targets[0].target) for one in statements if type(one) is cst.Assign}


def _skipped_decorators(context: RewriteContext, function: cst.FunctionDef) -> Iterator[Finding]:
    """The compiler follows `functools.wraps` to the function inside."""
    for decorator in (one.decorator for one in function.decorators):
        value = context.analysis.value(decorator.func if type(decorator) is cst.Call else decorator)
        if isinstance(value.definition, Function):
            wraps = calls_of(context, ["functools.wraps", "functools.update_wrapper"])
            is_skipped = any(context.index.holds(value.definition.node, one) for one in wraps)
        else:
            library = (value.symbol or "").partition(".")[0]
            is_skipped = library not in ("abc", "builtins", "functools", "typing", "typing_extensions", PYTORCH)
        if is_skipped:
            yield decorator, "a decorator that wraps", "The compiler silently leaves it out. Call its code directly."
