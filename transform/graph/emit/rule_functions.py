"""The functions that rules may call while code is written."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import sympy

from transform.graph.analysis.dimensions import ENDLESS, same_padding
from transform.graph.passes.flow import Value, constant, derived, dtype_name

_MAX_TRACED = 60
_Function = TypeVar("_Function", bound=Callable[..., Any])
FUNCTIONS: dict[str, Any] = {
    "inf": math.inf,
    "prod": math.prod,
    "np": np,
    "dtype_name": dtype_name,
    "constant": constant,
}


def _offered(function: _Function) -> _Function:
    FUNCTIONS[function.__name__] = function
    return function


@_offered
def plain(number: Any) -> Any:
    """A Python number, with no more digits than its type holds."""
    if isinstance(number, np.floating):
        number = np.float32(number) if number.itemsize < 4 else number  # The frameworks multiply in float32.
        # The short spelling of the largest number lies just past it, and torch refuses that.
        return float(number if abs(number) == np.finfo(number.dtype).max else str(number))
    return number.item() if isinstance(number, np.generic) else number


@_offered
def known(value: Value | None) -> tuple[Any, ...] | None:
    """The elements of a constant."""
    return tuple(map(plain, value.array.reshape(-1))) if value and value.is_const else None


@_offered
def squash(sizes: Sequence[Any]) -> Any:
    """One number where all are the same, as layers accept it."""
    return sizes[0] if len(set(sizes)) == 1 else tuple(sizes)


@_offered
def is_fixed(*sizes: Any) -> bool:
    return all(isinstance(size, int) for size in sizes)


@_offered
def permuted(weight: Value, *order: int) -> Value:
    return derived(weight, lambda array: array.transpose(order))


@_offered
def reshaped(weight: Value | None, *shape: int) -> Value | None:
    return weight and derived(weight, lambda array: array.reshape(shape))


@_offered
def filled(like: Value, number: float) -> Value:
    return constant(np.full(like.shape or (), number), like.dtype)


def _gates(weight: Value, direction: int, order: Sequence[int], half: int | None = None) -> Value:
    """One direction of a recurrent weight, with its gates in another order. A bias has two halves."""

    def arranged(array: Any) -> Any:
        array = array[direction] if half is None else np.split(array[direction], 2)[half]
        parts = np.split(array, len(order))
        return np.concatenate([parts[place] for place in order])

    return derived(weight, arranged)


@_offered
def last_first(before: Sequence[Any], after: Sequence[Any]) -> tuple[Any, ...]:
    """Padding as torch and MindSpore take it: pairs from the last axis back, as far as there is any."""
    pairs = list(zip(before, after, strict=True))
    while len(pairs) > 1 and pairs[0] == (0, 0):
        pairs.pop(0)
    return tuple(amount for pair in reversed(pairs) for amount in pair)


@_offered
def pairs(before: Sequence[Any], after: Sequence[Any], leading: int = 0) -> tuple[Any, ...]:
    return ((0, 0),) * leading + tuple(zip(before, after, strict=True))


@_offered
def along(axis: int, item: Any) -> list[Any]:
    """The index that applies the item to one axis."""
    everything = slice(None)
    return [*[everything] * axis, item] if axis >= 0 else [..., item, *[everything] * (-axis - 1)]


@_offered
def slices(x: Value, starts: Any, ends: Any, axes: Any, steps: Any) -> list[Any]:
    assert x.shape is not None
    index = [slice(None)] * len(x.shape)
    for place, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis, step = axes[place] if axes else place, steps[place] if steps else 1
        if step < 0 and is_fixed(start, x.shape[axis]) and start < -x.shape[axis]:
            start = 0  # ONNX takes the first element, where Python finds nothing.
        start = None if start == (0 if step > 0 else -1) else start
        end = None if is_fixed(end) and (end >= ENDLESS if step > 0 else end <= -ENDLESS) else end
        index[axis] = slice(start, end, None if step == 1 else step)
    while len(index) > 1 and index[-1] == slice(None):
        index.pop()
    return (
        [..., index[-1]] if len(index) == len(x.shape) > 2 and index[:-1] == [slice(None)] * len(index[1:]) else index
    )


@_offered
def new_shape(x: Value, sizes: Sequence[Any], allowzero: int) -> tuple[Any, ...]:
    """A zero copies the input's size. A long formula is left for the framework to work out."""
    shape = [x.dim(axis) if size == 0 and not allowzero else size for axis, size in enumerate(sizes)]
    longest = max((size for size in shape if not is_fixed(size)), key=sympy.count_ops, default=None)
    if longest is not None and sympy.count_ops(longest) > 3 and -1 not in shape and 0 not in shape:
        shape[shape.index(longest)] = -1
    return tuple(shape)


