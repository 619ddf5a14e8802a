"""The yardstick, on a corpus of one project, tells a right conversion from wrong ones."""

import json
import shutil

from tests.helpers.projects import ROOT, tree
from tests.helpers.scripts import run_script
from transform import convert_tree

PROJECT = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.dense = nn.Linear(4, width)

    def forward(self, x):
        return self.dense(x) * 2

TESTCASES = [(Net, lambda: ([], {"width": 3}), lambda: ([torch.rand([4, 4])], {}), True)]
"""
#: For each planted fault, what is replaced by what, and how many stages the case still passes.
FAULTS = {
    "needs_torch": ("def build", "import torch\ndef build", 0),
    "other_values": ("* 2", "* 2.01", 4),
    "cut_gradient": ("self.dense(x)", "self.dense(__import__('mindspore').ops.stop_gradient(x))", 5),
    "spare_weights": ("self.dense =", "self.spare = nn.Dense(1, 1)\n        self.dense =", 6),
}


def test_each_planted_fault_stops_its_case_at_its_stage(tmp_path):
    tree(tmp_path, {"generated/test_a.py": PROJECT, "generated/_paritybench_helpers.py": "", "projects.txt": "a\n"})
    cases, out, report = tmp_path / "cases", tmp_path / "out", tmp_path / "scores.json"
    run_script("-m", "benchmarks.yardstick.collect", tmp_path, tmp_path / "projects.txt", cases, cwd=ROOT)
    convert_tree(cases / "source", out)
    code = (out / "p_a__Net.py").read_text()
    for name, (right, wrong, _) in FAULTS.items():
        (out / f"{name}.py").write_text(code.replace(right, wrong))
        shutil.copy(cases / "expected" / "p_a__Net.pickle", cases / "expected" / f"{name}.pickle")

    printed = run_script("-m", "benchmarks.yardstick.score", cases, out, "--json", report, cwd=ROOT)
    passed = {name: score["passed"] for name, score in json.loads(report.read_text()).items()}
    assert passed == {"p_a__Net": 7, **{name: stages for name, (_, _, stages) in FAULTS.items()}}
    assert "training 20.0% silent 60.0% unmarked 80.0% marked 0.0%" in printed
