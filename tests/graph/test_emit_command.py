"""mindport emit: its files, its exit codes, and damaged or hostile models."""

import ast
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.emitting import assert_matches, assert_passes_ruff, mindport, normal, parsed_model, saved_model
from transform.common.errors import MindportError
from transform.graph.emit import models, running
from transform.graph.emit.checking import compare
from transform.graph.emit.models import emit_model

MLP = "g (float[N, 4] x) => (float[N, 2] y) { h = Gemm (x, w, b) r = Relu (h) y = MatMul (r, v) }"
WEIGHTS = {"w": normal(4, 3), "b": normal(3), "v": normal(3, 2)}


def emit(*arguments):
    return mindport("emit", *arguments)


@pytest.fixture
def mlp(tmp_path):
    return saved_model(tmp_path, MLP, WEIGHTS)


def test_the_module_loads_from_anywhere_with_only_its_framework(mlp, tmp_path):
    folder = tmp_path / "out put"
    assert emit(mlp, "--to", "torch", "-o", folder).exit_code == 0
    assert sorted(file.name for file in folder.iterdir()) == ["net.py", "net.safetensors"]
    blocked = "import sys; sys.modules.update(dict.fromkeys(['transform', 'onnx', 'safetensors', 'mindspore']))"
    program = f"{blocked}; import net, torch; n = net.load(); print(n.training, tuple(n(torch.ones(5, 4)).shape))"
    environment = os.environ | {"PYTHONPATH": str(folder)}
    assert subprocess.check_output([sys.executable, "-c", program], cwd="/", env=environment) == b"False (5, 2)\n"


def test_every_run_gives_the_same_bytes(tmp_path):
    from benchmarks.graph.light_models import FOLDER

    for seed in "12":
        command = [
            "-c",
            "from transform.cli import main; main()",
            "emit",
            FOLDER / "light_shufflenet.onnx",
            "-o",
            tmp_path / seed,
        ]
        subprocess.run([sys.executable, *command], env=os.environ | {"PYTHONHASHSEED": seed}, check=True)
    for file in (tmp_path / "1").iterdir():
        assert file.read_bytes() == (tmp_path / "2" / file.name).read_bytes()


def test_edits_are_only_replaced_by_force(mlp, tmp_path):
    assert [emit(mlp, "-o", tmp_path).exit_code for _ in range(2)] == [0, 0]
    (tmp_path / "net.safetensors").write_bytes(b"trained")
    result = emit(mlp, "-o", tmp_path)
    assert (result.exit_code, "--force" in result.stderr) == (2, True)
    assert (tmp_path / "net.safetensors").read_bytes() == b"trained"
    assert emit(mlp, "-o", tmp_path, "--force").exit_code == 0


