"""What a recording holds, and the check that one from elsewhere gets before it is used."""

import math
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Annotated, Any, Literal

import msgspec
import numpy as np

from transform.common.errors import MindportError
from transform.verify.runs.probe.storage import ARRAY, EVENT, FRAME, MAGIC, VERSION

MAX_EVENT_BYTES = 2**26
_CHUNK = 2**22

Count = Annotated[int, msgspec.Meta(ge=0)]
Place = tuple[str, int] | None
Dtype = Literal[
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64",
    "complex64", "complex128",
]  # fmt: skip


class _Stored(msgspec.Struct):
    """An array, or a sample of it."""

    at: Count
    dtype: Dtype
    shape: list[Count]
    kept: Count
    checksum: int


class _Layer(msgspec.Struct):
    name: str
    path: str
    kind: str
    place: Place
    built: Place
    #: The shapes of its own weights, by their names.
    own: dict[str, list[Count]]
    has_weights: bool
    is_leaf: bool
    is_watched: bool


class _Model(msgspec.Struct):
    layers: Annotated[list[_Layer], msgspec.Meta(min_length=1)]
    shapes: list[list[Count]]


class _Tensor(msgspec.Struct):
    role: Literal["weight", "buffer", "attribute", "copy"]
    #: How it came by its values, if they are new.
    start: Literal["random", "fixed", "unset"] | None
    array: _Stored


class _State(msgspec.Struct):
    #: Those that are new.
    models: list[_Model]
    tensors: dict[str, _Tensor]
    place: Place


class _LayerCall(msgspec.Struct):
    layer: str
    place: Place
    training: bool
    inputs: list[_Stored | None]
    #: None if it raised.
    outputs: list[_Stored | None] | None
    #: How many draws had been made by its end.
    draws: Count
    #: How far rounding in a norm may have moved each value of its result.
    rounding: Annotated[float, msgspec.Meta(ge=0)] = 0.0


class _Gradient(msgspec.Struct):
    rate: float | None
    gradient: _Stored | None


class _Event(msgspec.Struct, tag_field="event", tag=lambda name: name.strip("_").lower().removesuffix("event")):
    pass


class _Start(_Event):
    command: list[str]
    seed: Annotated[int, msgspec.Meta(ge=0, le=2**30)]


class _StateEvent(_Event):
    occasion: Literal["optimizer", "call"]
    loose: list[str]
    state: _State


class _Draw(_Event):
    number: Count
    kind: str
    within: Literal["call", "batch"] | None
    by: str
    place: Place
    values: _Stored
    settings: _Stored


class _Angles(_Event):
    """What a sine or cosine was given, if some of it is large."""

    values: _Stored


class _Batch(_Event):
    place: Place
    arrays: list[_Stored | None]
    draws: Count


class _Call(_Event):
    #: Whether the result of every layer with weights was kept whole.
    is_exact: bool
    #: The model's own comes first.
    calls: Annotated[list[_LayerCall], msgspec.Meta(min_length=1)]


class _Loss(_Event):
    place: Place
    value: _Stored


class _Gradients(_Event):
    place: Place
    is_exact: bool
    by_hand: bool
    state: _State
    weights: dict[str, _Gradient]


class _Step(_Event):
    optimizer: str | None
    place: Place
    state: _State | None


class _End(_Event):
    state: _State
    steps: Count
    calls: Count
    optimizers: Count
    python_seeds: list[int]
    numpy_seeds: list[int]
    #: Whether the script was stopped after its last step.
    is_cut: bool


_DECODER = msgspec.json.Decoder(
    _Start | _StateEvent | _Draw | _Angles | _Batch | _Call | _Loss | _Gradients | _Step | _End
)


def check_recording(path: Path) -> dict[str, Any]:
    """Gives what its first and last events say. Raises MindportError unless all of it is sound."""
    try:
        with path.open("rb") as file:
            line = file.readline(len(MAGIC) + 12)
            if not line.startswith(MAGIC):
                raise MindportError(f"{path} is not a recording of mindport verify --record")
            if line != b"%s%d\n" % (MAGIC, VERSION):
                raise MindportError(
                    f"{path} is a recording in another format than {VERSION}, which this mindport reads"
                )
            return _check_events(file)
    except OSError as error:
        raise MindportError(f"{path} cannot be read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise MindportError(f"{path} is damaged: {error}") from error


def _check_events(file: IO[bytes]) -> dict[str, Any]:
    first = last = None
    steps = 0
    for content in _event_frames(file):
        event = _DECODER.decode(content)
        if isinstance(last, _End) or isinstance(event, _Start) != (first is None):
            raise ValueError("its events are out of order")
        for stored in _arrays_in(event):
            _check_array(stored, file)
        first, last = first or event, event
        steps += isinstance(event, _Step)
    if not isinstance(first, _Start) or not isinstance(last, _End) or last.steps != steps:
        raise ValueError("part of it is missing")
    return {**msgspec.structs.asdict(first), **msgspec.structs.asdict(last), "state": None}


def _event_frames(file: IO[bytes]) -> Iterator[bytes]:
    end = os.fstat(file.fileno()).st_size
    while head := file.read(FRAME.size):
        kind, length, crc = FRAME.unpack(head.ljust(FRAME.size))
        if len(head) < FRAME.size or file.tell() + length > end:
            raise ValueError("it ends too soon")
        if kind not in (EVENT, ARRAY) or (kind == EVENT and length > MAX_EVENT_BYTES):
            raise ValueError(f"it has no event or array at byte {file.tell() - FRAME.size:,}")
        content, found = b"", 0
        chunk = MAX_EVENT_BYTES if kind == EVENT else _CHUNK
        for start in range(0, length, chunk):
            content = file.read(min(chunk, length - start))
            found = zlib.crc32(content, found)
        if found != crc:
            raise ValueError(f"its checksum fails before byte {file.tell():,}")
        if kind == EVENT:
            yield content


def _arrays_in(value: object) -> Iterator[_Stored]:
    if isinstance(value, _Stored):
        yield value
    elif isinstance(value, msgspec.Struct):
        yield from _arrays_in(msgspec.structs.astuple(value))
    elif isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _arrays_in(part)


def _check_array(stored: _Stored, file: IO[bytes]) -> None:
    head = FRAME.pack(ARRAY, stored.kept * np.dtype(stored.dtype).itemsize % 2**64, stored.checksum % 2**32)
    is_inside = FRAME.size <= stored.at <= file.tell() and stored.kept <= math.prod(stored.shape)
    if not is_inside or os.pread(file.fileno(), FRAME.size, stored.at - FRAME.size) != head:
        raise ValueError("an event names an array that is not there")
