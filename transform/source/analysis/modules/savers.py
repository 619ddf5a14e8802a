"""Which files have a function that pickles whatever it is given. Such a file may never be converted itself."""

import ast
from pathlib import Path

from transform.source.analysis.modules.import_graph import ImportGraph
from transform.source.analysis.modules.project import Project


def files_with_savers(project: Project, graph: ImportGraph) -> list[Path]:
    packages = {api.partition(".")[0] for effect, api in project.book.effects.entries if effect == "pickles"}
    holders = {path for package in packages for path in graph.holding(package)}
    return [path for path in sorted(holders) if _pickles_a_parameter(project, path)]


def _pickles_a_parameter(project: Project, file: Path) -> bool:
    nodes = (node for top in project.statements_of(file) for node in ast.walk(top))
    for function in (node for node in nodes if isinstance(node, ast.FunctionDef)):
        parameters = {parameter.arg for parameter in function.args.args} - {"self"}
        for call in (node for node in ast.walk(function) if isinstance(node, ast.Call) and node.args):
            is_given = getattr(call.args[0], "id", None) in parameters
            if is_given and project.book.has(project.resolve(file, call.func).symbol, "pickles"):
                return True
    return False
