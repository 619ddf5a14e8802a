"""torch.save and torch.load."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import os
import re
import sys
import types
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlparse
from urllib.request import urlopen

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from ..core._mindspore_private import _cell_caches, _parameter_table, _primitive_arguments, _stock_modules
from ..core.weight_tables import _weight_table, _WeightTable  # noqa: F401
from ..runtime.placement import Device
from ..tensor.sparse_entries import layout_of
from ..tensor.sparse_functions import sparse_coo_tensor, sparse_csc_tensor, sparse_csr_tensor
from .checkpoint_parts import _STORED_DTYPES, CheckpointError, _Global, _sparse_call, _Stored
from .checkpoint_reading import _CheckpointReader
from .checkpoint_writing import _CheckpointWriter, _replacing
from .saved_models import _converted_name, _fill_cell, _script_module
from .saved_objects import _Record


def _if_present(name: str) -> Any:
    """Another helper, without bringing it along. A class that the file lacks has no instances."""
    return globals().get(name)


class _Saver(_CheckpointWriter):
    CACHES = _cell_caches()

    def __init__(self, protocol: int) -> None:
        super().__init__(protocol)
        self.tensors: dict[int, Any] = {}
        self.of_cells: set[int] = set()

    def stored(self, tensor: Any) -> Any:
        layout = layout_of(tensor)
        if layout == "torch.sparse_coo":
            return _sparse_call(layout, (tensor._indices(), tensor._values(), tensor.shape, tensor.is_coalesced()))
        if layout == "torch.sparse_csr":
            return _sparse_call(layout, (tensor.crow_indices(), tensor.col_indices(), tensor._values(), tensor.shape))
        if layout == "torch.sparse_csc":
            return _sparse_call(layout, (tensor.ccol_indices(), tensor.row_indices(), tensor._values(), tensor.shape))
        dtype = str(tensor.dtype).lower()
        if dtype not in _STORED_DTYPES:
            raise TypeError(f"a tensor of {tensor.dtype} cannot be saved")
        return self.tensors.setdefault(id(tensor), _Stored(dtype, tuple(tensor.shape), tensor.asnumpy))

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if isinstance(obj, Tensor) and not isinstance(obj, ms.Parameter):
            obj = self.stored(obj)
        elif isinstance(obj, ms.Type):
            obj = _Global("torch", str(obj).lower())
        super().save(obj, save_persistent_id)

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ms.Parameter):
            rebuild, state = _Global("torch._utils", "_rebuild_parameter_with_state"), {"mindspore_name": obj.name}
            return rebuild, (self.stored(obj), obj.requires_grad, collections.OrderedDict(), state)
        if type(obj) is collections.OrderedDict and id(obj) not in self.of_cells:
            # A state_dict holds the weights themselves in MindSpore, and plain tensors in PyTorch.
            items = ((key, self.stored(item) if isinstance(item, Tensor) else item) for key, item in obj.items())
            return type(obj), (), vars(obj) or None, None, items
        if type(obj) is _if_present("_WeightTable"):
            return collections.OrderedDict, (), None, None, iter(obj.items())
        if type(obj) is _if_present("Device"):
            return _Global("torch", "device"), ("meta" if obj.type == "meta" else "cpu",)
        if isinstance(obj, ops.Primitive):
            return _Global("mindport", "primitive"), (type(obj), _primitive_arguments(obj))
        if isinstance(obj, nn.Cell):
            self.of_cells.add(id(_parameter_table(obj)))
            state = vars(obj) if type(obj).__getstate__ is nn.Cell.__getstate__ else obj.__getstate__()
            if isinstance(state, dict):
                state = {name: value for name, value in state.items() if name not in self.CACHES}
            return _Global("mindport", "cell"), (type(obj),), state, None, None, _Global("mindport", "cell_state")
        return super().reducer_override(obj)


def save(obj: Any, f: Any, pickle_module: Any = None, pickle_protocol: int = 2, *args: Any, **kwargs: Any) -> None:
    """Write a checkpoint in PyTorch's layout. A path is replaced all at once or not at all."""
    with _replacing(f) if isinstance(f, (str, os.PathLike)) else contextlib.nullcontext(f) as file:
        _Saver(pickle_protocol).write_archive(obj, file)


_SAFE_GLOBALS: list[Any] = []


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """For the classes that `load` may build. MindSpore's checkpoints hold no objects."""
    _SAFE_GLOBALS.extend(safe_globals)


def get_safe_globals() -> list[Any]:
    """For the classes that `load` may build. MindSpore's checkpoints hold no objects."""
    return list(_SAFE_GLOBALS)


def clear_safe_globals() -> None:
    """For the classes that `load` may build. MindSpore's checkpoints hold no objects."""
    _SAFE_GLOBALS.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """For the classes that `load` may build. MindSpore's checkpoints hold no objects."""
    outer = get_safe_globals()
    add_safe_globals(safe_globals)
    try:
        yield
    finally:
        _SAFE_GLOBALS[:] = outer


