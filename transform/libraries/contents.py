"""The files of an installed library, as they go into its wheel."""

import mmap
import os
from collections.abc import Iterator
from email.parser import HeaderParser
from pathlib import Path, PurePosixPath

from transform.common.errors import MindportError
from transform.libraries.wheel_files import PURE, Member, WheelName
from transform.project.installed import Installed

#: What a binary names if it is linked with PyTorch.
_PYTORCH_BINARIES = (b"libtorch", b"libc10", b"torch_cpu.dll", b"torch_python.dll", b"c10.dll")
#: These are of the installation, or are written anew.
_LEFT_OUT = ("METADATA", "RECORD", "WHEEL", "INSTALLER", "REQUESTED", "direct_url.json", "RECORD.jws", "RECORD.p7s")


class Contents:
    def __init__(self, library: Installed, drops_binaries: bool) -> None:
        """Raises MindportError for a library that cannot be converted."""
        self.library = library
        files = [file for file in library.files if library.locate(file).is_file()]
        binaries = [file for file in files if {".so", ".pyd", ".dylib", ".dll"}.intersection(file.suffixes)]
        self.files = sorted(set(files).difference(binaries if drops_binaries else ()))
        for file in () if drops_binaries else binaries:
            if _is_linked_with_pytorch(library.locate(file)):
                raise MindportError(f"{file} is a compiled PyTorch extension")
        self.sources = [file for file in self.files if file.suffix == ".py" and file.parts[0] != ".."]
        if all(file.name.startswith(("__editable__", "_editable")) for file in self.sources):
            raise MindportError("its installation lists no Python source, as happens with `pip install -e`")
        tag = HeaderParser().parsestr(library.distribution.read_text("WHEEL") or "").get("Tag", PURE)
        self.name = WheelName(library.name, library.version, tag if binaries and not drops_binaries else PURE)

    def members(self, changed: dict[PurePosixPath, bytes]) -> Iterator[Member]:
        for file in self.files:
            if name := self._place(file):
                path = self.library.locate(file)
                yield Member(name, changed[file] if file in changed else path.read_bytes(), os.access(path, os.X_OK))

    def _place(self, file: PurePosixPath) -> str | None:
        top, *rest = file.parts
        if top.endswith(".dist-info"):
            return None if "/".join(rest) in _LEFT_OUT else "/".join([self.name.info, *rest])
        if ".." not in file.parts:
            return str(file)
        outside = [part for part in file.parts if part != ".."]
        if outside[0] in ("bin", "Scripts"):
            return None  # pip writes the commands again, from the entry points
        return "/".join([f"{self.name.stem}.data", "data", *outside])


def _is_linked_with_pytorch(path: Path) -> bool:
    if not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return any(data.find(name) >= 0 for name in _PYTORCH_BINARIES)
