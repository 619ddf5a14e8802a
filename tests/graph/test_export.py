"""What is written runs in tract, passes Khronos's parser, and reads back the same."""

import io
import json
import tarfile

import nnef
import numpy as np
import onnx
import onnx_ir as ir
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from benchmarks.graph.light_models import light_input, light_model
from benchmarks.graph.oracles import assert_same, run_onnx, run_tract, seeded_inputs
from tests.helpers.nnef_samples import (
    as_folder,
    as_tar,
    dat,
    noise,
    onnx_model,
    quantised_convolution,
    scaling,
    through_submodels,
    with_submodels,
)
from transform.cli import main
from transform.common.errors import MindportError
from transform.graph.emit.models import emit_model
from transform.graph.emit.running import run_module
from transform.graph.inspection.loaded import LoadedModel, load_model
from transform.graph.io import large_onnx
from transform.graph.io.export import ENDINGS, export_model
from transform.graph.io.nnef.tensors import read_tensor, tensor_pieces
from transform.graph.io.reading import read_model

CONTAINERS = [".nnef", ".nnef.tar", ".nnef.tgz"]


def export(*arguments, **options):
    return CliRunner().invoke(main, ["export", *map(str, arguments)], **options)


def contents(path):
    return {each.name: each.read_bytes() for each in path.iterdir()} if path.is_dir() else path.read_bytes()


def check(model, path, is_standard, inputs=None, tolerance=1e-4):
    inputs = inputs or seeded_inputs(model)
    expected = run_onnx(model, inputs)
    export_model(model, path, force=True)
    assert_same(run_tract(path, inputs), expected, tolerance)
    assert_same(run_onnx(read_model(path), inputs), expected, tolerance)
    if is_standard:
        nnef.infer_shapes(nnef.load_graph(str(path)))


@pytest.mark.parametrize("name", ["squeezenet", "shufflenet"])
def test_a_light_model(name, tmp_path):
    check(ir.from_proto(light_model(name)), tmp_path / "m.nnef", True, [light_input()])


def test_nnef_is_emitted_as_onnx_is(tmp_path):
    (tmp_path / "net.nnef.tgz").write_bytes(as_tar(with_submodels(), "w:gz"))
    emit_model(tmp_path / "net.nnef.tgz", tmp_path, "torch")
    assert_same(run_module(tmp_path / "net.py", "torch", [noise(1, 4)]), [through_submodels(noise(1, 4))])


def case(body, shape="2, 4, 6, 7", opset=21, **weights):
    weights = {
        name: np.asarray(each) if np.asarray(each).dtype != float else np.float32(each)
        for name, each in weights.items()
    }
    model = onnx_model(f"g (float[{shape}] x) => (float y) {{ {body} }}", opset, **weights)
    model.graph.outputs[0].shape = None
    return pytest.param(model, id=body[:60])


