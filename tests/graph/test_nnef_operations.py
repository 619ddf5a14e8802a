"""Each operation gives what tract, or Khronos's own runtime, gives for it."""

import nnef
import numpy as np
import onnx
import onnx_ir as ir
import pytest
import tract

from benchmarks.graph.oracles import assert_same, run_onnx, run_tract
from tests.helpers.nnef_samples import COMPOSITIONAL, TRACT, as_folder, document, noise, onnx_model, quant_line
from transform.graph.io.nnef.registry import load_registry
from transform.graph.io.reading import read_model

X = noise(1, 4, 6, 7)
WEIGHTS = {
    "w": noise(6, 4, 3, 3),
    "square": noise(4, 4, 3, 2),
    "halves": noise(4, 2, 3, 3),
    "planes": noise(4, 1, 3, 3),
    "points": noise(6, 4, 1, 1),
    "b": noise(1, 6),
    "c": noise(1, 4),
    "m": noise(1, 1, 5, 7),
    "at": np.array([[2, 0], [1, 3]]),
}
UNARY = "neg abs sign exp sin cos tan atan sinh cosh tanh asinh floor ceil round sqr relu sigmoid softplus elu copy"
BOTH = [
    *(f"y = {name}(x);" for name in UNARY.split()),
    *(f"y = {name}(x, c);" for name in ["add", "sub", "mul", "div", "min", "max", "prelu", "lt", "ge", "ne"]),
    *(f"p = abs(x); y = {name}(p);" for name in ["log", "log2", "sqrt", "rsqrt"]),
    *(f"y = {name}_reduce(x, axes = [1, 3]);" for name in ["sum", "mean", "min", "max"]),
    "y = leaky_relu(x, alpha = 0.25);",
    "y = clamp(x, -0.5, 0.25);",
    "y = softabs(x, epsilon = 0.1);",
    "p = gt(x, c); y = select(p, x, 2.0);",
    "y = softmax(x);",
    "y = softmax(x, axes = [2, 3]);",
    "y = l2_normalization(x, axes = [1], epsilon = 1.5);",
    "y = l1_normalization(x, axes = [2], bias = 0.5);",
    "v = abs(c); y = batch_normalization(x, c, v, c, 2.0, epsilon = 0.001);",
    "y = conv(x, w, b);",
    "y = conv(x, w, b, stride = [2, 3]);",
    "y = conv(x, halves, padding = [(0, 2), (1, 0)], dilation = [2, 1], groups = 2);",
    "y = conv(x, planes, c, groups = 0);",
    "y = separable_conv(x, planes, points, b);",
    "y = max_pool(x, size = [1, 1, 3, 2], stride = [1, 1, 2, 2], border = 'ignore');",
    "y = avg_pool(x, size = [1, 1, 3, 3], border = 'constant');",
    "y = box(x, size = [1, 1, 2, 3], padding = [(0, 0), (0, 0), (1, 0), (1, 1)]);",
    "y = rms_pool(x, size = [1, 1, 2, 2], stride = [1, 1, 2, 2]);",
    "y = local_mean_normalization(x, size = [1, 1, 3, 3]);",
    "y = local_contrast_normalization(x, size = [1, 1, 3, 3], epsilon = 0.1);",
    "y = matmul(x, m, transposeB = true);",
    "y = matmul(x, x, transposeA = true);",
    "f = mean_reduce(x, axes = [2, 3]); v = reshape(f, shape = [0, -1]); k = squeeze(points, axes = [2, 3]);"
    "y = linear(v, k, b);",
    "y = reshape(x, shape = [2, -1], axis_start = 1, axis_count = 2);",
    "y = transpose(x, axes = [3, 0, 2, 1]);",
    "y = slice(x, axes = [2, 3], begin = [4, 1], end = [0, -2]);",
    "y = stack([x, x], axis = 2);",
    "[p, q, r, y] = unstack(x, axis = 1);",
    "y = tile(x, repeats = [2, 1, 1, 2]);",
    "y = pad(x, padding = [(0, 0), (0, 0), (1, 2), (2, 0)], border = 'reflect');",
]
TRACT_ONLY = [
    *(f"y = tract_core_{name}(x);" for name in ["erf", "round_even", "hard_swish", "silu"]),
    *(f"y = tract_core_gelu_approx(x, fast_impl = {flag});" for flag in ["true", "false"]),
    "y = recip(x) + square(x) * 2.0 - x ^ 2.0;",
    "y = round([[[[-2.5, -0.5, 0.5, 1.5, 2.5, 0.0, 3.0]]]]) + x;",
    "y = sigmoid(x, axes = [1]);",
    "y = softmax(x, axes = 2);",
    "y = max_pool(x, size = [1, 1, 2, 2], padding = [(0, 0), (0, 0), (1, 1), (1, 1)], border = 'constant');",
    "y = avg_pool(x, size = [1, 1, 3, 3], border = 'ignore');",
    "v, y = max_pool_with_index(x, size = [1, 1, 2, 2], padding = [(0, 0), (0, 0), (0, 0), (0, 0)]);",
    "y = deconv(x, square, c, stride = [2, 2], padding = [(1, 0), (0, 1)]);",
    "y = deconv(x, halves, stride = [2, 1], padding = [(0, 0), (1, 1)], groups = 2);",
    "y = deconv(x, w, b, stride = [2, 2], padding = [(1, 1), (1, 1)], output_shape = [12, 14]);",
    "y = multilinear_upsample(x, factor = [2, 3]);",
    "y = pad(x, padding = [(0, 0), (0, 0), (1, 2), (2, 0)], border = 'replicated');",
    "y = slice(x, axes = [3], begin = [1], end = [6], stride = [-2]);",
    "y = tract_core_downsample(x, axis = 3, stride = 3, modulo = 1);",
    "y = tract_core_downsample(x, axis = 3, stride = -2);",
    "y = tract_core_gather(x, at, axis = 2);",
    "y = tract_core_one_hot(at, axis = 1, dim = 4, value_on = 3.0);",
    "y = tract_core_trilu(x, 1, upper = false);",
    "y = tract_core_cumsum(x, axis = 2, exclusive = true, reverse = true);",
    "y = tract_core_product_reduce(x, axes = [1]);",
    "y = tract_core_argmax_reduce_last(sign(x), axes = [3]);",
    "v, y = tract_core_topk(x, 2, axis = 3, largest = false);",
    "y = tract_core_log_softmax(x, axes = [1]);",
    "y = tract_core_rms_norm(x, axis = 3, eps = 0.01);",
    "y = tract_core_bitxor(at, tract_core_bitand(at, tract_core_bitnot(transpose(at, axes = [1, 0]))));",
    "y = tract_core_xor(x > 0.0, x < 1.0);",
    "y = tract_core_is_nan(log(x));",
    "y = tract_core_fft(slice(x, axes = [3], begin = [0], end = [2]), axis = 1, inverse = true);",
    "y = tract_core_einsum([x, m], expr = 'abmk,cdnk->nbm', acc = 'f32');",
    "y = tract_core_einsum([x, x], expr = 'abmk,abnk->Zanmb', acc = 'f32');",
    "y = tract_core_einsum([x, w], expr = 'acmn,ocpq->aopm', acc = 'f32');",
    "y = tract_core_broadcast(c, shape = [3, 4]);",
    "s = tract_core_shape_of(x); y = reshape(x, shape = [s[3], s[1] * s[2]]);",
    "s = tract_core_shape_of(x); y = x * tract_core_cast(s[3] / 2, to = 'f32');",
    "y = tract_core_cast(x * 4.0, to = 'i32') / tract_core_cast(3, to = 'i32');",
    "corners = abs(reshape(x, shape = [1, 42, 4])); scores = slice(reshape(x, shape = [1, 4, 42]), [1], [0], [2]);"
    "y = tract_onnx_non_max_suppression(corners, scores, tract_core_cast(5, to = 'i64'), 0.1,"
    " score_threshold = 0.5);",
    "y = tract_onnx_lrn(x, alpha = 0.5, size = 3);",
    "p = slice(x, axes = [3], begin = [0], end = [6]); y = tract_transformers_apply_rope(p, cos(p), sin(p));",
    "y = tract_transformers_scaled_masked_softmax(x, x > -9.0, scale = 0.5);",
    "y = tract_transformers_scaled_masked_softmax(x, abs(x), scale = 0.5);",
    "y = tract_transformers_sdpa(x, x, x, datum_type = 'f32', acc_datum_type = 'f32', is_causal = true);",
    "k = slice(x, axes = [1], begin = [0], end = [2]);"
    "y = tract_transformers_sdpa(x, k, k, datum_type = 'f32', acc_datum_type = 'f32', is_causal = false);",
]
KHRONOS_ONLY = [
    *(f"y = {name}(x);" for name in ["rcp", "rsqr", "selu", "silu"]),
    "y = elu(x, alpha = 0.5);",
    "y = add_n([x, c, x]);",
    "y = argmax_reduce(x, axes = [1]);",
    "y = argmin_reduce(x, axes = [3]);",
    "y = slice(x, axes = [2, 3], begin = [-4, 1], end = [0, -2]);",
    "y = gather(x, at, axis = 3);",
    "[p, y] = split(x, axis = 2, ratios = [1, 2]);",
    "y = transpose(x, axes = [1, 0]);",
    "y = slice(x, axes = [3], begin = [5], end = [0], stride = [-2]);",
    "k = constant(shape = [1, 4], value = [1.0, 2.0, 3.0, 4.0]); y = mul(x, k);",
    "y = deconv(x, square, c, stride = [2, 2], padding = [(1, 0), (0, 1)]);",
    "y = deconv(x, halves, stride = [2, 3], groups = 2);",
    "y = deconv(x, square, stride = [2, 2], output_shape = [1, 4, 11, 13]);",
    "y = max_pool(x, size = [1, 1, 2, 2], padding = [(0, 0), (0, 0), (1, 1), (1, 1)], border = 'constant');",
    "y = max_pool(x, size = [1, 2, 1, 3], stride = [1, 2, 1, 1], border = 'ignore');",
    "y = debox(x, size = [1, 2, 3, 1], stride = [1, 1, 2, 1]);",
    "y = local_response_normalization(x, size = [1, 3, 1, 1], alpha = 0.5);",
    "y = local_response_normalization(x, size = [1, 2, 1, 1], alpha = 0.5);",
    "y = nearest_upsample(x, factor = [2, 3]);",
    "y = nearest_downsample(x, factor = [2, 1]);",
    "y = area_downsample(x, factor = [3, 1]);",
    *(
        f"y = pad(x, padding = [(0, 0), (0, 0), (1, 2), (2, 0)], border = '{border}');"
        for border in ["replicate", "reflect-even"]
    ),
    *(
        f"y = multilinear_upsample(x, factor = [2, 2], method = '{method}', border = '{border}');"
        for method in ["symmetric", "asymmetric"]
        for border in ["replicate", "constant"]
    ),
    "y = zero_point_linear_quantize(x, 3, 0.3, bits = 4, signed = true, symmetric = true);",
    "y = min_max_linear_quantize(x, -1.0, 0.7, bits = 3, signed = true, symmetric = false);",
    "y = logarithmic_quantize(x, 2.0, bits = 2);",
]
EXTRAS = "extension tract_registry tract_onnx; extension tract_registry tract_transformers;"


