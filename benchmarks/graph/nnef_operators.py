"""Exports ONNX's conformance cases to NNEF, runs them in tract, reads them back, and checks both results.

    python -m benchmarks.graph.nnef_operators [--standard] [WORD]

A case's first input stays an input. The others become constants, as weights and settings are in real models.
"""

import multiprocessing
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import nnef
import numpy as np
import onnx
import onnx_ir as ir
from onnx.backend.test.loader import load_model_tests

from benchmarks.graph.oracles import assert_same, run_onnx, run_tract
from transform.common.errors import MindportError
from transform.graph.io.export import export_model
from transform.graph.io.reading import read_model

RANDOM = ("bernoulli", "training_dropout", "random")


def cases(word):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = load_model_tests(kind="node")
    for case in found:
        if word in case.name and not any(each in case.name for each in ("_expanded", *RANDOM)):
            arrays = [[np.asarray(x) if isinstance(x, np.generic) else x for x in side] for side in case.data_sets[0]]
            inputs, outputs = arrays
            if inputs and all(isinstance(x, np.ndarray) and x.dtype.kind in "fiub" for x in inputs + outputs):
                model = onnx.ModelProto.FromString(case.model.SerializeToString())
                for value, array in zip(model.graph.input[1:], inputs[1:], strict=True):
                    model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
                del model.graph.input[1:]
                yield case.name, ir.from_proto(model), inputs[:1], outputs


def outcome(run, expected):
    try:
        found = run()
    except Exception as error:
        return "fails", str(error)[:1000]
    try:
        assert_same(found, expected, 1e-3)
    except AssertionError as error:
        return "differs", str(error)
    return "matches", ""


def outcome_apart(run, expected):
    """In a process of its own, because tract aborts on some models."""
    reading, writing = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=lambda: writing.send(outcome(run, expected)))
    child.start()
    child.join()
    return reading.recv() if reading.poll() else ("fails", "it aborted")


def verdicts(model, inputs, expected, path, standard):
    try:
        export_model(model, path, standard=standard)
    except MindportError as error:
        return {"export": ("refuses", str(error).splitlines()[-1])}
    found = {"read back": outcome(lambda: run_onnx(read_model(path), inputs), expected)}
    if standard:
        found["Khronos's parser"] = outcome(lambda: nnef.infer_shapes(nnef.load_graph(str(path))) or [], [])
    else:
        found["tract"] = outcome_apart(lambda: run_tract(path, inputs), expected)
    return found


def main(arguments):
    counts = Counter()
    for name, *case in cases("".join(each for each in arguments if each != "--standard")):
        with tempfile.TemporaryDirectory() as folder:
            for judge, (kind, detail) in verdicts(*case, Path(folder, "m.nnef"), "--standard" in arguments).items():
                counts[f"{judge} {kind}"] += 1
                if kind != "matches":
                    print(f"{name}: {judge} {kind}: {' '.join(detail.split())[:240]}", flush=True)
    print(", ".join(f"{kind}: {count}" for kind, count in sorted(counts.items())))


if __name__ == "__main__":
    main(sys.argv[1:])
