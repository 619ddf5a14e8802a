"""Imports of libraries that need PyTorch, and the patches for such libraries."""

import sys
import zipfile
from pathlib import PurePosixPath

import pytest

from tests.helpers.installed import install
from tests.helpers.projects import mindport, tree
from transform import MindportError, Settings, convert_source, convert_tree
from transform.libraries.patches import PATCHES, Patch, apply_patch, patches_for

FILE = PurePosixPath("lib/parts.py")
SOURCE = """\
LIMIT: int = 3
if fast:
    class Net:
        @cached
        def size(self):
            '''Größe'''; return probe( "é" ) + probe('é')
"""


def codes(source, path=None, **options):
    return [problem.code for problem in convert_source(source, path, **options).diagnostics]


@pytest.mark.parametrize(
    ("source", "is_reported"),
    [
        ("from transformers import AutoModel\nimport transformers.utils\n", True),
        ("import mindspore\ndef f():\n    import timm.models as zoo\n", True),
        ("import importlib\nimportlib.import_module('peft.tuners')\n", True),
        ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import transformers\n", False),
        ("from . import transformers\nimport einops, numpy\n", False),
    ],
)
def test_known_library_is_reported_once(source, is_reported):
    assert codes(source) == ["MP211"] * is_reported
    assert not codes(source, settings=Settings(libraries=("transformers", "timm", "PEFT")))


def test_other_libraries_are_known_by_their_metadata(tmp_path):
    site = tmp_path / ".venv/lib/python3.11/site-packages"
    install(site, "base", {"base.py": ""}, ["Torch>=2"])
    install(site, "on-top", {"upper/__init__.py": ""}, ["base"])
    install(site, "plain", {"plain.py": ""}, ['torch; extra == "torch"'])
    found = [codes(f"import {name}\n", tmp_path / "main.py") for name in ("base", "upper", "plain")]
    assert found == [["MP211"], ["MP211"], []]


def test_only_a_module_of_the_project_hides_a_library(tmp_path):
    files = {"timm.py": "", "accelerate/one.yaml": "", "main.py": "import timm\nimport accelerate\n"}
    report = convert_tree(tree(tmp_path, files | {"requirements.txt": "pytorch_lightning==2\nnumpy\n"}))
    assert [(problem.code, problem.line) for problem in report.diagnostics] == [("MP211", 2)]
    assert (report.exit_code, [mention.name for mention in report.mentions]) == (1, ["pytorch_lightning"])


@pytest.mark.parametrize("namesake", ["timm/cli/timm.py", "timm/timm.py", "timm/cli/timm/__init__.py"])
def test_a_library_is_not_told_that_it_needs_itself(tmp_path, namesake):
    files = dict.fromkeys(["timm/__init__.py", "timm/layers.py", "timm/cli/__init__.py", namesake], "")
    report = convert_tree(tree(tmp_path, files | {"timm/cli/chat.py": "from timm.layers import Mlp\n"}))
    assert not report.diagnostics


def test_package_goes_before_the_rules_for_its_name(tmp_path):
    files = {"torchvision/__init__.py": "from torchvision import models\n", "torchvision/models.py": "def net(): ...\n"}
    report = convert_tree(tree(tmp_path, files | {"main.py": "import torchvision\ntorchvision.models.net()\n"}))
    assert not report.changes and not report.diagnostics


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("LIMIT", None, "4", "LIMIT: int = (4)\n"),
        ("Net.size", "probe('é')", "1", "'''Größe'''; return (1) + (1)\n"),
        ("Net.size", None, "x = 1\nreturn x", "self):\n            x = 1\n            return x\n"),
        ("Net", None, "", "class Net:\n        pass\n"),
    ],
)
def test_patch_replaces_what_it_names(name, old, new, expected):
    sources = {FILE: SOURCE.encode()}
    apply_patch(Patch(f"lib.parts.{name}", "", new, old), sources)
    assert expected in sources[FILE].decode()


@pytest.mark.parametrize(
    ("name", "old", "new"), [("lib.gone", None, "1"), ("lib.parts.Net", "probe(1)", "1"), ("lib.parts.Net", None, "(")]
)
def test_patch_that_does_not_fit_changes_nothing(name, old, new):
    sources = {FILE: SOURCE.encode()}
    with pytest.raises(MindportError):
        apply_patch(Patch(name, "", new, old), sources)
    assert sources == {FILE: SOURCE.encode()}


