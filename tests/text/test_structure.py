"""The engine stays general: names are data, rewrites do not lean on their order, and each part can be added to."""

import ast
import builtins
import shutil
from fnmatch import fnmatchcase
from typing import get_args

import libcst as cst
import pytest

from tests.helpers.converting import body, converted
from tests.helpers.projects import FIXTURES, ROOT, tree
from transform import MindportError, convert_source, convert_tree, load_book
from transform.rulebook import structural, targets
from transform.rulebook.conditions import CALL_TESTS, PARAMETER_TESTS, PROVED, SEEN
from transform.rulebook.helpers.library import library_for
from transform.rulebook.rules import Returns
from transform.rulebook.signatures import Kind
from transform.source.editing.registry import rewrite

BOOK = load_book()
HELPERS = library_for(BOOK).all_written()
ENGINE = ("source", "project", "rulebook", "syntax", "editor", "reports")


def strings_in(path):
    module = ast.parse(path.read_bytes())
    docstrings = {node.value for node in ast.walk(module) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(module) if isinstance(node, ast.Constant) and node not in docstrings)
    return {node.value for node in constants if isinstance(node.value, str)}


def test_engine_names_no_api_or_helper_but_the_structural_ones():
    owners = (structural.TENSOR, structural.MODULE)
    members = {name.rpartition(".")[2] for name in BOOK.apis if name.rpartition(".")[0] in owners}
    pythons = {name for kind in (builtins, str, list, dict, ast.AST) for name in dir(kind)}
    ours = {*PARAMETER_TESTS, *CALL_TESTS, *PROVED, *SEEN, *get_args(Returns), *get_args(Kind)}
    # Words of NumPy, typing, libcst, the shell and our reports, which PyTorch or a helper happens to have too.
    others = {"size", "ndim", "item", "tolist", "pi", "T", "equal", "dot", "cat", "mv", "name", "unchanged", "_names"}
    forbidden = {*members, *HELPERS} - pythons - ours - others
    found = [
        (path.relative_to(ROOT).as_posix(), text)
        for package in ENGINE
        for path in (ROOT / "transform" / package).rglob("*.py")
        if path.name != "structural.py"
        for text in strings_in(path)
        if text in forbidden or text.partition(".")[0] in (*BOOK.libraries, structural.SUPPORT)
    ]
    assert not found, str(found)


def test_structural_names_exist():
    def listed(group):
        return [value for name, value in vars(group).items() if name.isupper()]

    assert [name for name in listed(structural.Helper) if name not in HELPERS] == []
    apis = [name for name in listed(structural) if name.startswith("torch.")]
    assert [name for name in apis if not BOOK.knows(name)] == []


def test_each_effect_names_an_api():
    known = [*BOOK.rules, *BOOK.apis]
    patterns = [pattern for _, pattern in BOOK.effects.entries if pattern not in known and pattern.startswith("torch")]
    assert [pattern for pattern in patterns if not any(fnmatchcase(name, pattern) for name in known)] == []


def test_rewrites_that_do_not_name_each_other_may_run_in_any_order(monkeypatch, tmp_path):
    folder = shutil.copytree(FIXTURES, tmp_path / "fixtures")
    usual = convert_tree(folder, jobs=1).changes
    monkeypatch.setattr(rewrite, "entries", dict(reversed(rewrite.entries.items())))
    first_order = rewrite.in_order
    monkeypatch.delitem(vars(rewrite), "in_order")
    assert rewrite.in_order != first_order
    assert convert_tree(folder, jobs=1).changes == usual


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("# why\ny = twice(f())\n", "it = f()\n# why\ny = it + it"),
        ("if a: y = twice(f())\n", "if a: it = f(); y = it + it"),
        ("a = 1; y = twice(f())\n", "a = 1; it = f(); y = it + it"),
    ],
)
def test_a_rewrite_may_put_statements_before_its_own(monkeypatch, source, wanted):
    monkeypatch.setattr(rewrite, "entries", dict(rewrite.entries))
    assert rewrite.in_order
    monkeypatch.delitem(vars(rewrite), "in_order")

    @rewrite(calls=["library.twice"])
    def evaluate_once(context, original, node):
        name = cst.Name(context.new_name("it"))
        context.put_before(context.index.parent[original], cst.Assign([cst.AssignTarget(name)], node.args[0].value))
        return cst.BinaryOperation(name, cst.Add(), name)

    assert body(f"from library import twice\n{source}") == wanted


