"""Runs a model in tract and in onnxruntime."""

import shutil
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime
import tract


def load_in_tract(path):
    return tract.nnef().with_onnx().with_tract_transformers().with_tract_extra().load(str(path))


def run_tract(path, inputs):
    model = load_in_tract(path)
    if any(str(fact).split(",")[-1].startswith("q") for fact in (*model.input_facts(), *model.output_facts())):
        model = _with_plain_integers(model, path, inputs)
    return [output.to_numpy() for output in model.into_runnable().run([np.array(each) for each in inputs])]


def _with_plain_integers(model, path, inputs):
    """tract's Python interface has no quantised tensors, so such a model runs as the submodel of one that casts."""
    given, made = (
        [str(fact).split(",")[-1].upper() for fact in facts] for facts in (model.input_facts(), model.output_facts())
    )
    plain = {kind: kind.removeprefix("Q").partition("(")[0].lower() for kind in given + made}
    xs, qs, rs, ys = (", ".join(f"{n}{i}" for i in range(len(given if n in "xq" else made))) for n in "xqry")
    lines = [f"version 1.0; extension tract_registry tract_core; graph outer({xs}) -> ({ys}) {{"]
    for index, (kind, array) in enumerate(zip(given, inputs, strict=True)):
        lines.append(f"x{index} = tract_core_external(shape = {list(array.shape)}, datum_type = '{plain[kind]}');")
        lines.append(f"q{index} = tract_core_cast(x{index}, to = '{kind}');")
    lines.append(f"{rs} = tract_core_submodel([{qs}], label = 'inner');")
    lines += [f"y{index} = tract_core_cast(r{index}, to = '{plain[kind]}');" for index, kind in enumerate(made)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "graph.nnef").write_text("\n".join([*lines, "}"]))
        if Path(path).is_dir():
            with tarfile.open(Path(folder, "inner.nnef.tar"), "w") as tar:
                tar.add(path, ".")
        else:
            shutil.copy(path, Path(folder, "inner.nnef.tar"))
        return load_in_tract(folder)


def run_onnx(model, inputs):
    """`model` is in onnx-ir's form or is a proto, and `inputs` are in the order of the model's inputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    proto = ir.to_proto(model) if isinstance(model, ir.Model) else model
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return session.run(None, {each.name: np.asarray(x) for each, x in zip(session.get_inputs(), inputs, strict=True)})


def seeded_inputs(model, size=5, seed=0):
    """Random inputs for a model in onnx-ir's form, with `size` for each symbolic dimension."""
    random = np.random.default_rng(seed)
    found = []
    for value in model.graph.inputs:
        if value.const_value is None:
            shape = [dim if isinstance(dim, int) else size for dim in value.shape]
            numbers = (
                random.normal(size=shape)
                if value.dtype.is_floating_point()
                else random.integers(0, 100 if value.dtype.itemsize == 1 and value.dtype.is_integer() else 2, shape)
            )
            found.append(np.asarray(numbers).astype(value.dtype.numpy()))
    return found


def assert_same(found, expected, tolerance=1e-4):
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        tolerance = max(tolerance, 4e-3) if theirs.dtype == np.float16 else tolerance
        ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
        size = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * size)
