"""What an emitted class trains, and how its weights move between classes."""

from pathlib import Path

import mindspore as ms
import numpy as np
import onnx
import pytest
import torch
from onnxruntime import quantization
from safetensors.numpy import load_file, save_file
from torch import nn

from benchmarks.graph import fine_tuning, torch_models
from benchmarks.graph.light_models import run_onnxruntime
from benchmarks.graph.oracles import assert_same
from tests.helpers.emitting import FRAMEWORKS, assert_matches, emitted, mindport, normal, parsed_model, saved_model
from transform import MindportError, emit_model
from transform.graph.emit.running import call_network, import_file

RELEASED = Path(__file__).parents[2] / "fixtures" / "released" / "emitted"


def moved_by_a_step(target, network, *inputs):
    """The keys of the weights that one step of an optimiser changes."""
    before = {key: x.numpy().copy() for key, x in network.state_dict().items()}
    if target == "torch":
        (network(*map(torch.from_numpy, inputs)) ** 2).sum().backward()
        torch.optim.SGD(network.parameters(), 0.01).step()
    else:
        weights = network.trainable_params()
        ms.nn.SGD(weights, 0.01)(ms.grad(lambda: (network(*map(ms.Tensor, inputs)) ** 2).sum(), None, weights)())
    return {key for key, x in network.state_dict().items() if not np.array_equal(x.numpy(), before[key])}


def roles_of(emission):
    return {weight.name: weight.role for weight in emission.weights}


@pytest.mark.parametrize(
    ("kind", "dynamo"), [(torch_models.ResNet, False), (torch_models.Gpt, False), (torch_models.Detector, True)]
)
def test_training_at_batch_4_follows_the_original(kind, dynamo, tmp_path):
    expected, actual = fine_tuning.losses(kind, tmp_path, dynamo)
    assert expected[-1] < expected[0] - 0.01
    np.testing.assert_allclose(actual, expected, atol=2e-5)


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("folds", [False, True])
def test_norms_that_the_exporter_folded_are_noted(dynamo, folds, tmp_path):
    network = nn.Sequential(nn.Conv2d(1, 2, 3, bias=False), nn.BatchNorm2d(2), nn.Conv2d(2, 2, 1)).eval()
    nn.init.constant_(network[1].bias, 0.3)  # the newer exporter drops a bias of zeros
    path = torch_models.export(network, (torch.ones(1, 1, 5, 5),), tmp_path / "net.onnx", dynamo, folds=folds)
    assert any("folded norms into 1 of" in note for note in emit_model(path, tmp_path).notes) == folds


def test_two_networks_that_train_apart_fold_into_one_file(tmp_path):
    is_same, distance = fine_tuning.ambiguity(torch_models.Detector, tmp_path)
    assert is_same
    assert distance > 2e-3


class Scaled(nn.Module):
    def __init__(self, use):
        super().__init__()
        self.scale, self.use = nn.Parameter(torch.rand(4)), use
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.GroupNorm(2, 4), nn.PReLU(4))
        nn.init.uniform_(self.layers[1].bias)

    def forward(self, x):
        return self.use(self.layers(x), self.scale)


@pytest.mark.parametrize(
    ("use", "is_noted"),
    [
        (lambda x, scale: x * (1 + scale), True),
        (lambda x, scale: x / scale.sqrt(), True),
        (lambda x, scale: x + (2 * scale).tanh(), True),
        (lambda x, scale: x * scale, False),
    ],
)
def test_arithmetic_that_the_older_exporter_folded_is_noted(use, is_noted, tmp_path):
    for folds in (False, True):
        path = torch_models.export(Scaled(use).eval(), (torch.ones(1, 4, 4),), tmp_path / "net.onnx", folds=folds)
        notes = [note for note in emit_model(path, tmp_path, force=True).notes if "PyTorch has computed" in note]
        assert [note.count("onnx::") for note in notes] == [1] * (folds and is_noted)


def test_scales_that_a_quantiser_named_after_a_weight_are_not_noted(tmp_path):
    path = torch_models.export(nn.Linear(4, 4).eval(), (torch.ones(1, 4, 4),), tmp_path / "net.onnx")
    quantization.quantize_dynamic(path, path)
    assert any(each.name.startswith("onnx::") for each in onnx.load(path).graph.initializer)
    assert not emit_model(path, tmp_path, dequantize=True).notes


