"""Functions and classes: their headers when they are met, and their bodies when they are needed."""

import libcst as cst

from transform.rulebook.structural import BUFFER, FUNCTION, PYTORCH, Keyword, Member
from transform.source.analysis.flow.annotations import annotated
from transform.source.analysis.flow.api_calls import starts_empty
from transform.source.analysis.flow.context import Context
from transform.source.analysis.flow.statements import run
from transform.source.analysis.values.aliasing import Storage
from transform.source.analysis.values.classes import ClassInfo, settle_layer
from transform.source.analysis.values.kinds import (
    ANYTHING,
    DICT,
    LEGACY_CONSTRUCTOR,
    MODULE,
    MODULE_IO,
    NONE,
    NUMBERS,
    NUMPY,
    OPEN,
    OTHER,
    SEQUENCES,
    TENSORS,
    TUPLE,
    UNKNOWN,
    Value,
    described,
    join,
)
from transform.source.analysis.values.scopes import Function, Scope
from transform.syntax.nodes import literal_of, path_of
from transform.syntax.tree import children, descendants

#: Decorators that leave a function's result alone.
_TRANSPARENT = ("builtins.", "abc.", f"{PYTORCH}.")


def define(context: Context, node: cst.FunctionDef | cst.ClassDef) -> None:
    decorators = []
    for decorator in node.decorators:
        expression = decorator.decorator
        context.evaluate(expression)
        decorators.append(
            context.analysis.value(expression.func if type(expression) is cst.Call else expression).symbol
        )
    if isinstance(node, cst.ClassDef):
        context.bind(node.name.value, Value(OTHER, definition=_define_class(context, node)))
        return
    scope = context.scope
    home = scope.parent if scope.body_of and scope.parent else scope
    function = Function(node, Scope(home, pytorch=scope.pytorch), scope.body_of, decorators)
    function.scope.function = function
    for parameter in _parameters(node.params):
        if declared := _declared(context, parameter):
            function.declared[parameter.name.value] = declared
    if node.returns:
        context.evaluate(node.returns.annotation)
    home.functions.append(function)
    context.analysis.functions.append(function)
    if scope.body_of:
        scope.body_of.methods[node.name.value] = function
    context.bind(node.name.value, Value(OTHER, definition=function))


def _parameters(parameters: cst.Parameters) -> list[cst.Param]:
    return [parameter for parameter in children(parameters) if type(parameter) is cst.Param]


def _declared(context: Context, parameter: cst.Param) -> Value | None:
    default = context.evaluate(parameter.default) if parameter.default else None
    declared = ANYTHING
    if parameter.annotation:
        context.evaluate(parameter.annotation.annotation)
        declared = annotated(context, parameter.annotation.annotation)
    if default is None:
        return declared if parameter.annotation else None
    if default.symbol or default.definition:
        default = Value(UNKNOWN | (default.kinds & LEGACY_CONSTRUCTOR))
    return join(declared, default)


def _base(context: Context, node: cst.BaseExpression) -> Value:
    value = context.project.base_in_library(context.evaluate(node))
    if context.is_api(value.symbol) or not (value.symbol and context.path and (written := path_of(node))):
        return value
    return context.project.base_by_jedi(lambda: context.index.root.code, context.path, written, value.symbol) or value


def _define_class(context: Context, node: cst.ClassDef) -> ClassInfo:
    bases = [_base(context, base.value) for base in node.bases]
    for keyword in node.keywords:
        context.evaluate(keyword.value)
    bases = [
        context.analysis.value(base.value.value) if type(base.value) is cst.Subscript else value
        for base, value in zip(node.bases, bases, strict=True)
    ]
    info = ClassInfo(
        node.name.value, [b.definition if isinstance(b.definition, ClassInfo) else b.symbol for b in bases]
    )
    info.node = node
    _list_members(context, info, node)
    outer = context.scope
    settle_layer(info, context.book, may_presume=outer.pytorch and context.analysis.dialect != "neither")
    info.pytorch = _is_pytorch(context, info)
    context.analysis.classes[node] = info
    context.scope = Scope(outer.parent if outer.body_of else outer, body_of=info, pytorch=info.pytorch)
    run(context, node.body)
    if context.scope.parent:
        context.scope.parent.lambdas += context.scope.lambdas
    context.scope = outer
    return info


