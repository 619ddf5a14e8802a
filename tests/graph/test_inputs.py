"""--shape and --value in emit, export and inspect; files that are no models; and what --verify and --save do."""

import json

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from benchmarks.graph.oracles import assert_same, run_onnx, run_tract
from tests.helpers.emitting import FRAMEWORKS, emitted, mindport, normal, saved_model
from transform import load_model
from transform.graph.emit import module, running
from transform.graph.inspection import loaded
from transform.graph.io import export

SWITCH = """g (float[?, 4] x, int64 rate) => (float[?, ?] y) {
    usual = Constant <value_int = 16000> ()  is_usual = Equal (rate, usual)
    y = If (is_usual) <then_branch = a () => (float[?, 3] p) { p = MatMul (x, w) },
                       else_branch = b () => (float[?, 9] q) { q = MatMul (x, v) }>
}"""
SKIP = """g (float[1, 2, h, w] x) => (float[1, 4, h, w] y) {
    d = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, k)
    u = Resize <nearest_mode = "floor", coordinate_transformation_mode = "asymmetric"> (d, , s)
    y = Concat <axis = 1> (u, x)
}"""
SKIP_WEIGHTS = {"k": normal(2, 2, 3, 3), "s": np.float32([1, 1, 2, 2])}


@pytest.fixture
def switch(tmp_path):
    return saved_model(tmp_path, SWITCH, {"w": normal(4, 3), "v": normal(4, 9)})


def test_the_three_commands_take_the_same_flags(switch, tmp_path):
    flags, x = ["--shape", "x:0=2", "--value", "rate=16000"], normal(2, 4)
    expected = [x @ normal(4, 3)]
    assert "--value NAME=VALUE" in mindport("export", switch, tmp_path / "net.nnef").stderr
    assert mindport("export", switch, tmp_path / "net.nnef", *flags).exit_code == 0
    assert_same(run_tract(tmp_path / "net.nnef", [x]), expected)
    (figures,) = json.loads(mindport("inspect", switch, "--format", "json", *flags).stdout)
    assert (figures["macc"], figures["parameters"], len(figures["inputs"])) == (24, 12, 1)
    assert mindport("emit", switch, "-o", tmp_path, *flags).exit_code == 0
    assert_same(running.run_module(tmp_path / "net.py", "mindspore", [x]), expected)
    assert "16000" not in (tmp_path / "net.py").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--shape x:1=5", "can only be opened"),
        ("--shape x:7=5", "no input or dimension 'x:7'"),
        ("--shape x=2xy", "cannot read the shape"),
        ("--shape x:1=?", "the size is written into the MatMul"),
        ("--value rat=1", "no input 'rat'"),
        ("--value rate=1.5", "cannot hold"),
        ("--value rate=1,2", "does not fit"),
        ("--value rate=fast", "cannot read 'rate=fast'"),
        ('--value rate="1"', "no tensor of numbers"),
        ("--value rate=absent.npy", "No such file"),
    ],
)
def test_flags_that_do_not_fit(flags, message, switch, tmp_path):
    for command in (["emit", switch, "-o", tmp_path], ["export", switch, tmp_path / "out.onnx"], ["inspect", switch]):
        result = mindport(*command, *flags.split())
        assert (result.exit_code, message in result.stderr) == (2, True), result.output
    assert list(tmp_path.iterdir()) == [switch]


def test_sizes_at_which_the_model_cannot_run_are_refused(tmp_path):
    path = saved_model(tmp_path, SKIP, SKIP_WEIGHTS)
    for command in (["emit", path, "-o", tmp_path], ["export", path, tmp_path / "out.onnx"], ["inspect", path]):
        result = mindport(*command, "--shape", "h=7,w=8")
        assert result.exit_code == 2
        assert "cannot run at these sizes, as the Concat 'y' would get [1,2,8,8] and [1,2,7,8]" in result.stderr
        assert mindport(*command, "--shape", "h=6,w=8").exit_code == 0


