"""What was written against the last release keeps working, and what it stored still opens."""

import ast
import importlib
import json
import shutil

import pytest
from safetensors.numpy import load_file

import transform
from tests.helpers import interface
from tests.helpers.projects import FIXTURES, contents, mindport
from transform.common.paths import RULES
from transform.rulebook.helpers.library import helper_named
from transform.rulebook.helpers.stamps import stamp_of
from transform.rulebook.helpers.support_file import update_support

RELEASED = FIXTURES / "released"
RECORD = json.loads((RELEASED / "interface.json").read_text())
BOOK = transform.load_book()
SUPPORT_FILES = pytest.mark.parametrize("folder", ["converted", "python_3.12"])


@pytest.mark.parametrize("name", [name for name in RECORD["names"] if "." not in name])
def test_names_import_from_the_package_and_from_their_old_module(name):
    module = importlib.import_module(RECORD["names"][name]["module"])
    assert getattr(module, name) is getattr(transform, name)


def test_functions_and_classes_take_what_they_took():
    present = interface.public_names()
    assert set(RECORD["names"]) <= set(present)
    for name, entry in RECORD["names"].items():
        old, new = entry.get("parameters", []), present[name].get("parameters", [])
        positional = [parameter for parameter in old if parameter[1] != "KEYWORD_ONLY"]
        assert new[: len(positional)] == positional, name
        assert all(parameter in new for parameter in old), name
        added = [parameter for parameter in new if old and parameter not in old]
        assert all(default is not None for _, _, default in added), name


def test_commands_take_their_flags():
    present = interface.commands()
    for command, flags in RECORD["commands"].items():
        for flag, choices in flags.items():
            assert set(choices) <= set(present[command][flag]), (command, flag)


def test_helpers_keep_their_names_and_parameters():
    present = interface.helpers(RULES / "support")
    for name, parameters in RECORD["helpers"].items():
        assert present[name].split()[: len(parameters.split())] == parameters.split(), name
    generated = (RELEASED / "generated_helpers.txt").read_text().split()
    assert [name for name in generated if helper_named(name, BOOK) is None] == []


def test_changes_can_still_be_asked_for_compressed(tmp_path):
    folder = shutil.copytree(RELEASED / "original", tmp_path / "original")
    assert transform.convert_tree(folder, compress_changes=True).changes == transform.convert_tree(folder).changes


@SUPPORT_FILES
def test_every_untouched_helper_is_upgraded_whichever_python_stamped_it(folder):
    old = (RELEASED / folder / "ms_support.py").read_text()
    update = update_support(old, ["iadd"], BOOK)
    assert (update.kept, update.unknown) == ([], [])
    stamps = {line.split()[-1] for line in update.text.splitlines() if line.startswith("# mindport: ")}
    statements = [node for node in ast.parse(update.text).body[1:] if not isinstance(node, ast.Import | ast.ImportFrom)]
    assert {stamp_of(node) for node in statements} <= stamps
    assert update_support(update.text, [], BOOK).text == update.text


@SUPPORT_FILES
def test_an_edit_to_an_old_helper_is_kept(folder):
    old = (RELEASED / folder / "ms_support.py").read_text()
    edited = old.replace("def _settings(", "def _settings(mine, ")
    assert "def _settings(mine, " in update_support(edited, ["iadd"], BOOK).text


def test_a_stamp_is_the_same_on_every_python():
    code = """def f(x, /, *, y=b"\\0"):\n    return f"{x['a']!r:>{y}} \\u4e2d" "b", lambda: ..., [z for z in x]\n"""
    assert stamp_of(ast.parse(code).body[0]) == "eaceb2d22f"


def test_settings_rules_and_signatures_give_what_they_gave(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / "porting", tmp_path / "porting"))
    old = json.loads((RELEASED / "porting" / "check.json").read_text())
    new = json.loads(mindport("check", "--output-format", "json").stdout)
    for before, after in zip(old.pop("diagnostics"), new["diagnostics"], strict=True):
        assert before.items() <= after.items()
    assert old.items() <= new.items()
    mindport("convert", ".", "--in-place")
    files = contents(tmp_path / "porting")
    assert (files["use.py"], files["left_alone.py"]) == (files["use.converted"], b"import torch\n")


def test_a_killed_run_is_finished(tmp_path):
    folder = shutil.copytree(RELEASED / "killed", tmp_path / "killed")
    (folder / "journal").rename(folder / ".mindport-journal")
    assert transform.convert_tree(folder, in_place=True).exit_code == 0
    assert "class Net(nn.Cell)" in (folder / "net.py").read_text()
    assert not (folder / ".mindport-journal").exists()


def test_a_checkpoint_opens_without_a_framework(tmp_path):
    transform.convert_weights(RELEASED / "checkpoint.pt", tmp_path / "model.safetensors", keys=["model"])
    weights = load_file(tmp_path / "model.safetensors")
    assert (weights["0.weight"].shape, weights["1.num_batches_tracked"].item()) == ((2, 3), 2)