def _is_pytorch(context: Context, info: ClassInfo) -> bool:
    if context.scope.pytorch:
        return True
    for base in info.bases:
        if isinstance(base, ClassInfo):
            unported = context.analysis.dialect == "mixed" and Member.FORWARD in info.members
            if base.layer and (base.pytorch if base.node else unported):
                return True
        elif context.is_api(base):
            return context.analysis.dialect == "mixed"
    return False


def _list_members(context: Context, info: ClassInfo, node: cst.ClassDef) -> None:
    for statement in descendants(node.body) if isinstance(node.body, cst.SimpleStatementSuite) else node.body.body:
        if type(statement) is not cst.FunctionDef:
            inside = [part for part in descendants(statement) if type(part) in (cst.Name, cst.FunctionDef)]
            info.members |= {part.name.value for part in inside if type(part) is cst.FunctionDef}
            info.members |= {part.value for part in inside if type(part) is cst.Name and context.index.is_target(part)}
            continue
        info.members.add(statement.name.value)
        parameters = [parameter.name.value for parameter in _parameters(statement.params)]
        if statement.name.value == Member.TRAIN and not overrides_mode(parameters[1:], statement.params):
            info.unrelated.add(Member.TRAIN)
    for attribute in context.attributes_of_self.get(node, ()):
        name, parent = attribute.attr.value, context.index.parent[attribute]
        if context.index.is_target(attribute):
            info.attributes.add(name)
            if _is_given_buffer(context, attribute):
                info.buffers.add(name)
            method = context.index.enclosing(attribute, cst.FunctionDef)
            if method and method.name.value != "__init__":
                info.changing.add(name)
                if _is_given_empty_tensor(context, attribute):
                    info.emptied.add(name)
        elif name == Member.REGISTER_BUFFER and type(parent) is cst.Call and parent.args:
            named = [a.value for a in parent.args if a.keyword and a.keyword.value == "name"]
            if isinstance(buffer := literal_of(named[0] if named else parent.args[0].value), str):
                info.buffers.add(buffer)
            else:
                info.has_unnamed_buffers = True
    if Member.TRAIN in info.attributes:
        info.unrelated.add(Member.TRAIN)


def _assignment_of(context: Context, target: cst.Attribute) -> cst.Assign | cst.AnnAssign | None:
    return context.index.enclosing(target, cst.Assign) or context.index.enclosing(target, cst.AnnAssign)


def _is_given_buffer(context: Context, target: cst.Attribute) -> bool:
    """Told by the spelling, since the methods have not been walked yet."""
    if not context.names_buffer:
        return False
    statement = _assignment_of(context, target)
    calls = (part for part in descendants(statement) if type(part) is cst.Call) if statement else ()
    return any((path_of(call.func) or "").rpartition(".")[2] == BUFFER.rpartition(".")[2] for call in calls)


def _is_given_empty_tensor(context: Context, target: cst.Attribute) -> bool:
    """As in `self.cache = torch.tensor([]).to(device)`. This too is told by the spelling."""
    statement = _assignment_of(context, target)
    call = statement and statement.value
    while type(call) is cst.Call and type(call.func) is cst.Attribute and type(call.func.value) is cst.Call:
        call = call.func.value
    if type(call) is not cst.Call or not (path := path_of(call.func)):
        return False
    root, dot, rest = path.partition(".")
    if not context.is_api(symbol := context.look_up(root).symbol):
        return False
    book = context.book
    api = book.canonical(f"{symbol}{dot}{rest}")
    takes_data = any(one.name == Keyword.DATA for overload in book.overloads(api) for one in overload.parameters)
    makes_tensor = book.has(api, "takes_sizes_or_data") or described(book.returns(api)).kinds & TENSORS
    return bool(makes_tensor) and starts_empty(call, takes_data)


