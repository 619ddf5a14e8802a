"""The convert, check and support commands, on files and trees."""

import os
import subprocess
import sys

import pytest

from tests.helpers.projects import NEEDS_SUPPORT, contents, mindport, tree
from transform import convert_tree


def test_in_place_matches_the_copy_and_then_passes(project, tmp_path):
    convert_tree(project, tmp_path / "out")
    (project / "main.py").chmod(0o755)
    assert mindport("convert", project, "--in-place").exit_code == 1
    assert contents(project) == contents(tmp_path / "out")
    assert os.access(project / "main.py", os.X_OK)
    assert mindport("convert", project, "--in-place").exit_code == 0
    assert mindport("check", project).exit_code == 0


def test_the_copy_has_the_empty_folders(project, tmp_path):
    folders = ["checkpoints", "runs/first/logs", "zoo/odd.py"]
    for folder in folders:
        (project / folder).mkdir(parents=True)
    for _ in range(2):
        convert_tree(project, tmp_path / "out")
    assert all((tmp_path / "out" / folder).is_dir() for folder in folders)


def test_diff_applies_and_check_lists_and_neither_writes(project, tmp_path, monkeypatch):
    before = contents(project)
    convert_tree(project, tmp_path / "out")
    monkeypatch.chdir(project)
    checked, diff = mindport("check", "."), mindport("convert", ".", "--diff")
    assert (checked.exit_code, diff.exit_code, contents(project)) == (1, 1, before)
    assert "Would change: main.py" in checked.stdout and "Would create: zoo/ms_support.py" in checked.stdout
    subprocess.run(["git", "apply", "-p0"], input=diff.stdout_bytes, check=True)
    assert contents(project) == contents(tmp_path / "out")


def test_bad_standard_input_is_handed_back():
    result = mindport("convert", "-", stdin="def (:\n")
    assert (result.exit_code, result.stdout) == (2, "def (:\n")


def test_bad_files_do_not_stop_the_batch(tmp_path):
    files = {"bad.py": "x = 1\nprint 'a'\n", "deep.py": "x = " + "a + " * 30_000 + "a", "good.py": NEEDS_SUPPORT}
    result = mindport("convert", tree(tmp_path / "in", files), tmp_path / "missing.py", "-o", tmp_path / "out", "-j", 2)
    assert result.exit_code == 2
    assert all(text in result.stderr for text in ("bad.py:2:1: MP001", "deep.py:1:1: MP003", "missing.py:1:1: MP004"))
    written = contents(tmp_path / "out")
    assert [written[name].decode() == text for name, text in files.items()] == [True, True, False]


def test_worker_that_dies_costs_one_file(tmp_path, monkeypatch):
    from transform.project.converter import Converter

    usual = Converter.convert
    monkeypatch.setattr(
        Converter, "convert", lambda self, text, *a: os._exit(1) if b"die" in text else usual(self, text, *a)
    )
    tree(tmp_path, {"a.py": "die = 1\n" + "#\n" * 30_000, "b.py": "import torch\n", "c.py": "import torch\n"})
    report = convert_tree(tmp_path, jobs=2)
    assert [(problem.code, problem.path.name) for problem in report.diagnostics] == [("MP009", "a.py")]
    assert sorted(path.name for path in report.changes) == ["b.py", "c.py"]


@pytest.mark.parametrize("search", ["dependents.find_dependents", "batch.entry_points"])
def test_a_fault_in_a_search_of_the_project_writes_nothing(project, monkeypatch, search):
    before = contents(project)
    monkeypatch.setattr(f"transform.project.{search}", lambda *arguments: 1 / 0)
    result = mindport("convert", project / "main.py", "--in-place")
    assert (result.exit_code, contents(project)) == (2, before)
    assert "MP009" in result.stderr and "ZeroDivisionError" in result.stderr


def test_output_refuses_its_own_input(project):
    before = contents(project)
    for source in (project, project / "main.py"):
        result = mindport("convert", source, "-o", project, "--force")
        assert result.exit_code == 2 and "its own input" in result.stderr
    assert contents(project) == before


