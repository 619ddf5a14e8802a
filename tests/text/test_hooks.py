"""Converting a project piece by piece: under pre-commit, side by side, and after a run was killed."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.helpers.pieces import MORE, new_project
from tests.helpers.projects import ENVIRONMENT, FIXTURES, ROOT, contents, mindport, tree
from transform import convert_tree
from transform.common.locking import file_lock

FILES = sorted({*contents(FIXTURES / "project"), *MORE} - {"notes.txt", "pyproject.toml"})


@pytest.fixture(scope="module")
def at_once(tmp_path_factory):
    project = new_project(tmp_path_factory.mktemp("whole"))
    convert_tree(project, in_place=True)
    return contents(project)


@settings(derandomize=True, max_examples=10, deadline=None, database=None, phases=[Phase.generate])
@given(st.permutations(FILES), st.integers(1, 3))
def test_any_order_gives_the_bytes_of_one_run(tmp_path_factory, at_once, order, size):
    project = new_project(tmp_path_factory.mktemp("pieces"))
    for start in range(0, len(order), size):
        assert not convert_tree([project / name for name in order[start : start + size]], in_place=True).diagnostics
    assert contents(project) == at_once


@pytest.mark.parametrize(
    ("other", "source"), [("zoo/a.py", ".tools"), ("zoo/inner/a.py", "..tools"), ("zoo/inner/a.py", "zoo.tools")]
)
def test_importing_the_helpers_makes_no_file_a_user_of_the_package(tmp_path, other, source):
    files = {
        "zoo/__init__.py": "from . import labels\n",
        "zoo/labels.py": "import torch\ndef widen(x: torch.Tensor):\n    return x.to(torch.float32)\n",
        "zoo/tools.py": "x = 1\n",
        "pyproject.toml": "",
        "zoo/inner/__init__.py": "",
        other: f"import torch\nfrom {source} import x\nwiden = torch.nn.BatchNorm2d(2)\n",
    }
    whole, pieces = tree(tmp_path / "whole", files), tree(tmp_path / "pieces", files)
    convert_tree(whole, in_place=True)
    for name in other, "zoo/labels.py":
        convert_tree(pieces / name, in_place=True)
    assert contents(pieces) == contents(whole)


@pytest.mark.parametrize(
    ("user", "line"),
    [("a.py", "from . import widen"), ("inner/a.py", "from .. import (\n    widen,\n)"), ("a.py", "from . import *")],
)
def test_a_file_that_imports_by_dots_alone_is_a_user_of_the_package(tmp_path, user, line):
    files = {
        "zoo/__init__.py": "from .labels import *\n",
        "zoo/labels.py": "import torch\ndef widen(x: torch.Tensor):\n    return x.to(torch.float32)\n",
        "zoo/inner/__init__.py": "",
        f"zoo/{user}": f"import torch\n{line}\nx = torch.ones(2)\nwiden(x).add_(1)\nprint(x)\n",
    }
    convert_tree(tree(tmp_path, files), in_place=True)
    assert "ms_support.cast_to(x" in (tmp_path / "zoo/labels.py").read_text()


def test_a_byte_order_mark_hides_no_import(tmp_path):
    files = {
        "zoo/__init__.py": "from .labels import *\n",
        "zoo/labels.py": "import torch\ndef widen(x: torch.Tensor):\n    return x.to(torch.float32)\n",
    }
    tree(tmp_path, files)
    user = "from . import widen\nimport torch\nwiden(torch.ones(2)).add_(1)\n"
    (tmp_path / "zoo/a.py").write_text(user, encoding="utf-8-sig")
    convert_tree(tmp_path, in_place=True)
    assert "ms_support.cast_to(x" in (tmp_path / "zoo/labels.py").read_text()


def test_only_files_that_would_be_stranded_are_taken_along(tmp_path, monkeypatch):
    monkeypatch.chdir(new_project(tmp_path))
    found = convert_tree("zoo/layers/base.py").dependents
    assert sorted(path.stem for path in found) == ["dotted", "leaf", "nets", "wide"]
    assert convert_tree("zoo/nets.py").dependents == []
    assert "zoo/nets.py" in mindport("convert", "zoo/layers/base.py", "--in-place").stderr


@pytest.mark.parametrize(("folder", "owners"), [("site-packages", "a"), ("dist-packages", "a"), ("project", "ab")])
@pytest.mark.parametrize(
    ("main", "dependent"),
    [
        ("x = torch.ones(2)\n", "from a.main import *\ny = torch.ones(2)\n"),
        (
            "import a.other, b.other\na.other.count(torch.ones(2))\nb.other.count(torch.ones(2))\n",
            "def count(x):\n    x.add_(1)\n",
        ),
    ],
    ids=["leans on names", "is handed tensors"],
)
def test_an_installed_package_takes_no_other_along(tmp_path, folder, owners, main, dependent):
    files = {"a/main.py": f"import torch\n{main}"}
    for package in "ab":
        files[f"{package}/__init__.py"] = ""
        files[f"{package}/other.py"] = dependent
    root = tree(tmp_path / folder, files)
    found = convert_tree(root / "a" / "main.py").dependents
    assert sorted(found) == [root / package / "other.py" for package in owners]


def test_runs_side_by_side_lose_nothing(tmp_path, at_once):
    project = new_project(tmp_path)
    command = ["mindport", "convert", "--in-place"]
    runs = [subprocess.Popen([*command, *FILES[n::3]], cwd=project, env=ENVIRONMENT) for n in range(3)]
    assert {run.wait() for run in runs} <= {0, 1}
    assert contents(project) == at_once


def test_a_run_leaves_no_lock_behind(tmp_path):
    project, scratch = new_project(tmp_path), tmp_path / "scratch"
    scratch.mkdir()
    for options in (["-o", tmp_path / "out"], ["--in-place"]):
        done = subprocess.run(["mindport", "convert", project, *options], env=ENVIRONMENT | {"TMPDIR": str(scratch)})
        assert done.returncode in (0, 1)
        assert not list(scratch.iterdir())


def test_a_lock_that_is_removed_each_time_admits_one_at_a_time(tmp_path):
    total = tmp_path / "total"
    total.write_text("0")

    def count(_):
        with file_lock(tmp_path / "lock"):
            total.write_text(str(int(total.read_text()) + 1))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(count, range(400)))
    assert total.read_text() == "400"
    with pytest.raises(ZeroDivisionError), file_lock(tmp_path / "lock"):
        divmod(1, 0)
    assert list(tmp_path.iterdir()) == [total]


def _killed_at(step, project):
    """Convert in a child that is killed just before or after one of its renames. False if it got to the end."""
    if not (child := os.fork()):
        steps, rename = iter(range(1000)), os.replace

        def deadly(*arguments):
            for action in (lambda: rename(*arguments), lambda: None):
                os.kill(os.getpid(), signal.SIGKILL) if next(steps) == step else action()

        try:
            Path.replace = deadly
            convert_tree(project, in_place=True, jobs=1)
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def test_killed_run_leaves_whole_files_and_the_next_one_finishes(tmp_path, at_once):
    step = 0
    while True:
        before = contents(project := new_project(tmp_path / str(step)))
        if not _killed_at(step, project):
            break
        left = {name: data for name, data in contents(project).items() if ".mindport-" not in name}
        assert all(data in (before.get(name), at_once[name]) for name, data in left.items())
        if step % 2:
            convert_tree(project / "main.py", in_place=True)
        convert_tree(project, in_place=True)
        assert contents(project) == at_once
        step += 1
    assert step > 2 * 8


def test_file_edited_during_a_run_is_kept(tmp_path):
    file = tree(tmp_path, {"a.py": "import torch\n"}) / "a.py"
    report = convert_tree(tmp_path, in_place=True, progress=lambda *_: file.write_text("newer = 1\n"))
    assert (file.read_text(), report.exit_code) == ("newer = 1\n", 2)


def test_pre_commit_rewrites_then_passes(tmp_path, at_once):
    """The hooks as published, but run from this environment; benchmarks/hooks.py also installs them."""
    project = new_project(tmp_path)
    hooks = [hook | {"language": "system"} for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"repos": [{"repo": "local", "hooks": hooks}]}))
    subprocess.run("git init -q && git add .", shell=True, cwd=project, check=True)

    def run(*hook):
        command = ["pre-commit", "run", *hook, "--all-files", "--config", tmp_path / "config.yaml"]
        return subprocess.run(command, cwd=project, env=ENVIRONMENT | {"PRE_COMMIT_HOME": str(tmp_path)}).returncode

    assert [run("mindport-check"), run("mindport"), run()] == [1, 1, 0]
    assert {name: data for name, data in contents(project).items() if not name.startswith(".git")} == at_once