def overrides_mode(names: list[str], parameters: cst.Parameters) -> bool:
    """Whether a method called `train` can stand in for nn.Module's, which is called with the mode alone."""
    if not names:
        return isinstance(parameters.star_arg, cst.Param)
    first, *rest = (*parameters.posonly_params, *parameters.params)[1:] or (None,)
    is_mode = first is None or names[0] == Keyword.MODE or isinstance(literal_of(first.default), bool)
    return is_mode and all(parameter and parameter.default for parameter in rest)


def summarize(context: Context, function: Function) -> None:
    if function.started:
        return
    function.started = True
    outer = context.scope, context.reads, context.tested
    context.scope, context.tested = function.scope, set()
    node = function.node
    for parameter in _parameters(node.params):
        context.bind(parameter.name.value, _parameter_value(function, parameter))
    run(context, node.body)
    if context.scope.reachable:
        function.result = join(function.result, Value(NONE))
    if function.owner and node.name.value == "__init__":
        settled = {key.partition(".")[2]: value for key, value in context.scope.names.items() if "." in key}
        function.owner.values |= settled
    if node in context.generators or node.asynchronous:
        function.result = Value(OTHER)
    elif not all(name and name.startswith(_TRANSPARENT) for name in function.decorators):
        function.result = ANYTHING
    function.finished = True
    finish_scope(context)
    context.scope, context.reads, context.tested = outer


def _parameter_value(function: Function, parameter: cst.Param) -> Value:
    name, owner = parameter.name.value, function.owner
    if owner and name == function.self_name:
        return Value(MODULE if owner.layer else OTHER, instance_of=owner)
    if owner and function.takes_receiver and [name] == function.positional[:1]:
        return Value(OTHER, definition=owner)
    value = function.declared.get(name, ANYTHING)
    if name in function.passed and value.only(NUMBERS | NONE):  # annotations are not always true
        value = value.but(kinds=value.kinds | (function.passed[name].kinds & (NUMBERS | SEQUENCES | NUMPY)))
    if value.kinds & OPEN:
        if name in function.passed:
            value = join(value, function.passed[name].but(aliased=True))
        if _is_forward(function) and not value.kinds & (MODULE | OTHER) and (name != "ctx" or function.takes_receiver):
            value = value.but(kinds=(value.kinds & ~UNKNOWN) | MODULE_IO)
    storages = frozenset({Storage(external=True, argument=name)})
    if name in function.passed:
        value = value.but(texts=value.texts | function.passed[name].texts)
    value = value.but(storages=storages, view=False, unseen_writes=frozenset(), builders=frozenset(), items=None)
    if parameter.star in ("*", "**"):
        return Value(TUPLE if parameter.star == "*" else DICT, element=value, storages=storages)
    return value


def _is_forward(function: Function) -> bool:
    owner = function.owner
    if not (owner and function.scope.pytorch and function.node.name.value == Member.FORWARD):
        return False
    return bool(owner.layer) or FUNCTION in owner.outside_bases()


def finish_scope(context: Context) -> None:
    """Analyse the functions defined in the current scope, callers first as a rule, for what they pass."""
    scope = context.scope
    for function in reversed(scope.functions):
        if function.owner and "__init__" in function.owner.methods:
            summarize(context, function.owner.methods["__init__"])
        summarize(context, function)
    for node, names in scope.lambdas:
        around = {name: value for name, value in names.items() if name not in scope.ever and "." not in name}
        context.scope, context.reads = Scope(scope, pytorch=scope.pytorch, names=around), []
        for parameter in _parameters(node.params):
            context.bind(
                parameter.name.value, Value(UNKNOWN, storages=frozenset({Storage(True, parameter.name.value)}))
            )
        context.evaluate(node.body)
        finish_scope(context)
    context.scope = scope