def test_one_bad_model_does_not_stop_the_others(mlp, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(mlp.read_bytes()[:90])
    (tmp_path / "other").mkdir()
    twin, odd = saved_model(tmp_path / "other", MLP, WEIGHTS), saved_model(tmp_path, MLP, WEIGHTS, name="3d my-net.v2")
    result = emit(tmp_path / "cut.onnx", tmp_path / "missing.onnx", mlp, twin, odd, "-o", tmp_path / "out")
    assert result.exit_code == 2
    assert all(part in result.stderr for part in ("cut.onnx: it is cut off", "missing.onnx", "net.py is taken by"))
    assert sorted(file.name for file in (tmp_path / "out").glob("*.py")) == ["model_3d_my_net_v2.py", "net.py"]


@pytest.mark.parametrize("target", ["mindspore", "torch", "keras", "caffe"])
def test_unknown_operators_are_listed_and_marked(target, tmp_path):
    text = """g (float[1, 4] x) => (float[1, 2] y) {
        h = Gemm (x, w, b)  p, q = local.Odd <level = 3> (h, b)
        r = local.Other (p, q)  s = local.Other (r)  y = MatMul (s, v)
    }"""
    result = emit(saved_model(tmp_path, text, WEIGHTS), "--to", target, "-o", tmp_path, "--verify")
    assert result.exit_code == 1
    assert [line.split() for line in result.stdout.splitlines()[1:]] == [["1", "local.Odd"], ["2", "local.Other"]]
    assert (tmp_path / "net.py").read_text().count("# TODO(mindport): MP101") == 3
    with pytest.raises(NotImplementedError, match=r"local\.Odd"):
        running.run_module(tmp_path / "net.py", target, [normal(1, 4)])
    assert_passes_ruff(tmp_path)


def test_an_attribute_that_no_form_reads_is_a_gap(tmp_path):
    text = "g (float[2, 1, 3] x) => (float[2, 1, 1, 2] y) { y = RNN <hidden_size = 2, clip = 0.1> (x, w, r) }"
    path = saved_model(tmp_path, text, {"w": normal(1, 2, 3), "r": normal(1, 2, 2)})
    assert list(emit_model(path, tmp_path).gaps) == ["RNN with these operands or attributes"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g (float[2] x) => (float[2] y) { a = Add (x, y) y = Relu (a) }", "cycle"),
        ("g (float[2] x) => (float[2] y) { y = Add (x, ghost) }", "'ghost' is read, and nothing makes it"),
        ("g (float[2] x) => (float[2] y) { y = Add (x) }", "not valid"),
        ("g (float[2] x, float[3] z) => (float[2] y) { y = Add (x, z) }", "not valid"),
        ("g (float[2] x) => (float[2] y) { y = Relu (x) y = Tanh (x) }", "not valid"),
        (
            'g (float[2] x) => (float[2] y) { y = local.F (x) } <domain: "local"> F (a) => (b) { b = local.F (a) }',
            "cycle",
        ),
    ],
)
def test_invalid_graphs_are_refused(text, message, tmp_path):
    result = emit(saved_model(tmp_path, text), "-o", tmp_path / "out")
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert not (tmp_path / "out").exists()


def test_nodes_out_of_order_are_sorted(tmp_path):
    path = saved_model(tmp_path, "g (float[2] x) => (float[2] y) { y = Tanh (a) a = Neg (x) }")
    assert_matches(path, "torch", [normal(2)])


def test_functions_that_expand_without_end_are_refused(tmp_path):
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    functions = [f"{header} F{n} (a) => (c) {{ b = local.F{n + 1} (a) c = local.F{n + 1} (b) }}" for n in range(40)]
    path = saved_model(tmp_path, "\n".join(["g (float[2] x) => (float[2] y) { y = local.F0 (x) }", *functions]))
    with pytest.raises(MindportError, match="expand to more than"):
        emit_model(path, tmp_path)


def external(folder, location=None):
    folder.mkdir(exist_ok=True)
    model, path = parsed_model(MLP, WEIGHTS), folder / "net.onnx"
    onnx.save(model, path, save_as_external_data=True, location="net.data", size_threshold=0)
    for tensor in model.graph.initializer if location else ():
        tensor.external_data[0].value = location
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_is_read_also_from_a_cache_of_links(tmp_path):
    path = external(tmp_path / "blobs")
    assert_matches(path, "torch", [normal(2, 4)])
    (tmp_path / "snapshot").mkdir()
    for name in ("net.onnx", "net.data"):
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{name}")
    weights = emit_model(tmp_path / "snapshot" / "net.onnx", tmp_path, "torch").files[1]
    assert weights.read_bytes() == (tmp_path / "blobs" / "torch" / "net.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("gone", "missing"),
        ("../other/net.data", "outside"),
        ("{}", "outside"),
        ("link", "outside"),
        ("short", "cut off"),
    ],
)
def test_external_data_that_is_missing_or_elsewhere_is_refused(location, message, tmp_path):
    elsewhere = external(tmp_path / "other").with_suffix(".data")
    path = external(tmp_path / "model", location.format(elsewhere))
    (path.parent / "link").symlink_to(elsewhere)
    (path.parent / "short").write_bytes(b"1234")
    result = emit(path, "-o", tmp_path / "out")
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


