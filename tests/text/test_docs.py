"""The documentation says what the code does."""

from tests.helpers.projects import FIXTURES, ROOT
from transform import convert_source
from transform.common.diagnostics import ADVICE


def test_readme_shows_a_real_conversion():
    before, readme = (FIXTURES / "example" / "block.py").read_text(), (ROOT / "README.md").read_text()
    assert before in readme
    assert convert_source(before).code in readme


def test_every_diagnostic_code_is_listed():
    page = (ROOT / "docs" / "converting.md").read_text()
    assert [code for code in ADVICE if f"| {code} |" not in page] == []
