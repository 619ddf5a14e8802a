"""The helpers that other tests rest on can fail, and really lack PyTorch."""

import importlib.metadata
import importlib.util
import sys

import pytest

from tests.helpers.isolation import without_torch
from tests.helpers.programs import assert_same
from tests.helpers.scripts import assert_prints_same, assert_same_text, run_script

#: True only where MindSpore runs the program.
IS_PORT = "(__name__ == 'converted')"


@without_torch
def test_the_worker_has_no_trace_of_torch():
    assert "torch" not in sys.modules
    assert not importlib.util.find_spec("torch") and not importlib.util.find_spec("torchvision")
    with pytest.raises(importlib.metadata.PackageNotFoundError):
        importlib.metadata.version("torch")


def test_scripts_have_neither_torch_nor_mindport(tmp_path):
    program = "from importlib.util import find_spec; print(find_spec('torch'), find_spec('transform'))"
    assert run_script("-c", program, cwd=tmp_path, without_torch=True) == "None None\n"


@pytest.mark.parametrize(
    ("result", "gradient"),
    [
        (f"x + 0.01 * {IS_PORT}", False),
        (f"{{'a': [x.double() if {IS_PORT} else x]}}", False),
        (f"[x] * (1 + {IS_PORT})", False),
        (f"x.detach() if {IS_PORT} else x", True),
    ],
)
def test_assert_same_sees_a_difference(result, gradient):
    with pytest.raises(AssertionError, match="gradient" if gradient else "result"):
        assert_same(f"def main(x):\n    return {result}", gradient=gradient)


def test_assert_same_shows_where_converted_code_fails():
    with pytest.raises(pytest.fail.Exception, match=r"__import__\('tor' \+ 'ch'\)(.|\n)*No module named 'torch'"):
        assert_same("def main(x):\n    return __import__('tor' + 'ch').__name__")


def test_a_project_of_several_files_prints_the_same(tmp_path):
    files = {
        "app/__init__.py": "",
        "app/stats.py": "import torch\n\ndef spread(count):\n    return torch.arange(float(count)).std().item()\n",
        "app/__main__.py": "import sys\nfrom .stats import spread\nprint('spread', spread(int(sys.argv[1])))\n",
    }
    assert (assert_prints_same(tmp_path, files, "-m", "app", 5) / "app" / "ms_support.py").is_file()


@pytest.mark.parametrize("got", ["step 2: 0.5", "step 1: 0.501", "step 1: -0.5", "step 1: nan", "step 1: 0.5 0.5"])
def test_printed_differences_are_seen(got):
    assert_same_text("step 1: 0.500001", "step 1: 0.5")
    with pytest.raises(AssertionError):
        assert_same_text(got, "step 1: 0.5")
