"""Checkpoints round-trip, PyTorch's own load, and bad files are refused."""

import argparse
import io
import pickle
import subprocess
import sys
import zipfile

import mindspore as ms
import numpy as np
import pytest
import torch
from click.testing import CliRunner

from tests.helpers.converting import IMPORTS, converted
from tests.helpers.programs import X, assert_same, loaded
from transform.cli import main

DTYPES = "float64 float32 float16 bfloat16 int64 int32 int16 int8 uint8 uint16 bool complex64 complex128".split()  # noqa: SIM905
MODEL = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout(0.0), nn.LayerNorm(4))
        self.rnn = nn.LSTM(4, 4)
        self.attend = nn.TransformerEncoderLayer(4, 2, 8, 0.0)
        self.table = nn.Embedding(5, 4)
        self.head = nn.Linear(4, 5)
        self.head.weight = self.table.weight
        self.register_buffer("shift", torch.rand(5))

    def forward(self, x):
        return self.head(self.attend(self.rnn(self.body(x).unsqueeze(1))[0])) + self.shift

save, load, safe_globals, from_url = torch.save, torch.load, torch.serialization.safe_globals, torch.hub.load_state_dict_from_url
"""  # noqa: E501


@pytest.fixture(scope="module")
def ported():
    with loaded(converted(MODEL)) as names:
        module = sys.modules["converted"] = type(sys)("converted")
        vars(module).update(names)
        yield module
        del sys.modules["converted"]


@pytest.fixture(scope="module")
def original():
    names = {}
    exec(IMPORTS + MODEL, names)
    model = names["Net"]()
    model(torch.tensor(X))
    return model.eval()


def weights(*arguments):
    return CliRunner().invoke(main, ["weights", *map(str, arguments)], catch_exceptions=False)


def described(value):
    if isinstance(value, torch.Tensor):
        return str(value.dtype).removeprefix("torch."), tuple(value.shape), value.tolist()
    if isinstance(value, ms.Tensor):
        values = value.astype(ms.float32) if value.dtype == ms.bfloat16 else value
        return str(value.dtype).lower(), value.shape, values.asnumpy().tolist()
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype.name, value.tolist()
    if isinstance(value, dict):
        return {key: described(item) for key, item in value.items()}
    if isinstance(value, torch.dtype | ms.Type):
        return str(value).removeprefix("torch.").lower()
    return type(value)(map(described, value)) if isinstance(value, list | tuple) else value


@pytest.mark.parametrize("zipped", [True, False])
def test_values_cross_between_the_frameworks(ported, tmp_path, zipped):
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
    got = ported.load(tmp_path / "a.pt")
    assert described(got) == described(contents)
    assert got["tied"][0] is got["tied"][1]
    assert isinstance(got["weight"], ms.Parameter) and not got["weight"].requires_grad
    ported.save(got, tmp_path / "b")
    assert described(ported.load(str(tmp_path / "b"))) == described(contents)
    assert weights(tmp_path / "a.pt", "-o", tmp_path / "c.pt").exit_code == 0
    for name in ("b", "c.pt"):
        assert described(torch.load(tmp_path / name, weights_only=False)) == described(contents)


def test_pytorchs_weights_give_the_same_outputs(ported, original, tmp_path):
    torch.save({"model": original.state_dict(), "epoch": 3}, tmp_path / "a.pth")
    assert "--key" in weights(tmp_path / "a.pth", "-o", tmp_path / "b.safetensors").output
    assert weights(tmp_path / "a.pth", "-o", tmp_path / "b.safetensors", "--key", "model").exit_code == 0
    assert weights(tmp_path / "b.safetensors", "-o", tmp_path / "c.pt").exit_code == 0
    for state in (
        ported.load(tmp_path / "a.pth")["model"],
        ported.load(tmp_path / "b.safetensors"),
        ported.load(tmp_path / "c.pt"),
        ms.load_checkpoint(str(tmp_path / "b.safetensors"), format="safetensors"),
    ):
        model = ported.Net().set_train(False)
        assert set(state) == set(model.state_dict())
        model.load_state_dict(state)
        np.testing.assert_allclose(model(ms.Tensor(X)).asnumpy(), original(torch.tensor(X)).detach(), 1e-3, 1e-4)


def test_whole_model_needs_consent(ported, tmp_path):
    import dill  # noqa: F401 (it changes Python's pickler, and MindSpore may import it)

    model = ported.Net().set_train(False)
    want = model(ms.Tensor(X)).asnumpy()
    ported.save(model, tmp_path / "model.pt")
    with ported.safe_globals([ported.Net]):
        allowed = ported.load(tmp_path / "model.pt")
    with pytest.raises(pickle.UnpicklingError, match=r"converted\.Net"):
        ported.load(tmp_path / "model.pt")
    for copy in (allowed, ported.load(tmp_path / "model.pt", weights_only=False)):
        assert copy.head.weight is copy.table.weight and not copy.training
        assert list(copy.state_dict()) == list(model.state_dict())
        np.testing.assert_array_equal(copy(ms.Tensor(X)).asnumpy(), want)
        gradients = ms.grad(lambda x, copy=copy: copy(x).sum(), None, copy.trainable_params())(ms.Tensor(X))
        assert gradients[0].asnumpy().any()


def test_resuming_gives_the_losses_of_an_unbroken_run():
    assert_same("""
        import io

        def start():
            model = nn.Sequential(nn.Linear(4, 3, bias=False), nn.BatchNorm1d(3))
            model[0].weight.data.copy_(torch.arange(12.0).reshape(3, 4).sin())
            optimizer = torch.optim.Adam(model.parameters(), 0.1)
            return model, optimizer, torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 4], 0.5)

        def train(x, model, optimizer, scheduler):
            losses = []
            for _ in range(3):
                optimizer.zero_grad()
                loss = F.mse_loss(model(x), x[:, :3])
                loss.backward()
                optimizer.step()
                scheduler.step()
                losses.append(loss.item())
            return np.array(losses)

        def main(x):
            parts, file = start(), io.BytesIO()
            train(x, *parts)
            torch.save([part.state_dict() for part in parts], file)
            unbroken = train(x, *parts)
            parts = start()
            for part, state in zip(parts, torch.load(io.BytesIO(file.getvalue()))):
                part.load_state_dict(state)
            resumed = train(x, *parts)
            assert (resumed == unbroken).all()
            return resumed, parts[0][1].running_mean
    """)


class Calls:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize("zipped", [True, False])
def test_unsafe_files_run_nothing(ported, tmp_path, zipped):
    path, trace = tmp_path / "bad.pt", tmp_path / "trace"
    for value in (
        Calls(open, (str(trace), "w")),
        np.array([None]),
        Calls(set, (), {"a": 1}),
        Calls(torch._utils._rebuild_tensor_v3, (torch.ones(2).storage(), 0, (1,), (1,), False, {}, "object")),
        torch.nn.Linear(2, 2),
        torch.eye(2).to_sparse(),
    ):
        torch.save({"a": value}, path, _use_new_zipfile_serialization=zipped)
        with pytest.raises(pickle.UnpicklingError, match=r"unsafe|state_dict"):
            ported.load(path, weights_only=False)
        result = weights(path, "-o", tmp_path / "out.pt")
        assert result.exit_code == 2 and "bad.pt" in result.output
        assert list(tmp_path.iterdir()) == [path]


def test_cut_off_and_damaged_files(ported, tmp_path):
    state, path = {"w": torch.ones(500)}, tmp_path / "w"
    torch.save(state, tmp_path / "new")
    torch.save(state, tmp_path / "old", _use_new_zipfile_serialization=False)
    weights(tmp_path / "new", "-o", tmp_path / "w.safetensors")
    files = [(tmp_path / name).read_bytes() for name in ("new", "old", "w.safetensors")]
    flipped = files[0].replace(np.ones(500, "f4").tobytes(), bytes(2000))
    for data in (flipped, *(whole[:size] for whole in files for size in (0, 20, len(whole) // 2, -30))):
        path.write_bytes(data)
        with pytest.raises(RuntimeError, match=r"damaged|neither"):
            ported.load(path)
        assert weights(path, "-o", tmp_path / "out").exit_code == 2
        assert not (tmp_path / "out").exists()


def test_newer_format_is_refused(ported):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(1))
        archive.writestr("archive/mindport_format", "2")
    with pytest.raises(RuntimeError, match="newer mindport"):
        ported.load(io.BytesIO(file.getvalue()))


def test_failed_save_keeps_the_old_file(ported, tmp_path):
    ported.save(1, tmp_path / "a.pt")
    with pytest.raises(pickle.PicklingError):
        ported.save(lambda: 2, tmp_path / "a.pt")
    assert [ported.load(path) for path in tmp_path.iterdir()] == [1]


def test_download_checks_its_hash(ported, tmp_path):
    ported.save(1, tmp_path / "w-00000000.pth")
    with pytest.raises(RuntimeError, match="hash"):
        ported.from_url((tmp_path / "w-00000000.pth").as_uri(), tmp_path / "cache", check_hash=True)
    assert list((tmp_path / "cache").iterdir()) == []


def test_weights_overwrites_only_when_told_and_needs_no_framework(tmp_path):
    source, output = tmp_path / "a.bin", tmp_path / "b.pt"
    torch.save({"w": torch.ones(2)}, source)
    output.write_text("mine")
    assert weights(source, "-o", source, "--force").exit_code == 2
    assert weights(source, "-o", output).exit_code == 2
    assert "'w'" in weights(source, "-o", output, "--force", "--key", "model").output
    assert output.read_text() == "mine"
    start = "import sys; sys.modules.update(torch=None, mindspore=None); from transform.cli import main; main()"
    subprocess.run([sys.executable, "-c", start, "weights", source, "-o", output, "--force"], check=True, cwd=tmp_path)
    assert torch.load(output)["w"].tolist() == [1, 1]
