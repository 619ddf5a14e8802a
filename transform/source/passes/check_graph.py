"""For `check --graph`: what a module's `forward`, and all in the file that it calls, has that `ms.jit` refuses."""

from collections.abc import Iterator

import libcst as cst

from transform.rulebook.structural import SUPPORT, Member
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
        if rule and rule.eager and is_layer and node not in context.dead:
            yield node, use.api, rule.eager


def _findings(context: RewriteContext, function: cst.FunctionDef) -> Iterator[Finding]:
    for node in (node for node in descendants(function.body) if node not in context.dead):
        if type(node) in _STATEMENTS:
            yield node, *_STATEMENTS[type(node)]
        elif type(node) is cst.CompFor and node.inner_for_in:
            yield node.iter, "a comprehension with several `for`s", "Nest two comprehensions, or write loops."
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
            if after and not index.is_target(after[0]):
                yield after[0], f"reading `{name}` after the loop that sets it", _LOOP
