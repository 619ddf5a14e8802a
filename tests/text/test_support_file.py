"""ms_support.py holds just what is used, grows safely, and keeps what the user did to it."""

import ast
import builtins
import collections
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from transform import MindportError, convert_tree, load_book
from transform.common.paths import RULES
from transform.rulebook.helpers.library import library_for
from transform.rulebook.helpers.stamps import stamp_of
from transform.rulebook.helpers.support_file import support_text, update_support

BOOK = load_book()
PUBLIC = sorted(name for name in library_for(BOOK).all_written() if not name.startswith("_"))


def defined(text):
    body = ast.parse(text).body
    assigned = [
        part.id
        for node in body
        if isinstance(node, ast.Assign)
        for part in getattr(node.targets[0], "elts", node.targets)
    ]
    return [*(node.name for node in body if hasattr(node, "name")), *assigned]


def test_names_are_unique_and_hide_no_builtin():
    names = collections.Counter(n for path in (RULES / "support").rglob("*.py") for n in defined(path.read_text()))
    assert [name for name, count in names.items() if count > 1 or hasattr(builtins, name)] == []


def test_only_what_is_used_goes_in():
    assert sorted(defined(support_text(["todo"], BOOK))) == [
        "NotPorted",
        "_Gap",
        "_set_up_device",
        "device_setup",
        "todo",
    ]


def test_each_helper_brings_all_that_it_needs(tmp_path):
    for start in range(40):
        (tmp_path / f"part{start}.py").write_text(support_text(PUBLIC[start::40], BOOK))
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "F821,F811", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(st.lists(st.sampled_from(PUBLIC), min_size=1, max_size=5))
def test_adding_helpers_one_by_one_gives_the_same_file(names):
    text = ""
    for name in names:
        text = update_support(text, [name], BOOK).text
    assert text == support_text(names, BOOK)


def test_users_edits_and_additions_are_kept():
    mine = "import os\n\n\ndef mine():\n    return os.sep\n# the end\n"
    edited = support_text(["never"], BOOK).replace("return False", "return 0") + mine
    update = update_support(edited, ["todo", "mine", "missing"], BOOK)
    assert all(piece in update.text for piece in ("return 0", "def mine()", "import os", "# the end", "def todo"))
    assert (update.kept, update.unknown) == ([], ["missing"])


def test_older_helper_is_upgraded_unless_it_was_edited():
    old = "def never():\n    return None\n"
    stamp = stamp_of(ast.parse(old).body[0])
    file = f"# mindport: support format 1\nimport os\n\n\n# mindport: {stamp}\n{old}"
    assert "return False" in update_support(file, [], BOOK).text
    update = update_support(file.replace("None", "0"), [], BOOK)
    assert "return 0" in update.text and update.kept == ["never"]


def test_newer_format_is_refused():
    with pytest.raises(MindportError, match="format 2"):
        update_support(support_text(["todo"], BOOK).replace("format 1", "format 2"), ["never"], BOOK)


def test_someone_elses_file_is_left_and_so_is_the_code_that_would_need_it(tmp_path):
    files = {"ms_support.py": "mine = 1\n", "a.py": "import torch\ntorch.ones(2).std()\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert convert_tree(tmp_path, in_place=True).exit_code == 2
    assert {name: (tmp_path / name).read_text() for name in files} == files


def test_a_run_on_one_file_renews_its_own_helpers_and_a_folder_all(tmp_path):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "a.py").write_text("import torch\ny = torch.topk(x, 2)\n")
    (tmp_path / "b.py").write_text("import torch\ny = torch.einsum('ij', x)\n")
    convert_tree(tmp_path, in_place=True)
    support = tmp_path / "ms_support.py"
    current = support.read_text()
    helper = next(node for node in ast.parse(current).body if getattr(node, "name", "") == "topk")
    stamp, helper.body = stamp_of(helper), [ast.Pass()]
    older = current.replace(stamp, stamp_of(helper)).splitlines()
    older[helper.decorator_list[0].lineno - 1 : helper.end_lineno] = [ast.unparse(helper)]
    for named, is_renewed in ((tmp_path / "b.py", False), (tmp_path / "a.py", True), (tmp_path, True)):
        support.write_text("\n".join(older) + "\n")
        convert_tree(named, in_place=True)
        assert (support.read_text() == current) == is_renewed


@settings(derandomize=True, max_examples=8, deadline=None, database=None)
@given(st.lists(st.sampled_from(PUBLIC), min_size=2, max_size=4))
def test_each_topic_stands_once_however_the_file_has_grown(names):
    text = support_text(names[:1], BOOK).replace("def _set_up_device() -> bool:", "def _set_up_device() -> int:")
    text = update_support(text, names, BOOK).text
    headings = [line for line in text.splitlines() if line.startswith("# == ")]
    assert len(headings) == len(set(headings)) > 1
    assert defined(text) == defined(support_text(names, BOOK))


def test_saving_brings_neither_the_reader_nor_the_classes_that_it_could_meet():
    assert not {"_CheckpointReader", "Device", "_WeightTable"} & set(defined(support_text(["save"], BOOK)))