class Foldable(nn.Module):
    """Has a norm after each kind of layer, and a parameter for each other way in which torch.export loses one."""

    def __init__(self):
        super().__init__()
        self.convs = nn.Sequential(
            nn.Conv2d(2, 4, 1), nn.BatchNorm2d(4), nn.ConvTranspose2d(4, 4, 1), nn.BatchNorm2d(4)
        )
        self.one, self.log = nn.Parameter(torch.tensor(1.0)), nn.Parameter(torch.tensor(0.3137))
        self.zeroed, self.transposed = nn.Conv2d(4, 4, 1), nn.Linear(4, 4)
        self.head = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
        nn.init.zeros_(self.zeroed.bias)

    def forward(self, x):
        x = (self.zeroed(self.convs(x).tanh()).tanh() * self.log.exp()).tanh() * self.one
        return self.head(self.transposed(x).mean((1, 2)))


def test_parameters_that_the_exporter_lost_are_named(tmp_path):
    def notes(network, example, folds):
        path = torch_models.export(network, example, tmp_path / "net.onnx", dynamo=True, folds=folds)
        return [note for note in emit_model(path, tmp_path, force=True).notes if "optimize=False" in note]

    network, example = torch_models.seeded(Foldable), (torch.ones(1, 2, 4, 4),)
    norms, lost = notes(network, example, folds=True)
    assert "folded norms into 3 of" in norms
    assert "the parameters 'one', 'log', 'zeroed.bias'. " in lost
    assert not notes(network, example, folds=False)
    # A tied weight has lost one of its names, and nothing else.
    tied = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 9, bias=False)).eval()
    tied[0].weight = tied[1].weight
    assert not notes(tied, (torch.tensor([[1, 2]]),), folds=True)


@pytest.mark.parametrize("target", FRAMEWORKS)
def test_learned_constants_are_parameters_however_they_are_stored(target, tmp_path):
    text = """g (float[n, 2, 4, 4] x) => (float[n, 3, 8, 8] y) {
        a = ConvTranspose <strides = [2, 2]> (x, w)  b = Add (a, bias)  c = Mul (gain, b)  d = Add (c, shift)
        e = Div (d, root)  y = Add (e, eps)
    }"""
    model = parsed_model(text)
    stored = {"w": normal(2, 3, 2, 2), "bias": normal(1, 3, 1, 1), "gain": normal(1), "shift": normal(1, seed=1)}
    for name, array in (stored | {"root": np.float32(8**0.5), "eps": np.float32(1e-5)}).items():
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(array))
        )
    onnx.save(model, tmp_path / "net.onnx")
    assert_matches(tmp_path / "net.onnx", target, [normal(2, 2, 4, 4)])
    emission, network = emitted(tmp_path / "net.onnx", target)
    assert roles_of(emission) == dict.fromkeys(stored, "trainable") | {"root": "inlined", "eps": "inlined"}
    assert len(moved_by_a_step(target, network, normal(2, 2, 4, 4))) == 4


_TIME = np.arange(64)
FILTERS = {
    "fourier": np.cos(2 * np.pi * np.arange(8)[:, None] * _TIME / 64) * np.hanning(65)[:-1],
    "wavelets": np.sin(0.21 * 1.2 ** np.arange(8)[:, None] * _TIME) * np.hanning(64),
    "low_pass": np.sinc((_TIME[None, :9] - 4) / 2) * np.hamming(9),
    "ramp": np.arange(16)[None],
    "edges": np.array([[1, 0, -1]]),
    "mean": np.full((1, 3), 1 / 3),
}


@pytest.mark.parametrize("name", FILTERS)
def test_fixed_filters_are_frozen(name, tmp_path):
    text = "g (float[n, 1, 80] x) => (float[] y) { a = Conv (x, first)  y = Conv (a, second) }"
    weights = {"first": FILTERS[name][:, None].astype(np.float32), "second": normal(2, len(FILTERS[name]), 3)}
    for target in FRAMEWORKS:
        emission, network = emitted(saved_model(tmp_path, text, weights), target)
        assert roles_of(emission) == {"first": "frozen", "second": "trainable"}
        assert moved_by_a_step(target, network, normal(2, 1, 80)) == {"second.weight"}
    assert len(emitted(tmp_path / "net.onnx", "keras")[1].trainable_weights) == 1


