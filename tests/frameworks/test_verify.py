"""`mindport verify`, on a port written by hand with faults to switch on, and on a converted package."""

import json
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import transform
from benchmarks.without_torch import python_without_torch
from tests.helpers.projects import FIXTURES
from transform.cli import main
from transform.verify.models.comparing import model_pair
from transform.verify.models.probe.arrays import agrees, gap

ORIGINAL, PORT = FIXTURES / "verify" / "original.py", FIXTURES / "verify" / "port.py"
IMAGES, TOKENS = ["2x3x8x8"], ["2x6:int:50", "mask=2x6:bool", "scale=value:2"]


@pytest.fixture(scope="module")
def pair():
    with model_pair(ORIGINAL, PORT, mindspore_python=str(python_without_torch())) as started:
        yield started


def verify(*arguments):
    return CliRunner().invoke(main, ["verify", *map(str, arguments)])


def test_a_right_port_passes_with_mindspores_own_names_and_layouts(pair):
    vision, text = pair.compare("Vision()", IMAGES), pair.compare("Text()", TOKENS)
    assert vision.same and not vision.unpaired
    assert {check.what for check in vision.checks} == {
        "outputs",
        "input gradients",
        "parameter gradients",
        "running statistics",
    }
    assert text.same
    assert [(one.name, one.matters) for one in text.unpaired] == [("positions", False)]


@pytest.mark.parametrize(
    ("fault", "layer", "what", "line"),
    [
        ("epsilon", "norm", "outputs", "nn.BatchNorm2d("),
        ("padding", "conv", "outputs", "nn.Conv2d("),
        ("slope", "act", "outputs", "nn.LeakyReLU("),
        ("momentum", "norm", "running statistics", "nn.BatchNorm2d("),
        ("bias", "conv", "outputs", "nn.Conv2d("),
        ("pooling", "pool", "outputs", "nn.MaxPool2d"),
        ("approximation", "head.0", "outputs", "nn.GELU("),
        ("axis", "head.2", "outputs", "nn.Softmax("),
        ("slope in a function", "block", "outputs", "self.second("),
        ("no shortcut", "block", "outputs", "(self, x):"),
        ("cut gradient", "block.first", "gradients", "self.first ="),
        ("dropout", "drop", "dropout rates", "nn.Dropout("),
    ],
)
def test_names_the_layer_of_a_planted_fault(pair, fault, layer, what, line):
    verdict = pair.compare(f"Vision({fault!r})", IMAGES)
    culprit = verdict.culprit
    assert not verdict.same
    assert (culprit.layer, culprit.check.what) == (layer, what)
    assert (culprit.original.file, culprit.converted.file) == (str(ORIGINAL), str(PORT))
    assert line in culprit.original.code and line in culprit.converted.code


def test_lists_weights_without_a_partner(pair):
    assert [one.name for one in pair.compare("Vision('bias')", IMAGES).unpaired] == ["conv.bias"]
    verdict = pair.compare("Text('spare weight')", TOKENS)
    assert not verdict.same and ("spare", "only in the port") in [(one.name, one.reason) for one in verdict.unpaired]


def test_a_model_that_is_random_in_eval_mode_is_given_the_originals_draws(pair):
    right, wrong = (pair.compare(f"Trouble({kind!r})", ["4x5"]) for kind in ("random", "random, but normal"))
    assert right.same and {check.mode for check in right.checks} == {"eval", "train"}
    assert not wrong.same
    assert [one.reason for one in wrong.unpaired] == [
        "only the port draws normal (20 values)",
        "only the original draws uniform (20 values)",
    ]


@pytest.mark.parametrize("first_line", ["from . import parts", "if __package__:\n    from . import parts"])
def test_runs_no_script_that_has_the_name_of_the_folder(tmp_path, first_line):
    script = "raise SystemExit('the script was run')"
    files = {"toy/nets.py": first_line, "toy/parts.py": "", "toy/toy.py": script, "toy.py": script}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    code = "import sys, pathlib, transform.verify.models.probe.user_code as probe\n"
    code += "probe.import_file(pathlib.Path(sys.argv[1], 'toy', 'nets.py'), pathlib.Path(sys.argv[1]))"
    result = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_wider_tolerance_lets_a_small_fault_pass(pair):
    assert pair.compare("Text('epsilon')", TOKENS).culprit.layer == "norm"
    assert pair.compare("Text('epsilon')", TOKENS, tolerance=0.05).same


