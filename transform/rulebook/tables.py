"""Reading the shipped TOML files. A user's go through tomllib, whose messages are clearer."""

from pathlib import Path
from typing import TypeVar

import msgspec
import rtoml

T = TypeVar("T")


def load_toml(path: Path, shape: type[T]) -> T:
    """rtoml is ten times as fast as tomllib, and every command reads all the rules."""
    return msgspec.convert(rtoml.loads(path.read_text(encoding="utf-8")), shape)