def ours(folder, x=X):
    model = read_model(folder)
    onnx.checker.check_model(ir.to_proto(model), full_check=True)
    return run_onnx(model, [x])


def run_khronos(folder):
    compound = nnef.StandardOperations - {"max_pool", "avg_pool", "softmax", "relu", "min", "max", "sigmoid", "tanh"}
    with nnef.Session(str(folder), lowered=sorted(compound)) as session:
        return [each.astype(np.int64) if each.dtype == np.int32 else each for each in session(X)]


@pytest.mark.parametrize("body", BOTH + TRACT_ONLY)
def test_as_in_tract(body, tmp_path):
    as_folder(document(body, head=TRACT + EXTRAS if body in TRACT_ONLY else "", **WEIGHTS), tmp_path)
    assert_same(ours(tmp_path), run_tract(tmp_path, [X]))


@pytest.mark.parametrize("body", KHRONOS_ONLY)
def test_as_in_khronos(body, tmp_path):
    as_folder(document(body, **WEIGHTS), tmp_path)
    assert_same(ours(tmp_path), run_khronos(tmp_path))


def test_what_is_missing_of_the_names_that_khronos_lists():
    missing = nnef.StandardOperations - set(load_registry())
    assert {name for name in missing if "roi" not in name} == {"update", "avg_unpool", "max_unpool"}


