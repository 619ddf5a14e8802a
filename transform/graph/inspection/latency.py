"""How long one run takes on this machine, with onnxruntime."""

import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.inspection.figures import TensorInfo
from transform.graph.io.export import export_model

_MIN_RUNS, _MAX_RUNS, _SECONDS = 3, 200, 0.5


def measure_latency(model: ir.Model, inputs: Sequence[TensorInfo]) -> float:
    """The median milliseconds on one thread, after a run to warm up. Floats are random, and other inputs are zeros."""
    try:
        import onnxruntime
    except ImportError:
        raise MindportError("measuring latency needs onnxruntime: pip install onnxruntime") from None
    if vague := [each.name for each in inputs if each.nbytes is None]:
        raise MindportError(f"measuring latency needs the size of the input {vague[0]!r}: give --shape")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    random, times = np.random.default_rng(0), list[float]()
    with tempfile.TemporaryDirectory(prefix="mindport-") as folder:
        export_model(model, Path(folder, "model.onnx"))
        try:
            feeds = {each.name: np.asarray(random.random(each.shape)).astype(each.dtype) for each in inputs}
            session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options, ["CPUExecutionProvider"])
            session.run(None, feeds)
            while len(times) < _MIN_RUNS or (len(times) < _MAX_RUNS and sum(times) < _SECONDS):
                start = time.perf_counter()
                session.run(None, feeds)
                times.append(time.perf_counter() - start)
        except Exception as error:  # Its errors share no base class.
            raise MindportError(f"onnxruntime cannot run the model: {str(error)[:300]}") from error
    return round(1000 * statistics.median(times), 4)
