"""Run an emitted module, or save it natively. A worker calls these, so that mindport never imports a framework."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from transform.graph.passes.flow import Array
from transform.harness.frameworks import adapter_for
from transform.harness.frameworks.base import Tensors


def import_file(path: Path) -> ModuleType:
    if not importlib.util.find_spec("tensorflow"):
        os.environ.setdefault("KERAS_BACKEND", "torch")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec
    module = importlib.util.module_from_spec(spec)
    # Not through the loader, which would leave a __pycache__ in the user's folder.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _adapter(target: str) -> Tensors:
    adapter: Tensors = adapter_for("numpy" if target == "caffe" else target)
    return adapter


def _as_array(target: str, tensor: Any) -> Any:
    if isinstance(tensor, list | tuple):
        return [_as_array(target, part) for part in tensor]
    return _adapter(target).array(tensor)


def call_network(target: str, network: Any, inputs: Sequence[Array]) -> list[Any]:
    results = network(*map(_adapter(target).tensor, inputs))
    return [_as_array(target, result) for result in (results if isinstance(results, tuple) else [results])]


def run_module(path: Path, target: str, inputs: Sequence[Array]) -> list[Any]:
    return call_network(target, import_file(path).load(), inputs)


def run_onnxruntime(path: Path, inputs: dict[str, Array]) -> list[Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Its fusions approximate, and would blur what the model itself says.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return list(onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run(None, inputs))


def save_module(
    path: Path, target: str, inputs: Sequence[Array], open_axes: Sequence[Sequence[int]], saved: Path
) -> None:
    """`open_axes` has, for each input, the axes whose size the model leaves open."""
    network, framework = import_file(path).load(), importlib.import_module(target)
    tensors = tuple(map(_adapter(target).tensor, inputs))
    if target == "keras":
        network.save(saved)
    elif target == "torch":
        shapes = [dict.fromkeys(axes, framework.export.Dim.AUTO) for axes in open_axes]
        program = framework.export.export(network, tensors, dynamic_shapes=shapes)
        program.example_inputs = None  # They would be pickled.
        framework.export.save(program, saved)
    elif saved.suffix == ".ckpt":
        framework.save_checkpoint(network, str(saved))
    else:
        examples = [
            framework.Tensor(shape=[None if at in axes else size for at, size in enumerate(x.shape)], dtype=x.dtype)
            if axes
            else x
            for x, axes in zip(tensors, open_axes, strict=True)
        ]
        sys.modules[path.stem] = import_file(path)  # The compiler reads a class's source through its module.
        framework.export(sys.modules[path.stem].load(), *examples, file_name=str(saved), file_format="MINDIR")
