"""TensorBoard's event files: protocol buffers in checksummed records. Only the few fields that are needed are known."""

from __future__ import annotations

import functools
import os
import socket
import struct
import threading
import time
from typing import Any


def _varint(number: int) -> bytes:
    number, groups = number % 2**64, bytearray()
    while number >= 0x80:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*groups, number])


def _proto(*fields: tuple[int, Any]) -> bytes:
    """A message, from (number, value) pairs. A float is written as a double, and None not at all."""
    parts = []
    for number, value in fields:
        if isinstance(value, float):
            parts.append(_varint(number << 3 | 1) + struct.pack("<d", value))
        elif isinstance(value, int):
            parts.append(_varint(number << 3) + _varint(value))
        elif value is not None:
            data = value.encode() if isinstance(value, str) else value
            parts.append(_varint(number << 3 | 2) + _varint(len(data)) + data)
    return b"".join(parts)


def _proto_float32(number: int, value: Any) -> bytes:
    """One field, which can be joined to a message. `value` is an array of one element."""
    return _varint(number << 3 | 5) + value.astype("<f4").tobytes()


@functools.cache
def _crc32c_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [entry >> 1 ^ (0x82F63B78 if entry & 1 else 0) for entry in table]
    return table


def _with_checksum(data: bytes) -> bytes:
    table, crc = _crc32c_table(), 0xFFFFFFFF
    for byte in data:
        crc = table[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


class _EventFile:
    """Each event goes to the disk at once, so a program that is killed loses none."""

    def __init__(self, folder: str, suffix: str) -> None:
        os.makedirs(folder, exist_ok=True)
        name = f"events.out.tfevents.{int(time.time()):010d}.{socket.gethostname()}.{os.getpid()}.{time.time_ns()}"
        self.path, self.lock = os.path.join(folder, name + suffix), threading.Lock()
        self.write(_proto((3, "brain.Event:2")))

    def write(self, content: bytes, step: Any = None, walltime: Any = None) -> None:
        when = time.time() if walltime is None else float(walltime)
        event = _proto((1, when), (2, None if step is None else int(step))) + content
        record = _with_checksum(struct.pack("<Q", len(event))) + _with_checksum(event)
        with self.lock, open(self.path, "ab") as file:
            file.write(record)

    def add_summary(self, summary: bytes, global_step: Any = None, walltime: Any = None) -> None:
        self.write(_proto((5, summary)), global_step, walltime)
