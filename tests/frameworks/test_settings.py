"""Converted code finds the support module where the settings put it."""

import pytest

from tests.helpers.projects import NEEDS_SUPPORT, tree
from tests.helpers.scripts import run_script
from transform import convert_tree


@pytest.mark.parametrize("place", ["pkg/compat", "pkg/compat/ms_support.py", "."])
def test_support_module_goes_where_the_settings_say(tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    files = {"pkg/__init__.py": "", "pkg/compat/__init__.py": "", "pkg/nets/__init__.py": "from . import a\n"}
    files |= {
        "pkg/nets/a.py": "from .. import compat\n" + NEEDS_SUPPORT,
        "main.py": "import pkg.nets\n" + NEEDS_SUPPORT,
    }
    tree(tmp_path, files | {"pyproject.toml": f'[tool.mindport]\nsupport = "{place}"\n'})
    convert_tree(".", in_place=True)
    assert list(tmp_path.rglob("ms_support.py")) == [tmp_path / place.removesuffix("ms_support.py") / "ms_support.py"]
    assert not convert_tree(".").changes
    if not place.endswith(".py"):
        assert run_script("main.py", cwd=tmp_path, without_torch=True) == "1.414\n1.414\n"