class _Loader(_CheckpointReader):
    PARTS = _stock_modules()

    #: What a stock transformer layer holds for `activation="relu"` or `"gelu"`.
    ACTIVATIONS = ((__name__, "_rectify"), (ops.gelu.__module__, ops.gelu.__name__))

    def __init__(self, weights_only: bool | None, encoding: str, layers: Any = None) -> None:
        super().__init__(encoding)
        self.layers, self.is_own_format = layers, False
        self.script_weights: dict[int, ms.Parameter] = {}
        self.weights_only = weights_only is None or weights_only
        self.allowed = {}
        for entry in _SAFE_GLOBALS:
            value, path = entry if isinstance(entry, tuple) else (entry, None)
            self.allowed[path or f"{value.__module__}.{getattr(value, '__qualname__', '')}"] = value

    def found_own_format(self) -> None:
        self.trusted, self.is_own_format = not self.weights_only, True

    def tensor(self, stored: _Stored) -> Tensor:
        array = np.array(stored.read(), order="C")
        if stored.dtype == "bfloat16":
            wide = (array.reshape(-1).astype(np.uint32) << 16).view(np.float32)
            return Tensor(wide.reshape(array.shape), ms.bfloat16)
        return Tensor(array)

    def parameter(self, data: Any, requires_grad: bool, state: Any) -> ms.Parameter:
        name = state.get("mindspore_name") if isinstance(state, dict) else None
        return ms.Parameter(data, name, requires_grad)

    def sparse(self, layout: str, parts: tuple[Any, ...]) -> Tensor:
        if layout == "torch.sparse_coo":
            return sparse_coo_tensor(*parts[:3], is_coalesced=any(parts[3:]))
        if layout not in ("torch.sparse_csr", "torch.sparse_csc"):
            raise CheckpointError(f"it holds a tensor of layout {layout}, which has no MindSpore mapping")
        return (sparse_csr_tensor if layout == "torch.sparse_csr" else sparse_csc_tensor)(*parts)

    def constant(self, name: str) -> Any:
        return Device if name == "device" else getattr(ms, "bool_" if name == "bool" else name)

    def other(self, module: str, name: str) -> Any:
        if module == "mindport":
            return {"cell": self.cell, "cell_state": self.cell_state, "primitive": self.primitive}[name]
        allowed = self.allowed_as(module, name)
        is_layer = isinstance(allowed, type) and issubclass(allowed, nn.Cell)
        if not self.is_own_format and (is_layer or (allowed is None and not self.weights_only)):
            return self.record(module, name)
        if allowed is not None:
            return allowed
        # One PyTorch layer can become several classes here, so allowing a model allows the stock layers.
        if any(isinstance(value, type) and issubclass(value, nn.Cell) for value in self.allowed.values()):
            found = getattr(sys.modules.get(module), name, None)
            is_part = isinstance(found, type) and issubclass(found, (nn.Cell, ops.Primitive))
            if is_part and (found.__module__ == __name__ or found.__module__.startswith(self.PARTS)):
                return found
            if found is ms.ParameterTuple or (module, name) in self.ACTIVATIONS:
                return found
        if module.startswith("torch."):
            raise CheckpointError(
                f"it needs {module}.{name}. Save a state_dict, or load a whole model with weights_only=False"
            )
        raise CheckpointError(
            f"it is unsafe: it needs {module}.{name}, which is no tensor or plain container. "
            "If you trust the file, allow that name with add_safe_globals"
        )

    def allowed_as(self, module: str, name: str) -> Any:
        """To allow one of PyTorch's layers is to allow its twin."""
        return self.allowed.get(f"{__name__ if module.startswith('torch.nn.') else module}.{name}")

    def build(self, record: Any) -> Any:
        if isinstance(record, _Record) and (record.is_called or not isinstance(record.state, (dict, type(None)))):
            raise CheckpointError(f"it is unsafe: it would run {record.module}.{record.name}. Save a state_dict")
        if isinstance(record, _Record) and record.declared and record.is_module():
            built: Any = _script_module(record, self.script_weights)
        elif self.declarations is not None:  # an object of a scripted class, whose code stays in the archive
            return types.SimpleNamespace(**self.resolve(record.state or {}))
        else:
            kind = self.allowed_as(record.module, record.name) or _converted_name(
                record.module, record.name, self.layers
            )
            if not isinstance(record, _Record):
                return kind
            built = kind.__new__(kind) if issubclass(kind, nn.Cell) else object.__new__(kind)
        self.resolved[id(record)] = record, built  # its state may lead back to it
        if isinstance(built, nn.Cell):
            _fill_cell(built, record, self.resolve)
        else:
            vars(built).update(self.resolve(record.state or {}))
        return built

    @staticmethod
    def primitive(kind: Any, arguments: dict[str, Any]) -> ops.Primitive:
        return kind(**arguments)

    @staticmethod
    def cell(kind: Any) -> nn.Cell:
        cell = kind.__new__(kind)
        nn.Cell.__init__(cell)
        return cell

    @staticmethod
    def cell_state(cell: Any, state: Any) -> None:
        if not isinstance(cell, nn.Cell):
            raise CheckpointError(f"it is unsafe: it sets a cell's state on a {type(cell).__name__}")
        if type(cell).__setstate__ is nn.Cell.__setstate__:
            vars(cell).update(state)
        else:
            cell.__setstate__(state)
        _weight_table(cell)