def test_an_index_counts_through_all_its_axes(tmp_path):
    (found,) = ours(as_folder(document("y = argmin_reduce(x, axes = [2, 3]);"), tmp_path))
    assert np.array_equal(found, X.reshape(1, 4, 42).argmin(2).reshape(1, 4, 1, 1))


def test_indices_of_a_pool_put_its_maxima_back(tmp_path):
    window = "size = [1, 1, 2, 2], stride = [1, 1, 2, 2]"
    body = f"v, i = max_pool_with_index(x, {window}); s = sample(x, i, {window}); y = desample(s, i, {window});"
    x = noise(1, 2, 4, 6)
    (found,) = ours(as_folder(document(body, x.shape), tmp_path), x)
    maxima = x.reshape(1, 2, 2, 2, 3, 2).max((3, 5)).repeat(2, 2).repeat(2, 3)
    assert np.array_equal(found, np.where(x == maxima, x, 0))


def test_fragments_recurse_and_compute_with_arrays(tmp_path):
    head = f"""{COMPOSITIONAL}
        fragment powers(x: tensor<scalar>, n: integer, signs: scalar[] = [1.0, -1.0]) -> (y: tensor<scalar>)
        {{
            sign = signs[n - n / 2 * 2];
            y = sign * x ^ scalar(n) + powers(x, n = n - 1) if n > 0 && !(n in [7, 8]) else x * 0.0;
        }}
        fragment parts<?>(x: tensor<?>, sizes: integer[]) -> (y: tensor<?>[])
        {{
            kept = [for size in sizes, i in range_of(sizes) if i != 1 yield size * 2];
            y = split<?>(x, axis = length_of(kept), ratios = (kept + [9] * 2)[:2]);
        }}"""
    as_folder(document("p = powers(x, n = 3); [q, y] = parts(p, sizes = [1, 5, 2]);", head=head), tmp_path)
    assert_same(ours(tmp_path), [(X**2 - X**3 - X)[:, :, 2:]])


