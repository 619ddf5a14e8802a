"""Slices of the rules' examples: compiled, on Ascend's backend with no card, and as mint over stand-in kernels."""

import os
import platform
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.ascend import dry_run
from benchmarks.without_torch import python_without_torch
from tests.helpers.projects import ENVIRONMENT, FIXTURES, ROOT, tree
from transform import convert_tree, load_book
from transform.verify.rules.examples import Prover


@pytest.fixture(scope="module")
def on_ascend(tmp_path_factory):
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("the dry run needs Linux on x86-64")
    return dry_run.environment(tmp_path_factory.mktemp("dry"))


def assert_proved(*options, **variables):
    command = ["mindport", "rules", "test", "--only", ".max_pool2d", "--no-respell", *options]
    done = subprocess.run(command, env=ENVIRONMENT | variables, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stdout.startswith("0 examples"), done.stdout + done.stderr[-2000:]


def test_examples_compile():
    assert_proved("--jit")


def test_examples_get_through_the_dry_run(on_ascend):
    assert_proved("--device", "Ascend", **on_ascend)


def counted(*command):
    """How many examples came to each end, by the benchmark's last line."""
    module = [sys.executable, "-m", "benchmarks.ascend.examples"]
    done = subprocess.run([*module, *command], cwd=ROOT, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    ends = done.stdout.splitlines()[-1].partition(": ")[2].split(", ")
    return Counter({name: int(count) for count, name in map(str.split, ends)})


def test_a_slice_of_the_most_used_apis_compiles():
    counts = counted("jit", "--every", "10")
    assert counts["pass"] >= max(40, 0.9 * counts.total())


@pytest.mark.usefixtures("on_ascend")
def test_a_slice_of_all_apis_passes_on_ascend_or_says_why_not():
    assert counted("dry-run", "--every", "20")["pass"] >= 80


#: Runs the script up to its report, which reads values, and tells which operators it reduced with.
DRY_WORKER = """
from mindspore import communication, ops

communication.GlobalComm.CHECK_ENVS = False  # it would look for a package of CANN's
reduced, run = [], ops.AllReduce.__call__
ops.AllReduce.__call__ = lambda operator, tensor: reduced.append(tensor.device) or run(operator, tensor)

import common

common.report = lambda model: None
import mixed_precision as script

print("ends with", script.logits.dtype, communication.get_group_size(), reduced)
"""


def test_mixed_precision_on_two_workers_gets_through_the_dry_run(on_ascend, tmp_path):
    assert convert_tree(FIXTURES / "workers", tmp_path / "out").exit_code == 0
    tree(tmp_path / "out", {"dry.py": DRY_WORKER})
    python, msrun = python_without_torch(), Path(sys.executable).with_name("msrun")
    options = ["--worker_num=2", "--local_worker_num=2", "--join=True", "--sim_level=1", "--sim_rank_id=1"]
    variables = os.environ | on_ascend | {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([python, msrun, *options, "dry.py"], cwd=tmp_path / "out", env=variables, timeout=240)
    [log] = (tmp_path / "out").glob("worker_*.log")
    assert f"ends with BFloat16 2 {['Ascend:0'] * 3}" in log.read_text(), log.read_text()[-3000:]


def test_mint_matches_over_stand_ins(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "benchmarks/ascend/stand_ins"), prepend=os.pathsep)
    book = load_book(target="mint")
    rules = [book.rules[f"torch.nn.{name}"] for name in ("Conv2d", "LayerNorm", "functional.max_pool2d")]
    with Prover(book, mindspore_python=python_without_torch()) as prover:
        results = [result for rule in rules for result in prover.prove(rule, rule.examples)]
    assert results and [str(result) for result in results if result.failed] == []


def test_mint_on_a_cpu_stops_with_one_message(tmp_path):
    tree(tmp_path, {"a.py": "import torch\ntorch.nn.Conv2d(1, 1, 1)(torch.ones(1, 1, 2, 2))\n"})
    convert_tree(tmp_path, in_place=True, book=load_book(target="mint"))
    done = subprocess.run([python_without_torch(), tmp_path / "a.py"], capture_output=True, text=True)
    assert done.returncode == 1 and "--target portable" in done.stderr.splitlines()[-1]