def test_noise_is_never_taken_for_a_filter(tmp_path):
    shapes = [(4, 1, width) for width in (1, 2, 3, 5, 12, 33, 64)] + [(1, 1, width) for width in (2, 3, 12, 32, 64)]
    weights = {f"k{at}": normal(*shape, seed=at) / 10 ** (at % 3) for at, shape in enumerate(shapes * 8)}
    lines = " ".join(f"y{name} = Conv (x, {name})" for name in weights)
    text = f"g (float[1, 1, 64] x) => ({', '.join(f'float[] y{name}' for name in weights)}) {{ {lines} }}"
    assert set(roles_of(emitted(saved_model(tmp_path, text, weights), "torch")[0]).values()) == {"trainable"}


def test_what_is_computed_from_weights_trains_as_in_the_model(tmp_path):
    text = """g (float[n, 3] x) => (float[n, 3] y) {
        s = Exp (log_scale)  a = Mul (x, s)  r = Gather (table, rows)  b = Add (a, r)  c = Mul (b, alpha)
        inverse = Reciprocal (alpha)  d = Sin (c)  e = Mul (d, inverse)  h = MatMul (x, unreached)  i = Round (h)
        y = Add (e, i)
    }"""
    names = ("log_scale", "table", "alpha")
    weights = {name: normal(3, seed=at) for at, name in enumerate(names)} | {"rows": np.array([0, 0, 2])}
    path = saved_model(tmp_path, text, weights | {"unreached": normal(3, 3)})
    assert_matches(path, "mindspore", [normal(2, 3)])
    emission, network = emitted(path)
    assert roles_of(emission) == dict.fromkeys(names, "trainable") | {"unreached": "frozen"}
    assert all(np.array_equal(weight.asnumpy(), weights[weight.name]) for weight in network.trainable_params())


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb, self.head = nn.Embedding(20, 8), nn.Linear(8, 20, bias=False)
        self.head.weight = self.emb.weight

    def forward(self, ids):
        return self.head(self.emb(ids).tanh())


def test_a_transposed_copy_is_tied_unless_the_user_says_no(tmp_path):
    ids = np.arange(6).reshape(2, 3)
    path = torch_models.export(torch_models.seeded(Tied), (torch.from_numpy(ids),), tmp_path / "net.onnx")
    for target in FRAMEWORKS:
        assert_matches(path, target, [ids])
        emission, network = emitted(path, target)
        assert "is a transposed copy of" in emission.notes[0]
        assert len(moved_by_a_step(target, network, ids)) == len(network.state_dict()) == 1
    assert len(emitted(path, ties=False)[1].trainable_params()) == 2


def test_patterns_overrule_and_everything_is_listed(tmp_path):
    text = "g (float[n, 4] x) => (float[n, 2] y) { a = MatMul (x, body)  b = Mul (a, heat)  y = MatMul (b, head) }"
    path = saved_model(tmp_path, text, {"body": normal(4, 3), "heat": np.float32(2), "head": np.eye(3, 2, dtype="f")})
    result = mindport("emit", path, "-o", tmp_path / "listed", "--list-weights")
    assert [line.split()[:4] for line in result.stdout.splitlines()] == [
        ["trainable", "body.weight", "from", "'body'"],
        ["frozen", "head.weight", "from", "'head'"],
        ["inlined", "-", "from", "'heat'"],
    ]
    assert "head.weight  from 'head'  (it holds round numbers)" in mindport("emit", path, "-o", tmp_path).stderr
    for target in FRAMEWORKS:
        network = emitted(path, target, freeze=["*"], train=["head.w*", "heat"])[1]
        assert moved_by_a_step(target, network, normal(2, 4)) == {"head.weight", "heat"}
    with pytest.raises(MindportError, match="'haed' matches no weight"):
        emitted(path, train=["haed"])


