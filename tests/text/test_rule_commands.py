"""`mindport rules list`, `show`, `schema` and `reference`, and a user's rules for a library of their own."""

import json
import tomllib

import jsonschema
import pytest

from tests.helpers.own_library import OWN_RULES
from tests.helpers.projects import output_of
from transform.common.paths import RULES
from transform.rulebook.book import shipped_rule_files


def test_list_and_show(library):
    assert output_of("rules", "list", "myops", *library).split() == ["myops.scale", "ops.add(x", "*", "by,", "shift)"]
    shown = output_of("rules", "show", "myops.scale", *library)
    assert shown.startswith("myops.scale(x, by=2.5, shift=0.0)\n")
    assert "It runs unfused." in shown
    assert "ops.add(x * 2.5, 1)" in shown
    assert "myops.scale" in output_of("rules", "reference", *library)


def test_show_takes_other_spellings_and_suggests_names():
    assert output_of("rules", "show", "nn.Linear") == output_of("rules", "show", "torch.nn.modules.linear.Linear")
    assert "did you mean torch.nn.Linear" in output_of("rules", "show", "nn.Lineer", status=2)


@pytest.mark.parametrize(
    ("command", "path"), [("schema", RULES / "schema.json"), ("reference", RULES.parent / "docs" / "reference.md")]
)
def test_generated_file_is_current(command, path):
    is_current = output_of("rules", command) == path.read_text(encoding="utf-8")
    assert is_current, f"run: mindport rules {command} > {path.relative_to(RULES.parent)}"


def test_schema_accepts_the_shipped_rules_and_not_a_misspelled_field():
    validator = jsonschema.Draft202012Validator(json.loads((RULES / "schema.json").read_text()))
    for path in shipped_rule_files():
        validator.validate(tomllib.loads(path.read_text(encoding="utf-8")))
    assert not validator.is_valid(tomllib.loads(OWN_RULES.replace("note", "notes")))
