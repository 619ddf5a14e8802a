"""Whether other files look a module's names up by their text, as in `getattr(losses, name)`."""

import ast
from pathlib import Path

from transform.source.analysis.modules.program import Program
from transform.source.analysis.modules.project import MODULE_FILE


def is_searched(program: Program, file: Path) -> bool:
    graph, project = program.graph, program.project
    searching = {path for word in ("getattr", "vars", "__dict__") for path in graph.holding(word)}
    for importer in sorted(searching.intersection(graph.importers(file))):
        owners = (_searched(node) for top in project.statements_of(importer) for node in ast.walk(top))
        if any(owner and project.resolve(importer, owner).symbol == f"{MODULE_FILE}{file}" for owner in owners):
            return True
    return False


def _searched(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Call(func=ast.Name(id="getattr" | "vars"), args=[owner, *_]) | ast.Attribute(owner, "__dict__"):
            return owner
    return None
