"""A project has one ms_support, whatever its folders."""

import itertools
import shutil

import pytest

from tests.helpers.projects import NEEDS_SUPPORT, contents, mindport, tree
from tests.helpers.scripts import assert_prints_same, run_script
from transform import convert_tree, load_book
from transform.rulebook.helpers.support_file import support_text

BOOK = load_book()
OLD = {"pyproject.toml": "", "a/__init__.py": "", "b/__init__.py": "", "main.py": "import a.x, b.x\n"}


def homes(folder):
    copies = (path for path in folder.rglob("ms_support.py") if "support format" in path.read_text())
    return sorted(path.relative_to(folder).as_posix() for path in copies)


def old_project(folder, first, second):
    """With a copy in each package, as the last release left it."""
    code = "from . import ms_support\nms_support.never\n"
    return tree(folder, OLD | {"a/x.py": code, "b/x.py": code, "a/ms_support.py": first, "b/ms_support.py": second})


def test_classes_are_the_same_in_all_folders(tmp_path):
    check = "import torch\n\ndef check(x):\n    return isinstance(x, torch.optim.Optimizer)\n"
    main = """\
        import torch
        optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters(), lr=0.1)
        import loose.check, one.check, two.check
        print([module.check.check(optimizer) for module in (loose, one, two)])
    """
    files = {f"{name}/check.py": check for name in ("loose", "one", "two")}
    out = assert_prints_same(tmp_path, files | {"one/__init__.py": "", "two/__init__.py": "", "main.py": main})
    assert homes(out) == ["one/ms_support.py"]


def test_order_of_conversion_does_not_matter(tmp_path):
    files = dict.fromkeys(["main.py", "tests/a.py", "zoo/a.py"], NEEDS_SUPPORT)
    whole = tree(tmp_path / "whole", files | {"pyproject.toml": "", "tests/__init__.py": "", "zoo/__init__.py": ""})
    orders = {shutil.copytree(whole, tmp_path / str(n)): order for n, order in enumerate(itertools.permutations(files))}
    convert_tree(whole, in_place=True)
    assert homes(whole) == ["zoo/ms_support.py"]
    for folder, order in orders.items():
        for name in order:
            convert_tree(folder / name, in_place=True)
        assert contents(folder) == contents(whole)


def test_old_copies_stay_until_support_merges_them_with_their_edits(tmp_path):
    stock = support_text(["never"], BOOK)
    old_project(tmp_path, stock + "\n\nMINE = 5\n", stock.replace("return False", "return 7"))
    tree(tmp_path, {"c/new.py": "import torch\ntorch.no_such_thing()\n"})
    convert_tree(tmp_path, in_place=True)
    assert homes(tmp_path) == ["a/ms_support.py", "b/ms_support.py"]
    assert mindport("support", tmp_path).exit_code == 0
    assert homes(tmp_path) == ["a/ms_support.py"]
    for imports in ("import a.x, b.x", "import b.x, a.x"):
        shown = "print(a.x.ms_support is b.x.ms_support, a.x.ms_support.never(), b.x.ms_support.MINE)"
        assert run_script("-c", f"{imports}; {shown}", cwd=tmp_path) == "True 7 5\n"
    assert "Nothing to add" in mindport("support", tmp_path).output


@pytest.mark.parametrize("edit", ["return 8", "return False\nfrom . import x"])
def test_copy_whose_edits_would_be_lost_stays(tmp_path, edit):
    head, _, tail = support_text(["never"], BOOK).partition("def never")
    first, second = (f"{head}def never{tail.replace('return False', new, 1)}" for new in ("return 7", edit))
    before = contents(old_project(tmp_path, first, second))
    result = mindport("support", tmp_path)
    assert (result.exit_code, contents(tmp_path)) == (1, before) and "MP208" in result.output


def test_with_libraries_copies_forward_to_the_installed_one_unless_edited(tmp_path):
    stock = support_text(["never"], BOOK)
    old_project(tmp_path, stock, stock + "\n\nMINE = 5\n")
    tree(tmp_path, {"requirements-mindspore.txt": "ms_support==0.1.0+mindspore\n"})
    assert "b/ms_support.py:1:1: MP208" in mindport("support", tmp_path).output
    assert homes(tmp_path) == ["b/ms_support.py"]