_WORDS = (
    r"../../x class self ops load training x 1 a.b \ 权重 _ None lambda.weight cells.weight /forward/Gemm /eval/Gemm"
)
hostile = st.sampled_from([*_WORDS.split(), "construct.weight", '"""\nimport os\n"""', "\x00", "x" * 300])


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.lists(hostile | st.text(min_size=1), min_size=7, max_size=7, unique=True), hostile)
def test_names_stay_names(tmp_path_factory, names, text):
    model, folder = parsed_model(MLP, WEIGHTS), tmp_path_factory.mktemp("names")
    renamed = dict(zip("xwbvhry", names, strict=True))
    for part in (*model.graph.input, *model.graph.output, *model.graph.initializer):
        part.name, part.doc_string = renamed[part.name], text
    for node, name in zip(model.graph.node, names[::-1], strict=False):
        node.name, node.input[:], node.output[:] = name, map(renamed.get, node.input), map(renamed.get, node.output)
    model.doc_string = model.graph.name = model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = text
    onnx.save(model, folder / "net.onnx")
    x = normal(1, 4)
    for target in ("mindspore", "torch", "keras", "caffe"):
        module = emit_model(folder / "net.onnx", folder / target, target).files[0]
        assert "os" not in {
            node.name for node in ast.walk(ast.parse(module.read_text())) if isinstance(node, ast.alias)
        }
        expected = np.maximum(x @ WEIGHTS["w"] + WEIGHTS["b"], 0) @ WEIGHTS["v"]
        np.testing.assert_allclose(running.run_module(module, target, [x])[0], expected, rtol=1e-4)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_damaged_bytes_give_an_error_or_a_module(tmp_path_factory, data):
    content, folder = bytearray(parsed_model(MLP, WEIGHTS).SerializeToString()), tmp_path_factory.mktemp("damaged")
    for place, byte in data.draw(
        st.lists(st.tuples(st.integers(0, len(content) - 1), st.integers(0, 255)), max_size=3)
    ):
        content[place] = byte
    (folder / "net.onnx").write_bytes(content[: data.draw(st.none() | st.integers(0, len(content)))])
    try:
        ast.parse(emit_model(folder / "net.onnx", folder).files[0].read_text())
    except MindportError:
        assert [file.name for file in folder.iterdir()] == ["net.onnx"]


def test_verify_runs_in_a_worker(mlp, tmp_path):
    result = emit(mlp, "--to", "caffe", "-o", tmp_path / "out", "--verify", "--size", "N=1")
    assert (result.exit_code, "'y' matches onnxruntime" in result.stdout) == (0, True), result.output
    assert len(list((tmp_path / "out").iterdir())) == 3


def test_verify_sees_wrong_weights(mlp, tmp_path, in_process, monkeypatch):
    write = models.write_safetensors

    def with_another_bias(path, weights):
        write(path, weights | {"dense.bias": replace(weights["dense.bias"], read=lambda: normal(3, seed=1))})

    monkeypatch.setattr(models, "write_safetensors", with_another_bias)
    result = emit(mlp, "-o", tmp_path, "--verify")
    assert (result.exit_code, "'y' DIFFERS from onnxruntime" in result.stdout) == (1, True), result.output


def test_saved_models_load_natively(mlp, tmp_path, in_process):
    import keras
    import mindspore as ms
    import torch

    loaders = {
        "mindspore": lambda path: ms.nn.GraphCell(ms.load(str(path.with_suffix(".mindir")))),
        "torch": lambda path: torch.export.load(path.with_suffix(".pt2")).module(),
        "keras": lambda path: keras.saving.load_model(path.with_suffix(".keras")),
    }
    x = normal(5, 4)
    expected = np.maximum(x @ WEIGHTS["w"] + WEIGHTS["b"], 0) @ WEIGHTS["v"]
    for target, load in loaders.items():
        emission = emit_model(mlp, tmp_path / target, target, save=True)
        assert not emission.problems
        assert compare("y", expected, *running.call_network(target, load(emission.files[0]), [x])).same
    network = running.import_file(tmp_path / "mindspore" / "net.py").load(tmp_path / "mindspore" / "net.ckpt")
    assert compare("y", expected, *running.call_network("mindspore", network, [x])).same
