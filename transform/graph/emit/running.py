"""Run an emitted module, or save it natively. A worker calls these, so that mindport never imports a framework."""

import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from transform.graph.emit.gradients import Probe, Verdict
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


@dataclass(frozen=True)
class Reference:
    """A model for onnxruntime. If the class has opened its batch, it runs on `batch` samples at a time."""

    path: Path
    inputs: list[str]
    batch_axes: dict[str, int]
    batch: int

    def runner(self) -> Callable[[Sequence[Array]], list[Any]]:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Its fusions approximate, and would blur what the model itself says.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(self.path, options, providers=["CPUExecutionProvider"])

        def run(inputs: Sequence[Array]) -> list[Any]:
            feeds = dict(zip(self.inputs, inputs, strict=True))
            axes = {name: axis for name, axis in self.batch_axes.items() if name in feeds}
            if not axes:
                return list(session.run(None, feeds))
            results = []
            for start in range(0, max(feeds[name].shape[axis] for name, axis in axes.items()), self.batch):
                samples = np.arange(start, start + self.batch)
                part = {name: feeds[name].take(samples, axis, mode="wrap") for name, axis in axes.items()}
                results.append(session.run(None, feeds | part))
            count = max(feeds[name].shape[axis] for name, axis in axes.items())
            return [
                np.concatenate(parts, axis).take(range(parts[0].shape[axis] * count // self.batch), axis)
                for parts, axis in zip(
                    zip(*results, strict=True), (self.batch_axes[y.name] for y in session.get_outputs()), strict=True
                )
            ]

        return run


def run_reference(reference: Reference, inputs: Sequence[Array]) -> list[Any]:
    return reference.runner()(inputs)


def check_gradients(path: Path, target: str, reference: Reference, inputs: list[Array]) -> dict[str, Verdict]:
    network, run = import_file(path).load(), reference.runner()
    weights = network.trainable_params() if target == "mindspore" else network.parameters()
    probe = Probe(adapter_for(target), network, inputs, run(inputs))
    return probe.verdicts([weight for weight in weights if weight.requires_grad], run)


def save_module(
    path: Path, target: str, inputs: Sequence[Array], open_axes: Sequence[Sequence[int]], saved: Path
) -> None:
    """`open_axes` has, for each input, the axes whose size is to stay open."""
    sys.modules[path.stem] = module = import_file(path)  # MindSpore reads a class's source through its module.
    network, framework = module.load(), importlib.import_module(target)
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
        framework.export(network, *examples, file_name=str(saved), file_format="MINDIR")


def load_saved(saved: Path, target: str) -> Any:
    framework = importlib.import_module(target)
    if target == "torch":
        return framework.export.load(saved).module()
    return framework.nn.GraphCell(framework.load(str(saved)))


def run_saved(saved: Path, target: str, inputs: Sequence[Array]) -> list[Any]:
    return call_network(target, load_saved(saved, target), inputs)