def test_imports_and_helpers_are_those_of_the_final_tree():
    result = converted("def f(x: torch.Tensor):\n    return x.to(torch.device('cpu')), torch.ones(2).is_cuda\n")
    assert result.helpers == {node.attr for node in ast.walk(ast.parse(result.code)) if is_helper(node)}
    result = converted("def f():\n    return torch.ones(2).is_mps\n")
    assert "import" not in result.code.replace("import numpy", "")


def is_helper(node):
    return isinstance(node, ast.Attribute) and ast.unparse(node.value) == "ms_support"


@pytest.mark.parametrize("mode", ["no_grad()", "inference_mode()", "set_grad_enabled(False)"])
def test_a_write_without_gradients_keeps_the_tensor(mode):
    source = f"def f(x: torch.Tensor):\n    y = x * 2\n    with torch.{mode}:\n        y.add_(1)\n    return y\n"
    assert "ms_support.add_(y, 1)" in body(source)


@pytest.mark.parametrize("imports", ["import oneflow as flow", "import paddle as flow", "from jittor import flow"])
def test_another_frameworks_file_is_left(imports):
    result = convert_source(f"{imports}\n\nweight = flow.zeros(3).uniform_(-1, 1)\nprint(weight.size(0))\n")
    assert not result.changed


PACK = """
format = 1
helpers = ["my helpers.py"]

[let]
whole = "is_int(times)"

[effects]
stops_gradients = ["mine.frozen"]

[[rule]]
api = "mine.repeated"
signature = "x: tensor, times: int = 2"
twin = "ms_support.repeated"

[rule.let]
few = '''
whole
and times < 3'''

[[rule.forms]]
when = "few"
to = "x * times"

[[rule.forms]]
target = "other"
to = "fn.mul(x, times)"

[[rule]]
api = "mine.frozen"
signature = ""
twin = "ms_support.no_grad"
"""
PACK_HELPERS = "import math\n\n\ndef repeated(x, times=2):\n    return _snapshot(x) * math.floor(times)\n"
USE = "import mine\nprint(mine.repeated(x, 2), mine.repeated(x, 5))\n"


@pytest.fixture
def pack(tmp_path):
    return tree(tmp_path, {"pack.toml": PACK, "my helpers.py": PACK_HELPERS}) / "pack.toml"


def test_a_rule_pack_brings_conditions_helpers_and_effects(pack):
    book = load_book([pack])
    result = convert_source(USE, book=book)
    assert "print(x * 2, ms_support.repeated(x, 5))" in result.code
    assert all(piece in result.support for piece in ("import math", "def _snapshot", "def repeated"))
    source = "import mine\ndef f(x: torch.Tensor):\n    y = x * 2\n    with mine.frozen():\n        y.add_(1)\n"
    assert "ms_support.add_(y, 1)" in body(source, book=book)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('"is_int(times)"', '"few"', "defined by itself"),
        ('when = "few"', 'when = "fwe"', "`fwe` is not one of its parameters"),
        ("stops_gradients", "stops", "not a rule file"),
        ("my helpers.py", "gone.py", "gone.py"),
    ],
)
def test_a_wrong_rule_pack_is_refused(pack, right, wrong, message):
    pack.write_text(PACK.replace(right, wrong))
    with pytest.raises(MindportError, match=message):
        load_book([pack])


def test_a_target_is_data(pack, tmp_path, monkeypatch):
    folder = shutil.copytree(targets.TARGETS, tmp_path / "targets")
    text = (folder / "portable.toml").read_text().replace("helpers = []", 'helpers = ["other"]')
    text = text.replace('ops = "mindspore.ops"', 'ops = "mindspore.ops"\nfn = "mindspore.mint.nn.functional"')
    tree(folder, {"other.toml": text, "other/masks.py": "def todo(api):\n    raise SystemExit(api)\n"})
    monkeypatch.setattr(targets, "TARGETS", folder)
    result = convert_source(USE + "mine.unknown()\n", book=load_book([pack], target="other"))
    assert "from mindspore.mint.nn import functional as fn\n" in result.code
    assert "print(x * 2, fn.mul(x, 5))" in result.code
    assert "raise SystemExit(api)" in result.support
    with pytest.raises(MindportError, match="the targets are mint, other, portable"):
        load_book(target="nope")
