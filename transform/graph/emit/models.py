"""Emit one model into a folder, and check or save what was written."""

import filecmp
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from transform.common.collector import collector_paused
from transform.common.errors import MindportError
from transform.common.safetensors_files import LazyTensor, write_safetensors
from transform.common.writing import move_into, staging
from transform.graph.emit import names
from transform.graph.emit.caffe_files import prototxt, write_caffemodel
from transform.graph.emit.carrying import carried
from transform.graph.emit.checking import Difference
from transform.graph.emit.module import Choices, Program, write_module
from transform.graph.emit.rules import target_named
from transform.graph.emit.training import Weight
from transform.graph.emit.trials import Trial
from transform.graph.io.reading import clear_errors, model_name, read_model
from transform.graph.passes import dequantising
from transform.graph.passes.flow import Value
from transform.graph.passes.inputs import Sizes, set_inputs
from transform.harness.worker import Worker

_SAVED_AS = {"mindspore": (".ckpt", ".mindir"), "torch": (".pt2",), "keras": (".keras",), "caffe": ()}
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
    #: One for the gradients by the "inputs", and one for those by the "weights", where they were checked.
    gradients: list[Difference] = field(default_factory=list)
    #: What is trainable, frozen and inlined.
    weights: list[Weight] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        is_same = all(one.same for one in (*self.differences, *self.gradients))
        return 2 if self.problems else int(bool(self.gaps) or not is_same)


def emitted_name(model: Path | str) -> str:
    return names.module_name(model_name(model))


@collector_paused()
def emit_model(
    model: Path | str,
    output: Path | str,
    target: str = "mindspore",
    *,
    force: bool = False,
    verify: bool = False,
    save: bool = False,
    sizes: Sizes | None = None,
    seed: int = 0,
    inputs: Mapping[str, Any] | None = None,
    shapes: Sizes | None = None,
    values: Mapping[str, Any] | None = None,
    dequantize: bool = False,
    train: Sequence[str] = (),
    freeze: Sequence[str] = (),
    ties: bool = True,
    weights: Path | str | None = None,
) -> Emission:
    """Write NAME.py and its weights into the folder `output`. Files with other content are only replaced by `force`.

    `shapes` and `values` change the model's inputs. `verify` and `save` run the class: on `inputs`, and on seeded
    arrays of the `sizes` for the rest. Raises MindportError for a model that cannot be read, and writes nothing then.
    """
    path, folder, name, chosen = Path(model), Path(output), emitted_name(model), target_named(target)
    if weights and (verify or target not in ("mindspore", "torch")):
        raise MindportError("--weights is for mindspore and torch, and --verify needs the model's own")
    train, freeze = ([each] if isinstance(each, str) else each for each in (train, freeze))
    choices, loaded = Choices(train, freeze, ties, opens_batch=not shapes, is_dequantised=dequantize), read_model(path)
    # Copying the graph takes a tenth of the time, so a file is read again if it is only needed to explain an error.
    is_kept = verify or save or not path.is_file()
    try:
        with clear_errors(loaded if is_kept else path):
            set_inputs(loaded, shapes, values)
            loaded = dequantising.dequantize(loaded) if dequantize else loaded
            program = write_module(loaded.clone() if is_kept else loaded, name, chosen, choices)
        tensors = carried(program.held, Path(weights)) if weights else program.weights
        with staging(folder) as scratch:
            files = _place(_write(program, tensors, target, scratch / f"{name}.py"), folder, force)
            emission = Emission(
                files, program.class_name, dict(program.gaps), weights=program.roles, notes=program.notes
            )
            if (verify or save) and not program.gaps:
                with Worker("transform.graph.emit.running", _TIMEOUT_SECONDS) as worker:
                    trial = Trial(worker, loaded, program, target, files[0].absolute(), sizes or {}, seed, inputs or {})
                    if verify:
                        is_as_read = path.is_file() and path.suffix == ".onnx" and not (shapes or values or dequantize)
                        _verify(trial, emission, path if is_as_read else None, scratch)
                    for ending in _SAVED_AS[target] if save else ():
                        _save(trial, emission, scratch / f"{name}{ending}", force)
    except OSError as error:
        raise MindportError(f"{error.filename or folder}: {error.strerror or error}") from error
    except MindportError as error:
        raise MindportError(f"{path}: {error}") from error
    return emission


def _verify(trial: Trial, emission: Emission, path: Path | None, scratch: Path) -> None:
    try:
        reference = trial.reference(path, scratch)
        emission.differences = trial.outputs(reference)
        if all(one.same for one in emission.differences):
            emission.gradients = trial.gradients(reference)
    except MindportError as error:
        emission.problems.append(f"it could not be verified: {error}")


def _save(trial: Trial, emission: Emission, saved: Path, force: bool) -> None:
    try:
        emission.notes += trial.save(saved.absolute())
        emission.files += _place([saved], emission.files[0].parent, force)
    except MindportError as error:
        emission.problems.append(f"{saved.name} could not be saved: {error}")


def _write(program: Program, weights: dict[str, Value], target: str, module: Path) -> list[Path]:
    size = sum((weight.count or 0) * np.dtype(weight.dtype).itemsize for weight in weights.values())
    if size > shutil.disk_usage(module.parent).free:
        raise MindportError(f"its weights take {size / 1e9:.1f} GB, which is more than the disk has free")
    module.write_bytes(program.code.encode())
    if target != "caffe":
        tensors = {key: LazyTensor(x.dtype or "", x.shape or (), x.load or list) for key, x in weights.items()}
        with module.with_suffix(".safetensors").open("wb") as file:
            write_safetensors(file, tensors)
        return [module, module.with_suffix(".safetensors")]
    write_caffemodel(module.with_suffix(".caffemodel"), weights)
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
