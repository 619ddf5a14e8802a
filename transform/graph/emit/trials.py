"""Run an emitted class in a worker: against onnxruntime, and to save it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.analysis.facts import data_inputs
from transform.graph.emit.checking import Difference, compare, seeded_inputs
from transform.graph.emit.module import Program
from transform.graph.emit.running import Reference
from transform.graph.io.export import export_model
from transform.graph.passes.dequantising import rounding_nodes
from transform.graph.passes.flow import Array
from transform.graph.passes.inputs import Sizes, is_fixed, size_names
from transform.harness.worker import Worker, WorkerError

_RANDOM = frozenset({"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli"})
_COMPILED = (".mindir", ".pt2")


@dataclass
class Trial:
    worker: Worker
    model: ir.Model
    program: Program
    target: str
    module: Path
    sizes: Sizes
    seed: int
    given: Mapping[str, Any]

    @cached_property
    def _opened(self) -> ir.Model:
        """The model with the inputs that the class takes."""
        model = self.model.clone()
        for value in data_inputs(model.graph):
            if (axis := self.program.batch_axes.get(value.name or "")) is not None:
                value.shape = ir.Shape(["batch" if at == axis else dim for at, dim in enumerate(value.shape or ())])
        return model

    @cached_property
    def _inputs(self) -> dict[str, Array]:
        sizes = {name: size for name, size in self.sizes.items() if name in size_names(self._opened)}
        # An opened batch is tried at another size than the model's.
        batch = max(self.program.old_batch, 1) * (1 if self.target == "caffe" and self.program.old_batch else 2)
        return seeded_inputs(self._opened, sizes, self.seed, self.given, batch)

    @property
    def _shapes(self) -> str:
        return ", ".join(f"{name} {array.shape}" for name, array in self._inputs.items())

    def _has(self, op_types: frozenset[str]) -> bool:
        return any(node.op_type in op_types for node in self.model.graph.all_nodes())

    def _call(self, who: str, function: str, *arguments: object) -> Any:
        try:
            return self.worker.call(function, *arguments)
        except WorkerError as error:
            raise MindportError(f"{who}: {error}") from error

    def _run_class(self) -> Any:
        return self._call(self.target, "run_module", self.module, self.target, list(self._inputs.values()))

    def _compared(self, expected: list[Any], actual: list[Any]) -> list[Difference]:
        rows = zip(self.model.graph.outputs, expected, actual, strict=True)
        return [compare(y.name or "", wanted, found, narrows=self.target == "keras") for y, wanted, found in rows]

    def reference(self, path: Path | None, scratch: Path) -> Reference:
        """`path` is the model's file, if onnxruntime can run that as it is."""
        if path is None:
            export_model(self.model, path := scratch / "reference.onnx")
        return Reference(path.absolute(), list(self._inputs), self.program.batch_axes, self.program.old_batch)

    def outputs(self, reference: Reference) -> list[Difference]:
        try:
            expected = self._call("onnxruntime", "run_reference", reference, list(self._inputs.values()))
        except MindportError as error:
            advice = "If those do not suit the model, give yours with --input, or their sizes with --size"
            cause = str(error).rpartition("Status Message: ")[2]
            raise MindportError(
                f"onnxruntime cannot run the model on {self._shapes}. {advice}. It says: {cause}"
            ) from error
        found = self._compared(expected, self._run_class())
        cause = "the model draws random numbers" * self._has(_RANDOM)
        cause = cause or "in a quantised model, a last digit can tip a rounding" * bool(
            rounding_nodes(self.model.graph)
        )
        return [one if one.same else replace(one, detail=", ".join(filter(None, [one.detail, cause]))) for one in found]

    def gradients(self, reference: Reference) -> list[Difference]:
        if self.target not in ("mindspore", "torch") or rounding_nodes(self.model.graph):
            return []
        arguments = (self.module, self.target, reference, list(self._inputs.values()))
        verdicts = self._call(f"its gradients in {self.target}", "check_gradients", *arguments)
        return [Difference(name, *verdict) for name, verdict in verdicts.items()]

    def save(self, saved: Path) -> list[str]:
        """Gives notes. A model that does not compile at open sizes is saved at those of the inputs."""
        inputs = data_inputs(self._opened.graph)
        axes = [[axis for axis, size in enumerate(value.shape or ()) if not is_fixed(size)] for value in inputs]
        notes, expected = [], None
        try:
            expected = self._run_class() if saved.suffix in _COMPILED else None
        except MindportError as error:
            notes.append(f"{saved.name} was not tried, as the class does not run on {self._shapes}: {error}")
        try:
            self._save(saved, axes, expected)
        except MindportError as error:
            if saved.suffix not in _COMPILED or not any(axes):
                raise
            self._save(saved, [[] for _ in axes], expected)
            notes.append(f"{saved.name} only takes {self._shapes}, which --size can change. At open sizes: {error}")
        return notes

    def _save(self, saved: Path, axes: list[list[int]], expected: list[Any] | None) -> None:
        inputs = list(self._inputs.values())
        self._call(self.target, "save_module", self.module, self.target, inputs, axes, saved)
        if expected is not None:
            actual = self._call(f"{self.target}, on loading it", "run_saved", saved, self.target, inputs)
            wrong = [one for one in self._compared(expected, actual) if not one.same]
            if wrong and not self._has(_RANDOM) and not rounding_nodes(self.model.graph):
                raise MindportError(f"once compiled, it gives another {wrong[0].output!r} than the class")
