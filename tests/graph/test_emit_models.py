"""Real networks, emitted and run."""

import ast
import re

import mindspore as ms
import numpy as np
import onnx
import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from torch import nn

from benchmarks.graph import torch_models
from benchmarks.graph.light_models import FOLDER, light_input, run_onnxruntime, save_light_model
from tests.helpers.emitting import FRAMEWORKS, assert_matches, assert_passes_ruff, normal, parsed_model
from transform.graph.emit.models import emit_model


def classes_in(code):
    return [node.name for node in ast.parse(code).body if isinstance(node, ast.ClassDef)]


@pytest.mark.parametrize(
    ("name", "targets"),
    [
        ("squeezenet", ("mindspore", "torch", "keras", "caffe")),
        ("shufflenet", ("mindspore", "torch", "keras")),
        ("inception_v1", ("mindspore", "keras")),
        ("densenet121", ("torch",)),
    ],
)
def test_light_models_match(name, targets, tmp_path):
    path = save_light_model(name, tmp_path)
    for target in targets:
        assert_matches(path, target, [light_input()])
    assert_passes_ruff(tmp_path)


def test_opencv_reads_the_caffe_files_alone(tmp_path):
    import cv2

    path = save_light_model("resnet50", tmp_path)
    _, caffemodel, prototxt = emit_model(path, tmp_path, "caffe").files
    net = cv2.dnn.readNetFromCaffe(str(prototxt), str(caffemodel))
    net.setInput(light_input())
    np.testing.assert_allclose(net.forward(), run_onnxruntime(path, light_input())[0], rtol=1e-4)


def test_resnet_is_short_and_trains(tmp_path):
    code, network = assert_matches(save_light_model("resnet50", tmp_path), "mindspore", [light_input()])
    assert len(code.splitlines()) < 120
    assert len(classes_in(code)) == 3
    assert len(network.trainable_params()) == 53 * 3 + 2

    def loss():
        return -ms.ops.log(network(ms.Tensor(light_input()))[0, 7])

    optimizer = ms.nn.SGD(network.trainable_params(), 1e-3)
    before, gradients = ms.value_and_grad(loss, None, optimizer.parameters)()
    assert all(gradient.asnumpy().any() for gradient in gradients)
    optimizer(gradients)
    assert loss() < before


def test_filled_weights_become_layers(tmp_path):
    emission = emit_model(FOLDER / "light_squeezenet.onnx", tmp_path)
    weights = load_file(emission.files[1])
    assert weights["conv1.weight"].shape == (64, 3, 3, 3)
    assert (weights["conv1.weight"] == np.float32(0.02)).all()


def test_minilm_has_one_class_for_its_layers(tmp_path):
    path = tmp_path / "minilm.onnx"
    path.symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    random, batches = np.random.default_rng(0), []
    for shape in [(1, 5), (1, 23), (3, 5), (3, 23)]:
        mask = np.ones(shape, np.int64)
        mask[-1, -2:] = 0
        batches.append([random.integers(0, 30000, shape), mask, random.integers(0, 2, shape)])
    code, network = assert_matches(path, "mindspore", *batches)
    assert classes_in(code) == ["EncoderLayer", "Minilm"]
    assert len(network.encoder_layer) == 6
    assert (code.count("nn.LayerNorm("), code.count("ops.gelu("), code.count("erf")) == (3, 1, 0)
    assert_matches(path, "keras", batches[-1])
    assert_passes_ruff(tmp_path)


class Decoder(nn.Module):
    """Tied weights, a causal mask and attention."""

    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(50, 16), nn.RMSNorm(16, 1e-5)
        self.layers = nn.ModuleList(nn.Linear(16, 48) for _ in range(3))

    def forward(self, tokens):
        x = self.embed(tokens)
        for layer in self.layers:
            q, k, v = (part.unflatten(-1, (2, 8)).transpose(1, 2) for part in layer(x).chunk(3, -1))
            y = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
            x = x + nn.functional.gelu(y, approximate="tanh")
        return (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5) * self.norm.weight) @ self.embed.weight.T


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(4, 5, 2, bidirectional=True, batch_first=True), nn.GRU(10, 3, batch_first=True)
        self.conv, self.up = nn.Conv1d(3, 4, 3, padding=2, dilation=2), nn.ConvTranspose1d(4, 2, 4, 2, 1)

    def forward(self, x):
        y, state = self.gru(self.lstm(x)[0])
        return self.up(nn.functional.silu(self.conv(y.transpose(1, 2)))), state


