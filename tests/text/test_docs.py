"""The documentation says what the code does."""

import re

import pytest

from tests.helpers.pages import blocks
from tests.helpers.projects import FIXTURES, ROOT
from transform import convert_source
from transform.cli import main
from transform.common.diagnostics import ADVICE


def test_readme_shows_a_real_conversion():
    before, readme = (FIXTURES / "example" / "block.py").read_text(), (ROOT / "README.md").read_text()
    assert before in readme
    assert convert_source(before).code in readme


def test_every_diagnostic_code_is_listed():
    page = (ROOT / "docs" / "converting.md").read_text()
    assert [code for code in ADVICE if f"| {code} |" not in page] == []


def test_every_command_is_listed():
    page = (ROOT / "docs" / "commands.md").read_text()
    assert [name for name in main.list_commands(None) if f"`mindport {name}" not in page] == []


def figures(page):
    return sorted(re.findall(r"\d+(?:[.,]\d+)*%?", page.read_text(encoding="utf-8")))


@pytest.mark.parametrize("name", ["README", "docs/tutorial"])
def test_the_chinese_page_has_the_english_ones_commands_and_figures(name):
    english, chinese = ROOT / f"{name}.md", ROOT / f"{name}.zh.md"
    commands = [
        [line.partition("  #")[0].rstrip() for line in "".join(blocks(page)).splitlines()]
        for page in (english, chinese)
    ]
    assert commands[0] == commands[1] and figures(english) == figures(chinese)


def test_the_readmes_shares_stand_in_the_results():
    shares = {figure for figure in figures(ROOT / "README.md") if figure.endswith("%")}
    assert shares and shares <= set(figures(ROOT / "docs" / "results.md"))


def test_links_lead_to_files():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [
        (page, link) for page in pages for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text(encoding="utf-8"))
    ]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
