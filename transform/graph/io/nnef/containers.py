"""Reading the files of a model from a folder, a tar or a gzipped tar. Nothing is ever unpacked to disk."""

import gzip
import io
import os
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, TypeAlias, cast

import numpy as np
import safetensors.numpy

from transform.common.errors import MindportError
from transform.graph.io.nnef.tensors import Stored, read_tensor

GRAPH_FILE = "graph.nnef"
QUANT_FILE = "graph.quant"
ARCHIVE_ENDINGS = (".nnef.tar", ".nnef.tgz", ".nnef.tar.gz")

MAX_UNPACKED_BYTES = 8 << 30
MAX_TEXT_BYTES = 32 << 20
MAX_FILES = 100_000
MAX_NESTING = 8

#: Takes a file's name without its ending, and its content. Gives resources by label: an array is a variable's data,
#: and anything else is for `tract_resource_get`.
Loader: TypeAlias = Callable[[str, IO[bytes]], Mapping[str, Any]]
_Place: TypeAlias = tuple[str, ...]

_GZIP_MAGIC = b"\x1f\x8b"


@dataclass
class Bundle:
    """One model's files, read."""

    #: The folder or archive, for messages.
    origin: str
    graph: bytes
    quantisation: bytes = b""
    #: Tensors (`Stored`), submodels (`Bundle`) and what loaders gave, by label.
    resources: dict[str, Any] = field(default_factory=dict)


def is_archive(start: bytes) -> bool:
    """Whether a file's first 512 bytes are those of a tar or of gzip."""
    return start.startswith(_GZIP_MAGIC) or start[257:262] == b"ustar"


def _safetensors(name: str, stream: IO[bytes]) -> Mapping[str, Any]:
    return safetensors.numpy.load(stream.read())


def _is_hidden(part: str) -> bool:
    return part.startswith(".") or part == "__MACOSX"


class Rejoined(io.RawIOBase):
    """A stream with the bytes that were taken off its front put back."""

    def __init__(self, start: bytes, rest: IO[bytes]) -> None:
        self._start, self._rest = start, rest

    def read(self, size: int = -1) -> bytes:
        if not self._start:
            return self._rest.read(size)
        if size < 0:
            size, self._start = 1 << 62, self._start + self._rest.read()
        piece, self._start = self._start[:size], self._start[size:]
        return piece


class _Header(tarfile.TarInfo):
    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Any:
        header = super().frombuf(buf, encoding, errors)
        # tarfile would read a long name or a pax record of any size into memory.
        if header.size < 0 or (not header.isreg() and header.size > 1 << 20):
            raise tarfile.ReadError(f"a header claims {header.size} bytes")
        return header


