"""The worker, the comparison of arrays and the shared writers, none of which needs a framework."""

import io
import sys

import numpy as np
import pytest
import safetensors.numpy

from transform import MindportError
from transform.common import safetensors_files
from transform.common.writing import move_into, replacing, staging
from transform.harness.comparison import LAYER, NETWORK, OPERATION, compare
from transform.harness.worker import Crashed, Raised, TimedOut, Worker

MODULE = """\
import os, sys, time
def echo(value):
    print("noise", sys.stdin.read())
    return value
def fail():
    raise KeyError("no")
def crash():
    os.abort()
def hang():
    time.sleep(600)
"""


@pytest.fixture
def worker(tmp_path):
    (tmp_path / "calls.py").write_text(MODULE)
    with Worker("calls", python=sys.executable, path=[tmp_path]) as worker:
        yield worker


def test_arrays_cross_whatever_the_code_prints(worker):
    for array in (np.arange(6.0).reshape(2, 3).T, np.array(True), np.zeros((0, 2), "int8"), np.array(["a"])):
        got = worker.call("echo", array)
        np.testing.assert_array_equal(got, array, strict=True)
        assert got.flags.writeable


@pytest.mark.parametrize(
    ("function", "error", "message", "line"),
    [("fail", Raised, "KeyError: 'no'", 6), ("crash", Crashed, "crashed: Abort", 8), ("hang", TimedOut, "in 2 s", 10)],
)
def test_a_failure_names_its_line_and_costs_one_call(worker, tmp_path, function, error, message, line):
    worker.timeout = 2 if function == "hang" else 60
    with pytest.raises(error, match=message) as caught:
        worker.call(function)
    assert caught.value.stack[0] == (str(tmp_path / "calls.py"), line)
    assert worker.call("echo", 1) == 1


def test_a_worker_that_cannot_start_gives_its_advice():
    with Worker("absent", advice="install it") as worker, pytest.raises(MindportError, match=r"install it: .*'absent'"):
        worker.call("anything")


@pytest.mark.parametrize(
    ("want", "got", "verdicts"),
    [
        ([1.0, 100.0], [1.0005, 100.0], (True, True, True)),
        ([1.0, 100.0], [1.003, 100.0], (False, True, True)),
        ([1.0, 100.0], [1.05, 100.0], (False, False, True)),
        ([1.0, 100.0], [1.2, 100.0], (False, False, False)),
        ([1.0, 1.0, -1e9], [2.0, 1.0, -1e9], (False, False, True)),
        ([np.nan, np.inf], [np.nan, np.inf], (True, True, True)),
        ([1.0, np.inf], [1.0, -np.inf], (False, False, False)),
        ([2**60], [2**60 + 1], (False, False, False)),
        ([1], np.int32([1]), (False, True, False)),
        ([1.0], np.float32([1]), (False, False, False)),
        ([1.0], [[1.0]], (False, False, False)),
    ],
)
def test_what_each_policy_accepts(want, got, verdicts):
    found = [compare(np.array(want), np.array(got), policy) for policy in (OPERATION, LAYER, NETWORK)]
    assert tuple(one.same for one in found) == verdicts


def test_safetensors_are_written_in_pieces(monkeypatch):
    monkeypatch.setattr(safetensors_files, "_CHUNK_BYTES", 16)
    arrays = {"flag": np.array(True), "wide": np.arange(24.0).reshape(4, 3, 2).T, "none": np.zeros((2, 0), "int16")}
    lazy = {name: safetensors_files.LazyTensor(a.dtype.name, a.shape, lambda a=a: a) for name, a in arrays.items()}
    file = io.BytesIO()
    safetensors_files.write_safetensors(file, lazy)
    np.testing.assert_equal(safetensors.numpy.load(file.getvalue()), arrays)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyError), replacing(tmp_path / "a") as scratch:
        scratch.write_text("new")
        raise KeyError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_staged_files_replace_folders(tmp_path):
    for name in "ab":
        (tmp_path / name / "inner").mkdir(parents=True)
    with staging(tmp_path) as scratch:
        for name in "ab":
            (scratch / name).write_text(name)
        move_into(tmp_path, [scratch / "a", scratch / "b"])
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["a", "b"]
