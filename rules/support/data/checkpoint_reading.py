"""Reads PyTorch's checkpoints and safetensors without running code from them. `mindport weights` uses it too."""

from __future__ import annotations

import argparse
import collections
import functools
import io
import json
import pathlib
import pickle
import zipfile
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from .checkpoint_parts import (
    _CHECKPOINT_FORMAT,
    _STORED_DTYPES,
    CheckpointError,
    _Global,
    _raw_dtype,
    _read_bytes,
    _sparse_call,
    _Stored,
)
from .saved_objects import _Record, _script_declarations


def _plain_numpy_dtype(code: str, *flags: Any) -> Any:
    dtype = np.dtype(code, False, True)
    if dtype.kind not in "biufcSU":
        raise CheckpointError(f"it is unsafe: it holds a NumPy array of {dtype}")
    return dtype


def _plain_globals() -> dict[str, Any]:
    """What any checkpoint may call. NumPy's own constructors would take raw pointers, so they have stand-ins."""
    kinds = (set, frozenset, complex, slice, range, bytes, bytearray, list, tuple, dict, int, float, bool)
    found: dict[str, Any] = {f"builtins.{kind.__name__}": kind for kind in kinds}
    for name in ("OrderedDict", "Counter", "defaultdict", "deque"):
        found[f"collections.{name}"] = getattr(collections, name)
    for module in ("numpy.core.multiarray", "numpy._core.multiarray"):
        found[f"{module}._reconstruct"] = lambda *args: np.empty(0)
        found[f"{module}.scalar"] = lambda dtype, data: np.frombuffer(data, _plain_numpy_dtype(dtype.str))[0]
    return found | {
        "builtins.long": int,
        "builtins.xrange": range,
        "argparse.Namespace": argparse.Namespace,
        "pathlib.PosixPath": pathlib.Path,
        "_codecs.encode": lambda text, encoding: text.encode("latin1"),
        "numpy.dtype": _plain_numpy_dtype,
        "numpy.ndarray": None,
        "torch.Tensor": None,
        "torch.Size": tuple,
        "torch._tensor._rebuild_from_type_v2": lambda rebuild, kind, args, state: rebuild(*args),
        **{f"torch.jit._pickle.build_{kind}list": list for kind in ("int", "double", "bool", "tensor")},
        "torch.jit._pickle.restore_type_tag": lambda value, tag: value,
    }


class _CheckpointUnpickler(pickle._Unpickler):
    def __init__(self, file: IO[bytes], reader: _CheckpointReader, storage: Callable[[str, int], Any]) -> None:
        super().__init__(file, encoding=reader.encoding)
        self.reader, self.storage, self.plain = reader, storage, _plain_globals()
        self.tensors: dict[Any, Any] = {}
        self.vouched: set[int] = set()
        self.dispatch = {**self.dispatch, pickle.BUILD[0]: _CheckpointUnpickler.checked_build}  # type: ignore[misc]

    def find_class(self, module: str, name: str) -> Any:
        path = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if path.startswith("torch._utils._rebuild_tensor"):
            if name == "_rebuild_tensor_v3":
                return self.typed_tensor
            return lambda *args: self.tensor(*args[:4])
        if path.startswith("torch._utils._rebuild_parameter"):
            return lambda data, trained, hooks, state=None: self.reader.parameter(data, trained, state)
        if path == "torch._utils._rebuild_sparse_tensor":
            return self.reader.sparse
        if path == "torch.serialization._get_layout":
            return str
        if module in ("torch", "torch.cuda", "torch.storage") and name.endswith("Storage"):
            return _Global("torch", name)
        if module == "torch" and (name in _STORED_DTYPES or name == "device"):
            return self.reader.constant(name)
        if self.reader.trusted and module.partition(".")[0] not in ("torch", "mindport"):
            return super().find_class(module, name)
        if path in self.plain:
            return self.plain[path]
        if module.partition(".")[0] == "__torch__":
            return self.reader.record(module, name)
        found = self.reader.other(module, name)
        self.vouched.add(id(found))
        return found

    def checked_build(self: Any) -> None:
        """Setting the state of just anything would let a file change classes, or give NumPy raw pointers."""
        target, state = self.stack[-2:]
        if isinstance(target, _Record):
            target.state = self.stack.pop()
        elif self.reader.trusted or id(type(target)) in self.vouched:
            self.load_build()
        elif isinstance(target, np.dtype):
            target.__setstate__(target.newbyteorder(self.stack.pop()[1]).__reduce__()[2])
        elif type(target) is np.ndarray and not target.size:
            self.load_build()
        elif type(target) in (collections.OrderedDict, argparse.Namespace):
            vars(target).update({name: value for name, value in self.stack.pop().items() if not name.startswith("__")})
        else:
            raise CheckpointError(f"it is unsafe: it sets {type(state).__name__} state on a {type(target).__name__}")

    def persistent_load(self, pid: Any) -> Any:
        if pid[0] == "module":  # the legacy format keeps a module's source beside its class
            return pid[1]
        kind, key, _, count, *view = pid[1:]
        dtypes = {"UntypedStorage": "uint8", **{names[0]: dtype for dtype, names in _STORED_DTYPES.items()}}
        if kind.name not in dtypes or any(view):
            raise CheckpointError(f"it holds a kind of {kind.name} that MindSpore has no tensor for")
        dtype = dtypes[kind.name]
        return _Stored(dtype, (count,), self.storage(key, count * _raw_dtype(dtype).itemsize))

    def typed_tensor(self, storage: _Stored, offset: int, shape: Any, strides: Any, *more: Any) -> Any:
        """For the dtypes that have no storage class of their own."""
        dtype = more[2]
        return self.tensor(storage, offset, shape, strides, str(getattr(dtype, "name", dtype)).lower())

    def tensor(self, storage: _Stored, offset: int, shape: Any, strides: Any, dtype: str | None = None) -> Any:
        dtype, shape, strides = dtype or storage.dtype, tuple(shape), tuple(strides)
        if dtype not in _STORED_DTYPES:  # NumPy would take "object" too
            raise CheckpointError(f"it is unsafe: it holds a tensor of {dtype}")
        raw = _raw_dtype(dtype)
        if not all(type(n) is int and n >= 0 for n in (offset, *shape, *strides)) or len(shape) != len(strides):
            raise ValueError("a tensor has no valid shape")
        end = offset + 1 + sum((size - 1) * stride for size, stride in zip(shape, strides))
        if all(shape) and end * raw.itemsize > storage.nbytes:
            raise ValueError("a tensor reaches past its data")

        def read() -> Any:
            if not all(shape):
                return np.empty(shape, raw)
            data = self.reader.fetch(storage.read)
            return np.ndarray(shape, raw, data, offset * raw.itemsize, [step * raw.itemsize for step in strides])

        stored, place = _Stored(dtype, shape, read), (storage.read, dtype, offset, shape, strides)
        if stored.nbytes > max(storage.nbytes, 1 << 32):
            raise ValueError("a tensor repeats its data to more than 4 GB")
        if place not in self.tensors:
            self.tensors[place] = self.reader.tensor(stored)
        return self.tensors[place]