def test_output_inside_the_input_is_not_read_again(project):
    for _ in range(2):
        assert mindport("convert", project, "-o", project / "out").exit_code == 0
    assert not (project / "out" / "out").exists()


def test_output_keeps_a_differing_file_unless_forced(project, tmp_path):
    out = tree(tmp_path / "out", {"main.py": "mine\n"})
    result = mindport("convert", project, "-o", out)
    assert result.exit_code == 2 and "MP005" in result.stderr and (out / "main.py").read_text() == "mine\n"
    assert mindport("convert", project, "-o", out, "--force").exit_code == 0
    assert "mindspore" in (out / "main.py").read_text()


def test_links_never_lead_a_write_outside(tmp_path):
    outside = tree(tmp_path / "outside", {"a.py": "import torch\n", "b.py": "kept\n"})
    source = tree(tmp_path / "in", {"sub/a.py": "import torch\n", "b.py": "import torch\n"})
    (source / "link.py").symlink_to(outside / "a.py")
    (source / "folder").symlink_to(outside)
    (source / "near.py").symlink_to("b.py")
    out = tmp_path / "out"
    out.mkdir()
    (out / "sub").symlink_to(outside)
    (out / "b.py").symlink_to(outside / "b.py")
    before = contents(outside)
    assert mindport("convert", source, "-o", out, "--force").exit_code == 2
    assert mindport("convert", source, "--in-place").exit_code == 2
    assert contents(outside) == before
    assert os.readlink(out / "near.py") == os.readlink(source / "near.py") == "b.py"


@pytest.mark.parametrize("arguments", [["a.py"], ["a.py", "--diff", "--in-place"], ["-", "a.py"], []])
def test_wrong_usage(arguments):
    assert mindport("convert", *arguments).exit_code == 2


def test_projects_code_is_never_run_and_its_transform_module_is_not_ours(tmp_path):
    trap = "raise SystemExit('was run')\n"
    tree(tmp_path, {"transform.py": trap, "gi.py": trap, "a.py": "import gi\nfrom transform import x\nimport torch\n"})
    probe = "import sys, mindport_launcher\ntry: mindport_launcher.main()\n"
    probe += "finally: print({'torch', 'mindspore'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", probe, "check", "."], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "Would change: a.py\nset()\n"


def test_base_class_behind_a_change_to_sys_path(tmp_path):
    base = "import torch\nclass Base(torch.nn.Module):\n    pass\n"
    net = (
        "import sys\nsys.path.append('../lib')\nfrom base import Base\nclass Net(Base):\n    def forward(self): pass\n"
    )
    report = convert_tree(tree(tmp_path, {"lib/base.py": base, "app/net.py": net}))
    assert b"def construct" in report.changes[tmp_path / "app" / "net.py"]
    assert not report.diagnostics


def test_summary_says_what_to_change_outside_the_code(tmp_path, monkeypatch):
    files = {"requirements-dev.txt": "numpy\ntorch>=2 # or torchvision\n", "run.sh": "torchrun a.py\n", "a.md": "torch"}
    files["pyproject.toml"] = '[project]\ndependencies = ["torchvision==0.2", "torchless"]\n'
    monkeypatch.chdir(tree(tmp_path, files))
    lines = mindport("check").stderr.splitlines()[2:]
    assert [line.strip().split(": ")[:2] for line in lines] == [
        ["pyproject.toml:2", "torchvision"],
        ["requirements-dev.txt:2", "torch"],
        ["run.sh:1", "torchrun"],
    ]


def test_package_converted_under_another_name_is_final(tmp_path):
    files = {"__init__.py": "", "sub/__init__.py": "", "sub/a.py": "import pkg\n" + NEEDS_SUPPORT}
    convert_tree(tree(tmp_path / "pkg", files), tmp_path / "out")
    assert (tmp_path / "out" / "ms_support.py").is_file()
    assert not convert_tree(tmp_path / "out").changes


def test_a_script_whose_extension_is_in_capitals_is_converted(tmp_path):
    (tmp_path / "TRAIN.PY").write_text("import torch\nx = torch.ones(2)\n")
    assert b"ops.ones" in convert_tree(tmp_path).changes[tmp_path / "TRAIN.PY"]
