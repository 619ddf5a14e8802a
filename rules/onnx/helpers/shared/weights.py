"""Reading weights. torch and Keras do not bring the library for safetensors."""

import json
from collections.abc import Iterator
from pathlib import Path

from .. import Tensor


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


def fitted(stored: dict[str, Tensor], own: dict[str, Tensor], optional: list[str]) -> dict[str, Tensor]:
    """The weights by this class's keys. The classes for torch and MindSpore name and shape a few differently."""
    names = {"gamma": "weight", "beta": "bias", "embedding_table": "weight"}
    names |= {"moving_mean": "running_mean", "moving_variance": "running_var"}

    def plain(key: str) -> str:
        return "_".join(names.get(part, part) for part in key.split("."))

    spare, found = {plain(key): stored[key] for key in stored if key not in own}, {}
    for key, like in own.items():
        sizes = [size for size in like.shape if size != 1]
        is_in_code = key in optional or not (sizes or plain(key.split(".")[-1]) in names.values())
        weight = stored[key] if key in stored else spare.pop(plain(key), like if is_in_code else None)
        if weight is None or [size for size in weight.shape if size != 1] != sizes:
            raise ValueError(f"the file has no {key} of the shape {tuple(like.shape)}: try mindport emit --weights")
        found[key] = weight.reshape(like.shape)
    for key, weight in spare.items():
        is_copy = any(x.shape == weight.shape and (x == weight).all() for x in found.values())
        if not key.endswith("_tracked") and (weight != 0).any() and not is_copy:
            raise ValueError(f"the class has no place for {key}: try mindport emit --weights")
    return found