class _CheckpointReader:
    """Gives a checkpoint's contents with `_Stored` for tensors. A subclass can make real ones."""

    def __init__(self, encoding: str = "utf-8") -> None:
        self.encoding, self.trusted = encoding, False
        self.latest: tuple[Any, Any] = (None, None)
        self.has_records = False
        #: Of a TorchScript archive. None for any other file.
        self.declarations: dict[str, dict[str, list[str]]] | None = None
        #: What each record and container has become, by its id. The original is kept so that the id stays its own.
        self.resolved: dict[int, tuple[Any, Any]] = {}

    def tensor(self, stored: _Stored) -> Any:
        return stored

    def parameter(self, data: Any, requires_grad: bool, state: Any) -> Any:
        return data

    def constant(self, name: str) -> Any:
        return _Global("torch", name)

    def found_own_format(self) -> None:
        """Called before the contents are read, if converted code wrote the file."""

    def sparse(self, layout: str, parts: tuple[Any, ...]) -> Any:
        return _sparse_call(layout, parts)

    def other(self, module: str, name: str) -> Any:
        return self.record(module, name)

    def record(self, module: str, name: str) -> Any:
        self.has_records = True
        return _Record.named(module, name, (self.declarations or {}).get(f"{module}.{name}"))

    def build(self, record: Any) -> Any:
        """What stands for a record, or for the class of one. Here a module becomes its `state_dict`."""
        if isinstance(record, _Record) and record.is_module():
            return collections.OrderedDict(self.resolve(record.weights()))
        raise CheckpointError(
            f"it is unsafe: it needs {record.module}.{record.name}, which is no tensor, module or plain container. "
            "Save only state_dicts and plain values"
        )

    def resolve(self, value: Any) -> Any:
        """The value, with what `build` gives in place of each record in it."""
        if id(value) in self.resolved:
            return self.resolved[id(value)][1]
        found = value
        if isinstance(value, _Record) or (isinstance(value, type) and issubclass(value, _Record)):
            found = self.build(value)
        elif type(value) in (tuple, set, frozenset):
            found = type(value)(map(self.resolve, value))
        elif isinstance(value, (dict, list, collections.deque, argparse.Namespace)):
            self.resolved[id(value)] = value, value
            items: Any = vars(value) if isinstance(value, argparse.Namespace) else value
            for key in list(items) if isinstance(items, dict) else range(len(items)):
                self.resolve(key)  # refuses what may not be built
                items[key] = self.resolve(items[key])
        self.resolved[id(value)] = value, found
        return found

    def fetch(self, read: Callable[[], Any]) -> Any:
        """Keeps one storage, since neighbouring tensors are often views of the same."""
        if self.latest[0] is not read:
            self.latest = (None, None)
            self.latest = (read, read())
        return self.latest[1]

    def read(self, file: IO[bytes]) -> Any:
        name = getattr(file, "name", "the checkpoint")
        start, head = file.tell(), file.read(16)
        end = file.seek(0, 2)
        file.seek(start)
        try:
            if head.startswith(b"PK\x03\x04"):
                value = self.read_zip(zipfile.ZipFile(file))
            elif head[7:9] == b"\0{":
                value = self.read_safetensors(file, end)
            elif head.startswith(b"\x80"):
                value = self.read_legacy(file, end)
            else:
                raise CheckpointError("it is neither a PyTorch checkpoint nor safetensors")
            return self.resolve(value) if self.has_records else value
        except CheckpointError as error:
            raise CheckpointError(f"cannot load {name}: {error}") from None
        except ImportError:
            raise
        except Exception as error:  # a damaged pickle can fail in any way
            cause = str(error) or type(error).__name__
            raise CheckpointError(f"cannot load {name}: it is cut off or damaged ({cause})") from error

    def read_zip(self, archive: zipfile.ZipFile) -> Any:
        names = archive.namelist()
        folder = names[0].partition("/")[0]
        if f"{folder}/data.pkl" not in names:
            raise CheckpointError("it is an archive that neither torch.save nor torch.jit.save wrote")
        if f"{folder}/constants.pkl" in names:
            self.declarations = _script_declarations(archive, folder)
        if f"{folder}/byteorder" in names and archive.read(f"{folder}/byteorder") != b"little":
            raise CheckpointError("it was written on a big-endian machine")
        if f"{folder}/mindport_format" in names:
            version = int(archive.read(f"{folder}/mindport_format"))
            if version > _CHECKPOINT_FORMAT:
                raise CheckpointError(f"it has format {version}, from a newer mindport")
            self.found_own_format()

        @functools.cache
        def storage(key: str, size: int) -> Any:
            entry = archive.getinfo(f"{folder}/data/{key}")
            if entry.file_size != size:
                raise ValueError("a tensor's data has the wrong size")

            def read() -> Any:
                try:
                    with archive.open(entry) as record:
                        return _read_bytes(record, size)
                except Exception as error:  # this may run after `read` has returned
                    raise CheckpointError(f"the data of a tensor is damaged ({error})") from error

            return read

        return _CheckpointUnpickler(archive.open(f"{folder}/data.pkl"), self, storage).load()

    def read_legacy(self, file: IO[bytes], end: int) -> Any:
        """Five pickles, of which the fourth has the contents and the fifth the order of the storages that follow."""
        sizes: dict[str, int] = {}
        scout = _CheckpointReader(self.encoding)
        scout.other = self.other  # type: ignore[method-assign]

        def skim() -> Any:
            return _CheckpointUnpickler(file, scout, sizes.setdefault).load()

        if skim() != 0x1950A86A20F9469CFC6C:
            raise CheckpointError("it is a pickle that torch.save did not write")
        skim(), skim()
        contents = file.tell()
        skim()
        keys, position, readers = skim(), file.tell(), {}
        for key in keys:
            readers[key] = functools.partial(_read_bytes, file, sizes[key], position + 8)
            position += 8 + sizes[key]
        if position > end:
            raise EOFError("a tensor ends early")
        file.seek(contents)
        # Reading a tensor moves the file, so the pickle is read from a copy.
        source = io.BytesIO(file.read(position - contents - sum(sizes[key] + 8 for key in keys)))
        value = _CheckpointUnpickler(source, self, lambda key, size: readers[key]).load()
        file.seek(position)
        return value

    def read_safetensors(self, file: IO[bytes], end: int) -> Any:
        length = int.from_bytes(file.read(8), "little")
        start = file.tell() + length
        if start > end:
            raise EOFError("the header ends early")
        dtypes = {names[1]: dtype for dtype, names in _STORED_DTYPES.items()}

        def read(stored: _Stored, position: int) -> Any:
            return _read_bytes(file, stored.nbytes, position).view(_raw_dtype(stored.dtype)).reshape(stored.shape)

        tensors, header = {}, json.loads(file.read(length))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            if entry["dtype"] not in dtypes:
                raise CheckpointError(f"{name} has dtype {entry['dtype']}, which is not supported")
            first, last = entry["data_offsets"]
            stored = _Stored(dtypes[entry["dtype"]], tuple(entry["shape"]), bytes)
            is_whole = all(type(number) is int and number >= 0 for number in (first, *stored.shape))
            if not is_whole or last - first != stored.nbytes or start + last > end:
                raise EOFError(f"{name} does not fit its data")
            stored.read = functools.partial(read, stored, start + first)
            tensors[name] = self.tensor(stored)
        return tensors
