"""The functions that rules may call while code is written."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from transform.graph.simplify.flow import ENDLESS, Dimension, Size, Value, constant, derived
from transform.graph.simplify.folding import on_sizes, python_slice
from transform.graph.simplify.inference import dtype_name

_MAX_TRACED = 60
Pads = tuple[tuple[Dimension, ...], tuple[Dimension, ...]]
FACTS: dict[str, Any] = {"inf": math.inf, "prod": math.prod, "np": np, "dtype_name": dtype_name, "constant": constant}


def _fact(function: Callable[..., Any]) -> Any:
    FACTS[function.__name__] = function
    return function


@_fact
def plain(number: Any) -> Any:
    """A Python number, with no more digits than its type holds."""
    if isinstance(number, np.floating):
        number = np.float32(number) if number.itemsize < 4 else number  # The frameworks multiply in float32.
        # The short spelling of the largest number lies just past it, and torch refuses that.
        return float(number if abs(number) == np.finfo(number.dtype).max else str(number))
    return number.item() if isinstance(number, np.generic) else number


@_fact
def known(value: Value | None) -> tuple[Any, ...] | None:
    """The elements of a constant."""
    return tuple(map(plain, value.array.reshape(-1))) if value and value.is_const else None


@_fact
def squash(sizes: Sequence[Any]) -> Any:
    """One number where all are the same, as layers accept it."""
    return sizes[0] if len(set(sizes)) == 1 else tuple(sizes)


@_fact
def is_fixed(*sizes: Any) -> bool:
    return all(isinstance(size, int) for size in sizes)


@_fact
def permuted(weight: Value, *order: int) -> Value:
    return derived(weight, lambda array: array.transpose(order))


@_fact
def reshaped(weight: Value | None, *shape: int) -> Value | None:
    return weight and derived(weight, lambda array: array.reshape(shape))


@_fact
def filled(like: Value, number: float) -> Value:
    return constant(np.full(like.shape or (), number), like.dtype)


def _gates(weight: Value, direction: int, order: Sequence[int], half: int | None = None) -> Value:
    """One direction of a recurrent weight, with its gates in another order. A bias has two halves."""

    def arranged(array: Any) -> Any:
        array = array[direction] if half is None else np.split(array[direction], 2)[half]
        parts = np.split(array, len(order))
        return np.concatenate([parts[place] for place in order])

    return derived(weight, arranged)


@_fact
def window_pads(
    x: Value, kernel: Sequence[int], strides: Sequence[int], gaps: Sequence[int], pads: Any, auto_pad: str
) -> Pads:
    """The padding before and after each spatial axis."""
    rank = len(kernel)
    if not auto_pad.startswith("SAME"):
        pads = pads if pads and auto_pad != "VALID" else (0,) * 2 * rank
        return tuple(pads[:rank]), tuple(pads[rank:])
    subtract, sizes = on_sizes("Sub"), x.shape[2:] if x.shape else [Size("dim", (x, 2 + axis)) for axis in range(rank)]
    small, large = [], []
    for size, width, stride, gap in zip(sizes, kernel, strides, gaps, strict=True):
        spare = on_sizes("Mod")(subtract(size, 1), stride) if stride > 1 else 0
        total = on_sizes("Max")(subtract((width - 1) * gap, spare), 0)
        small.append(on_sizes("FloorDiv")(total, 2))
        large.append(subtract(total, small[-1]))
    return (tuple(small), tuple(large)) if auto_pad == "SAME_UPPER" else (tuple(large), tuple(small))


@_fact
def last_first(before: Sequence[Any], after: Sequence[Any]) -> tuple[Any, ...]:
    """Padding as torch and MindSpore take it: pairs from the last axis back, as far as there is any."""
    pairs = list(zip(before, after, strict=True))
    while len(pairs) > 1 and pairs[0] == (0, 0):
        pairs.pop(0)
    return tuple(amount for pair in reversed(pairs) for amount in pair)


@_fact
def pairs(before: Sequence[Any], after: Sequence[Any], leading: int = 0) -> tuple[Any, ...]:
    return ((0, 0),) * leading + tuple(zip(before, after, strict=True))


@_fact
def along(axis: int, item: Any) -> list[Any]:
    """The index that applies the item to one axis."""
    everything = slice(None)
    return [*[everything] * axis, item] if axis >= 0 else [..., item, *[everything] * (-axis - 1)]


@_fact
def slices(x: Value, starts: Any, ends: Any, axes: Any, steps: Any) -> list[Any]:
    assert x.shape is not None
    index = [slice(None)] * len(x.shape)
    for place, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis, step = axes[place] if axes else place, steps[place] if steps else 1
        if is_fixed(start):
            start = python_slice(start, end, step, x.shape[axis]).start
        start = None if start == (0 if step > 0 else -1) else start
        end = None if is_fixed(end) and (end >= ENDLESS if step > 0 else end <= -ENDLESS) else end
        index[axis] = slice(start, end, None if step == 1 else step)
    while len(index) > 1 and index[-1] == slice(None):
        index.pop()
    return (
        [..., index[-1]] if len(index) == len(x.shape) > 2 and index[:-1] == [slice(None)] * len(index[1:]) else index
    )


@_fact
def new_shape(x: Value, sizes: Sequence[Any], allowzero: int) -> tuple[Any, ...]:
    """A zero copies the input's size. A batch of one is left open, so that the code takes other batches too."""
    shape: list[Any] = [
        (x.shape[axis] if x.shape else Size("dim", (x, axis))) if size == 0 and not allowzero else size
        for axis, size in enumerate(sizes)
    ]
    if x.shape and len(shape) > 1 and x.shape[0] == shape[0] == 1 and is_fixed(*shape) and min(shape) > 0:
        shape[0] = -1
    return tuple(shape)


