"""Checkpoints round-trip, PyTorch's own load, and bad files are refused."""

import argparse
import pickle
import subprocess

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from benchmarks.without_torch import make_environment
from tests.helpers.checkpoints import MODEL, assert_refused, described, load_and_save, output_with_weights
from tests.helpers.converting import IMPORTS
from tests.helpers.programs import X
from tests.helpers.projects import ROOT
from transform.cli import main
from transform.harness.frameworks import adapter_for

DTYPES = "float64 float32 float16 bfloat16 int64 int32 int16 int8 uint8 uint16 bool complex64 complex128".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def original():
    names = {}
    exec(IMPORTS + MODEL, names)
    model = names["Net"]()
    model(torch.tensor(X))
    return model.eval()


def weights(*arguments):
    return CliRunner().invoke(main, ["weights", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("zipped", [True, False])
def test_values_cross_between_the_frameworks(tmp_path, zipped):
    grid = torch.arange(12.0).reshape(3, 4)
    contents = {
        "dtypes": {name: (grid * 1.5).to(getattr(torch, name)) for name in DTYPES if zipped or name != "uint16"},
        "views": [grid.t(), grid[1:, ::2], grid[2, 3], grid[:0], grid[0].expand(2, 4), grid[1, 1].bfloat16()],
        "tied": (grid, grid.detach()),
        "plain": [1, 2.5, "é", b"\xff", None, {3}, argparse.Namespace(rate=0.1), torch.float16],
        "numpy": [np.arange(6).reshape(2, 3).T, np.float32(2), np.array([1.5], ">f4"), np.array(["ab"])],
        "weight": torch.nn.Parameter(grid + 1, requires_grad=False),
    }
    torch.save(contents, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
    want = described(adapter_for("torch"), contents)
    assert load_and_save(tmp_path / "a.pt", tmp_path / "b") == [want, want]
    assert weights(tmp_path / "a.pt", "-o", tmp_path / "c.pt").exit_code == 0
    for name in ("b", "c.pt"):
        assert described(adapter_for("torch"), torch.load(tmp_path / name, weights_only=False)) == want


def test_pytorchs_weights_give_the_same_outputs(original, tmp_path):
    torch.save({"model": original.state_dict(), "epoch": 3}, tmp_path / "a.pth")
    assert "--key" in weights(tmp_path / "a.pth", "-o", tmp_path / "b.safetensors").output
    assert weights(tmp_path / "a.pth", "-o", tmp_path / "b.safetensors", "--key", "model").exit_code == 0
    assert weights(tmp_path / "b.safetensors", "-o", tmp_path / "c.pt").exit_code == 0
    for got in (
        output_with_weights(tmp_path / "a.pth", "model"),
        output_with_weights(tmp_path / "b.safetensors"),
        output_with_weights(tmp_path / "c.pt"),
        output_with_weights(tmp_path / "b.safetensors", native=True),
    ):
        np.testing.assert_allclose(got, original(torch.tensor(X)).detach(), 1e-3, 1e-4)


class Calls:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize("zipped", [True, False])
def test_unsafe_files_run_nothing(tmp_path, zipped):
    path, trace = tmp_path / "bad.pt", tmp_path / "trace"
    for value in (
        Calls(open, (str(trace), "w")),
        np.array([None]),
        Calls(set, (), {"a": 1}),
        Calls(torch._utils._rebuild_tensor_v3, (torch.ones(2).storage(), 0, (1,), (1,), False, {}, "object")),
        [Calls(torch._tensor._rebuild_from_type_v2, (open, None, (str(trace), "w"), None))],
        {print: 1},
    ):
        torch.save({"a": value}, path, _use_new_zipfile_serialization=zipped)
        assert_refused(path, pickle.UnpicklingError, "unsafe|state_dict", weights_only=False)
        result = weights(path, "-o", tmp_path / "out.pt")
        assert result.exit_code == 2 and "bad.pt" in result.output
        assert list(tmp_path.iterdir()) == [path]


def test_a_class_in_an_odd_place_is_not_handed_on(tmp_path):
    torch.save({"a": slice(print)}, tmp_path / "odd.pt")
    result = weights(tmp_path / "odd.pt", "-o", tmp_path / "out.pt")
    assert result.exit_code == 2 and "unsafe" in result.output


def test_cut_off_and_damaged_files(tmp_path):
    state, path = {"w": torch.ones(500)}, tmp_path / "w"
    torch.save(state, tmp_path / "new")
    torch.save(state, tmp_path / "old", _use_new_zipfile_serialization=False)
    weights(tmp_path / "new", "-o", tmp_path / "w.safetensors")
    files = [(tmp_path / name).read_bytes() for name in ("new", "old", "w.safetensors")]
    flipped = files[0].replace(np.ones(500, "f4").tobytes(), bytes(2000))
    for data in (flipped, *(whole[:size] for whole in files for size in (0, 20, len(whole) // 2, -30))):
        path.write_bytes(data)
        assert_refused(path, RuntimeError, "damaged|neither")
        assert weights(path, "-o", tmp_path / "out").exit_code == 2
        assert not (tmp_path / "out").exists()


def test_weights_overwrites_only_when_told_and_needs_no_framework(tmp_path):
    source, output = tmp_path / "a.bin", tmp_path / "b.pt"
    torch.save({"w": torch.ones(2)}, source)
    output.write_text("mine")
    assert weights(source, "-o", source, "--force").exit_code == 2
    assert weights(source, "-o", output).exit_code == 2
    assert "'w'" in weights(source, "-o", output, "--force", "--key", "model").output
    assert output.read_text() == "mine"
    python = make_environment(tmp_path / "bare", absent=["torch", "mindspore"])
    start = "from transform.cli import main; main()"
    subprocess.run([python, "-c", start, "weights", source, "-o", output, "--force"], check=True, cwd=ROOT)
    assert torch.load(output)["w"].tolist() == [1, 1]
