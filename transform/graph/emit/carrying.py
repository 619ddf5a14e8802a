"""Put weights that were trained in another class for the same model into this one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from transform.common.errors import MindportError
from transform.graph.emit.training import Held
from transform.graph.passes.flow import Array, Value
from transform.harness.frameworks.base import NATIVE_NAMES

_COMPARED = 4096
#: How many times nearer than any other a tensor must be to a weight, to be taken for it without its key.
_MARGIN = 3


def carried(held: list[Held], path: Path) -> dict[str, Value]:
    """The class's weights, with the file's in place of the model's."""
    try:
        stored = {_plain(key): array for key, array in safetensors.numpy.load_file(path).items()}
    except OSError as error:
        raise MindportError(f"{path}: {error.strerror or 'it cannot be read'}") from error
    except (safetensors.SafetensorError, TypeError) as error:
        advice = "save the weights as that, or convert a PyTorch checkpoint with `mindport weights`"
        raise MindportError(f"{path} is no safetensors file of NumPy's types: {advice}") from error
    stored = {key: array for key, array in stored.items() if array.dtype.kind == "f"}
    wanted = [each for each in held if each.value.is_float]
    keys = {each.key: _plain(each.key) for each in wanted if _fits(each, stored.get(_plain(each.key)))}
    if any(_is_needed(each) and each.key not in keys for each in wanted):
        # Blocks are cut otherwise, so that equal keys may stand for other weights.
        keys = {each.key: key for each in wanted if (key := _nearest(each, stored))}
    found = {each.key: each.value for each in held}
    for each in wanted:
        if each.key in keys:
            array = stored[keys[each.key]]
            found[each.key] = replace(each.value, load=array.astype(each.value.dtype).reshape(each.value.shape).view)
        elif _is_needed(each):
            raise MindportError(f"{path} has nothing that is clearly {each.key}, by its key or by its numbers")
    for key in sorted(stored.keys() - keys.values()):
        array = stored[key]
        # What is left over may be a constant, a bias that the model lacks, or the copy of a weight that is now tied.
        twins = (x.array.ravel() for x in found.values() if x.count == array.size)
        is_spare = "constant" in key or not array.any()
        if not is_spare and not any(np.array_equal(x, y.ravel()) for x in twins for y in (array, array.T)):
            raise MindportError(f"the class has no place for {key} of {path}; if it is a tied one, pass --no-ties")
    return found


def _plain(key: str) -> str:
    return "_".join(NATIVE_NAMES.get(part, part) for part in key.split("."))


def _is_needed(each: Held) -> bool:
    """Release 0.1 wrote lone numbers in the code."""
    value = each.value
    return value.is_learned and (value.is_named or value.count != 1)


def _fits(each: Held, array: Array | None) -> bool:
    return array is not None and [n for n in array.shape if n != 1] == [n for n in each.value.shape or () if n != 1]


def _nearest(each: Held, stored: dict[str, Array]) -> str | None:
    """Fine-tuning leaves a weight near where it began. Its key only decides between those that are about as near."""
    start = each.value.array.flat[:_COMPARED].astype(np.float64)
    with np.errstate(all="ignore"):
        distances = {key: np.linalg.norm(x.flat[:_COMPARED] - start) for key, x in stored.items() if _fits(each, x)}
    best = min(distances.values(), default=0)
    near = [key for key, distance in distances.items() if distance <= _MARGIN * best]
    if _plain(each.key) in near:
        return _plain(each.key)
    is_clear = near and all(np.array_equal(stored[key], stored[near[0]]) for key in near)
    if (
        not is_clear
        or best * _MARGIN > np.linalg.norm(start)
        or (best and not _is_needed(each) and each.value.count == 1)
    ):
        return None
    return near[0]
