"""`mindport rules list`, `show`, `schema` and `reference`, and a user's rules for a library of their own."""

import json
import subprocess
import sys
import tomllib

import jsonschema
import pytest
from click.testing import CliRunner

from transform.cli import main
from transform.common.paths import RULES
from transform.rulebook.book import shipped_rule_files

HEADER = """
namespace at { class Tensor; }
namespace myops { at::Tensor scale(const at::Tensor& x, double by = 2.5, double shift = 0); }
"""
OWN_RULES = """
format = 1

[[rule]]
api = "myops.scale"
to = "ops.add(x * by, shift)"
note = "It runs unfused."
examples = ["import myops; myops.scale(x, shift=1)"]
"""


def mindport(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output if status else result.stdout


@pytest.fixture
def library(tmp_path):
    (tmp_path / "myops.h").write_text(HEADER)
    (tmp_path / "myops.json").write_text(mindport("signatures", tmp_path / "myops.h"))
    (tmp_path / "myops.toml").write_text(OWN_RULES)
    return ["--rules", tmp_path / "myops.toml", "--signatures", tmp_path / "myops.json"]


def test_a_header_and_a_rule_convert_a_program_that_runs(tmp_path, library):
    program = tmp_path / "program.py"
    program.write_text(
        "import torch\nfrom myops import scale\n\n"
        "x = torch.ones(2)\nprint(scale(x, shift=1).tolist(), scale(by=3, x=x).tolist())\n"
    )
    mindport("convert", program, "-o", tmp_path / "out", *library)
    run = subprocess.run([sys.executable, tmp_path / "out" / "program.py"], capture_output=True, text=True, check=False)
    assert run.stdout == "[3.5, 3.5] [3.0, 3.0]\n", run.stderr


def test_a_users_rule_is_proved_and_checked(tmp_path, library, monkeypatch):
    (tmp_path / "myops.py").write_text("def scale(x, by=2.5, shift=0):\n    return x * by + shift\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert ": 0 failed" in mindport("rules", "test", tmp_path / "myops.toml", *library)
    assert "1 rules: 0 faults" in mindport("rules", "check", tmp_path / "myops.toml", *library)


def test_list_and_show(library):
    assert mindport("rules", "list", "myops", *library).split() == ["myops.scale", "ops.add(x", "*", "by,", "shift)"]
    shown = mindport("rules", "show", "myops.scale", *library)
    assert shown.startswith("myops.scale(x, by=2.5, shift=0.0)\n")
    assert "It runs unfused." in shown
    assert "ops.add(x * 2.5, 1)" in shown
    assert "myops.scale" in mindport("rules", "reference", *library)


def test_show_takes_other_spellings_and_suggests_names():
    assert mindport("rules", "show", "nn.Linear") == mindport("rules", "show", "torch.nn.modules.linear.Linear")
    assert "did you mean torch.nn.Linear" in mindport("rules", "show", "nn.Lineer", status=2)


@pytest.mark.parametrize(
    ("command", "path"), [("schema", RULES / "schema.json"), ("reference", RULES.parent / "docs" / "reference.md")]
)
def test_generated_file_is_current(command, path):
    is_current = mindport("rules", command) == path.read_text(encoding="utf-8")
    assert is_current, f"run: mindport rules {command} > {path.relative_to(RULES.parent)}"


def test_schema_accepts_the_shipped_rules_and_not_a_misspelled_field():
    validator = jsonschema.Draft202012Validator(json.loads((RULES / "schema.json").read_text()))
    for path in shipped_rule_files():
        validator.validate(tomllib.loads(path.read_text(encoding="utf-8")))
    assert not validator.is_valid(tomllib.loads(OWN_RULES.replace("note", "notes")))