@_fact
def scaled(weight: Value, factor: float) -> Value:
    if factor == 1:
        return weight
    return replace(weight, load=lambda: weight.array * np.array(factor, weight.dtype))


@_fact
def channel_vector(value: Value, x: Value) -> Value | None:
    """The constant as a vector, if it broadcasts as one number for each channel of x."""
    if not value.is_const or value.shape is None or x.shape is None or len(x.shape) < max(len(value.shape), 2):
        return None
    shape = (1,) * (len(x.shape) - len(value.shape)) + value.shape
    return derived(value, np.ravel) if shape[1] == value.count == x.shape[1] else None


@_fact
def integer_range(dtype: str) -> tuple[int, int]:
    return (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


@_fact
def recurrent_weights(w: Value, r: Value, b: Value | None, order: Sequence[int]) -> dict[str, Value]:
    assert w.shape
    found = {}
    for direction, suffix in enumerate(("l0", "l0_reverse")[: int(str(w.shape[0]))]):
        for half, (side, matrix) in enumerate((("ih", w), ("hh", r))):
            found[f"weight_{side}_{suffix}"] = _gates(matrix, direction, order)
            if b:
                found[f"bias_{side}_{suffix}"] = _gates(b, direction, order, half)
    return found


@_fact
def transposed_pads(
    x: Value, kernel: Any, strides: Any, gaps: Any, pads: Any, auto_pad: str, extra: Any, size: Any
) -> Pads:
    """What is cut from each end of a transposed convolution."""
    if not size and not auto_pad.startswith("SAME"):
        return window_pads(x, kernel, strides, gaps, pads, auto_pad)  # type: ignore[no-any-return]
    totals = [
        (width - 1) * gap + 1 + more - step for width, gap, more, step in zip(kernel, gaps, extra, strides, strict=True)
    ]
    if size:
        lengths: Any = (x.shape or ())[2:]
        wanted = size[-len(kernel) :]
        totals = [
            total + step * n - goal for total, step, n, goal in zip(totals, strides, lengths, wanted, strict=True)
        ]
    before = [max(total // 2 if auto_pad == "SAME_UPPER" else total - total // 2, 0) for total in totals]
    return tuple(before), tuple(total - first for total, first in zip(totals, before, strict=True))


@_fact
def caffe_surplus(x: Value, result: Value, kernel: Any, strides: Any, pads: Any) -> tuple[int, ...] | None:
    """How many more rows and columns Caffe's pooling gives, as it rounds up. None if it gives too few."""
    sizes: Any = zip((x.shape or ())[2:], (result.shape or ())[2:], kernel, strides, pads, strict=True)
    surplus = []
    for size, wanted, width, stride, pad in sizes:
        count = math.ceil((size + 2 * pad - width) / stride) + 1
        surplus.append(count - (any(pads) and (count - 1) * stride >= size + pad) - wanted)
    return tuple(surplus) if min(surplus) >= 0 else None


@_fact
def resized_shape(x: Value, scales: Sequence[float] | None, sizes: Value | None) -> tuple[Any, ...] | None:
    """The height and width after a Resize that changes nothing else, where no rounding is needed to find them."""
    assert x.shape
    if sizes:
        return tuple(sizes.array[2:].tolist()) if sizes.is_known and tuple(sizes.array[:2]) == x.shape[:2] else None
    if not scales or scales[:2] != (1, 1) or any(scale % 1 for scale in scales):
        return None
    return tuple(on_sizes("Mul")(size, int(scale)) for size, scale in zip(x.shape[2:], scales[2:], strict=True))


@_fact
def is_whole_multiple(x: Value, scales: Sequence[float] | None, size: Sequence[Any]) -> bool:
    old: Any = (x.shape or ())[2:]
    return bool(scales) or (is_fixed(*old, *size) and not any(new % n for new, n in zip(size, old, strict=True)))


@_fact
def is_masked(x: Value) -> bool:
    """Whether a mask that may hold minus infinity was applied to x just before."""
    waiting = [(x, False)]
    for _ in range(_MAX_TRACED):
        if not waiting:
            break
        value, is_term = waiting.pop()
        if value.is_const:
            if np.isneginf(value.array).any():
                return True
        elif value.source is None:
            if is_term:
                return True
        elif value.source.kind not in ("MatMul", "Gemm", "Conv", "Einsum"):
            is_term = is_term or value.source.kind in ("Add", "Where")
            waiting += [(part, is_term) for part in value.source.inputs if part and part.is_float]
    return False
