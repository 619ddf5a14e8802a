"""Run whole programs, each in a process of its own, and compare what they print."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from benchmarks.without_torch import python_without_torch
from tests.helpers.projects import ROOT, tree
from transform import convert_tree
from transform.harness.worker import ONE_THREAD

_FLOAT = re.compile(r"(-?\d+\.\d*(?:e[-+]?\d+)?|-?\d+e[-+]?\d+)")
#: The folder with the `sitecustomize` for each target's code.
_STARTUP = {"portable": Path(__file__).with_name("one_thread"), "mint": ROOT / "benchmarks/ascend/stand_ins"}


def run_script(*arguments, cwd, without_torch=False, target="portable"):
    """What `python ARGUMENTS` prints."""
    python, environment = sys.executable, os.environ | ONE_THREAD
    if without_torch:
        python = python_without_torch()
        environment["PYTHONPATH"] = str(_STARTUP[target])
    command = [python, "-B", *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, env=environment, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_prints_same(folder, files, *arguments, tolerance=1e-4, **options):
    """The project converts with no mark, and then prints the same without PyTorch. Gives the converted folder.

    `files` has the text of each path, `arguments` are Python's (main.py by default), and `options` `convert_tree`'s.
    """
    original, out = folder / "original", folder / "converted"
    tree(original, {name: textwrap.dedent(text) for name, text in files.items()})
    report = convert_tree(original, out, **options)
    assert not report.diagnostics
    assert not convert_tree(out, **options).changes
    arguments = arguments or ["main.py"]
    want = run_script(*arguments, cwd=original)
    assert want.strip(), "the program prints nothing"
    target = options["book"].target_name if "book" in options else "portable"
    assert_same_text(run_script(*arguments, cwd=out, without_torch=True, target=target), want, tolerance)
    return out


def assert_same_text(got, want, tolerance=1e-4):
    """Floats agree within the relative tolerance, and all else exactly."""
    got_parts, want_parts = _FLOAT.split(got), _FLOAT.split(want)
    assert got_parts[::2] == want_parts[::2]
    got_floats, want_floats = list(map(float, got_parts[1::2])), list(map(float, want_parts[1::2]))
    assert got_floats == pytest.approx(want_floats, rel=tolerance, abs=tolerance / 10)