STANDARD = [
    case("y = Add(x, w)", w=noise(7)),
    case("y = PRelu(x, w)", w=noise(4, 1, 1)),
    case("y = HardSwish(x)"),
    case("y = Clip(x, low)", low=0.25),
    case("y = Identity(x)"),
    case('y = Conv<auto_pad = "SAME_LOWER", strides = [2, 2], group = 2>(x, w, b)', w=noise(6, 2, 3, 2), b=noise(6)),
    case("y = ConvTranspose<strides = [2, 3], pads = [1, 0, 0, 2]>(x, w, b)", w=noise(4, 4, 3, 4), b=noise(4)),
    case("y = ConvTranspose<strides = [3, 2], output_padding = [2, 1], group = 2>(x, w)", w=noise(4, 3, 2, 2)),
    case("y = ConvTranspose<strides = [2, 2], group = 4>(x, w)", w=noise(4, 1, 3, 3)),
    case("y = MaxPool<kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1>(x)"),
    case(
        "y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], "
        "ceil_mode = 1, count_include_pad = 1>(x)"
    ),
    case("y = LRN<size = 3, alpha = 0.5>(x)"),
    case("y = Softmax<axis = 2>(x)", opset=11),
    case("y = LayerNormalization<axis = 2>(x, w, w)", w=noise(6, 7)),
    case("y = MatMul(x, w)", w=noise(7)),
    case("y = Gemm<alpha = 0.5, beta = 2.0, transA = 1>(x, w, b)", "3, 2", w=noise(3, 5), b=noise(5)),
    case("y = Gather<axis = 2>(x, at)", at=-1),
    case("y = Slice(x, a, b, c, c)", a=[1, -5], b=[99, -1], c=[2, 3]),
    case('y = Pad<mode = "edge">(x, p)', p=[0, 0, 2, -1, 0, 0, 1, 3]),
    case('y = Resize(x, "", s)', s=[1.0, 1.0, 2.0, 3.0]),
    case('y = Resize(x, "", "", s)', s=[2, 4, 9, 4]),
    case("s = Shape<end = 1>(x) t = Concat<axis = 0>(s, rest) y = Reshape(x, t)", rest=[-1]),
    case('y = DepthToSpace<blocksize = 2, mode = "CRD">(x)'),
    case("y = CumSum<reverse = 1>(x, a)", a=2),
    case('y = LSTM<hidden_size = 3, direction = "reverse">(x, w, r)', "4, 2, 5", w=noise(1, 12, 5), r=noise(1, 12, 3)),
]
TRACT = [
    case("y = Gelu(x)"),
    case("y = Gather<axis = 1>(x, at)", at=[[3, 0], [-1, 1]]),
    case("y = Slice(x, a, b, c, d)", a=[-2], b=[-99], c=[3], d=[-2]),
    case('y = Resize<mode = "linear">(x, "", s)', s=[1.0, 1.0, 2.0, 2.0]),
    case('y = Einsum<equation = "...ij,...kj">(x, x)'),
    case("y = GroupNormalization<num_groups = 2>(x, w, w)", w=noise(4)),
    case(
        "c = Conv<strides = [2, 2]>(x, w) s = Shape(c) f = Flatten(c) y = Reshape(f, s)",
        "N, 4, H, 7",
        w=noise(2, 4, 2, 2),
    ),
    case("s = Shape(x) n = Gather(s, one) r = Range(one, n, one) f = Cast<to = 1>(r) y = Mul(f, f)", "2, T", one=1),
    case("y = ConvTranspose<strides = [2], pads = [1, 1]>(x, w)", "N, 4, T", w=noise(4, 2, 4)),
    case(
        'y = GRU<hidden_size = 3, direction = "bidirectional">(x, w, r)', "T, N, 5", w=noise(2, 9, 5), r=noise(2, 9, 3)
    ),
    case(
        """last, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_output_directions = [1], body = step
        (float[2] old, float[2] item) => (float[2] new, float[2] out)
        { s = Mul(old, w) new = Add(s, item) out = Tanh(new) }>(w, x)""",
        "2, T",
        w=noise(2),
    ),
]


@pytest.mark.parametrize("model", STANDARD)
def test_the_standard_is_used_where_it_is_enough(model, tmp_path):
    check(model, tmp_path / "m.nnef", True)


@pytest.mark.parametrize("model", TRACT)
def test_the_rest_is_in_tracts_dialect(model, tmp_path):
    check(model, tmp_path / "m.nnef", False)


@pytest.mark.parametrize("model", [*TRACT[:4], *STANDARD[6:8], *STANDARD[18:20]])
def test_the_standard_on_request(model, tmp_path):
    export_model(model, tmp_path / "m.nnef", standard=True)
    nnef.infer_shapes(nnef.load_graph(str(tmp_path / "m.nnef")))
    inputs = seeded_inputs(model)
    assert_same(run_onnx(read_model(tmp_path / "m.nnef"), inputs), run_onnx(model, inputs))


@pytest.mark.parametrize("ending", CONTAINERS)
def test_a_quantised_model_round_trips(ending, tmp_path):
    source, target = as_folder(quantised_convolution(), tmp_path / "source"), tmp_path / f"m{ending}"
    assert export(source, target).exit_code == 0
    x = [np.random.default_rng(1).integers(0, 100, (1, 4, 6, 7), np.uint8)]
    before, after = load_model(source), load_model(target)
    assert_same(run_tract(target, x), run_tract(source, x), 0)
    assert_same(run_onnx(after.onnx, x), run_onnx(before.onnx, x), 0)
    assert (after.inputs, after.outputs, after.metrics) == (before.inputs, before.outputs, before.metrics)
    if ending == ".nnef":
        assert nnef.load_graph(str(target)).tensors["y"].quantization["zero_point"] == 120


QUANTISED = {
    "s": np.float32(0.04),
    "z": np.int8(-3),
    "w": (noise(3, 4, 3, 3) * 40).astype(np.int8),
    "wide": np.float32(0.2),
}


