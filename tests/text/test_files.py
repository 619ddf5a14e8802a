"""What a run does to the files themselves, and what it says when it cannot."""

import json
import os

import pytest

from tests.helpers.projects import NEEDS_SUPPORT, contents, mindport, tree
from transform import convert_source, convert_tree
from transform.project import converter

PLAIN = "import torch\nx = torch.ones(1)\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_in_place_keeps_the_owner(tmp_path):
    file = tree(tmp_path, {"a.py": PLAIN}) / "a.py"
    os.chown(file, 1234, 4321)
    convert_tree(tmp_path, in_place=True)
    assert "torch" not in file.read_text() and (file.stat().st_uid, file.stat().st_gid) == (1234, 4321)


@pytest.mark.parametrize("other", ["a.txt", "b.py"])
def test_in_place_keeps_hard_links(tmp_path, other):
    file = tree(tmp_path, {"a.py": "import torch, torch.nn, torch.optim, torch.utils.data\nx = torch.pi\n"}) / "a.py"
    expected = convert_source(file.read_text()).code
    os.link(file, tmp_path / other)
    assert convert_tree(tmp_path, in_place=True).exit_code == 0
    assert file.samefile(tmp_path / other) and file.read_text() == expected


def test_a_read_only_file_is_left_and_named(tmp_path):
    tree(tmp_path, {"a.py": PLAIN, "b.py": PLAIN})
    (tmp_path / "a.py").chmod(0o444)
    [problem] = convert_tree(tmp_path, in_place=True).diagnostics
    assert (problem.path.name, problem.code) == ("a.py", "MP004") and "read-only" in problem.message
    assert ["torch" in (tmp_path / name).read_text() for name in ("a.py", "b.py")] == [True, False]


def test_advice_fits_the_cause(tmp_path):
    tree(tmp_path, {"a.py": NEEDS_SUPPORT, "ms_support.py": "MINE = 1\n"})
    [problem] = convert_tree(tmp_path, in_place=True).diagnostics
    assert "did not write it" in problem.message and problem.advice.startswith("Rename it")


@pytest.mark.parametrize("name", ["a.IPYNB", "a.Ipynb"])
def test_a_notebooks_extension_may_be_in_any_case(tmp_path, name):
    cell = {"cell_type": "code", "source": [PLAIN], "metadata": {}, "outputs": [], "execution_count": None}
    tree(tmp_path, {name: json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4})})
    assert convert_tree(tmp_path, in_place=True).exit_code == 0
    assert "ops.ones" in "".join(json.loads((tmp_path / name).read_text())["cells"][0]["source"])


def test_a_long_chain_of_methods_is_no_fault_of_ours(tmp_path):
    report = convert_tree(tree(tmp_path, {"a.py": "import torch\nx = torch.ones(3)" + ".clone()" * 400}))
    assert {problem.code for problem in report.diagnostics} <= {"MP003"}


def test_a_gap_in_a_pattern_leaves_the_rest_converted():
    result = convert_source(f"{PLAIN}match x:\n    case torch.nn.Nope():\n        pass\n")
    assert [problem.code for problem in result.diagnostics] == ["MP101"] and "ops.ones" in result.code


def test_a_second_run_fills_nothing_that_the_first_could_have(tmp_path):
    call = "torch.layer_norm(x, (3,), w, b, 1e-5, torch.backends.cudnn.enabled)"
    convert_tree(tree(tmp_path, {"a.py": f"import torch\ndef f(x, w, b):\n    return {call}\n"}), in_place=True)
    first = contents(tmp_path)
    convert_tree(tmp_path, in_place=True)
    assert contents(tmp_path) == first


def test_foreign_files_are_passed_over_but_still_checked(tmp_path, monkeypatch):
    parsed = []
    monkeypatch.setattr(converter, "parse", lambda text, usual=converter.parse: parsed.append(text) or usual(text))
    files = {
        "thumbs.py": "def thumb(im):\n    return im.resize((8, 8)), im.size\n",
        "bad.py": "def (:\n",
        "cue.py": "def rows(x):\n    return x.size(0)\n",
    }
    result = mindport("check", tree(tmp_path, files), "-j", 1)
    assert sorted(parsed) == sorted([files["bad.py"], files["cue.py"]])
    assert "MP001" in result.stdout and "cue.py" in result.stdout and "thumbs.py" not in result.stdout