@_offered
def kept_axes(x: Value, result: Value) -> list[tuple[int | None, Any]]:
    """For each axis after a reshape, the axis of x that it is, or else its size. The last new size is left as -1."""
    old, new = x.shape or (), result.shape or ()
    most = min(len(old), len(new) - 1)
    start = next((axis for axis in range(most) if old[axis] != new[axis]), most)
    end = next((axis for axis in range(most - start) if old[-1 - axis] != new[-1 - axis]), most - start)
    middle = list(new[start : len(new) - end])
    assert old and 0 not in old and is_fixed(*middle)
    middle[max((place for place, size in enumerate(middle) if size != 1), default=-1)] = -1
    return [
        *((axis, 0) for axis in range(start)),
        *((None, n) for n in middle),
        *((axis, 0) for axis in range(-end, 0)),
    ]


@_offered
def scaled(weight: Value, factor: float) -> Value:
    if factor == 1:
        return weight
    return replace(weight, load=lambda: weight.array * np.array(factor, weight.dtype))


@_offered
def channel_vector(value: Value, x: Value) -> Value | None:
    """The constant as a vector, if it broadcasts as one number for each channel of x."""
    if not value.is_const or value.shape is None or x.shape is None or len(x.shape) < max(len(value.shape), 2):
        return None
    shape = (1,) * (len(x.shape) - len(value.shape)) + value.shape
    return derived(value, np.ravel) if shape[1] == value.count == x.shape[1] else None


