"""Emit one model into a folder, and check or save what was written."""

import filecmp
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from transform.common.errors import MindportError
from transform.common.safetensors_files import LazyTensor, write_safetensors
from transform.common.writing import move_into, staging
from transform.graph.analysis.facts import data_inputs
from transform.graph.emit import names
from transform.graph.emit.caffe_files import prototxt, write_caffemodel
from transform.graph.emit.checking import Difference, compare, seeded_inputs
from transform.graph.emit.module import Program, write_module
from transform.graph.emit.rules import target_named
from transform.graph.io.reading import model_name, read_model
from transform.harness.worker import Worker, WorkerError

_SAVED_AS = {"mindspore": (".ckpt", ".mindir"), "torch": (".pt2",), "keras": (".keras",), "caffe": ()}
_RANDOM = frozenset({"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli"})
_TIMEOUT_SECONDS = 1800


@dataclass
class Emission:
    #: The Python module comes first.
    files: list[Path]
    class_name: str
    #: How often each operator could not be written. The module marks each place, and raises there.
    gaps: dict[str, int]
    #: One for each output, if the class was run against onnxruntime.
    differences: list[Difference] = field(default_factory=list)
    #: Why checking or saving could not be done. The module and its weights are written all the same.
    problems: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return 2 if self.problems else int(bool(self.gaps) or not all(one.same for one in self.differences))


def emitted_name(model: Path | str) -> str:
    return names.module_name(model_name(model))


def emit_model(
    model: Path | str,
    output: Path | str,
    target: str = "mindspore",
    *,
    force: bool = False,
    verify: bool = False,
    save: bool = False,
    sizes: Mapping[str, int] | None = None,
    seed: int = 0,
) -> Emission:
    """Write NAME.py and its weights into the folder `output`. Files with other content are only replaced by `force`.

    `verify` and `save` run the class, on seeded inputs whose open dimensions are named in `sizes`.
    Raises MindportError for a model that cannot be read, and writes nothing then.
    """
    path, folder, name, chosen = Path(model), Path(output), emitted_name(model), target_named(target)
    loaded = read_model(path)
    try:
        program = write_module(loaded, name, chosen)
        with staging(folder) as scratch:
            files = _write(program, target, scratch / f"{name}.py")
            emission = Emission(_place(files, folder, force), program.class_name, dict(program.gaps))
            if (verify or save) and not program.gaps:
                with Worker("transform.graph.emit.running", _TIMEOUT_SECONDS) as worker:
                    run = _Run(worker, loaded, target, emission, scratch.absolute(), sizes or {}, seed)
                    if verify:
                        run.verify(path)
                    if save:
                        run.save(force)
    except OSError as error:
        raise MindportError(f"{error.filename or folder}: {error.strerror or error}") from error
    except MindportError as error:
        raise MindportError(f"{path}: {error}") from error
    return emission


def _write(program: Program, target: str, module: Path) -> list[Path]:
    size = sum((weight.count or 0) * np.dtype(weight.dtype).itemsize for weight in program.weights.values())
    if size > shutil.disk_usage(module.parent).free:
        raise MindportError(f"its weights take {size / 1e9:.1f} GB, which is more than the disk has free")
    module.write_bytes(program.code.encode())
    if target != "caffe":
        tensors = {key: LazyTensor(x.dtype or "", x.shape or (), x.load or list) for key, x in program.weights.items()}
        with module.with_suffix(".safetensors").open("wb") as file:
            write_safetensors(file, tensors)
        return [module, module.with_suffix(".safetensors")]
    write_caffemodel(module.with_suffix(".caffemodel"), program.weights)
    if program.gaps:
        return [module, module.with_suffix(".caffemodel")]
    module.with_suffix(".prototxt").write_bytes(prototxt(program).encode())
    return [module, module.with_suffix(".caffemodel"), module.with_suffix(".prototxt")]


def _place(files: list[Path], folder: Path, force: bool) -> list[Path]:
    """Move the files in, unless that would lose someone's edits or training."""
    places = [folder / file.name for file in files]
    for file, place in zip(files, places, strict=True):
        if place.is_dir() or (place.exists() and not force and not filecmp.cmp(file, place, shallow=False)):
            raise MindportError(f"{place} is there already, with other content: pass --force, or choose another folder")
    move_into(folder, files)
    return places


@dataclass
class _Run:
    worker: Worker
    model: ir.Model
    target: str
    emission: Emission
    scratch: Path
    sizes: Mapping[str, int]
    seed: int

    def _call(self, who: str, function: str, *arguments: object) -> Any:
        try:
            return self.worker.call(function, *arguments)
        except WorkerError as error:
            raise MindportError(f"{who}: {error}") from error

    def verify(self, path: Path) -> None:
        try:
            inputs = seeded_inputs(self.model, self.sizes, self.seed)
            if not path.is_file() or path.suffix != ".onnx":
                ir.save(self.model, path := self.scratch / "model.onnx", external_data="model.data")
            expected = self._call("onnxruntime", "run_onnxruntime", path.absolute(), inputs)
            module = self.emission.files[0].absolute()
            actual = self._call(self.target, "run_module", module, self.target, list(inputs.values()))
        except MindportError as error:
            self.emission.problems.append(f"it could not be verified: {error}")
            return
        is_random = any(node.op_type in _RANDOM for node in self.model.graph.all_nodes())
        for output, wanted, found in zip(self.model.graph.outputs, expected, actual, strict=True):
            one = compare(output.name or "", wanted, found, narrows=self.target == "keras")
            detail = ", ".join(filter(None, [one.detail, "the model draws random numbers" * is_random]))
            self.emission.differences.append(Difference(one.output, one.same, one.relative_error, detail))

    def save(self, force: bool) -> None:
        module = self.emission.files[0]
        axes = [
            [axis for axis, size in enumerate(value.shape or ()) if not isinstance(size, int)]
            for value in data_inputs(self.model.graph)
        ]
        for ending in _SAVED_AS[self.target]:
            saved = self.scratch / module.with_suffix(ending).name
            try:
                inputs = list(seeded_inputs(self.model, self.sizes, self.seed).values())
                self._call(self.target, "save_module", module.absolute(), self.target, inputs, axes, saved)
                self.emission.files += _place([saved], module.parent, force)
            except MindportError as error:
                self.emission.problems.append(f"{saved.name} could not be saved: {error}")
