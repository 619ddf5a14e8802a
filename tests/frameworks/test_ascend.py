"""Slices of the rules' examples: compiled, on Ascend's backend with no card, and as mint over stand-in kernels."""

import os
import platform
import subprocess

import pytest

from benchmarks.ascend import dry_run
from benchmarks.without_torch import python_without_torch
from tests.helpers.projects import ENVIRONMENT, ROOT, tree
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
