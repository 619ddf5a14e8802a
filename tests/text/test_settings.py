"""[tool.mindport], .gitignore and shell completion."""

import os
import subprocess
import sys

import pytest

from tests.helpers.projects import contents, mindport, tree
from transform import convert_source, convert_tree

TORCH = "import torch\n"


def changed(*paths, **options):
    return sorted(path.as_posix() for path in convert_tree(paths, **options).changes)


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_excludes_hold_for_folders_named_files_and_standard_input(tmp_path):
    files = dict.fromkeys(["a.py", "a_pb2.py", "old/b.py", "src/old/c.py", "src/vendor/d.py", "vendor/e.py"], TORCH)
    tree(tmp_path, files | {"pyproject.toml": '[tool.mindport]\nexclude = ["old", "*_pb2.py", "src/vendor"]\n'})
    tree(tmp_path, {"old/pyproject.toml": "[tool.mindport]\n"})
    assert changed(".") == changed(*files) == ["a.py", "vendor/e.py"]
    assert changed(".", exclude=["vendor"]) == ["a.py"]
    assert mindport("check", "old/b.py").exit_code == 0
    assert mindport("check", "old/b.py", "--isolated").exit_code == 1
    assert mindport("convert", "-", "--stdin-filename", "src/old/new.py", stdin=TORCH).stdout == TORCH
    assert mindport("check", "-", "--stdin-filename", "src/new.py", stdin=TORCH).stdout == "Would change: src/new.py\n"
    convert_tree(".", "out")
    assert (tmp_path / "out/old/b.py").read_text() == TORCH


def test_gitignore_is_read_as_git_reads_it(tmp_path):
    names = [
        "a.py",
        "build/b.py",
        "src/build.py",
        "src/gen_x.py",
        "src/gen_kept.py",
        "src/top.py",
        "top.py",
        "x/y/z.py",
    ]
    rules = {".gitignore": "build/\r\n/top.py\r\ngen_*\r\nx\r\n!z.py\r\n\\\r\n", "src/.gitignore": "!gen_kept.py\n"}
    tree(tmp_path, dict.fromkeys(names, TORCH) | rules)
    subprocess.run(["git", "init", "-q"], check=True)
    listed = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard", "*.py"], text=True).split()
    assert changed(".") == listed
    assert changed("src") == [name for name in listed if name.startswith("src")]
    assert changed("build", "top.py") == ["build/b.py", "top.py"]
    tree(tmp_path, {"pyproject.toml": "[tool.mindport]\nrespect-gitignore = false\n"})
    assert changed(".") == sorted(names)


def test_extra_rules_are_found_from_the_settings_folder(tmp_path, monkeypatch):
    rule = 'format = 1\n[[rule]]\napi = "torch.mine"\nsignature = "x"\nto = "ops.{}(x)"\n'
    files = {"pyproject.toml": '[tool.mindport]\nrules = ["my rules.toml"]\n', "my rules.toml": rule.format("abs")}
    tree(tmp_path, files | {"sub/a.py": "import torch\ntorch.mine(1)\n", "sub/over.toml": rule.format("neg")})
    monkeypatch.chdir("sub")
    assert "+ops.abs(1)" in mindport("convert", "a.py", "--diff").stdout
    assert "+ops.neg(1)" in mindport("convert", "a.py", "--diff", "--rules", "over.toml").stdout
    assert "ops.abs(1)" in convert_source("import torch\ntorch.mine(1)\n", "b.py").code


def test_ignored_codes_leave_the_exit_code_but_a_gap_keeps_its_comment(tmp_path):
    tree(tmp_path, {"a.py": "import torch, far\ntorch.nope()\nclass A(far.B):\n    def forward(self): pass\n"})
    assert [problem.code for problem in convert_tree(".").diagnostics] == ["MP101", "MP205"]
    tree(tmp_path, {"pyproject.toml": '[tool.mindport]\nignore = ["MP101", "MP2"]\n'})
    report = convert_tree(".", in_place=True)
    assert report.exit_code == 0
    assert [line.split()[2] for line in (tmp_path / "a.py").read_text().splitlines() if "TODO" in line] == ["MP101"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('exlude = ["a"]', "unknown key `exlude`; did you mean `exclude`?"),
        ("assume_torch = true", "did you mean `assume-torch`?"),
        ('exclude = "a"', "Expected `array`, got `str` - at `exclude`"),
        ('ignore = ["MP999"]', "`MP999` is no code"),
        ('ignore = ["MP001"]', "cannot be ignored"),
        ('support = "../up"', "outside the project"),
        ('rules = ["missing.toml"]', "missing.toml"),
        ("exclude = [", "not valid TOML"),
    ],
)
def test_bad_settings_stop_the_run_with_their_cause(tmp_path, table, message):
    before = contents(tree(tmp_path, {"a.py": TORCH, "pyproject.toml": f"\ufeff[tool.mindport]\r\n{table}\r\n"}))
    result = mindport("convert", ".", "--in-place")
    assert result.exit_code == 2 and message in result.stderr
    assert contents(tmp_path) == before


def test_bash_completes_commands_and_choices():
    script = mindport("completion", "bash").stdout
    ask = 'COMP_WORDS=({}); COMP_CWORD={}; COMPREPLY=(); _mindport_completion mindport; echo "${{COMPREPLY[@]}}"'
    questions = [ask.format("mindport conv", 1), ask.format("mindport check --output-format sa", 3)]
    path = {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    answer = subprocess.check_output(["bash", "-c", "\n".join([script, *questions])], text=True, env=os.environ | path)
    assert answer.split() == ["convert", "sarif"]
