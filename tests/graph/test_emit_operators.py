"""Operators and control flow: ONNX's own cases, and seeded random ones against onnxruntime."""

import importlib
import pkgutil
import random

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx import helper
from onnx.backend.test.case import node as node_cases

from benchmarks.graph.onnx_conformance import run_case, usual_cases
from tests.helpers.emitting import FRAMEWORKS, assert_matches, assert_passes_ruff, normal, parsed_model, saved_model
from transform.graph.emit.models import emit_model
from transform.graph.passes.repeats import Item, find_repeats

ALL = (*FRAMEWORKS, "keras")
KNOWN_FAILURES = {"mindspore": {"test_gridsample_bicubic_align_corners_0_additional_1": "gap"}, "torch": {}}
quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def test_a_slice_of_the_conformance_cases(tmp_path):
    # Building all cases takes long. Importing a module builds those of one operator.
    chance, names = random.Random(0), sorted(module.name for module in pkgutil.iter_modules(node_cases.__path__))
    for name in chance.sample(names, 60):
        importlib.import_module(f"{node_cases.__name__}.{name}")
    cases = chance.sample(usual_cases(node_cases._NodeTestCases), 90)
    for target in FRAMEWORKS:
        verdicts = {case.name: run_case(case, target, tmp_path, constants=at % 2) for at, case in enumerate(cases)}
        failures = {name: verdict for name, (verdict, _) in verdicts.items() if verdict != "pass"}
        assert failures == KNOWN_FAILURES[target], {name: verdicts[name] for name in failures}
        assert_passes_ruff(tmp_path)


def one_node(folder, kind, shape, weights, opset=19, **attributes):
    node = helper.make_node(kind, ["x", *weights], ["y"], **attributes)
    x, y = (helper.make_tensor_value_info(name, 1, size) for name, size in (("x", shape), ("y", None)))
    tensors = [onnx.numpy_helper.from_array(array, name) for name, array in weights.items() if name]
    graph = helper.make_graph([node], "one", [x], [y], tensors)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9), folder / "one.onnx"
    )
    return folder / "one.onnx"


def windows(data, dilated):
    rank = data.draw(st.sampled_from([1, 2, 2, 3]))

    def sizes(low, high):
        return data.draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))

    kernel, found = sizes(1, 3), {"strides": sizes(1, 3)}
    if (padding := data.draw(st.sampled_from(["even", "even", "uneven", "SAME_UPPER", "SAME_LOWER"]))).isupper():
        found["auto_pad"] = padding
    else:
        before = sizes(0, 2)
        amounts = before + (before if padding == "even" else sizes(0, 2))
        found["pads"] = [min(amount, width - 1) for amount, width in zip(amounts, kernel * 2, strict=True)]
        found["dilations"] = sizes(1, 2) if dilated else [1] * rank
    return kernel, sizes(5, 8), found


@quick
@given(st.data(), st.sampled_from(["Conv", "ConvTranspose"]), st.sampled_from([1, 2, 4]), st.booleans(), st.booleans())
def test_convolutions(tmp_path_factory, data, kind, group, has_bias, is_open):
    kernel, size, attributes = windows(data, dilated=True)
    weights = {"w": normal(4, 4 // group, *kernel), **({"b": normal(4)} if has_bias else {})}
    if kind == "ConvTranspose":
        assume("pads" in attributes)
        attributes["output_padding"] = [data.draw(st.integers(0, step - 1)) for step in attributes["strides"]]
    shape = [2, 4, *([None] * len(size) if is_open else size)]
    path = one_node(tmp_path_factory.mktemp("conv"), kind, shape, weights, group=group, **attributes)
    for target in ALL:
        if target != "keras" or not emit_model(path, path.parent, target).gaps:
            assert_matches(path, target, [normal(2, 4, *size)])


@quick
@given(st.data(), st.sampled_from(["MaxPool", "AveragePool"]), st.booleans(), st.booleans())
def test_pooling(tmp_path_factory, data, kind, ceil_mode, counts_padding):
    kernel, size, attributes = windows(data, dilated=kind == "MaxPool")
    assume("pads" in attributes or all(k >= s for k, s in zip(kernel, attributes["strides"], strict=True)))
    attributes |= {"ceil_mode": ceil_mode and "pads" in attributes, "kernel_shape": kernel}
    attributes |= {"count_include_pad": counts_padding} if kind == "AveragePool" else {}
    path = one_node(tmp_path_factory.mktemp("pool"), kind, [1, 2, *size], {}, **attributes)
    for target in (*ALL, "caffe"):
        if target != "caffe" or not emit_model(path, path.parent, target).gaps:
            assert_matches(path, target, [normal(1, 2, *size) - 1])


@quick
@given(
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]),
    st.sampled_from(["floor", "round_prefer_floor"]),
    st.tuples(st.sampled_from([2, 3, 8, 12]), st.sampled_from([3, 7, 10])),
)
def test_resizing(tmp_path_factory, mode, coordinates, rounding, size):
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    weights = {"": None, "scales": np.zeros(0, np.float32), "sizes": np.array([1, 2, *size])}
    path = one_node(tmp_path_factory.mktemp("resize"), "Resize", [1, 2, 4, 5], weights, **attributes)
    for target in ALL:
        assert_matches(path, target, [normal(1, 2, 4, 5)])