class Segmenter(nn.Module):
    """One head for two scales."""

    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.ReflectionPad2d(1), nn.Conv2d(3, 8, 3, 2), nn.GroupNorm(2, 8), nn.PReLU(8))
        self.depthwise = nn.Sequential(nn.Conv2d(8, 8, 3, 2, 1, groups=8), nn.InstanceNorm2d(8), nn.Hardswish())
        self.up, self.head = nn.ConvTranspose2d(8, 8, 3, 2, 1, output_padding=1), nn.Conv2d(8, 2, 1)

    def forward(self, x):
        large = self.down(x)
        small = self.depthwise(large)
        large = large + self.up(small) + nn.functional.interpolate(small, scale_factor=2)
        large = nn.functional.interpolate(self.head(large), x.shape[2:], mode="bilinear")
        return large.log_softmax(1), self.head(nn.functional.max_pool2d(small, 2, ceil_mode=True))


def exported(network, path, example, axes):
    torch.manual_seed(0)
    options = {"input_names": ["x"], "dynamic_axes": {"x": axes}, "opset_version": 14, "dynamo": False}
    torch.onnx.export(
        network().eval(), (torch.from_numpy(example),), path, do_constant_folding=network is not Decoder, **options
    )
    return path


def test_a_decoder_keeps_its_weights_tied(tmp_path):
    tokens = [np.random.default_rng(0).integers(0, 50, shape) for shape in [(2, 5), (1, 9)]]
    path = exported(Decoder, tmp_path / "decoder.onnx", tokens[0], [0, 1])
    for target in (*FRAMEWORKS, "keras"):
        code, _ = assert_matches(path, target, *([batch] for batch in tokens))
        assert "tanh(" not in code
        assert sum(weight.size == 800 for weight in load_file(tmp_path / target / "decoder.safetensors").values()) == 1
    assert_passes_ruff(tmp_path)


def test_recurrent_layers_are_native(tmp_path):
    path = exported(Recurrent, tmp_path / "recurrent.onnx", normal(1, 6, 4), [0, 1])
    for target in (*FRAMEWORKS, "keras"):
        code, _ = assert_matches(path, target, [normal(1, 6, 4)], [normal(3, 2, 4)])
        assert target == "keras" or ("nn.LSTM(" in code and "nn.GRU(" in code)
    assert_passes_ruff(tmp_path)


def test_a_layer_that_is_called_twice_is_made_once(tmp_path):
    path = exported(Segmenter, tmp_path / "segmenter.onnx", normal(1, 3, 16, 16), [0, 2, 3])
    for target in (*FRAMEWORKS, "keras"):
        code, _ = assert_matches(path, target, [normal(1, 3, 16, 16)], [normal(2, 3, 12, 20)])
        assert (code.count("self.head ="), code.count("self.head(")) == (1, 2)
    assert_passes_ruff(tmp_path)


def test_attention_is_named_by_roles(tmp_path):
    kind = torch_models.CachedGpt
    axes = [{0: "batch", 1: "length"}, {2: "batch", 4: "earlier"}]
    path = torch_models.export(torch_models.seeded(kind), kind.example(2), tmp_path / "gpt.onnx", open_axes=axes)
    code, _ = assert_matches(path, "mindspore", [x.numpy() for x in kind.example(3)])
    assert "def construct(self, past, x, mask):" in code and "query, key, value = " in code
    assert "tolist" not in code


def test_interleaved_branches_stand_together_under_short_names(tmp_path):
    lines = [
        f"{side}{at + 1} = MatMul ({f'{side}{at}' if at else 'x'}, const_{side}{at})"
        for at in range(2)
        for side in "ab"
    ]
    text = f"g (float[n, 3] x) => (float[n, 3] y) {{ {' '.join(lines)} y = Mul (a2, b2) }}"
    model = parsed_model(
        text, {f"const_{side}{at}": normal(3, 3, seed=ord(side) + at) for at in range(2) for side in "ab"}
    )
    for node in model.graph.node:
        node.name = f"model_1/outer/ReadVariableOp;model_1/tower_{node.output[0]}/Tensordot/MatMul;" * 2
        node.name += f"model_1/tower_{node.output[0]}/MatMul"
    onnx.save(model, tmp_path / "net.onnx")
    code, _ = assert_matches(tmp_path / "net.onnx", "torch", [normal(2, 3)])
    assert re.findall(r"self\.(\w+)\(", code) == ["tower_a1", "tower_a2", "tower_b1", "tower_b2"]


def test_blocks_take_no_sizes_that_they_can_read(tmp_path):
    code = emit_model(FOLDER / "light_shufflenet.onnx", tmp_path).files[0].read_text()
    classes = [node for node in ast.parse(code).body if isinstance(node, ast.ClassDef)]
    arguments = [node.arg for each in classes for node in ast.walk(each) if isinstance(node, ast.arg)]
    assert len(classes) > 1 and not [name for name in arguments if name.startswith("shape")]