def test_sizes_are_opened_unless_a_constant_holds_them(tmp_path):
    path = saved_model(tmp_path, SKIP.replace("h, w", "4, 4"), SKIP_WEIGHTS)
    assert mindport("export", path, tmp_path / "open.onnx", "--shape", "x=n,2,h,w").exit_code == 0
    assert run_onnx(load_model(tmp_path / "open.onnx").onnx, [normal(3, 2, 6, 8)])[0].shape == (3, 4, 6, 8)
    text = "g (float[1, 4, 4] x) => (float[1, 2, 8] y) { y = Reshape (x, s) }"
    for sizes in ([1, 2, 8], [-1, 2, 8]):
        result = mindport("inspect", saved_model(tmp_path, text, {"s": np.array(sizes)}), "--shape", "x:2=?")
        assert "axis 2 of 'x' cannot be opened: the size is written into the Reshape" in result.stderr


def test_export_names_the_sizes_that_tract_needs(tmp_path):
    path, out = saved_model(tmp_path, SKIP, SKIP_WEIGHTS), tmp_path / "net.nnef"
    result = mindport("export", path, out)
    assert (result.exit_code, out.exists()) == (2, False)
    assert result.stderr.endswith("Fix these sizes: --shape h=SIZE --shape w=SIZE\n")
    assert mindport("export", path, out, "--shape", "h=6,w=8").exit_code == 0
    assert_same(run_tract(out, [normal(1, 2, 6, 8)]), run_onnx(load_model(path).onnx, [normal(1, 2, 6, 8)]))


def test_tract_has_the_last_word_on_open_sizes(tmp_path, monkeypatch):
    monkeypatch.setattr("transform.graph.io.nnef.writing.layout.need_equal", lambda *_: None)
    result = mindport("export", saved_model(tmp_path, SKIP, SKIP_WEIGHTS), tmp_path / "net.nnef")
    assert (result.exit_code, (tmp_path / "net.nnef").exists()) == (2, False)
    assert "tract cannot load" in result.stderr and "--shape h=SIZE --shape w=SIZE" in result.stderr


def test_a_slice_to_a_billion_runs_in_tract(tmp_path):
    text = "g (float[n, 4] x) => (float[n, 4] y) { a = Slice (x, start, end)  y = Add (a, x) }"
    path = saved_model(tmp_path, text, {"start": np.array([0, 0]), "end": np.array([10**9, 10**9])})
    assert mindport("export", path, tmp_path / "net.nnef").exit_code == 0
    assert_same(run_tract(tmp_path / "net.nnef", [normal(3, 4)]), [2 * normal(3, 4)])


OTHER_FILES = {
    "Git LFS pointer.*git lfs pull": lambda path: path.write_text(
        "version https://git-lfs.github.com/spec/v1\nsize 9\n"
    ),
    "PyTorch checkpoint.*torch.onnx.export": lambda path: torch.save({"w": torch.ones(2)}, path),
    "PyTorch checkpoint": lambda path: torch.save({"w": torch.ones(2)}, path, _use_new_zipfile_serialization=False),
    "TFLite model.*tf2onnx": lambda path: path.write_bytes(b"\x1c\0\0\0TFL3" + bytes(40)),
    "safetensors file.*ONNX": lambda path: save_file({"w": normal(2)}, path),
}


@pytest.mark.parametrize("message", OTHER_FILES)
def test_other_files_are_named(message, tmp_path):
    OTHER_FILES[message](path := tmp_path / "net.onnx")
    for command in (["emit", path, "-o", tmp_path], ["export", path, tmp_path / "out.onnx"], ["inspect", path]):
        result = mindport(*command)
        assert result.exit_code == 2 and all(part in result.stderr for part in message.split(".*")), result.output


def test_our_fault_is_not_blamed_on_the_model(switch, tmp_path, monkeypatch):
    for owner, name in ((module, "trace"), (export, "_write"), (loaded, "analyse")):
        monkeypatch.setattr(owner, name, lambda *_: None.missing)
    for command in (["emit", switch, "-o", tmp_path], ["export", switch, tmp_path / "out.onnx"], ["inspect", switch]):
        result = mindport(*command)
        assert (result.exit_code, "a fault in mindport" in result.stderr, "valid" in result.stderr) == (2, True, False)


def test_a_graph_that_we_have_spoilt_is_not_blamed_on_the_model(switch, tmp_path, monkeypatch):
    def spoil(graph, *_):
        graph[1].op_type = "Conv"
        raise KeyError

    monkeypatch.setattr(module, "trace", spoil)
    assert "a fault in mindport" in mindport("emit", switch, "-o", tmp_path).stderr


