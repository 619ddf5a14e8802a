"""A fixed batch is opened where each sample is treated alone, and is otherwise enforced."""

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks.graph import torch_models
from benchmarks.graph.oracles import assert_same, run_onnx
from tests.helpers.emitting import FRAMEWORKS, emitted, normal, saved_model
from tests.helpers.random_graphs import RandomGraph
from transform import MindportError, load_model
from transform.graph.emit.running import call_network


class Pooled(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.fc = nn.Conv2d(3, 4, 3), nn.Linear(4, 3)

    def forward(self, x):
        y = self.conv(x).relu()
        return self.fc(y.view(y.size(0), 4, -1).mean(-1))

    @staticmethod
    def example(batch):
        return (torch.randn(batch, 3, 8, 8),)


@pytest.mark.parametrize(
    ("kind", "batch", "options"),
    [
        (Pooled, 1, {}),
        (Pooled, 2, {}),
        (torch_models.Vit, 1, {}),
        (torch_models.Tagger, 1, {}),
        (torch_models.CachedGpt, 1, {"open_axes": [{1: "length"}, {4: "past"}]}),
        (torch_models.Gpt, 1, {"dynamo": True, "folds": False}),
    ],
)
def test_an_export_takes_another_batch(kind, batch, options, tmp_path):
    original = torch_models.seeded(kind)
    path = torch_models.export(original, kind.example(batch), tmp_path / "net.onnx", **options)
    inputs = kind.example(5)
    expected = call_network("torch", original, [x.numpy() for x in inputs])
    for target in FRAMEWORKS:
        assert_same(call_network(target, emitted(path, target)[1], [x.numpy() for x in inputs]), expected)


@pytest.mark.parametrize("size", [1, 2])
def test_an_opened_batch_gives_what_its_samples_give_alone(size, tmp_path):
    opened = 0
    for case in range(120):
        shape = [(size, 3, 5), (size, 4, 6), (size, 2, 4, 4)][case % 3]
        graph = RandomGraph(case, [*shape[:-1], "t"] if case % 2 else shape, shape, steps=4)
        (tmp_path / "net.onnx").write_bytes(graph.model().SerializeToString())
        try:
            model = load_model(tmp_path / "net.onnx", shapes={"x:0": "?"}).onnx
        except MindportError as error:
            assert "cannot be opened" in str(error)
            continue
        parts = [normal(*shape, seed=seed) for seed in range(3)]
        (whole,), alone = run_onnx(model, [np.concatenate(parts)]), [run_onnx(graph.model(), [x])[0] for x in parts]
        (axis,) = np.flatnonzero(np.array(whole.shape) != alone[0].shape)
        assert_same([whole], [np.concatenate(alone, axis)])
        if opened % 4 == 0:
            assert_same(
                call_network("torch", emitted(tmp_path / "net.onnx", "torch")[1], [np.concatenate(parts)]), [whole]
            )
        opened += 1
    assert opened > 15


@pytest.mark.parametrize(
    ("body", "culprit"),
    [
        ("f = Reshape (x, flat)  y = Softmax (f)", "Softmax"),
        ("f = Flatten <axis = 0> (x)  y = Softmax (f)", "Softmax"),
        ("f = Reshape (x, flat)  y = ReduceSum (f)", "ReduceSum"),
        ("f = Reshape (x, square)  y = MatMul (f, f)", "MatMul"),
        ("f = Reshape (x, square)  y = Add (f, w)", "Add"),
    ],
)
def test_a_batch_that_cannot_be_proved_is_refused_when_it_runs(body, culprit, tmp_path):
    weights = {"flat": np.array([-1]), "square": np.array([-1, 2]), "w": normal(2, 2)}
    path = saved_model(tmp_path, f"g (float[1, 4] x) => (float[] y) {{ {body} }}", weights)
    for target in (*FRAMEWORKS, "keras"):
        emission, network = emitted(path, target)
        assert f"the {culprit} 'y' may mix the samples" in emission.notes[0]
        assert_same(call_network(target, network, [normal(1, 4)]), run_onnx(load_model(path).onnx, [normal(1, 4)]))
        with pytest.raises(ValueError, match=r"x has the shape \(4, 4\), and this network only takes \(1, 4\)"):
            call_network(target, network, [normal(4, 4)])


def test_another_size_is_refused_only_if_the_code_holds_it(tmp_path):
    text = "g (float[1, 2, 4, 4] x) => (float[] y) { c = Conv (x, w)  y = %s }"
    weights = {"w": normal(2, 2, 1, 1), "rows": np.array([-1, 2, 16])}
    network = emitted(saved_model(tmp_path, text % "GlobalAveragePool (c)", weights))[1]
    assert call_network("mindspore", network, [normal(3, 2, 8, 8)])[0].shape == (3, 2, 1, 1)
    network = emitted(saved_model(tmp_path, text % "Reshape (c, rows)", weights))[1]
    with pytest.raises(ValueError, match=r"only takes \(None, 2, 4, 4\)"):
        call_network("mindspore", network, [normal(1, 2, 8, 8)])
