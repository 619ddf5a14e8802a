"""The closing summary, as a plan."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.projects import mindport, tree
from transform import convert_tree
from transform.cli.summary import summary_lines
from transform.common.diagnostics import Diagnostic
from transform.project.mentions import Mention
from transform.project.reachability import Reach, Stage
from transform.project.report import Report
from transform.reports.page import page_text

PROJECT = {
    "train.py": "from net import build, unused\n\nif __name__ == '__main__':\n    build()\n",
    "net.py": """\
import torch
KERNEL = torch.at_import
def build():
    return _inner()
def _inner():
    return torch.when_run()
def unused():
    return torch.never(), torch.never(), torch.never()
""",
    "old.py": "import torch\nOTHER = torch.orphaned\n",
}


def test_gaps_are_ranked_by_how_they_are_reached(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tree(tmp_path / "src", PROJECT)
    lines = mindport("convert", "src", "-o", "out").stderr.splitlines()
    assert lines[-11:] == [
        "3 files: 2 changed. 0 uses converted, 6 gaps, 0 warnings.",
        "Gaps that are reached on import:",
        "     1  torch.at_import  at src/net.py:2, from src/train.py",
        "        Port it by hand, or add a rule for it with --rules.",
        "Gaps that an entry point may reach:",
        "     1  torch.when_run  at src/net.py:6, from src/train.py",
        "        Port it by hand, or add a rule for it with --rules.",
        "Gaps that no entry point reaches:",
        "  torch.never (3), torch.orphaned",
        "Next:",
        "  mindport verify src out --run train.py",
    ]
    assert sum("help:" in line for line in lines) == 4


def test_a_run_in_place_ranks_by_the_original_lines(tmp_path):
    report = convert_tree(tree(tmp_path, PROJECT), in_place=True)
    stages = {gap.api: reach.stage for gap, reach in report.reach.items()}
    assert stages == {
        "torch.at_import": Stage.IMPORT,
        "torch.when_run": Stage.ENTRY_POINT,
        "torch.never": Stage.NEVER,
        "torch.orphaned": Stage.NEVER,
    }


def test_a_name_in_a_string_or_under_an_alias_counts(tmp_path):
    for number, script in enumerate(["import net\ngetattr(net, 'unused')()\n", "from net import unused as f\nf()\n"]):
        report = convert_tree(tree(tmp_path / str(number), PROJECT | {"train.py": script}))
        reached = {gap.api for gap, reach in report.reach.items() if reach.stage == Stage.ENTRY_POINT}
        assert reached == {"torch.never"}


def test_a_library_comes_first_with_its_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tree(tmp_path, PROJECT | {"chat.py": "import transformers\n"}))
    lines = mindport("check").stderr.splitlines()
    assert lines[1].startswith("Libraries") and "transformers  at chat.py:1" in lines[2]
    assert lines[-1] == "  mindport convert . -o OUT --libraries PYTHON"


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("url=https://github.com/ultralytics/yolov5/releases/download/v1.0/", []),
        ('wget "http://example.org/timm/weights.pt" && torchrun train.py', ["torchrun"]),
        ("pip install torch@https://example.org/timm/a.whl", ["torch"]),
        ("pip install git+https://github.com/huggingface/transformers", ["transformers"]),
    ],
)
def test_a_web_address_names_a_library_only_if_it_installs_it(tmp_path, line, names):
    report = convert_tree(tree(tmp_path, PROJECT | {"get.sh": line}))
    assert [mention.name for mention in report.mentions] == names


def test_the_page_advises_once_on_a_requirement_and_lists_each_place(tmp_path):
    files = {"requirements.txt": "torchvision\n", "get.sh": "\npip install torchvision\n"}
    page = page_text(convert_tree(tree(tmp_path, PROJECT | files)))
    assert page.count("put pillow in its place") == 1
    assert "requirements.txt:1" in page and "get.sh:2" in page


NAMES = st.text(min_size=1, max_size=150)
PROBLEMS = st.tuples(st.sampled_from(["MP001", "MP101", "MP202", "MP211", "MP216"]), NAMES, st.sampled_from(Stage))


@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(st.lists(PROBLEMS, max_size=20))
def test_it_always_fits_the_screen(tmp_path_factory, found):
    path, report = tmp_path_factory.getbasetemp() / ("long" * 40), Report()
    for number, (code, name, stage) in enumerate(found * 20):
        problem = Diagnostic(code, f"`{name}{number}`", f"{number}{name}", path, api=f"{name}{number}")
        report.diagnostics.append(problem)
        report.reach[problem] = Reach(stage)
        report.mentions.append(Mention(path, number, f"{name}{number}", name))
    report.dependents, report.taped = [path] * 9, {path: tuple(range(99))}
    lines = "\n".join(summary_lines(report, "changed", [path], path)).split("\n")
    assert len(lines) <= 40 and max(map(len, lines)) <= 120