def test_a_loop_runs_backwards_over_a_symbolic_axis(tmp_path):
    head = f"""{TRACT} extension tract_symbol T; extension tract_assert T >= 1;
        fragment step(item: tensor<scalar>, old: tensor<scalar>, k: tensor<scalar>) -> (new: tensor<scalar>)
        {{ new = tanh(item + old * k); }}"""
    body = """y, last = tract_core_scan(body = 'step', scan = [('item', x, 0, -1)], full = [('k', k)],
        state = [('old', k, 'new')], output = [('new', 'full', 0, -1), ('new', 'last', 0, 1)]);
        grown = tract_core_broadcast(last, shape = [T / 2 + 1, 3]);"""
    as_folder(document(body, ["T", 3], head, "y, last, grown", k=noise(1, 3)), tmp_path)
    for x in (noise(5, 3), noise(2, 3)):
        assert_same(ours(tmp_path, x), run_tract(tmp_path, [x]))


BYTES = np.random.default_rng(0).integers(0, 255, (3, 4, 3, 3), np.uint8)
SCALES = {"s": np.float32(0.05), "z": np.uint8(120), "wide": np.float32(1.5)}
WRITTEN_BY_TRACT = [
    onnx_model(
        "g (uint8[1, 4, 5, 5] x) => (uint8[1, 3, 3, 3] y) { y = QLinearConv(x, s, z, w, each, z, wide, z, b) }",
        w=BYTES,
        each=np.float32([0.01, 0.02, 0.03]),
        b=np.int32([900, -2000, 0]),
        **SCALES,
    ),
    onnx_model(
        "g (uint8[2, 9] x) => (uint8[2, 12] y) { y = QLinearMatMul(x, s, z, w, s, z, wide, z) }",
        w=BYTES.reshape(9, 12),
        **SCALES,
    ),
    onnx_model(
        "g (uint8[2, 9] x) => (int32[2, 12] y) { y = MatMulInteger(x, w, z, z) }", w=BYTES.reshape(9, 12), **SCALES
    ),
    *(
        onnx_model(
            f"""g (float[4, 2, 3] x) => (float[4, 2, 2, 5] y, float[2, 2, 5] h)
            {{ y, h = {layer}<hidden_size = 5, direction = "bidirectional"{more}>(x, w, r, b) }}""",
            w=noise(2, 5 * gates, 3),
            r=noise(2, 5 * gates, 5),
            b=noise(2, 10 * gates),
        )
        for layer, gates, more in [("LSTM", 4, ""), ("GRU", 3, ""), ("GRU", 3, ", linear_before_reset = 1")]
    ),
]


@pytest.mark.parametrize("model", WRITTEN_BY_TRACT, ids=lambda model: model.graph[0].op_type)
def test_what_tract_writes_from_onnx(model, tmp_path):
    ir.save(model, tmp_path / "model.onnx")
    tract.nnef().write_model_to_tar(tract.onnx().load(tmp_path / "model.onnx").into_model(), tmp_path / "model.tar")
    (source,) = model.graph.inputs
    x = noise(*source.shape)
    x = x if source.dtype == ir.DataType.FLOAT else (x * 30 + 120).astype(np.uint8)
    assert_same(ours(tmp_path / "model.tar", x), run_onnx(model, [x]))


@pytest.mark.parametrize(
    "line, expected",
    [
        (quant_line("q", 0.25, 2, bits=4), np.clip(np.floor(X / 0.25 + 0.5), -2, 13) * 0.25),
        ('"q": linear_quantize(min = -1.0, max = 1.0, bits = 8);', np.round((X.clip(-1, 1) + 1) * 127.5) / 127.5 - 1),
        (quant_line("q", [[0.5, 1.0, 2.0, 4.0]], signed=True), None),
    ],
)
def test_other_quantisations(line, expected, tmp_path):
    steps = np.float32([0.5, 1, 2, 4]).reshape(1, 4, 1, 1)
    as_folder(document("q = copy(x); y = add(q, 0.0);") | {"graph.quant": line}, tmp_path)
    assert_same(ours(tmp_path), [np.float32(np.round(X / steps) * steps if expected is None else expected)])
