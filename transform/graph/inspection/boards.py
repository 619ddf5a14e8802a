"""A board's memory, and whether a model fits in it."""

import json
import math
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transform.common.errors import MindportError
from transform.graph.inspection.figures import Metrics

#: As in data sheets, a kilobyte is 1,024 bytes.
_UNITS = {prefix + ending: 1024**power for power, prefix in enumerate("kmg", 1) for ending in ("", "b", "ib")}
_UNITS |= {"": 1, "b": 1, "bytes": 1}


@dataclass(frozen=True)
class Board:
    name: str
    series: str
    ram: int
    flash: int


@dataclass(frozen=True)
class Fit:
    board: Board
    #: The bytes that the model needs.
    ram: int | None
    flash: int | None

    @property
    def fits(self) -> bool | None:
        """None if that turns on a figure that is not known."""
        pairs = ((self.ram, self.board.ram), (self.flash, self.board.flash))
        if any(need is not None and need > room for need, room in pairs):
            return False
        return None if None in (self.ram, self.flash) else True


def fit_of(metrics: Metrics, board: Board) -> Fit:
    return Fit(board, metrics.total_ram, metrics.total_flash)


def _bytes(key: str, given: Any) -> int:
    if given is None:
        raise ValueError(f"it gives no {key}")
    if isinstance(given, list):
        return sum(_bytes(key, bank) for bank in given)
    text = str(given).strip().lower()
    number = text.rstrip("bytesikmg ")
    try:
        size = int(text, 16) if text.startswith("0x") else float(number) * _UNITS[text[len(number) :].strip()]
    except (KeyError, ValueError):
        size = -1
    if not 0 <= size < math.inf or (text == number and size != int(size)):
        raise ValueError(f'its {key} is {given!r}; write a number of bytes, or a size such as "256KB" or "2MB"')
    return int(size)


def read_board(path: Path | str) -> Board:
    """A file of JSON or TOML with `ram` and `flash`, and perhaps `name` and `series`. ST's board files will do."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        found = json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
        fields = {key.lower(): value for key, value in found.items()}
        for table in (fields.get("board"), fields.get("memory_pool")):
            fields |= {key.lower(): value for key, value in table.items()} if isinstance(table, dict) else {}
        name = fields.get("name") or fields.get("description") or Path(path).stem
        return Board(str(name), str(fields.get("series") or ""), *(_bytes(k, fields.get(k)) for k in ("ram", "flash")))
    except OSError as error:
        raise MindportError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise MindportError(f"{path}: it is not a board's description in JSON or TOML: {error}") from None
