"""Reads each NNEF model under a folder, runs it in onnxruntime, and compares with tract on the same inputs.

    python -m benchmarks.graph.nnef_cases TRACT/harness/nnef-test-cases

A model with an io.npz beside it gets those inputs; any other gets seeded random ones.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.graph.oracles import assert_same, run_onnx, run_tract, seeded_inputs
from transform.common.errors import MindportError
from transform.graph.io.reading import read_model


def inputs_for(path, model):
    recorded = (path if path.is_dir() else path.parent) / "io.npz"
    inputs = seeded_inputs(model, size=8)
    if not recorded.exists():
        return inputs
    arrays = np.load(recorded)
    return [
        arrays[each.name].astype(x.dtype) if each.name in arrays else x
        for each, x in zip(model.graph.inputs, inputs, strict=True)
    ]


def verdict(path):
    try:
        model = read_model(path)
    except MindportError as error:
        return "refused", str(error).removeprefix(str(path))
    inputs = inputs_for(path, model)
    try:
        expected = run_tract(path, inputs)
    except Exception as error:
        return "tract fails", str(error)
    try:
        assert_same(run_onnx(model, inputs), expected)
    except Exception as error:
        return "differs", str(error)
    return "matches", ""


def main(folder):
    paths = [path.parent for path in folder.rglob("graph.nnef")] + list(folder.rglob("*.nnef.t*"))
    counts = Counter()
    for path in sorted(paths):
        kind, detail = verdict(path)
        counts[kind] += 1
        if detail:
            print(f"{path.relative_to(folder)}: {kind}: {' '.join(detail.split())[:300]}", flush=True)
    print(f"{len(paths)} models:", ", ".join(f"{count} {kind}" for kind, count in counts.most_common()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