bounds = st.sampled_from([-(2**63) + 1, -9, -5, -2, -1, 0, 1, 3, 5, 9, 2**31 - 1])


@quick
@given(bounds, bounds, st.sampled_from([-2, -1, 1, 2]), st.sampled_from([0, 1, -1]))
def test_slices(tmp_path_factory, start, end, step, axis):
    assume(step > 0 or end < 2**31 - 1)  # onnxruntime reads that as "to the start", against the standard
    weights = {name: np.array([n]) for name, n in {"start": start, "end": end, "axis": axis, "step": step}.items()}
    path = one_node(tmp_path_factory.mktemp("slice"), "Slice", [5, 5, 5], weights)
    for target in FRAMEWORKS:
        assert_matches(path, target, [normal(5, 5, 5)])


_links = st.tuples(
    st.sampled_from(["Add", "Mul", "Sub", "MatMul", "Tanh", "LeakyRelu"]), st.integers(1, 7), st.integers(1, 7)
)


@quick
@given(
    st.lists(_links, min_size=3, max_size=7), st.integers(2, 5), st.sets(st.integers(0, 40), max_size=2), st.randoms()
)
def test_repeats_with_any_wiring_keep_the_result(tmp_path_factory, block, copies, taps, chance):
    """Copies read across each other's borders, differ in a setting, are sometimes rewired, and have extra outputs."""
    names, lines, weights = ["x"], [], {}
    for kind, first, second in block * copies:
        first = chance.randint(1, 3) if chance.random() < 0.05 else first
        other, new = names[-min(second, len(names))], f"v{len(names)}"
        if kind == "MatMul":
            weights[other := f"w{len(names)}"] = normal(3, 3, seed=len(names)) / 2
        operands = [
            names[-1] if first > 3 else names[-min(first, len(names))],
            *[other] * (kind not in ("Tanh", "LeakyRelu")),
        ]
        setting = f"<alpha = {chance.choice([0.1, 0.3])}>" if kind == "LeakyRelu" else ""
        lines.append(f"{new} = {kind} {setting} ({', '.join(operands)})")
        names.append(new)
    outputs = ", ".join(
        f"float[2, 3] {name}"
        for name in dict.fromkeys([names[-1], *(names[1:][tap % len(lines)] for tap in sorted(taps))])
    )
    path = saved_model(
        tmp_path_factory.mktemp("wired"), f"g (float[2, 3] x) => ({outputs}) {{ {' '.join(lines)} }}", weights
    )
    assert_matches(path, "torch", [np.tanh(normal(2, 3)) / 2])


@given(st.lists(st.integers(0, 2), min_size=3, max_size=6), st.integers(1, 9), st.lists(st.integers(0, 3), max_size=9))
@settings(quick, max_examples=100)
def test_repeats_are_alike_and_apart(unit, copies, rest):
    keys = [*rest, *unit * copies, *rest]
    items = [Item(key, [at - 1], [at], has_weights=True) for at, key in enumerate(keys)]
    repeats = find_repeats(items, [len(keys) - 1])
    covered = [at for repeat in repeats for start in repeat.starts for at in range(start, start + repeat.length)]
    assert len(covered) == len(set(covered))
    assert all(len({tuple(keys[start : start + repeat.length]) for start in repeat.starts}) == 1 for repeat in repeats)
    assert repeats or copies < 5 or len(set(unit)) < 3


