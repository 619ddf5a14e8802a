"""Writing a model's files as a folder or an archive. The same files always give the same bytes."""

import contextlib
import gzip
import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any, TypeAlias

#: A model's files by name. Each is made only when it is written, so that one tensor at a time is in memory.
Files: TypeAlias = dict[str, Callable[[], Sequence[bytes | memoryview]]]

#: Weights are close to noise: higher levels take much longer, and save little.
_GZIP_LEVEL = 1
_PIECE = 1 << 16


def _cut(pieces: Sequence[bytes | memoryview]) -> list[bytes | memoryview]:
    """Small writes need no large buffers, in gzip or in the system's cache."""
    return [piece[start : start + _PIECE] for piece in pieces for start in range(0, len(piece), _PIECE)]


def write_folder(files: Files, folder: Path) -> None:
    folder.mkdir()
    for name, make in files.items():
        with (folder / name).open("xb") as file:
            file.writelines(_cut(make()))


def write_tar(files: Files, stream: IO[bytes], compress: bool) -> None:
    # tarfile would copy each tensor through a small buffer, so it only makes the headers.
    target: Any = gzip.GzipFile("", "wb", _GZIP_LEVEL, stream, mtime=0) if compress else contextlib.nullcontext(stream)
    with target as archive:
        for name, make in files.items():
            pieces, header = make(), tarfile.TarInfo(name)
            header.size = sum(map(len, pieces))
            archive.writelines(
                [header.tobuf(tarfile.GNU_FORMAT), *_cut(pieces), bytes(-header.size % tarfile.BLOCKSIZE)]
            )
        archive.write(bytes(2 * tarfile.BLOCKSIZE))
