"""Whether a program has a function that pickles whatever it is given, in a file that may never be converted."""

import ast
from pathlib import Path
from weakref import WeakKeyDictionary

from transform.source.analysis.modules.program import Program

_SAVERS: WeakKeyDictionary[Program, list[Path]] = WeakKeyDictionary()


def runs_with_saver(program: Program, file: Path) -> bool:
    if program not in _SAVERS:
        apis = (api for effect, api in program.book.effects.entries if effect == "pickles")
        holders = {
            path for package in {api.partition(".")[0] for api in apis} for path in program.graph.holding(package)
        }
        _SAVERS[program] = [path for path in sorted(holders) if _pickles_a_parameter(program, path)]
    return any(program.graph.run_together(file, path) for path in _SAVERS[program])


def _pickles_a_parameter(program: Program, file: Path) -> bool:
    nodes = (node for top in program.project.statements_of(file) for node in ast.walk(top))
    for function in (node for node in nodes if isinstance(node, ast.FunctionDef)):
        parameters = {parameter.arg for parameter in function.args.args} - {"self"}
        for call in (node for node in ast.walk(function) if isinstance(node, ast.Call) and node.args):
            is_given = getattr(call.args[0], "id", None) in parameters
            if is_given and program.book.has(program.project.resolve(file, call.func).symbol, "pickles"):
                return True
    return False
