"""The .dat format: a header of 128 bytes, then the items in row-major order."""

import math
import mmap
import struct
from dataclasses import dataclass
from typing import IO

import numpy as np

from transform.common.errors import MindportError
from transform.graph.io.other_files import LFS_ADVICE, LFS_POINTER

MAX_RANK = 8
_MAGIC = b"\x4e\xef"
#: Magic, version, bytes of data, rank, eight extents, bits an item, item type, vendor, and 76 bytes that are unused.
_HEADER = struct.Struct("<2s2BII8IIHH76s")
_FLOAT, _UNSIGNED, _QUANTISED_UNSIGNED, _QUANTISED_SIGNED, _SIGNED, _BOOLEAN = range(6)
_KINDS = {_FLOAT: "f", _UNSIGNED: "u", _QUANTISED_UNSIGNED: "u", _QUANTISED_SIGNED: "i", _SIGNED: "i"}
_TRACT = int.from_bytes(b"TR")
#: tract's blocks of 32 four-bit items and a scale: with neighbours in one byte, and with the halves in one byte.
_Q4_PAIRS, _Q4_HALVES = 0x2040, 0x3040
_Q4_BLOCK = np.dtype([("scale", "<f2"), ("items", "u1", 16)])
#: Archives copy what they read, and small copies reuse their memory.
_PIECE = 1 << 15


@dataclass(frozen=True)
class Stored:
    array: np.ndarray
    #: The size of the data in the file, where the array is an expansion of it.
    packed_bytes: int | None = None


def _read_bytes(stream: IO[bytes], count: int) -> np.ndarray:
    # NumPy would ask for huge pages, which a virtual machine can take several times longer to provide.
    is_large = count >= 1 << 22
    data = np.frombuffer(mmap.mmap(-1, count, access=mmap.ACCESS_COPY) if is_large else bytearray(count), np.uint8)
    view, done = memoryview(data), 0
    while done < count:
        length = stream.readinto(view[done : done + _PIECE])  # type: ignore[attr-defined]
        if not length:
            raise MindportError(f"the data ends after {done} of {count} bytes")
        done += length
    return data


def _expand_q4(data: np.ndarray, item_type: int) -> np.ndarray:
    blocks = data.view(_Q4_BLOCK)
    items = np.stack([blocks["items"] & 15, blocks["items"] >> 4], axis=2 if item_type == _Q4_PAIRS else 1)
    return (items.reshape(-1, 32).astype(np.float32) - 8) * blocks["scale"].astype(np.float32)[:, None]


def read_tensor(stream: IO[bytes], size: int) -> Stored:
    """The tensor in a stream of `size` bytes."""
    header = stream.read(_HEADER.size)
    if header.startswith(LFS_POINTER):
        raise MindportError(f"it is {LFS_ADVICE}")
    if len(header) < _HEADER.size:
        raise MindportError(f"a tensor's header takes {_HEADER.size} bytes, but the file has {len(header)}")
    magic, major, _, length, rank, *extents, bits, item_type, vendor, parameters = _HEADER.unpack(header)
    if magic != _MAGIC or major != 1:
        raise MindportError("not an NNEF 1.x tensor: it does not start with the bytes 4E EF 01")
    if rank > MAX_RANK:
        raise MindportError(f"the header gives rank {rank}, and the format allows {MAX_RANK}")
    shape, count = extents[:rank], math.prod(extents[:rank])
    is_q4 = vendor == _TRACT and item_type in (_Q4_PAIRS, _Q4_HALVES) and count % 32 == 0
    is_boolean = (vendor, item_type) == (0, _BOOLEAN) and bits in (1, 8)
    is_number = vendor == 0 and item_type in _KINDS and bits in (8, 16, 32, 64) and (item_type, bits) != (_FLOAT, 8)
    if not (is_q4 or is_boolean or is_number):
        raise MindportError(f"unsupported item type {item_type:#x} of vendor {vendor:#x}, with {bits} bits an item")
    needed = count // 32 * _Q4_BLOCK.itemsize if is_q4 else -(-count * bits // 8)
    if length != needed:
        raise MindportError(f"the header gives {length} bytes of data, but its shape {shape} takes {needed}")
    if size - _HEADER.size != length:
        raise MindportError(f"the header gives {length} bytes of data, but the file holds {size - _HEADER.size}")
    if math.prod(filter(None, shape)) >= 1 << 48:
        raise MindportError(f"the header gives the impossible shape {shape}")
    data = _read_bytes(stream, length)
    if is_q4:
        return Stored(_expand_q4(data, item_type).reshape(shape), length)
    if is_boolean:
        return Stored((np.unpackbits(data, count=count) if bits == 1 else data).astype(bool).reshape(shape))
    # Before NNEF 1.0.3 there was one integer type, whose first parameter gave the sign.
    kind = "i" if item_type == _UNSIGNED and any(parameters[:4]) else _KINDS[item_type]
    return Stored(data.view(f"<{kind}{bits // 8}").reshape(shape))


def tensor_pieces(array: np.ndarray, is_quantised: bool = False) -> list[memoryview]:
    """The header and the data of a tensor's file. The data is not copied where it is already in order."""
    kinds = {"f": _FLOAT, "b": _BOOLEAN, "u": _UNSIGNED, "i": _SIGNED}
    if is_quantised:
        kinds |= {"u": _QUANTISED_UNSIGNED, "i": _QUANTISED_SIGNED}
    if array.dtype.kind not in kinds:
        raise MindportError(f"NNEF has no tensors of type {array.dtype}")
    if array.ndim > MAX_RANK or array.nbytes >= 1 << 32:
        raise MindportError(f"NNEF holds up to {MAX_RANK} axes and 4 GiB in a tensor, not shape {list(array.shape)}")
    is_boolean = array.dtype.kind == "b"
    data = np.packbits(array) if is_boolean else np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    extents = [*array.shape, *[0] * (MAX_RANK - array.ndim)]
    bits = 1 if is_boolean else 8 * array.itemsize
    header = _HEADER.pack(_MAGIC, 1, 0, data.nbytes, array.ndim, *extents, bits, kinds[array.dtype.kind], 0, b"")
    return [memoryview(header), memoryview(data.reshape(-1).view(np.uint8))]
