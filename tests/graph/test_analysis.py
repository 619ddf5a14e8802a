"""The one engine that infers shapes and folds constants, against ONNX's reference."""

import numpy as np
import onnx_ir as ir
import pytest
import sympy
from onnx.reference import ReferenceEvaluator

from benchmarks.graph.oracles import assert_same, run_onnx, run_tract
from tests.helpers.emitting import assert_matches, normal, parsed_model, saved_model
from tests.helpers.random_graphs import KINDS, RandomGraph
from transform.graph.analysis.facts import Facts
from transform.graph.io.export import export_model
from transform.graph.io.reading import read_model


def assert_facts_hold(graph, exact):
    """Each symbol stands for one size, and every dimension and every known item is what a run gives."""
    model = ir.from_proto(graph.model())
    facts, sizes = Facts.of(model, exact=exact), {}
    for value in (model.graph.inputs[0], *(node.outputs[0] for node in model.graph)):
        actual, dims, items = graph.arrays[value.name], facts.dims(value), facts.known(value)
        assert value.dtype.numpy() == actual.dtype
        for dim, size in zip(dims or (), actual.shape if dims is not None else (), strict=True):
            if isinstance(dim, sympy.Symbol):
                sizes.setdefault(dim, size)
            assert sympy.sympify(dim).subs(sizes) == size, value
        if items is not None and items.dtype == object:
            found = [sympy.sympify(item).subs(sizes).replace(sympy.Function("truncated", integer=True), _truncated)
                     for item in items.flat]  # fmt: skip
            items = np.array(found, float).reshape(items.shape)
        if items is not None:
            np.testing.assert_allclose(items, actual, rtol=1e-5, atol=1e-6, err_msg=str(value))
    return facts, model


def _truncated(a, b):
    return sympy.Integer(int(a / b))


@pytest.mark.parametrize("seed", range(3))
def test_what_is_inferred_and_folded_is_what_runs(seed):
    for case in range(40 * seed, 40 * seed + 40):
        shape = [(2, 3, 5), (1, 4, 6), (3, 2, 4, 5)][case % 3]
        open_dims = ["n", *shape[1:-1], "t"]
        assert_facts_hold(RandomGraph(case, open_dims, shape), exact=True)
        # Formulas of the inputs take a computed bound to lie within its axis.
        certain = [kind for kind in KINDS if kind not in ("cut_by_size", "count")]
        assert_facts_hold(RandomGraph(case, open_dims, shape, kinds=certain), exact=False)


def test_at_fixed_sizes_all_is_known_and_agrees_with_the_reference():
    # The reference slices backwards as Python does, and pools with another rounding.
    kinds = [kind for kind in KINDS if kind not in ("cut", "pool")]
    for case in range(40):
        graph = RandomGraph(case, [2, 3, 5], (2, 3, 5), kinds=kinds)
        proto = graph.model()
        expected = ReferenceEvaluator(proto).run(None, {"x": graph.arrays["x"]}, intermediate=True)
        model = ir.from_proto(proto)
        model.graph.inputs[0].const_value = ir.tensor(graph.arrays["x"])
        facts = Facts.of(model, exact=bool(case % 2))
        for node in model.graph:
            found, wanted = facts.constant(node.outputs[0]), expected[node.outputs[0].name]
            assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6)


def test_emitted_arithmetic_on_sizes_holds_at_other_sizes(tmp_path):
    compared = 0
    for case in range(40):
        graph = RandomGraph(case, ["n", 3, "t"], (2, 3, 5))
        (tmp_path / "net.onnx").write_bytes(graph.model().SerializeToString())
        inputs = [[graph.arrays["x"]]]
        for x in (normal(1, 3, 8), normal(4, 3, 2)):
            try:
                inputs += [[x]] * bool(run_onnx(graph.model(), [x])[0].size)
            except Exception:  # Not every graph takes every size.
                continue
        assert_matches(tmp_path / "net.onnx", "torch", *inputs)
        compared += len(inputs) - 1
    assert compared > 30


@pytest.mark.parametrize(("start", "end", "step"), [(-9, -100, -1), (-6, -100, -2), (9, -100, -1), (-9, 2, 1)])
def test_a_slice_that_starts_outside_its_axis(start, end, step, tmp_path):
    text = "g (float[1] x) => (float[?] y) { part = Slice (data, start, end, axis, step)  y = Add (x, part) }"
    bounds = {"start": start, "end": end, "axis": 0, "step": step}
    weights = {"data": np.float32([1, 2, 3, 4, 5])} | {name: np.array([n]) for name, n in bounds.items()}
    path = saved_model(tmp_path, text, weights)
    assert_matches(path, "torch", [normal(1)])
    export_model(read_model(path), tmp_path / "net.nnef")
    assert_same(run_tract(tmp_path / "net.nnef", [normal(1)]), run_onnx(parsed_model(text, weights), [normal(1)]))


def test_a_branch_on_a_size_that_a_loop_changes_is_not_folded(tmp_path):
    text = """g (float[1] x, int64 turns) => (float[?] y) {
        y = Loop (turns, , x) <body = b (int64 i, bool on, float[?] s) => (bool still, float[?] t) {
            still = Identity (on)  size = Size (s)  one = Constant <value_int = 1> ()  is_first = Equal (size, one)
            more = If (is_first) <then_branch = p () => (float[?] a) { a = Neg (s) },
                                  else_branch = q () => (float[?] c) { c = Exp (s) }>
            t = Concat <axis = 0> (s, more)
        }>
    }"""
    assert_matches(saved_model(tmp_path, text), "torch", [normal(1), np.array(3)])
