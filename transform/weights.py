"""Rewrite a checkpoint, one tensor at a time, with the reader and writer that converted code uses."""

import importlib
import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from transform.common.errors import MindportError
from transform.common.paths import RULES
from transform.common.safetensors_files import DTYPES, LazyTensor, write_safetensors
from transform.common.writing import replacing

# The rules are inside the package in a wheel, and beside it in a checkout.
_HELPERS = "transform.rules.support" if RULES.parent == Path(__file__).parent else "rules.support"
_reading = importlib.import_module(f"{_HELPERS}.data.checkpoint_reading")
_writing = importlib.import_module(f"{_HELPERS}.data.checkpoint_writing")


def convert_weights(source: Path, output: Path, keys: Sequence[str] = (), force: bool = False) -> int:
    """Write the checkpoint, or its entry under `keys`, to `output`. Gives the number of tensors."""
    with _reporting(source):
        if output.exists() and output.samefile(source):
            raise MindportError(f"{output} is the input; choose another output")
        if output.exists() and not force:
            raise MindportError(f"{output} exists; pass --force to replace it")
        with source.open("rb") as file:
            contents = _entry(_reading._CheckpointReader().read(file), keys, source)
            with _opened(output) as target:
                if output.suffix == ".safetensors":
                    return _write_safetensors(_state_dict(contents, source), target)
                writer = _writing._CheckpointWriter()
                writer.write_archive(contents, target)
                return len(writer.storages)


@contextmanager
def _opened(output: Path) -> Iterator[IO[bytes]]:
    if output.exists() and not output.is_file():  # a device or a pipe must not be replaced
        with output.open("wb") as file:
            yield file
    else:
        with replacing(Path(os.path.realpath(output)), like=output) as scratch, scratch.open("wb") as file:
            yield file


def state_dict_arrays(source: Path) -> Iterator[tuple[str, Any]]:
    """The model's weights in a checkpoint, which may keep them beside other things, as NumPy arrays."""
    with _reporting(source), source.open("rb") as file:
        contents = _reading._CheckpointReader().read(file)
        entries = [contents, *contents.values()] if isinstance(contents, dict) else []
        found = next(filter(_is_state_dict, entries), None)
        if found is None:
            raise MindportError(f"{source} holds no state_dict; `mindport weights --key` can take out a nested one")
        is_wrapped = all(key.startswith("module.") for key in found)  # by DataParallel
        for key, tensor in found.items():
            array = tensor.read()
            if tensor.dtype == "bfloat16":  # the upper half of a float32
                array = (array.view("uint16").astype("uint32") << 16).view("float32")
            yield key.removeprefix("module.") if is_wrapped else key, array


def _is_state_dict(entry: Any) -> bool:
    is_filled = isinstance(entry, dict) and bool(entry)
    return is_filled and all(type(key) is str and type(value) is _reading._Stored for key, value in entry.items())


@contextmanager
def _reporting(source: Path) -> Iterator[None]:
    try:
        yield
    except RecursionError as error:
        raise MindportError(f"{source} is nested too deeply") from error
    except pickle.PicklingError as error:  # a class in a place where the reader does not look for one
        raise MindportError(f"{source} is unsafe: it holds something that is no tensor or plain container") from error
    except (_reading.CheckpointError, OSError) as error:
        raise MindportError(str(error)) from error


def _entry(contents: Any, keys: Sequence[str], source: Path) -> Any:
    for key in keys:
        entries = {str(name): value for name, value in contents.items()} if isinstance(contents, dict) else {}
        if key not in entries:
            raise MindportError(f"{source} has no entry {key!r}; it has {_listed(list(entries))}")
        contents = entries[key]
    return contents


def _listed(names: list[Any]) -> str:
    return ", ".join(map(repr, names[:8])) + (", ..." if names[8:] else "") or "none"


def _state_dict(contents: Any, source: Path) -> dict[str, Any]:
    if not isinstance(contents, dict):
        raise MindportError(f"safetensors holds only named tensors, and {source} is no dictionary; write a .pt file")
    others = [name for name, value in contents.items() if not (type(name) is str and type(value) is _reading._Stored)]
    if others:
        raise MindportError(
            f"safetensors holds only named tensors, and {source} also has {_listed(others)}; "
            "pick the state_dict with --key, or write a .pt file"
        )
    return contents


def _write_safetensors(tensors: dict[str, Any], file: IO[bytes]) -> int:
    for name, tensor in tensors.items():
        if tensor.dtype not in DTYPES:
            raise MindportError(f"safetensors cannot hold {name}, which is {tensor.dtype}; write a .pt file")
    write_safetensors(file, {name: LazyTensor(one.dtype, one.shape, one.read) for name, one in tensors.items()})
    return len(tensors)
