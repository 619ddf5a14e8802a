"""Writing a wheel, and reading back what mindport has noted in one."""

import base64
import csv
import hashlib
import io
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from transform.common.writing import replacing
from transform.project.settings import LOCAL_VERSION

PURE = "py3-none-any"
_NOTES = "mindport.json"


class Notes(msgspec.Struct):
    format: Literal[1]
    #: A digest of all that the wheel was made from.
    key: str
    gaps: int = 0
    warnings: int = 0
    #: The code and the message of each diagnostic that concerns the library as a whole.
    problems: list[tuple[str, str]] = []


class Member(NamedTuple):
    name: str
    data: bytes
    is_executable: bool = False


class WheelName(NamedTuple):
    distribution: str
    #: Of the original.
    release: str
    tag: str = PURE

    @property
    def version(self) -> str:
        return self.release.partition("+")[0] + LOCAL_VERSION

    @property
    def stem(self) -> str:
        return f"{self.distribution.replace('-', '_')}-{self.version}"

    @property
    def file(self) -> str:
        return f"{self.stem}-{self.tag}.whl"

    @property
    def info(self) -> str:
        return f"{self.stem}.dist-info"

    @property
    def requirement(self) -> str:
        return f"{self.distribution}=={self.version}"


def write_wheel(folder: Path, name: WheelName, members: Iterable[Member], notes: Notes) -> None:
    """The same members give the same bytes."""
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    with replacing(folder / name.file) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for member in _with_description(name, members, notes):
            _add(archive, member)
            digest = base64.urlsafe_b64encode(hashlib.sha256(member.data).digest()).rstrip(b"=")
            rows.writerow([member.name, f"sha256={digest.decode()}", len(member.data)])
        rows.writerow([f"{name.info}/RECORD", "", ""])
        _add(archive, Member(f"{name.info}/RECORD", record.getvalue().encode()))


def _with_description(name: WheelName, members: Iterable[Member], notes: Notes) -> Iterator[Member]:
    yield from members
    is_pure = "true" if name.tag == PURE else "false"
    description = f"Wheel-Version: 1.0\nGenerator: mindport\nRoot-Is-Purelib: {is_pure}\nTag: {name.tag}\n"
    yield Member(f"{name.info}/WHEEL", description.encode())
    yield Member(f"{name.info}/{_NOTES}", msgspec.json.encode(notes))


def _add(archive: zipfile.ZipFile, member: Member) -> None:
    entry = zipfile.ZipInfo(member.name)
    entry.external_attr = (0o100755 if member.is_executable else 0o100644) << 16
    archive.writestr(entry, member.data, zipfile.ZIP_DEFLATED, compresslevel=1)


def read_notes(folder: Path, name: WheelName) -> Notes | None:
    """None if the wheel is missing, damaged, or of another format."""
    try:
        with zipfile.ZipFile(folder / name.file) as archive:
            if archive.testzip() is None:
                return msgspec.json.decode(archive.read(f"{name.info}/{_NOTES}"), type=Notes)
    except Exception:  # zipfile fails in many ways on a damaged file
        pass
    return None