class Reader:
    """Reads one model and those nested in it, counting them all against one set of limits."""

    def __init__(self, loaders: Mapping[str, Loader]) -> None:
        self._loaders = {".safetensors": _safetensors, **loaders}
        self._bytes = self._files = 0

    def folder(self, folder: Path) -> Bundle:
        paths = dict(self._listing(folder))
        root = _root(list(paths), str(folder))
        files = {}
        for place, path in paths.items():
            if place[: len(root)] == root and self._is_wanted(place[-1]):
                size = path.stat().st_size
                self._count(str(path), size)
                with path.open("rb") as stream:
                    files[place] = self._load(place[-1], stream, size, str(path), 0)
        return _assemble(files, root, str(folder), 0)

    def archive(self, stream: IO[bytes], origin: str, depth: int = 0) -> Bundle:
        if depth > MAX_NESTING:
            raise MindportError(f"{origin}: submodels are nested more than {MAX_NESTING} deep")
        start = stream.read(2)
        content = cast(IO[bytes], Rejoined(start, stream))
        mode: Any = "r|"
        if start == _GZIP_MAGIC:
            content = cast(IO[bytes], gzip.GzipFile(fileobj=content, mode="rb"))
        elif not depth and stream.seekable():
            # tarfile then reads straight from the file, and not through buffers of its own.
            stream.seek(-len(start), os.SEEK_CUR)
            content, mode = stream, "r:"
        try:
            with tarfile.open(fileobj=content, mode=mode, bufsize=1 << 15, tarinfo=_Header) as tar:
                files = self._members(tar, origin, depth)
            # gzip checks its sum only at the end of the stream.
            while start == _GZIP_MAGIC and (rest := content.read(1 << 20)):
                self._count(origin, len(rest))
        except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile, RecursionError) as error:
            raise MindportError(f"{origin}: the archive is damaged or cut off: {error}") from None
        return _assemble(files, _root(list(files), origin), origin, depth)

    def _listing(self, folder: Path) -> Iterator[tuple[_Place, Path]]:
        for here, subfolders, names in os.walk(folder):
            subfolders[:] = sorted(name for name in subfolders if not _is_hidden(name))
            for path in (Path(here, name) for name in sorted(names) if not _is_hidden(name)):
                self._count(str(folder), 0, files=1)
                if path.is_file():
                    yield path.relative_to(folder).parts, path

    def _members(self, tar: tarfile.TarFile, origin: str, depth: int) -> dict[_Place, Any]:
        files: dict[_Place, Any] = {}
        for member in tar:
            where = f"{origin}/{member.name.removeprefix('./')}"
            self._count(where, member.size, files=1)
            place = tuple(part for part in member.name.split("/") if part not in ("", "."))
            if ".." in place:
                raise MindportError(f"{origin}: the member {member.name!r} points outside the archive")
            if member.isdir() or not place or any(map(_is_hidden, place)) or not self._is_wanted(place[-1]):
                continue
            if place in files:
                raise MindportError(f"{where}: the file is given twice")
            if not member.isreg():
                raise MindportError(f"{where}: a link or a device, where a plain file is needed")
            content = cast(IO[bytes], tar.extractfile(member))
            is_tensor = place[-1].endswith(".dat") and not place[-1].endswith(tuple(self._loaders))
            if is_tensor and isinstance(tar.fileobj, io.BufferedReader) and not member.issparse():
                # A tensor knows its own length, so it can be read without tarfile's copy.
                content = tar.fileobj
                content.seek(member.offset_data)
            files[place] = self._load(place[-1], content, member.size, where, depth)
        return files

    def _count(self, where: str, size: int, files: int = 0) -> None:
        self._bytes += size
        self._files += files
        if self._bytes > MAX_UNPACKED_BYTES:
            raise MindportError(f"{where}: the model unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB")
        if self._files > MAX_FILES:
            raise MindportError(f"{where}: the model has more than the limit of {MAX_FILES} files")

    def _is_wanted(self, name: str) -> bool:
        return name in (GRAPH_FILE, QUANT_FILE) or name.endswith((".dat", *ARCHIVE_ENDINGS, *self._loaders))

    def _load(self, name: str, stream: IO[bytes], size: int, where: str, depth: int) -> Any:
        """The text of a graph's file, or the resources of any other by their labels within its folder."""
        if name in (GRAPH_FILE, QUANT_FILE):
            if size > MAX_TEXT_BYTES:
                raise MindportError(f"{where}: {size} bytes is over the limit of {MAX_TEXT_BYTES >> 20} MiB for text")
            return stream.read()
        if ending := next(filter(name.endswith, ARCHIVE_ENDINGS), None):
            return {name.removesuffix(ending): self.archive(stream, where, depth + 1)}
        if ending := max(filter(name.endswith, self._loaders), key=len, default=None):
            try:
                found = self._loaders[ending](name.removesuffix(ending), stream)
            except Exception as error:
                raise MindportError(f"{where}: the loader for {ending} failed: {error}") from error
            return {label: Stored(each) if isinstance(each, np.ndarray) else each for label, each in found.items()}
        try:
            return {name.removesuffix(".dat"): read_tensor(stream, size)}
        except MindportError as error:
            raise MindportError(f"{where}: {error}") from None


def _root(places: list[_Place], origin: str) -> _Place:
    """The folder of the topmost graph, which may be wrapped in others."""
    folders = [place[:-1] for place in places if place[-1] == GRAPH_FILE]
    if not folders:
        raise MindportError(f"{origin}: there is no {GRAPH_FILE} in it")
    root = min(folders, key=len)
    if other := next((folder for folder in folders if folder[: len(root)] != root), None):
        raise MindportError(f"{origin}: no {GRAPH_FILE} at the top, but one each in {root[-1]!r} and {other[-1]!r}")
    return root


def _assemble(files: dict[_Place, Any], root: _Place, origin: str, depth: int) -> Bundle:
    """The model at `root`. A folder below it that has a graph of its own is a submodel, and owns what is under it."""
    origin = "/".join([origin, *root])
    if depth > MAX_NESTING:
        raise MindportError(f"{origin}: submodels are nested more than {MAX_NESTING} deep")
    inside = {place[len(root) :]: content for place, content in files.items() if place[: len(root)] == root}
    bundle = Bundle(origin, inside[GRAPH_FILE,], inside.get((QUANT_FILE,), b""))
    submodels = {place[:-1] for place in inside if place[-1] == GRAPH_FILE}
    sources: dict[str, str] = {}
    for place, content in inside.items():
        owner = next((place[:end] for end in range(1, len(place)) if place[:end] in submodels), None)
        if owner and place == (*owner, GRAPH_FILE):
            found = {"/".join(owner): _assemble(inside, owner, origin, depth + 1)}
        elif owner or isinstance(content, bytes):
            continue
        else:
            found = {"/".join([*place[:-1], label]): resource for label, resource in content.items()}
        for label, resource in found.items():
            if label in sources:
                both = f"{sources[label]} and {'/'.join(place)}"
                raise MindportError(f"{origin}: the resource {label!r} is given twice, by {both}")
            sources[label], bundle.resources[label] = "/".join(place), resource
    return bundle