def test_verify_takes_the_users_arrays(tmp_path, in_process):
    path = saved_model(tmp_path, SKIP, SKIP_WEIGHTS)
    np.save(tmp_path / "odd.npy", normal(1, 2, 5, 5))
    np.savez(tmp_path / "even.npz", x=normal(1, 2, 4, 6).astype(np.float64))
    result = mindport("emit", path, "-o", tmp_path, "--verify", "--input", f"x={tmp_path / 'odd.npy'}")
    assert (result.exit_code, "onnxruntime cannot run the model on x (1, 2, 5, 5)" in result.stderr) == (2, True)
    result = mindport("emit", path, "-o", tmp_path, "--verify", "--input", tmp_path / "even.npz")
    assert (result.exit_code, result.stdout.count("match finite differences")) == (0, 2), result.output
    assert "(2, 2, 64, 3)" in mindport("emit", path, "-o", tmp_path, "--verify", "--size", "x:3=3").stderr


def test_verify_says_when_only_the_floor_lets_an_output_pass(tmp_path, in_process):
    text = "g (float[1, 8] x) => (float[1, 8] y) { a = Add (x, b)  y = Sigmoid (a) }"
    result = mindport("emit", saved_model(tmp_path, text, {"b": np.full(8, -16, "f")}), "-o", tmp_path, "--verify")
    assert (result.exit_code, "under the floor of 1e-06" in result.stdout) == (0, True), result.output
    assert "0.001 of its largest value (0.02 for float16) plus 1e-06" in result.stderr


@pytest.mark.parametrize(("target", "cut"), [("mindspore", "ops.stop_gradient"), ("torch", "torch.Tensor.detach")])
def test_verify_sees_a_lost_gradient(target, cut, tmp_path, in_process, monkeypatch):
    text = (
        "g (float[n, 4] x) => (float[n, 4] y) { a = MatMul (x, side)  t = Tanh (a)  b = MatMul (x, w)  y = Add (t, b) }"
    )
    path = saved_model(tmp_path, text, {"side": normal(4, 4) / 2, "w": normal(4, 4, seed=1) / 2})
    assert [one.same for one in emitted(path, target, verify=True)[0].gradients] == [True, True]
    formatted = module.formatted
    monkeypatch.setattr(
        module, "formatted", lambda code: formatted(code.replace("self.side(x)", f"{cut}(self.side(x))"))
    )
    emission = emitted(path, target, verify=True)[0]
    assert [one.same for one in (*emission.differences, *emission.gradients)] == [True, False, False]
    assert emission.exit_code == 1


@pytest.mark.parametrize("target", FRAMEWORKS)
def test_helpers_compile_at_open_sizes(target, tmp_path, in_process):
    text = """g (float[n, 2, t, 4] x) => (float[] y) {
        p = Pad <mode = "reflect"> (x, pads)  s = Shape (p)  length = Gather (s, two)  r = Range (one, length, one)
        e = Gather (table, r)  total = ReduceSum (e)  wide = Expand (total, s)  a = Add (p, wide)
        m = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (a)
        y = Resize <nearest_mode = "floor", coordinate_transformation_mode = "asymmetric"> (m, , scales)
    }"""
    weights = {"pads": np.array([0, 0, 2, 1] * 2), "one": np.int64(1), "two": np.int64(2), "table": normal(80, 4)}
    path = saved_model(tmp_path, text, weights | {"scales": np.float32([1, 1, 2, 2])})
    emission = emitted(path, target, save=True)[0]
    assert (emission.problems, emission.notes) == ([], [])
    x = normal(3, 2, 5, 4)
    assert_same(running.run_saved(emission.files[-1], target, [x]), run_onnx(load_model(path).onnx, [x]))


def test_what_only_compiles_at_fixed_sizes_is_saved_so(tmp_path, in_process):
    text = 'g (float[n, 1, t] x) => (float[] y) { y = Resize <mode = "cubic"> (x, , scales) }'
    emission = emitted(saved_model(tmp_path, text, {"scales": np.float32([1, 1, 1.5])}), save=True, sizes={"t": 6})[0]
    assert not emission.problems and "net.mindir only takes x (2, 1, 6)" in emission.notes[0]