CONTROL = """
g (float[N, 3] x, int64 turns) => (float[N, 3] state, float[T, N, 3] seen, float[N, 3] sums) {
    total = ReduceSum <keepdims = 0> (x)
    zero = Constant <value = float {0}> ()
    positive = Greater (total, zero)
    start = If (positive) <
        then_branch = a () => (float[N, 3] p) { m = MatMul (x, w) p = Relu (m) },
        else_branch = b () => (float[N, 3] q) { q = local.Scaled <by = 0.5> (x) }
    >
    going = Constant <value = bool {1}> ()
    state, seen = Loop (turns, going, start) <body = c (int64 i, bool on, float[N, 3] s)
        => (bool still, float[N, 3] t, float[N, 3] u) {
        step = Cast <to = 1> (i)
        u = Add (s, step)
        t = Add (u, x)
        largest = ReduceMax <keepdims = 0> (t)
        limit = Constant <value = float {9}> ()
        still = Less (largest, limit)
    }>
    last, sums = Scan (bias, x) <num_scan_inputs = 1, scan_input_directions = [1],
        body = d (float[3] acc, float[3] row) => (float[3] next, float[3] out) {
        next = Add (acc, row)
        out = Identity (next)
    }>
}
<domain: "local", opset_import: ["": 18]>
Scaled <by> (v) => (r) { k = Constant <value_float: float = @by> () r = Mul (v, k) }
"""


@pytest.mark.parametrize("target", ALL)
def test_branches_loops_scans_and_functions(target, tmp_path):
    path = saved_model(tmp_path, CONTROL, {"w": normal(3, 3), "bias": normal(3)})
    x = np.abs(normal(2, 3))
    code, _ = assert_matches(path, target, [x, np.array(2)], [-x[:1], np.array(3)], [x, np.array(50)])
    assert "break" in code
    assert_passes_ruff(tmp_path)


def test_a_fully_masked_row_leaves_the_others_alone(tmp_path):
    text = """g (float[4, 3] x, float[4, 3] mask) => (float[4, 3] y) {
        masked = Add (x, mask)  weights = Softmax (masked)  zero = Constant <value = float {0}> ()
        is_open = Equal (mask, zero)  y = Where (is_open, weights, zero)
    }"""
    mask = np.zeros((4, 3), np.float32)
    mask[1] = -np.inf
    assert_matches(saved_model(tmp_path, text), "mindspore", [normal(4, 3), mask])


@pytest.mark.parametrize(
    ("change", "fuses"),
    [({}, True), ({"two": np.float32(4)}, False), ({"axes": np.array([1])}, False), ({"gain": normal(4, 4)}, False)],
)
def test_only_a_true_layer_norm_becomes_a_layer(change, fuses, tmp_path):
    text = """g (float[2, 4, 4] x) => (float[2, 4, 4] y) {
        mean = ReduceMean (x, axes)  d = Sub (x, mean)  p = Pow (d, two)  v = ReduceMean (p, axes)
        e = Add (v, eps)  s = Sqrt (e)  n = Div (d, s)  m = Mul (n, gain)  y = Add (m, bias)
    }"""
    weights = {
        "axes": np.array([2]),
        "two": np.float32(2),
        "eps": np.float32(1e-5),
        "gain": normal(4),
        "bias": normal(4, seed=1),
    }
    code, _ = assert_matches(saved_model(tmp_path, text, weights | change), "torch", [normal(2, 4, 4)])
    assert ("nn.LayerNorm(" in code) == fuses


def test_old_opsets_keep_their_meaning(tmp_path):
    model = parsed_model(
        """g (float[1, 2, 3, 3] x) => (float[1, 2, 6, 6] y, float[2, 4, 4] z) {
            up = Upsample <scales = [1.0, 1.0, 2.0, 2.0]> (x)  y = Softmax <axis = 1> (up)
            part = Slice <starts = [1], ends = [3], axes = [2]> (x)  low = Clip <min = -0.5> (part)
            wide = Pad <pads = [0, 0, 1, 1, 0, 0, 1, 0], value = 2.0> (low)  z = Squeeze <axes = [0]> (wide)
        }""",
        opset=7,
    )
    onnx.save(model, tmp_path / "old.onnx")
    for target in ALL:
        assert_matches(tmp_path / "old.onnx", target, [normal(1, 2, 3, 3)])