def test_patch_replaces_a_wrapped_decorator_whole():
    file = PurePosixPath("lib.py")
    sources = {file: b"class K:\n    @(\n        d\n    )\n    def f(): pass\n"}
    apply_patch(Patch("lib.K", "", "f = None"), sources)
    assert sources[file] == b"class K:\n    f = None\n"


def test_shipped_patches_load_and_have_reasons():
    assert all(patch.reason for path in PATCHES.glob("*.toml") for patch in patches_for(path.stem, "99"))


@pytest.mark.parametrize("is_converted", [True, False])
def test_an_optional_library_with_rules_is_used_as_a_wheel_if_it_becomes_one(tmp_path, monkeypatch, is_converted):
    site, wheels = tmp_path / "site", tmp_path / "wheels"
    install(site, "torchvision", {"torchvision/__init__.py": "def rare():\n    pass\n"}, ["torch"])
    install(site, "seeing", {"seeing.py": "def see():\n    import torchvision\n    torchvision.rare()\n"}, ["torch"])
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    mindport("libraries", "seeing", *["torchvision"] * is_converted, "--python", sys.executable, "-o", wheels)
    with zipfile.ZipFile(next(wheels.glob("seeing-*"))) as wheel:
        assert (b"todo(" in wheel.read("seeing.py")) != is_converted


@pytest.mark.parametrize(
    ("statement", "files", "is_reported"),
    [
        ("import lib", {"lib.py": "import os, torch.nn\n"}, True),
        ("import lib", {"lib/__init__.py": "from .a import *\n", "lib/a.py": "from torch import nn\n"}, True),
        ("import lib", {"lib/__init__.py": "from . import a\n", "lib/a/__init__.py": "import torch\n"}, True),
        ("from lib import nets", {"lib/__init__.py": "", "lib/nets.py": "\ufeffimport torch\r\n"}, True),
        ("from lib import data", {"lib/__init__.py": "", "lib/data.py": "", "lib/nets.py": "import torch\n"}, False),
        ("import lib", {"lib/__init__.py": "from .torch import x\n", "lib/torch.py": "import lib\n"}, False),
        ("import lib", {"lib.py": "try:\n    import torch\nexcept ImportError:\n    pass\n"}, False),
    ],
)
def test_library_whose_metadata_leaves_pytorch_out(statement, files, is_reported, tmp_path):
    install(tmp_path / ".venv/lib/python3.11/site-packages", "lib", files, [])
    assert codes(f"{statement}\n", tmp_path / "main.py") == ["MP211"] * is_reported


def test_required_library_whose_metadata_leaves_pytorch_out_is_converted_too(tmp_path, monkeypatch):
    site, wheels = tmp_path / "site", tmp_path / "wheels"
    install(site, "upper", {"upper.py": "import torch, lower\n"}, ["torch", "lower"])
    install(site, "lower", {"lower/__init__.py": "import torch\n"}, [])
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    mindport("libraries", "upper", "--python", sys.executable, "-o", wheels)
    assert sorted(wheel.name.partition("-")[0] for wheel in wheels.iterdir()) == ["lower", "ms_support", "upper"]


@pytest.mark.parametrize("requires", [["torch"], ['torch; extra == "torch"'], []])
def test_wheel_requires_what_pytorch_brought_along_but_for_cuda(requires, tmp_path, monkeypatch):
    site, wheels = tmp_path / "site", tmp_path / "wheels"
    install(site, "torch", {}, ["jinja2>=3", 'nvidia-nccl; os_name != "none"', "looping"])
    install(site, "looping", {"looping.py": ""}, ["torch"])
    install(site, "upper", {"upper.py": "import torch\n"}, requires)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    mindport("libraries", "upper", "--python", sys.executable, "-o", wheels)
    with zipfile.ZipFile(next(wheels.glob("upper-*"))) as wheel:
        lines = wheel.read("upper-1.0+mindspore.dist-info/METADATA").decode().splitlines()
    assert [line for line in lines if line.startswith("Requires-Dist")][3:] == ["Requires-Dist: jinja2"]


@pytest.mark.parametrize(
    "statement",
    ["import safetensors.torch", "from safetensors.torch import load_file", "from safetensors import torch as files"],
)
def test_a_part_that_rules_cover_needs_no_wheel(statement, tmp_path):
    project, output = tmp_path / "project", tmp_path / "out"
    project.mkdir()
    (project / "main.py").write_text(f"import torch\n{statement}\n")
    assert codes((project / "main.py").read_text(), project / "main.py") == []
    mindport("convert", project, "-o", output, "--libraries", sys.executable)
    assert [wheel.name.partition("-")[0] for wheel in (output / "wheels").glob("*.whl")] == ["ms_support"]
