"""For `check --graph`: what a module's `forward`, and all in the file that it calls, has that `ms.jit` refuses."""

from collections.abc import Iterator

import libcst as cst

from transform.rulebook.structural import MODULE, SUPPORT, Member
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.scopes import Function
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
_LOOP = "Give the name a value before the loop."

Finding = tuple[Node, str, str]


def check_graph(context: RewriteContext, tree: cst.Module) -> cst.Module:
    if context.checks_graph:
        found = [*_layers(context), *(one for function in _compiled(context) for one in _findings(context, function))]
        for node, subject, advice in found:
            context.report(node, "MP216", f"{subject} does not compile under ms.jit", advice, mark=False)
    return tree


def _compiled(context: RewriteContext) -> list[cst.FunctionDef]:
    analysis = context.analysis
    modules = (info for info in analysis.classes.values() if info.layer and Member.FORWARD in info.methods)
    found = [info.methods[Member.FORWARD].node for info in modules]
    seen = set(found)
    for function in found:
        for call in (node for node in descendants(function.body) if type(node) is cst.Call):
            callee = _callee(context, call)
            if callee and callee not in seen and call not in context.dead:
                seen.add(callee)
                found.append(callee)
    return found


def _callee(context: RewriteContext, call: cst.Call) -> cst.FunctionDef | None:
    definition, owner = context.analysis.value(call.func).definition, context.class_of(call)
    if isinstance(definition, Function):
        return definition.node
    match call.func:
        case cst.Attribute(cst.Name("self"), cst.Name(name)) if owner and (provider := owner.provider(name)):
            return provider.methods[name].node if name in provider.methods else None
    return None


def _layers(context: RewriteContext) -> Iterator[Finding]:
    """A layer is built in one place and runs in another."""
    for node, use in context.analysis.uses.items():
        rule = context.book.rules.get(use.api)
        is_layer = context.book.is_layer(use.api) or context.book.returns(use.api) == "module"
        is_set_up = use.api.startswith(f"{MODULE}.")
        if rule and rule.eager and (is_layer or is_set_up) and node not in context.dead:
            yield node, use.api, rule.eager
    for info in context.analysis.classes.values():
        if info.layer and "__call__" in info.methods and not info.provider(Member.FORWARD):
            yield info.methods["__call__"].node.name, "a module with only a `__call__`", "Name it `construct`."


def _findings(context: RewriteContext, function: cst.FunctionDef) -> Iterator[Finding]:
    for node in (node for node in descendants(function.body) if node not in context.dead):
        if type(node) in _STATEMENTS:
            yield node, *_STATEMENTS[type(node)]
        elif type(node) is cst.CompFor and node.inner_for_in:
            yield node.iter, "a comprehension with several `for`s", "Nest two comprehensions, or write loops."
        elif type(node) is cst.For and node.orelse:
            yield node.iter, "a loop with an `else`", "Keep a flag."
        elif type(node) is cst.With and not any(item.item in context.analysis.uses for item in node.items):
            yield node.items[0].item, "`with`", "Enter the context around the compiled function."
        elif type(node) is cst.Attribute and _sets_new_attribute(context, node):
            yield node, f"setting `{node.attr.value}`, which `__init__` does not", "Use a local name, and return it."
        elif type(node) is cst.Call and type(node.func) is cst.Attribute:
            yield from _of_base(context, node.func)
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
    yield from _names_from_loops(context, function)


def _sets_new_attribute(context: RewriteContext, node: cst.Attribute) -> bool:
    owner = context.class_of(node)
    if not (owner and path_of(node.value) == "self" and context.index.is_target(node)):
        return False
    return not any(info.file or node.attr.value in {*info.values, *info.buffers} for info in owner.lineage())


def _of_base(context: RewriteContext, method: cst.Attribute) -> Iterator[Finding]:
    """As in `Reverse.apply(x)`."""
    owner = context.analysis.value(method.value).definition
    for base in owner.outside_bases() if isinstance(owner, ClassInfo) else ():
        if base and (rule := context.book.rules.get(base)) and rule.eager:
            yield method, base, rule.eager


def _names_from_loops(context: RewriteContext, function: cst.FunctionDef) -> Iterator[Finding]:
    """The compiler only knows a name after a loop if it knew it before."""
    index = context.index
    for name, backwards in context.names_in(function).items():
        first = backwards[-1]
        loop = index.enclosing(first, cst.For)
        if loop and index.holds(function, loop) and index.is_target(first):
            after = [one for one in reversed(backwards) if not index.holds(loop, one)]
            statement = after and context.statement_of(after[0])
            reads = [one for one in after if context.statement_of(one) is statement and not index.is_target(one)]
            if reads:  # as in `x = f(x)` too
                yield reads[0], f"reading `{name}` after the loop that sets it", _LOOP
