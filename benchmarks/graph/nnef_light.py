"""Exports the nine light models to NNEF, and compares every way of running the result with onnxruntime on the original.

    python -m benchmarks.graph.nnef_light [TARGET]

Each figure is the largest error, as a share of the largest output.
"""

import sys
import tempfile
from pathlib import Path

import nnef
import numpy as np

from benchmarks.graph.light_models import NAMES, light_input, save_light_model
from benchmarks.graph.oracles import run_onnx, run_tract
from transform.graph.emit.models import emit_model
from transform.graph.emit.running import run_module
from transform.graph.io.export import export_model
from transform.graph.io.reading import read_model


def errors(name, folder, target):
    model, path, inputs = read_model(save_light_model(name, folder)), folder / f"{name}.nnef", [light_input()]
    (expected,) = run_onnx(model, inputs)
    export_model(model, path)
    nnef.infer_shapes(nnef.load_graph(str(path)))
    emit_model(path, folder / "emitted", target)
    results = {
        "tract": run_tract(path, inputs),
        "read back": run_onnx(read_model(path), inputs),
        f"emitted for {target}": run_module(folder / "emitted" / f"{name}.py", target, inputs),
    }
    return {way: np.abs(found - expected).max() / np.abs(expected).max() for way, (found,) in results.items()}


def main(target="mindspore"):
    for name in NAMES:
        with tempfile.TemporaryDirectory() as folder:
            figures = ", ".join(f"{way} {error:.1e}" for way, error in errors(name, Path(folder), target).items())
        print(f"{name}: Khronos's parser accepts it; {figures}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
