"""Only one file of helpers uses MindSpore's private API, and all of it comes with the version check."""

import ast
import sys

import pytest

from transform import load_book
from transform.common.paths import RULES
from transform.rulebook.helpers.definitions import read_helpers
from transform.rulebook.helpers.support_file import support_text

PRIVATE = RULES / "support" / "core" / "_mindspore_private.py"
OTHERS = {path: path.read_text(encoding="utf-8") for path in (RULES / "support").rglob("*.py") if path != PRIVATE}
THE_CHECK = {"_TESTED_WITH", "_Accessor", "_check_version", "_private_api"}
#: Underscore names that the helpers attach to other objects, register as buffers, or take from Python or PyTorch.
NOT_MINDSPORES = {
    "_fields", "_kept_grad", "_looked_up", "_owner", "_random_samples", "_retain_anew", "_setting_mode", "_u", "_v",
    "_write_back",
}  # fmt: skip
#: Insides of MindSpore's classes that have no underscore.
INSIDES = {"cell_list", "has_bias", "init_attrs", "next_functions", "register_prehook"}


def is_private(name):
    return name in INSIDES or (name.startswith("_") and not name.endswith("__"))


def is_call_of(node, *functions):
    return isinstance(node, ast.Call) and ast.unparse(node.func) in functions


def attributes_in(tree):
    """The private attributes that the code touches, by a dot or by a string."""
    found = set()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Name(id=module)) if module in sys.stdlib_module_names:
                pass
            case ast.Call(func=ast.Attribute(value=owner), args=[ast.Constant(str(name)), *_]):
                found |= {name} if is_call_of(owner, "vars") else set()
            case ast.Attribute(attr=name):
                found.add(name)
            case ast.Call(args=[_, ast.Constant(str(name)), *_]):
                found |= {name} if is_call_of(node, "getattr", "setattr", "hasattr", "delattr") else set()
            case (
                ast.Subscript(value=owner, slice=ast.Constant(str(name)))
                | ast.Compare(left=ast.Constant(str(name)), comparators=[owner])
            ):
                found |= {name} if is_call_of(owner, "vars") else set()
    return set(filter(is_private, found))


def members_in(tree):
    """What the code's classes define in their bodies, or set on `self`."""
    found = set()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                found.add(name)
            case ast.ClassDef(body=body):
                found |= {part.name for part in body if isinstance(part, ast.FunctionDef)}
                assignments = [part for part in body if isinstance(part, ast.Assign | ast.AnnAssign)]
                names = [name for part in assignments for name in ast.walk(part) if isinstance(name, ast.Name)]
                found |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return found


def inner_imports_in(tree):
    """Imports from below MindSpore's top level, or of an underscore name."""
    paths = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths += [(prefix + alias.name).split(".") for alias in node.names]
    return {".".join(path) for path in paths if path[0] == "mindspore" and (len(path) > 2 or is_private(path[-1]))}


KNOWN_PRIVATE = attributes_in(ast.parse(PRIVATE.read_text(encoding="utf-8")))
OWN = NOT_MINDSPORES.union(*(members_in(ast.parse(text)) for text in OTHERS.values())) - KNOWN_PRIVATE


def private_uses(text):
    tree = ast.parse(text)
    return (attributes_in(tree) - OWN) | inner_imports_in(tree) | (members_in(tree) & KNOWN_PRIVATE)


def test_no_other_helper_uses_a_private_name():
    uses = {path.name: private_uses(text) for path, text in OTHERS.items()}
    assert {name: found for name, found in uses.items() if found} == {}


@pytest.mark.parametrize(
    "code",
    [
        "ms._brand_new()",
        "tensor._brand_new = 1",
        "self._brand_new.clear()",
        "getattr(cell, '_brand_new', None)",
        "vars(cell).get('_brand_new')",
        "vars(cell)['_brand_new']",
        "'_brand_new' in vars(cell)",
        "from mindspore import _brand_new",
        "from mindspore.graph.api import brand_new",
        "import mindspore._brand_new",
        "self._cells = {}",
        "layer.cell_list",
        "class Layer(nn.Cell):\n    def _load_from_state_dict(self): ...",
    ],
)
def test_a_new_use_would_be_found(code):
    assert private_uses(code)


def test_each_accessor_brings_the_version_check():
    book = load_book()
    definitions = read_helpers(PRIVATE.read_text(encoding="utf-8"), keeps_relative_imports=False).definitions
    accessors = {name for definition in definitions for name in definition.names} - THE_CHECK
    assert "_cell_table" in accessors
    assert [name for name in accessors if "def _check_version" not in support_text([name], book)] == []
