"""The functions that `ms.jit` meets when it compiles a module: each `forward`, and all in the file that it calls."""

import libcst as cst

from transform.rulebook.structural import Member
from transform.source.analysis.values.scopes import Function
from transform.source.editing.context import RewriteContext
from transform.syntax.tree import descendants


def compiled_functions(context: RewriteContext) -> list[cst.FunctionDef]:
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
        case cst.Name(name):  # a decorator hides what the name holds
            return next((one for one in context.index.all(cst.FunctionDef) if _is_decorated(one, name)), None)
        case cst.Attribute(cst.Name("self"), cst.Name(name)) if owner and (provider := owner.provider(name)):
            return provider.methods[name].node if name in provider.methods else None
    return None


def _is_decorated(function: cst.FunctionDef, name: str) -> bool:
    return function.name.value == name and bool(function.decorators)
