"""Projects that the commands convert run without PyTorch."""

from tests.helpers.pieces import new_project
from tests.helpers.projects import NEEDS_SUPPORT, contents, mindport, tree
from tests.helpers.scripts import run_script
from transform import convert_tree


def test_project_gives_the_same_numbers_without_torch(project, tmp_path):
    before, out = contents(project), tmp_path / "out"
    assert mindport("convert", project, "-o", out).exit_code == 0
    assert contents(project) == before
    assert run_script("main.py", cwd=out, without_torch=True) == run_script("main.py", cwd=project)
    assert (out / "notes.txt").read_bytes() == before["notes.txt"]

    assert mindport("convert", out, "-o", tmp_path / "again").exit_code == 0
    assert contents(tmp_path / "again") == contents(out)
    assert mindport("convert", project, "-o", out).exit_code == 0


def test_project_that_the_hooks_convert_runs_without_torch(tmp_path):
    """tests/text/test_hooks.py shows that they give these bytes."""
    project = new_project(tmp_path)
    expected = run_script("main.py", cwd=project)
    convert_tree(project, in_place=True)
    assert run_script("main.py", cwd=project, without_torch=True) == expected


def test_standard_input_then_support(tmp_path):
    result = mindport("convert", "-", stdin=NEEDS_SUPPORT)
    assert result.exit_code == 0 and "mindport support" in result.stderr
    (tmp_path / "a.py").write_bytes(result.stdout_bytes)
    assert mindport("support", tmp_path / "a.py").exit_code == 0
    assert run_script("a.py", cwd=tmp_path, without_torch=True) == "1.414\n"


def test_folder_used_both_as_scripts_and_as_a_package(tmp_path):
    files = {"tools/__init__.py": "", "tools/stats.py": NEEDS_SUPPORT, "tools/run.py": "import stats\n"}
    tree(tmp_path, files | {"outer.py": "import tools.stats\n"})
    convert_tree(tmp_path, in_place=True)
    for script in ("tools/run.py", "outer.py"):
        assert run_script(script, cwd=tmp_path, without_torch=True) == "1.414\n"
