"""Writes checkpoints in PyTorch's zip layout, one tensor at a time. `mindport weights` uses it too."""

from __future__ import annotations

import collections
import contextlib
import io
import math
import os
import pickle
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from types import FunctionType
from typing import IO, Any

from .checkpoint_parts import _CHECKPOINT_FORMAT, _STORED_DTYPES, _Global, _Stored


@contextlib.contextmanager
def _replacing(path: Any) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete."""
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):  # a device or a pipe must not be replaced
        with open(target, "wb") as file:
            yield file
        return
    scratch = os.path.join(os.path.dirname(target), f".{uuid.uuid4().hex}.tmp")
    if not os.path.isdir(os.path.dirname(target)):
        raise FileNotFoundError(f"the folder of {path} does not exist")
    try:
        with open(scratch, "wb") as file:
            yield file
        if os.path.exists(target):
            shutil.copymode(target, scratch)
        os.replace(scratch, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(scratch)


def _write_elements(stored: _Stored, file: IO[bytes]) -> None:
    array = stored.read()
    elements = array.reshape(-1) if array.flags.c_contiguous else array.flat
    for start in range(0, array.size, 1 << 20):
        file.write(elements[start : start + (1 << 20)].tobytes())


class _StorageKey:
    def __init__(self, *fields: Any) -> None:
        self.fields = fields


class _CheckpointWriter(pickle._Pickler):
    """Python's own pickler, since the fast one cannot write a name that it cannot import."""

    def __init__(self, protocol: int = 2) -> None:
        self.pickled = io.BytesIO()
        self.storages: list[_Stored] = []
        super().__init__(self.pickled, protocol)
        # Importing dill, as parts of MindSpore do, adds savers whose output no safe reader takes.
        stock: Any = pickle._Pickler
        own = {kind: saver for kind, saver in stock.dispatch.items() if saver.__module__ == "pickle"}
        vars(self)["dispatch"] = own | {dict: stock.save_dict, type: stock.save_type, FunctionType: stock.save_global}

    def save(self: Any, obj: Any, save_persistent_id: bool = True) -> None:
        if isinstance(obj, _Global):
            self.write(pickle.GLOBAL + f"{obj.module}\n{obj.name}\n".encode())
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def persistent_id(self, obj: Any) -> Any:
        return obj.fields if isinstance(obj, _StorageKey) else None

    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, _Stored):
            return NotImplemented
        key, kind = str(len(self.storages)), _STORED_DTYPES[obj.dtype][0]
        self.storages.append(obj)
        strides = tuple(math.prod(obj.shape[axis + 1 :]) for axis in range(len(obj.shape)))
        layout: Any = (0, obj.shape, strides, False, collections.OrderedDict())
        if kind:
            storage = _StorageKey("storage", _Global("torch", kind), key, "cpu", math.prod(obj.shape))
            return _Global("torch._utils", "_rebuild_tensor_v2"), (storage, *layout)
        storage = _StorageKey("storage", _Global("torch.storage", "UntypedStorage"), key, "cpu", obj.nbytes)
        return _Global("torch._utils", "_rebuild_tensor_v3"), (storage, *layout, _Global("torch", obj.dtype))

    def write_archive(self, value: Any, file: IO[bytes]) -> None:
        self.dump(value)
        records = {"byteorder": "little", "version": "3\n", "mindport_format": str(_CHECKPOINT_FORMAT)}
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo("archive/data.pkl"), self.pickled.getvalue())
            for name, text in records.items():
                archive.writestr(zipfile.ZipInfo(f"archive/{name}"), text)
            for key, stored in enumerate(self.storages):
                entry = zipfile.ZipInfo(f"archive/data/{key}")
                entry.file_size = stored.nbytes
                with archive.open(entry, "w") as record:
                    _write_elements(stored, record)