def test_a_quantised_model_says_that_it_cannot_train(tmp_path):
    text = """g (float[n, 4] x) => (float[n, 3] y) {
        f = DequantizeLinear (w, s, z)  a = MatMul (x, f)  q = QuantizeLinear (a, s, z)  y = DequantizeLinear (q, s, z)
    }"""
    path = saved_model(
        tmp_path, text, {"w": (normal(4, 3) * 10).astype("int8"), "s": np.float32(0.05), "z": np.int8(0)}
    )
    emission, network = emitted(path)
    assert "cannot be trained" in emission.notes[0] and "--dequantize" in emission.notes[0]
    assert "cannot be trained" in type(network).__doc__ and not network.trainable_params()
    for target in FRAMEWORKS:
        assert moved_by_a_step(target, emitted(path, target, dequantize=True)[1], normal(2, 4)) == {"dense.weight"}


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter({"x": normal(2, 2, 6, 6, seed=seed)} for seed in range(8))

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "per channel", "dynamic"])
def test_dequantising_gives_the_float_network_back(form, tmp_path, in_process):
    text = """g (float[n, 2, 6, 6] x) => (float[n, 3] y) {
        a = Conv (x, k, b)  r = Relu (a)  p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r)
        f = Reshape (p, rows)  y = MatMul (f, w)
    }"""
    weights = {"k": normal(4, 2, 3, 3), "b": normal(4), "rows": np.array([-1, 16]), "w": normal(16, 3)}
    source, path, x = saved_model(tmp_path, text, weights, name="source"), tmp_path / "net.onnx", normal(2, 2, 6, 6)
    model = onnx.load(source)
    del model.opset_import[1:]
    if form == "dynamic":
        quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType.QUInt8)
    else:
        layout = quantization.QuantFormat.QOperator if form == "QOperator" else quantization.QuantFormat.QDQ
        quantization.quantize_static(model, path, Samples(), layout, per_channel=form == "per channel")
    emission, network = emitted(path, dequantize=True, verify=True, inputs={"x": x})
    assert (emission.notes, emission.exit_code, len(emission.gradients)) == ([], 0, 2)
    assert_same(call_network("mindspore", network, [x]), run_onnxruntime(source, x), tolerance=2e-2)
    assert len(moved_by_a_step("mindspore", network, x)) == 3


class Mixed(nn.Module):
    """Each of these has other keys or shapes in MindSpore."""

    def __init__(self):
        super().__init__()
        self.emb, self.conv, self.act = nn.Embedding(9, 4), nn.Conv1d(4, 4, 1), nn.PReLU(4)
        self.bn, self.norm, self.lstm = nn.BatchNorm1d(4), nn.LayerNorm(4, bias=False), nn.LSTM(4, 3, batch_first=True)

    def forward(self, ids):
        return self.lstm(self.norm(self.bn(self.act(self.conv(self.emb(ids).mT))).mT))[0]


def test_trained_weights_move_between_torch_and_mindspore(tmp_path):
    ids = np.arange(6).reshape(2, 3)
    path = torch_models.export(torch_models.seeded(Mixed), (torch.from_numpy(ids),), tmp_path / "net.onnx", True)
    classes, trained = {target: emitted(path, target) for target in FRAMEWORKS}, tmp_path / "trained.safetensors"
    for source, goal in (FRAMEWORKS, FRAMEWORKS[::-1]):
        network = classes[source][1]
        assert moved_by_a_step(source, network, ids)
        if source == "torch":
            save_file({key: x.numpy() for key, x in network.state_dict().items()}, trained)
        else:
            ms.save_checkpoint(network, str(trained), format="safetensors")
        expected = call_network(source, network, [ids])
        assert_same(call_network(goal, import_file(classes[goal][0].files[0]).load(trained), [ids]), expected)
        assert_same(call_network(goal, emitted(path, goal, weights=trained)[1], [ids]), expected)
    save_file(dict(list(load_file(trained).items())[:3]), trained)
    with pytest.raises(ValueError, match="the file has no "):
        import_file(classes["torch"][0].files[0]).load(trained)


@pytest.mark.parametrize("target", FRAMEWORKS)
def test_weights_of_the_release_load(target, tmp_path):
    """It wrote the scale in the code, and held the tied matrix twice."""
    path, ids = tmp_path / "net.onnx", np.arange(6).reshape(2, 3)
    path.write_bytes((RELEASED / "net.onnx").read_bytes())
    module, old = import_file(emitted(path, target)[0].files[0]), RELEASED / f"{target}.safetensors"
    assert_same(call_network(target, module.load(old), [ids]), run_onnxruntime(path, ids))

    trained = {key: x + normal(*x.shape, seed=len(key)) / 50 for key, x in load_file(old).items()}
    save_file(trained, tmp_path / "trained.safetensors")
    with pytest.raises(ValueError, match="no place for"):
        module.load(tmp_path / "trained.safetensors")
    with pytest.raises(MindportError, match="--no-ties"):
        emitted(path, target, weights=tmp_path / "trained.safetensors")
    # Other keys, as where blocks were cut otherwise
    save_file(
        {key.replace("fc", "a").replace("norm", "b"): x for key, x in trained.items()}, tmp_path / "trained.safetensors"
    )
    found = load_file(emitted(path, target, ties=False, weights=tmp_path / "trained.safetensors")[0].files[1])
    assert all(np.array_equal(found[key], x) for key, x in trained.items())
