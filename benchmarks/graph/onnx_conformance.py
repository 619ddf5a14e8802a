"""Emit ONNX's conformance cases and run them: `python -m benchmarks.graph.onnx_conformance mindspore`.

The cases are those of the standard domain whose inputs and outputs are tensors of the usual types.
"""

import argparse
import os
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

from transform.graph.emit.models import emit_model
from transform.graph.emit.running import call_network, import_file, load_saved, save_module

_USUAL_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13}
_RANDOM = ("bernoulli", "training_dropout")


def conformance_cases():
    with warnings.catch_warnings(action="ignore"):
        return usual_cases(load_model_tests(kind="node"))


def usual_cases(cases):
    return [
        case
        for case in cases
        if all(node.domain in ("", "ai.onnx") for node in case.model.graph.node)
        and all(
            v.type.tensor_type.elem_type in _USUAL_TYPES for v in (*case.model.graph.input, *case.model.graph.output)
        )
    ]


def _array(data):
    return onnx.numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else np.asarray(data)


def with_constants(case):
    """The case's model with all inputs but the first as initializers, as real models have their weights and axes."""
    model, inputs = onnx.ModelProto(), case.data_sets[0][0]
    model.CopyFrom(case.model)
    for value, data in list(zip(model.graph.input, inputs, strict=True))[1:]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(_array(data), value.name))
    return model


def run_case(case, target, folder, constants=False, compiled=False):
    """One of pass, gap, error, random and wrong, with a remark."""
    path = Path(folder) / f"{case.name}.onnx"
    onnx.save(with_constants(case) if constants else case.model, path)
    try:
        emission = emit_model(path, folder, target, force=True)
        if emission.gaps:
            return "gap", ", ".join(emission.gaps)
        network = import_file(emission.files[0]).load()
        if compiled:
            inputs = [_array(data) for data in case.data_sets[0][0][: 1 if constants else None]]
            saved = path.with_suffix(".mindir" if target == "mindspore" else ".pt2").absolute()
            save_module(emission.files[0], target, inputs, [()] * len(inputs), saved)
            network = load_saved(saved, target)
        for inputs, outputs in case.data_sets[: 1 if constants else None]:
            actual = call_network(target, network, [_array(data) for data in inputs[: 1 if constants else None]])
            if remark := _mismatch(actual, [_array(data) for data in outputs], case, target):
                return "random" if any(word in case.name for word in _RANDOM) else "wrong", remark
    except Exception as error:
        return "error", f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"
    return "pass", ""


def _mismatch(actual, expected, case, target):
    if len(actual) != len(expected):
        return f"{len(actual)} outputs"
    for found, wanted in zip(actual, expected, strict=True):
        is_narrowed = target == "keras" and found.dtype.kind == wanted.dtype.kind
        if found.shape != wanted.shape or (found.dtype != wanted.dtype and not is_narrowed):
            return f"{found.dtype}{found.shape} for {wanted.dtype}{wanted.shape}"
        if not np.allclose(found, wanted, case.rtol, case.atol, equal_nan=True):
            return f"off by {np.abs(found.astype(float) - wanted).max():.1e} in {found.dtype}"
    return ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=["mindspore", "torch", "keras"])
    parser.add_argument("--only", nargs="*", default=[""], help="run the cases whose names have one of these")
    parser.add_argument("--constants", action="store_true", help="store all inputs but the first in the model")
    parser.add_argument("--keep", type=Path, help="a folder for the emitted code")
    parser.add_argument("--compiled", action="store_true", help="save each class natively, and run what was saved")
    parser.add_argument("--every", type=int, default=1, help="run every so many cases")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.target == "mindspore":
        os.environ.setdefault("GLOG_v", "4")
        import mindspore as ms

        ms.runtime.launch_blocking()
        ms.runtime.dispatch_threads_num(1)
        ms.device_context.cpu.op_tuning.threads_num(1)
    totals = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for case in conformance_cases()[:: options.every]:
            if any(part in case.name for part in options.only):
                place = options.keep or folder
                verdict, remark = run_case(case, options.target, place, options.constants, options.compiled)
                totals[verdict] += 1
                if verdict != "pass":
                    print(f"{verdict:7}{case.name}: {remark}", flush=True)
    print(f"{totals.total()} cases: {', '.join(f'{count} {verdict}' for verdict, count in totals.most_common())}")


if __name__ == "__main__":
    main()
