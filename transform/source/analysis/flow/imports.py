"""What import statements bind."""

import libcst as cst

from transform.source.analysis.flow.context import Context
from transform.source.analysis.values.kinds import Value
from transform.syntax.nodes import path_of, source_of


def bound_name(alias: cst.ImportAlias) -> str:
    return (path_of(alias.asname.name if alias.asname else alias.name) or "").partition(".")[0]


def import_modules(context: Context, node: cst.Import) -> None:
    for alias in node.names:
        module = (path_of(alias.name) or "") if alias.asname else bound_name(alias)
        _bind(context, alias, context.project.module(context.path, module))
        if not context.is_api(module) and context.is_api(whole := path_of(alias.name) or ""):
            context.analysis.imports[alias] = whole  # `import safetensors.torch` binds `safetensors`


def import_names(context: Context, node: cst.ImportFrom) -> None:
    source = source_of(node)
    if not isinstance(node.names, cst.ImportStar):
        for alias in node.names:
            _bind(context, alias, context.project.imported(context.path, source, path_of(alias.name) or ""))
        return
    module = context.project.module(context.path, source).symbol or source
    context.scope.stars.append(module)
    if context.is_api(module):
        context.analysis.imports[node] = module


def _bind(context: Context, alias: cst.ImportAlias, value: Value) -> None:
    if value.symbol and context.is_api(value.symbol) and not value.aliased:
        context.analysis.imports[alias] = value.symbol
    context.bind(bound_name(alias), value, by_import=True)
