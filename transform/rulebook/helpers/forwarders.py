"""An ms_support.py that only leads to the project's one, or to the installed one."""

import ast
from collections.abc import Sequence

from transform.syntax.parsing import native_tree, split_lines

_FORMAT_LINE = "# mindport: support forwarder 1"
# It loads the other file by its path, since neither folder need be importable from the other.
_TEXT = '''\
"""Leads to the one ms_support.py, whose classes and flags must exist only once. mindport replaces this file."""

{format_line}
import importlib.util
import sys
from {imported}

{found}
loaded = [module for name, module in sys.modules.copy().items() if name.rpartition(".")[2] == "ms_support"]
module = next((module for module in loaded if home.samefile(module.__file__)), None)
if module is None:
    spec = importlib.util.spec_from_file_location(__name__, home)
    module = sys.modules[__name__] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
sys.modules[__name__] = module
for name in {names}:
    sys.modules.setdefault(name, module)
'''


def forwarder_text(way: str, names: Sequence[str]) -> str:
    """`way` leads from the forwarder's folder to the file, and `names` are those by which that may be imported."""
    found = f"WAY = {way!r}\nhome = Path(__file__).resolve().parent.joinpath(WAY).resolve()"
    return _TEXT.format(format_line=_FORMAT_LINE, imported="pathlib import Path", found=found, names=list(names))


def forwarder_to_installed() -> str:
    found = 'home = distribution("ms_support").locate_file("ms_support.py")'
    imported = "importlib.metadata import distribution"
    return _TEXT.format(format_line=_FORMAT_LINE, imported=imported, found=found, names='["ms_support"]')


def is_forwarder(text: str) -> bool:
    return any(line.strip() == _FORMAT_LINE for line in split_lines(text[:1000]))


def way_in(forwarder: str) -> str | None:
    """None if it leads to the installed module, or is damaged."""
    try:
        body = native_tree(forwarder).body
    except (SyntaxError, ValueError):
        return None
    for node in body:
        match node:
            case ast.Assign(targets=[ast.Name("WAY")], value=ast.Constant(str(way))):
                return way
    return None