@_offered
def integer_range(dtype: str) -> tuple[int, int]:
    return (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


@_offered
def recurrent_weights(w: Value, r: Value, b: Value | None, order: Sequence[int]) -> dict[str, Value]:
    assert w.shape
    found = {}
    for direction, suffix in enumerate(("l0", "l0_reverse")[: int(str(w.shape[0]))]):
        for half, (side, matrix) in enumerate((("ih", w), ("hh", r))):
            found[f"weight_{side}_{suffix}"] = _gates(matrix, direction, order)
            if b:
                found[f"bias_{side}_{suffix}"] = _gates(b, direction, order, half)
    return found


@_offered
class Window:
    """How a convolution or a pool moves over x, in the spellings that layers take."""

    def __init__(self, x: Value, kernel: Sequence[int], strides: Any, dilations: Any, pads: Any, auto_pad: str) -> None:
        self._x, self._auto_pad, self.kernel, self.rank = x, auto_pad, kernel, len(kernel)
        self.steps, self.gaps = strides or (1,) * self.rank, dilations or (1,) * self.rank
        self.kernel_size, self.stride, self.dilation = squash(kernel), squash(self.steps), squash(self.gaps)
        self._spans = [(width - 1) * gap + 1 for width, gap in zip(kernel, self.gaps, strict=True)]
        pads = pads if pads and auto_pad != "VALID" else (0,) * 2 * self.rank
        self.before, self.after = tuple(pads[: self.rank]), tuple(pads[self.rank :])
        if auto_pad.startswith("SAME"):
            small, large = self._halves()
            self.before, self.after = (small, large) if auto_pad == "SAME_UPPER" else (large, small)

    def _halves(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        sides = enumerate(zip(self._spans, self.steps, strict=True), 2)
        totals = [same_padding(self._x.dim(axis), span, step) for axis, (span, step) in sides]
        return tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)

    @property
    def amounts(self) -> tuple[Any, ...]:
        return last_first(self.before, self.after)

    @property
    def margins(self) -> tuple[Any, ...]:
        return pairs(self.before, self.after)

    @property
    def is_padded(self) -> bool:
        return any(amount != 0 for amount in (*self.before, *self.after))

    @property
    def is_even(self) -> bool:
        """Whether a layer can do the padding itself."""
        return self.before == self.after and is_fixed(*self.before) and min(self.before) >= 0

    @property
    def padding(self) -> Any:
        return squash(self.before) if self.is_even else 0

    @property
    def each_side(self) -> Any:
        return squash([amount for pair in self.margins for amount in pair]) if self.is_even else 0

    @property
    def keras_padding(self) -> str:
        return "same" if self.is_padded and (self.before, self.after) == self._halves() else "valid"

    @property
    def is_plain_pool(self) -> bool:
        return self._x.is_float and self.dilation == 1 and self.rank <= 3

    @property
    def is_even_pool(self) -> bool:
        is_even = self.is_plain_pool and self.is_even
        return is_even and all(2 * pad <= width for pad, width in zip(self.before, self.kernel, strict=True))

    def transposed(self, extra: Sequence[int], size: Sequence[int] | None) -> "Window":
        """That of a transposed convolution, whose padding is what is cut from each end."""
        if size or self._auto_pad.startswith("SAME"):
            totals = [span + more - step for span, more, step in zip(self._spans, extra, self.steps, strict=True)]
            for axis, goal in enumerate((size or ())[-self.rank :]):
                totals[axis] += self.steps[axis] * self._x.dim(2 + axis) - goal
            is_upper = self._auto_pad == "SAME_UPPER"
            self.before = tuple(max(total // 2 if is_upper else total - total // 2, 0) for total in totals)
            self.after = tuple(total - first for total, first in zip(totals, self.before, strict=True))
        return self

    def caffe_size(self, result: Value) -> tuple[int | None, ...]:
        """The height and width to crop Caffe's pooling to, as it rounds up. None where it gives no more."""
        assert self.is_plain_pool and self.rank == 2
        sizes = []
        for axis, (width, step, pad) in enumerate(zip(self.kernel, self.steps, self.before, strict=True), 2):
            size, wanted = int(self._x.dim(axis)), int(result.dim(axis))
            count = math.ceil((size + 2 * pad - width) / step) + 1
            count -= any(self.before) and (count - 1) * step >= size + pad
            assert count >= wanted
            sizes.append(wanted if count > wanted else None)
        return tuple(sizes)


@_offered
def resized_shape(x: Value, scales: Sequence[float] | None, sizes: Value | None) -> tuple[Any, ...] | None:
    """The height and width after a Resize that changes nothing else, where no rounding is needed to find them."""
    assert x.shape
    if sizes:
        return tuple(sizes.array[2:].tolist()) if sizes.is_known and tuple(sizes.array[:2]) == x.shape[:2] else None
    if not scales or scales[:2] != (1, 1) or any(scale % 1 for scale in scales):
        return None
    return tuple(size * int(scale) for size, scale in zip(x.shape[2:], scales[2:], strict=True))


@_offered
def is_whole_multiple(x: Value, scales: Sequence[float] | None, size: Sequence[Any]) -> bool:
    old: Any = (x.shape or ())[2:]
    return bool(scales) or (is_fixed(*old, *size) and not any(new % n for new, n in zip(size, old, strict=True)))


@_offered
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


@_offered
def repeats_pixels(coordinates: str, rounding: str) -> bool:
    """Whether nearest resizing by a whole factor repeats each pixel that many times."""
    if coordinates == "asymmetric":
        return rounding in ("floor", "legacy")
    return coordinates == "half_pixel" and rounding.startswith("round")