@pytest.mark.parametrize("standard", [False, True])
@pytest.mark.parametrize(
    "layer, scales",
    [
        ("k = DequantizeLinear(w, each) c = Conv(d, k)", 0.01),
        ("k = DequantizeLinear<axis = 0>(w, each) c = Conv(d, k)", [0.01, 0.02, 0.005]),
        ("k = DequantizeLinear(m, each) c = MatMul(d, k)", 0.02),
        ("c = Add(d, d)", 1),
        ("t = Transpose(d) c = Sigmoid(t)", 1),
    ],
)
def test_quantise_and_dequantise_nodes_become_graph_quant(layer, scales, standard, tmp_path):
    body = f"q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) {layer} "
    body += "r = QuantizeLinear(c, wide, z) y = DequantizeLinear(r, wide, z)"
    (model,) = case(body, each=np.float32(scales), m=(noise(7, 5) * 40).astype(np.int8), **QUANTISED).values
    x, path = [noise(2, 4, 6, 7)], tmp_path / "m.nnef"
    export_model(model, path, standard=standard)
    assert "zero_point = -3, scale = 0.2," in (path / "graph.quant").read_text()
    assert load_model(path).metrics.weights == LoadedModel("m", model).metrics.weights
    results = [run_onnx(read_model(path), x), *([] if standard else [run_tract(path, x)])]
    for (found,) in results:
        errors = np.abs(found - run_onnx(model, x)[0])
        assert errors.max() < 0.21 and errors.mean() < 0.01
    if standard:
        nnef.infer_shapes(nnef.load_graph(str(path)))


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("ending", CONTAINERS)
def test_submodels_round_trip(ending, compress, tmp_path):
    source, target, x = as_folder(with_submodels(), tmp_path / "source"), tmp_path / f"m{ending}", noise(1, 4)
    assert export(source, tmp_path / "between.onnx").exit_code == 0
    assert export(tmp_path / "between.onnx", target, *["--compress-submodels"] * compress).exit_code == 0
    assert_same(run_tract(target, [x]), [through_submodels(x)])
    assert_same(run_onnx(read_model(target), [x]), [through_submodels(x)])
    names = contents(target) if target.is_dir() else tarfile.open(target).getnames()  # noqa: SIM115
    nested = ".nnef.tgz" if compress else ".nnef.tar"
    assert sorted(names) == [f"enc{nested}", "enc_bias.dat", f"encoder{nested}", "graph.nnef"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_same_bytes_every_time_and_no_overwriting(ending, tmp_path):
    source = as_tar(with_submodels())
    first, second = tmp_path / "out" / f"first{ending}", tmp_path / "out" / f"the second{ending}"
    assert export("-", first, input=source).exit_code == 0
    assert export("-", second, input=as_tar(scaling(0))).exit_code == 0
    other = contents(second)
    refused = export("-", second, input=source)
    assert (refused.exit_code, contents(second)) == (2, other) and "--force" in refused.stderr
    assert export("-", second, "--force", input=b"nonsense").exit_code == 2 and contents(second) == other
    assert export("-", second, "--force", input=as_tar(dict(reversed(with_submodels().items())))).exit_code == 0
    assert contents(first) == contents(second)
    assert sorted(first.parent.iterdir()) == [first, second]
    assert_same(run_onnx(read_model(second), [noise(1, 4)]), [through_submodels(noise(1, 4))])


def test_json_is_sorted_and_indented(tmp_path):
    export_model(read_model(io.BytesIO(as_tar(scaling(0)))), tmp_path / "m.json")
    text = (tmp_path / "m.json").read_text()
    assert text == json.dumps(json.loads(text), indent=2, sort_keys=True) + "\n"
    onnx.checker.check_model(onnx.load(tmp_path / "m.json"))


def test_external_weights_come_along(tmp_path):
    (model,) = case("y = MatMul(x, w)", w=noise(7, 99)).values
    (tmp_path / "in").mkdir()
    ir.save(model, tmp_path / "in" / "m.onnx", external_data="weights")
    for ending in (".onnx", ".nnef", ".json"):
        assert export(tmp_path / "in" / "m.onnx", tmp_path / f"m{ending}").exit_code == 0
        x = noise(2, 4, 6, 7)
        assert_same(run_onnx(read_model(tmp_path / f"m{ending}"), [x]), [x @ noise(7, 99)])


def test_the_weights_of_a_large_file_stay_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(large_onnx, "LARGE_FILE", 0)
    (model,) = case("p = MatMul(x, w) y = Add(p, b)", w=noise(7, 9999), b=0.5).values
    ir.save(model, path := tmp_path / "m.onnx")
    found = read_model(path)
    assert type(found.graph.initializers["w"].const_value) is ir.Tensor
    assert ir.to_proto(found) == ir.to_proto(model)
    (tmp_path / "cut.onnx").write_bytes(path.read_bytes()[:-999])
    with pytest.raises(MindportError, match=r"cut.onnx: it is cut off"):
        read_model(tmp_path / "cut.onnx")


def test_force_spares_a_folder_that_is_no_model(tmp_path):
    as_folder({"thesis.tex": "precious"}, tmp_path / "work.nnef")
    result = export("-", tmp_path / "work.nnef", "--force", input=as_tar(scaling(0)))
    assert result.exit_code == 2 and contents(tmp_path / "work.nnef") == {"thesis.tex": b"precious"}
    assert "must end in" in export("-", tmp_path / "m.pt", input=b"").stderr


def test_everything_that_cannot_be_written_is_listed(tmp_path):
    (model,) = case("a = Hardmax(x) b = own.Magic(a) c = Hardmax(b) y = Relu(c)").values
    with pytest.raises(MindportError, match=r"(?s)'Hardmax': there is no such operation \(2, .*'Magic'"):
        export_model(model, tmp_path / "m.nnef")
    assert not list(tmp_path.iterdir())


def test_a_fixed_shape_makes_a_symbolic_model_standard(tmp_path):
    ir.save(case("y = Relu(x)", "N, 3").values[0], tmp_path / "m.onnx")
    assert "--shape" in export(tmp_path / "m.onnx", tmp_path / "m.nnef", "--standard").stderr
    assert export(tmp_path / "m.onnx", tmp_path / "m.nnef", "--standard", "--shape", "N=2").exit_code == 0
    assert nnef.load_graph(str(tmp_path / "m.nnef")).operations[0].attribs["shape"] == [2, 3]


AWKWARD = [
    "../../up",
    "/etc/passwd",
    "graph",
    "Graph",
    "inference",
    "true",
    "a'b\"c",
    "权重",
    ".hidden",
    "a" * 300,
    "0",
]
LAYERS = ["Add", "Mul", "Sub", "Max", "PRelu", "MatMul"]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=5), min_size=7, max_size=7, unique=True),
    st.lists(st.integers(1, 3), min_size=1, max_size=4),
    st.lists(st.tuples(st.sampled_from(LAYERS), st.integers(0, 4)), min_size=3, max_size=3),
    st.sampled_from(CONTAINERS),
)
def test_any_names_and_broadcasts_are_written_then_read(tmp_path_factory, names, shape, layers, ending):
    x = value = ir.val(names[0], ir.DataType.FLOAT, shape)
    nodes, weights = [], []
    for index, (op_type, dropped) in enumerate(layers):
        array = noise(*([shape[-1]] * 2 if op_type == "MatMul" else shape[dropped:]), seed=index)
        weights.append(ir.val(names[1 + index], const_value=ir.tensor(array)))
        nodes.append(ir.node(op_type, [value, weights[-1]], outputs=[value := ir.val(names[4 + index], x.dtype)]))
    graph = ir.Graph([x], [value], nodes=nodes, initializers=weights, name=names[0], opset_imports={"": 18})
    folder = tmp_path_factory.mktemp("names")
    check(ir.Model(graph, ir_version=10), folder / "deep" / "er" / f"m{ending}", ending == ".nnef")
    assert all(
        path.is_relative_to(folder / "deep" / "er" / f"m{ending}") for path in folder.rglob("*") if path.is_file()
    )


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    arrays.arrays(
        st.sampled_from(["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]),
        arrays.array_shapes(min_dims=0, max_dims=8, min_side=1, max_side=3),
    )
)
def test_a_tensor_is_written_as_khronos_writes_it_and_read_back(array):
    content = b"".join(tensor_pieces(array.T))
    found = read_tensor(io.BytesIO(content), len(content)).array
    assert (found.shape, found.dtype, found.tobytes()) == (array.T.shape, array.dtype, array.T.tobytes())
    theirs = dat(array.T)
    assert (content[:52], content[128:]) == (theirs[:52], theirs[128:])
