"""The converted text of every rule example and fixture. `scripts/renew-snapshots` writes it anew."""

import os
import shutil
import textwrap
from functools import cache
from pathlib import Path
from unittest import mock

import pytest

from transform import convert_source, convert_tree, load_book
from transform.common.paths import RULES
from transform.rulebook.book import shipped_rule_files
from transform.rulebook.rules import load_rules
from transform.source.editing import forms
from transform.verify.rules.examples import converted_body, parse_example, program

ROOT = Path(__file__).parents[2]
SNAPSHOTS = ROOT / "tests" / "snapshots"
FIXTURES = sorted({path.relative_to(ROOT).parts[1] for path in ROOT.glob("fixtures/**/*.py")} - {"released"})


def snapshot_of(rule_file):
    return SNAPSHOTS / rule_file.relative_to(RULES).with_suffix(".txt")


def assert_snapshot(path, text):
    if os.environ.get("RENEW_SNAPSHOTS"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8"), "if the change is meant, run scripts/renew-snapshots"


def converted_example(example):
    result = convert_source(program(parse_example(example))[0])
    imports = [line for line in result.code.splitlines() if line.startswith(("import ", "from "))]
    return "\n".join(["; ".join(imports).replace("import numpy as np; ", ""), converted_body(result.code)])


@cache
def converted_examples(rule_file):
    """The snapshot's text, and the forms that were written for it."""
    entries, reached, fill = [], set(), forms._Filler.fill

    def noting_form(filler, form, rule):
        written = fill(filler, form, rule)
        reached.add((rule.names[0], form))
        return written

    with mock.patch.object(forms._Filler, "fill", noting_form):
        for rule in load_rules(rule_file):
            for number, example in enumerate(rule.examples, 1):
                entries.append(f"{rule.names[0]} #{number}\n{textwrap.indent(converted_example(example), '    ')}\n")
    return "".join(entries), reached


@pytest.mark.parametrize("rule_file", shipped_rule_files(), ids=lambda path: path.stem)
def test_examples_convert_as_before_and_reach_every_form(rule_file):
    text, reached = converted_examples(rule_file)
    assert_snapshot(snapshot_of(rule_file), text)
    every_form = {(rule.names[0], form) for rule in load_rules(rule_file) for form in rule.all_forms}
    assert not sorted((api, form.to) for api, form in every_form - reached)


@pytest.mark.parametrize("name", FIXTURES)
def test_fixtures_convert_as_before(name, tmp_path):
    (tmp_path / "pyproject.toml").touch()  # in place, all of the repository would be read as its project
    folder = shutil.copytree(ROOT / "fixtures" / name, tmp_path / name)
    report = convert_tree(folder, book=load_book(), jobs=1)
    changed = [path for path in report.files if path in report.changes]
    pieces = [f"==> {path.relative_to(folder).as_posix()}\n{report.changes[path].decode()}" for path in changed]
    pieces += [f"{found.path.name}:{found.line}: {found.code} {found.message}\n" for found in report.diagnostics]
    assert_snapshot(SNAPSHOTS / "fixtures" / f"{name}.txt", "".join(pieces))


def test_no_snapshot_is_left_over():
    expected = {*map(snapshot_of, shipped_rule_files()), *(SNAPSHOTS / "fixtures" / f"{name}.txt" for name in FIXTURES)}
    assert set(SNAPSHOTS.rglob("*.txt")) <= expected