def load(
    f: Any,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    encoding: str = "utf-8",
    layers: Any = None,
) -> Any:
    """Read a checkpoint of PyTorch's or of `save`, or safetensors. `layers` has the twins for a whole model.

    Only a file that `save` wrote can run code, and only with `weights_only=False`.
    """
    with open(f, "rb") if isinstance(f, (str, os.PathLike)) else contextlib.nullcontext(f) as file:
        return _Loader(weights_only, encoding, layers).read(file)


def load_script(f: Any, map_location: Any = None, _extra_files: Any = None, _restore_shapes: bool = False) -> nn.Cell:
    """The weights of a TorchScript archive, in cells that cannot be called. Any other file raises a RuntimeError."""
    is_path = isinstance(f, (str, os.PathLike))
    if is_path and not os.path.isfile(f):
        raise ValueError(f"there is no file {f}")
    with open(f, "rb") if is_path else contextlib.nullcontext(f) as file:
        start = file.tell()
        try:
            archive = zipfile.ZipFile(file)
            folder = archive.namelist()[0].partition("/")[0]
            archive.getinfo(f"{folder}/constants.pkl")
        except (zipfile.BadZipFile, LookupError):
            file.seek(start)  # so that the caller can try it as a plain checkpoint
            raise CheckpointError(f"cannot load {getattr(file, 'name', 'the file')}: it is not TorchScript") from None
        for name in _extra_files or ():
            if f"{folder}/extra/{name}" in archive.namelist():
                _extra_files[name] = archive.read(f"{folder}/extra/{name}")
        file.seek(start)
        return _Loader(True, "utf-8").read(file)


_HUB_SETTINGS: dict[str, str] = {}
#: Finds the start of the hash in a name such as `net-5c106cde.pth`.
HASH_REGEX = re.compile(r"-([0-9a-f]*)\.")


def hub_urlparse(url: str, scheme: str = "", allow_fragments: bool = True) -> Any:
    """The standard library's, which `torch.hub` exports."""
    return urlparse(url, scheme, allow_fragments)


def torch_home() -> str:
    """The cache stays PyTorch's, so that its downloads are found. MindSpore has none."""
    cache = os.path.join(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch")
    return os.path.expanduser(os.environ.get("TORCH_HOME", cache))


def hub_dir() -> str:
    """The cache stays PyTorch's, so that its downloads are found. MindSpore has none."""
    return os.path.expanduser(_HUB_SETTINGS.get("dir") or os.path.join(torch_home(), "hub"))


def set_hub_dir(d: Any) -> None:
    """The cache stays PyTorch's, so that its downloads are found. MindSpore has none."""
    _HUB_SETTINGS["dir"] = os.fspath(d)


def download_url_to_file(url: str, dst: Any, hash_prefix: str | None = None, progress: bool = True) -> None:
    """MindSpore has none."""
    digest, size = hashlib.sha256(), 0
    with urlopen(url) as source, _replacing(os.path.expanduser(dst)) as file:
        while piece := source.read(1 << 20):
            digest.update(piece)
            size += file.write(piece)
        if size < int(source.headers.get("Content-Length", 0)):
            raise RuntimeError(f"the download of {url} was cut off")
        if not digest.hexdigest().startswith(hash_prefix or ""):
            raise RuntimeError(f"the hash of {url} is {digest.hexdigest()}, which does not start with {hash_prefix}")


def load_state_dict_from_url(
    url: str,
    model_dir: Any = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = False,
) -> Any:
    """Shares PyTorch's cache. A download never gets to run code, whatever `weights_only` says."""
    folder = os.path.join(hub_dir(), "checkpoints") if model_dir is None else model_dir
    name = file_name or os.path.basename(urlparse(url).path)
    path = os.path.join(folder, name)
    if not os.path.exists(path):
        os.makedirs(folder, exist_ok=True)
        tag = HASH_REGEX.search(name) if check_hash else None
        download_url_to_file(url, path, tag[1] if tag else None)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if len(archive.namelist()) == 1:  # a checkpoint that was zipped for the download
                return load(archive.open(archive.namelist()[0]))
    return load(path)