@pytest.mark.parametrize(
    ("build", "inputs", "message"),
    [
        ("Trouble('raise')", ["2x3"], r"the port stopped: (.|\n)*port.py:\d+: return ops.matmul\(x, x\)"),
        ("Absent()", ["2x3"], "the original stopped: NameError"),
        ("3", ["2x3"], "gives a int, not a Module"),
        ("Vision(", ["2x3"], "is not an expression"),
        ("Vision()", ["2by3"], "write a shape such as"),
        ("Vision()", ["99999x99999"], "it has over"),
        ("Vision()", ["absent.npy"], "No such file"),
        ("Vision()", ["a=2", "a=3"], "given twice"),
    ],
)
def test_says_why_it_could_not_run(pair, build, inputs, message):
    with pytest.raises(transform.MindportError, match=message):
        pair.compare(build, inputs)


def test_a_crash_names_the_users_line():
    result = verify(ORIGINAL, PORT, "--build", "Trouble('crash')", "--input", "2")
    assert result.exit_code == 2
    assert "crashed: Segmentation fault" in result.stderr and "ctypes.string_at(0)" in result.stderr


def test_a_hang_names_the_users_line_and_leaves_no_process():
    token = f"hang {uuid.uuid4()}"
    with model_pair(ORIGINAL, PORT) as started, pytest.raises(transform.MindportError) as failure:
        started.port.worker.timeout = 3
        started.compare(f"Trouble({token!r})", ["2"])
    assert "did not finish in 3 s" in str(failure.value) and "subprocess.run(" in str(failure.value)
    sleepers = [one for one in psutil.process_iter(["cmdline"]) if token in (one.info["cmdline"] or ())]
    assert not psutil.wait_procs(sleepers, timeout=10)[1]


def test_prints_the_layer_and_both_places_though_the_port_fails_later():
    port = "Vision('no padding')"
    result = verify(ORIGINAL, PORT, "--build", "Vision()", "--build-converted", port, "--input", *IMAGES)
    assert result.exit_code == 1
    assert "First layer that differs: conv (Conv2d)" in result.stdout
    assert "original.py:22: self.conv = nn.Conv2d(3, 4, 3, padding=1)" in result.stdout
    assert "port.py:29:" in result.stdout and "After that, the port stopped" in result.stdout


def test_a_converted_package_with_a_checkpoint_and_an_interpreter_without_mindport(tmp_path):
    source, out = tmp_path / "my 项目", tmp_path / "out"
    (source / "nets").mkdir(parents=True)
    (source / "nets" / "__init__.py").touch()
    shutil.copy(ORIGINAL, source / "transform.py")  # not mindport's package of that name
    (source / "nets" / "parts.py").write_text("from transform import Vision\n")
    (source / "nets" / "models.py").write_bytes("\ufeff# 模型\r\nfrom .parts import Vision\r\n".encode())
    transform.convert_tree(source, out)
    names = {}
    exec(ORIGINAL.read_text(), names)
    torch.save({"epoch": 3, "model": names["Vision"]().state_dict()}, tmp_path / "last.pt")
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(2, 3, 8, 8)).astype("float32"))
    # -S skips the .pth files, one of which makes mindport importable.
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{Path(np.__file__).parents[1]}" exec "{sys.executable}" -S "$@"\n')
    python.chmod(0o755)

    result = verify(
        *(folder / "nets" / "models.py" for folder in (source, out)),
        *("--build", "Vision()", "--input", tmp_path / "x.npy", "--checkpoint", tmp_path / "last.pt"),
        *("--torch-python", python, "--mindspore-python", python_without_torch(), "--format", "json"),
    )
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["same"] is True


def test_a_missing_interpreter_is_named():
    result = verify(ORIGINAL, PORT, "--build", "Vision()", "--torch-python", "no-such-python")
    assert result.exit_code == 2 and "cannot start no-such-python" in result.stderr


@settings(derandomize=True, max_examples=50, deadline=None)
@given(arrays("float32", st.integers(1, 20), elements=st.floats(-1e6, 1e6, width=32)), st.data())
def test_one_changed_value_is_always_seen(values, data):
    changed = values.copy()
    changed[data.draw(st.integers(0, len(values) - 1))] += 0.01 * (np.abs(values).max() + 1)
    assert agrees(gap(values, values), 0) and not agrees(gap(values, changed), 1e-3)
