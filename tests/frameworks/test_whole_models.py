"""Whole models and TorchScript archives that PyTorch saved are read, and none of their code runs."""

import io
import os
import pickle
import sys
import textwrap

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from safetensors.numpy import load_file

from tests.helpers.checkpoints import assert_refused
from tests.helpers.converting import IMPORTS, converted
from tests.helpers.programs import X, value_of
from tests.helpers.scripts import assert_prints_same, run_script
from transform.cli import main

NETS = """
import torch
import torch.nn.functional as F
from torch import nn


class Settings:
    def __init__(self, width):
        self.width = width


def halved(x):
    return x / 2


class Stem(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv2d(1, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.SiLU(inplace=True))


class Net(nn.Module):
    stride = None

    def __init__(self):
        super().__init__()
        self.settings, self.phase, self.after, self.act = Settings(4), 3, halved, F.leaky_relu
        self.stem = Stem()
        self.cells = nn.ModuleList([
            nn.Upsample(None, 2, "nearest"), nn.MaxPool2d(3, 2, 1), nn.ConvTranspose2d(4, 4, 2), nn.GroupNorm(2, 4),
            nn.ZeroPad2d(1), nn.AvgPool2d(2), nn.InstanceNorm2d(4), nn.PReLU(), nn.Hardswish(), nn.LeakyReLU(0.1),
            nn.AdaptiveAvgPool2d(2), nn.Flatten(2), nn.Conv1d(4, 4, 1), nn.Dropout(), nn.LayerNorm(4), nn.GELU(),
            nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1), nn.Softmax(-1),
            nn.Identity(), nn.ReLU(),
        ])
        self.rnns = nn.ModuleDict({"a": nn.LSTM(4, 2, 2, bidirectional=True), "b": nn.GRU(4, 4, batch_first=True)})
        self.table, self.head = nn.Embedding(3, 4), nn.Linear(4, 3)
        self.head.weight = self.table.weight
        self.gains = nn.ParameterList([nn.Parameter(torch.rand(3))])
        self.named = nn.ParameterDict({"k": nn.Parameter(torch.rand(3))})
        self.register_buffer("shift", torch.rand(3), persistent=False)
        self.stride, self.parents = torch.tensor([8.0]), [self]

    def forward(self, x):
        x = self.stem(x)
        for layer in self.cells:
            x = layer(x)
        for rnn in self.rnns.values():
            x = rnn(x)[0]
        y = self.head(x + self.table(torch.tensor(1))) * self.gains[0] + self.named["k"]
        return self.act(self.after(y)) + self.shift * self.stride * self.phase * self.settings.width
"""
USE = """
import sys

import torch

for name in ("new.pt", "old.pt"):
    saved = torch.load(f"{sys.argv[1]}/{name}", map_location="cpu", weights_only=False)
    model = saved["model"].to(torch.float32)
    print(type(model).__name__, model.training, model.parents[0] is model, saved["epoch"], list(model.state_dict()))
    optimizer = torch.optim.SGD(model.eval().parameters(), 1e-3)
    for _ in range(2):
        optimizer.zero_grad()
        loss = model(torch.arange(32.0).reshape(2, 1, 4, 4).sin()).mean()
        loss.backward()
        optimizer.step()
        print(loss.item())
"""


def test_a_model_of_the_projects_own_classes_runs_and_trains(tmp_path):
    (tmp_path / "nets.py").write_text(NETS)
    save = """
        import nets, torch
        torch.manual_seed(0)
        saved = {"model": nets.Net().half(), "epoch": 3}
        torch.save(saved, "new.pt")
        torch.save(saved, "old.pt", _use_new_zipfile_serialization=False)
        print(*saved["model"].state_dict())
    """
    keys = run_script("-c", textwrap.dedent(save), cwd=tmp_path).split()
    assert_prints_same(tmp_path, {"nets.py": NETS, "main.py": USE}, "main.py", tmp_path, tolerance=1e-3)
    arguments = ["weights", str(tmp_path / "new.pt"), "--key", "model", "-o", str(tmp_path / "w.safetensors")]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert sorted(load_file(tmp_path / "w.safetensors")) == sorted(keys)


def test_a_whole_model_needs_consent(tmp_path):
    layer, path = torch.nn.Linear(4, 2), tmp_path / "layer.pt"
    torch.save(layer, path)
    assert_refused(path, pickle.UnpicklingError, "weights_only=False")
    result = converted(f"""
        with torch.serialization.safe_globals([nn.Linear]):
            found = torch.load({str(path)!r})(torch.tensor({X.tolist()})).tolist()
    """)
    np.testing.assert_allclose(value_of("found", result.code, result.support), layer(torch.tensor(X)).tolist(), 1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kept", [os.getcwd, sys.exit, torch.nn.utils.weight_norm(torch.nn.Linear(1, 1))])
def test_a_model_that_holds_foreign_code_is_refused(tmp_path, kept):
    layer = torch.nn.Linear(1, 1)
    layer.kept = kept
    torch.save(layer, tmp_path / "bad.pt")
    result = converted(f"""
        try:
            torch.load({str(tmp_path / "bad.pt")!r}, weights_only=False)
        except RuntimeError as error:
            message = str(error)
    """)
    assert any(word in value_of("message", result.code, result.support) for word in ("unsafe", "hooks"))


class Scripted(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.Sequential(torch.nn.Linear(4, 4, bias=False), torch.nn.BatchNorm1d(4))
        self.register_buffer("size", torch.tensor(7))
        self.offset, self.sizes, self.rates = torch.ones(4), [1, 2], {"a": 0.5}

    def forward(self, x):
        return self.body(x) + self.offset * self.sizes[0] * self.rates["a"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("capture", [torch.jit.script, lambda model: torch.jit.trace(model, torch.tensor(X))])
def test_the_weights_of_a_torchscript_archive(tmp_path, capture):
    path, plain = tmp_path / "archive.pt", io.BytesIO()
    torch.jit.save(capture(Scripted().half().float()), path, {"config.txt": "wide"})
    want = {key: value.tolist() for key, value in torch.jit.load(path).state_dict().items()}
    torch.save({"w": torch.ones(2)}, plain)
    result = converted(
        f"""
        def state_of(file):
            try:
                state = torch.jit.load(file, map_location="cpu").eval().state_dict()
            except RuntimeError:
                state = torch.load(file)
            return {{key: value.tolist() for key, value in state.items()}}

        extra = {{"config.txt": ""}}
        model = torch.jit.load({str(path)!r}, _extra_files=extra)
        try:
            model(torch.ones(2, 4))
        except BaseException as error:
            message = str(error)
        facts = isinstance(model, torch.jit.ScriptModule), model.size.item(), len(list(model.parameters())), extra
        found = state_of({str(path)!r}), state_of(io.BytesIO({plain.getvalue()!r})), facts, "state_dict" in message
        """,
        "import io\n" + IMPORTS,
    )
    assert {problem.code for problem in result.diagnostics} == {"MP201"}
    facts = True, 7, 3, {"config.txt": b"wide"}
    assert value_of("found", result.code, result.support) == (want, {"w": [1, 1]}, facts, True)
    assert CliRunner().invoke(main, ["weights", str(path), "-o", str(tmp_path / "w.pt")]).exit_code == 0
    assert {key: value.tolist() for key, value in torch.load(tmp_path / "w.pt").items()} == want
