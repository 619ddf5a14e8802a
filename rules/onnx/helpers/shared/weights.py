"""Reading safetensors without its library, which torch and Keras do not bring."""

import json
from collections.abc import Iterator
from pathlib import Path


def stored_tensors(path: Path) -> Iterator[tuple[str, str, list[int], bytearray]]:
    """The name, type, shape and bytes of each tensor in a safetensors file."""
    kinds = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint", "BOOL": "bool"}
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        for name, entry in json.loads(file.read(length)).items():
            if name != "__metadata__":
                (start, end), kind = entry["data_offsets"], entry["dtype"].rstrip("0123456789")
                file.seek(8 + length + start)
                yield name, kinds[kind] + entry["dtype"][len(kind) :], entry["shape"], bytearray(file.read(end - start))
