"""einops, for tensors and NumPy arrays."""

from __future__ import annotations

import functools
import math
import re
import string
from typing import Any

import numpy as np
from mindspore import Tensor, nn, ops

from ..core.compiling import _static
from ..core.twins import _start
from .contractions import einsum
from .joining import cat, stack
from .reductions import amax, amin, mean, prod, reduce_all, reduce_any, reduce_sum


class EinopsError(RuntimeError):
    """A pattern is malformed, or does not fit its tensor."""


def _pattern_groups(side: str, spread: int, sizes: dict[str, int]) -> list[list[str]]:
    """The names in each axis. An ellipsis stands for `spread` axes, and a number is given a name in `sizes`."""
    groups: list[list[str]] = []
    is_open = False
    for token in re.findall(r"\.\.\.|\w+|\S", side):
        if token == (")" if is_open else "("):
            is_open = not is_open
            groups += [[]] if is_open else []
            continue
        names = [f"...{number}" for number in range(spread)] if token == "..." else [token]
        if token.isdecimal():
            names = [] if token == "1" else [f"{token}#{len(sizes)}"]
            sizes.update(dict.fromkeys(names, int(token)))
        elif not (token == "..." or token.isidentifier()):
            raise EinopsError(f"{token!r} is out of place")
        if is_open:
            groups[-1] += names
        else:
            groups += [[]] if token == "1" else [[name] for name in names]
    if is_open:
        raise EinopsError("a bracket is not closed")
    return groups


def _input_groups(side: str, ndim: int, sizes: dict[str, int]) -> tuple[list[list[str]], int]:
    """The same for a tensor's own axes, with the number that an ellipsis stands for."""
    spread = ndim - len(_pattern_groups(side, 0, {}))
    groups = _pattern_groups(side, spread, sizes)
    if len(groups) != ndim or spread < 0:
        raise EinopsError(f"it is not for {ndim} axes")
    return groups, spread


@functools.lru_cache(maxsize=1024)
def _pattern_steps(pattern: str, shape: tuple[int, ...], given: tuple[Any, ...], kind: str) -> tuple[Any, ...]:
    """The shape with all axes apart, the axes to reduce, the order of the rest, and three shapes that add and merge."""
    left, arrow, right = pattern.partition("->")
    if not arrow:
        raise EinopsError("it has no ->")
    sizes = dict(given)
    inputs, spread = _input_groups(left, len(shape), sizes)
    outputs = _pattern_groups(right, spread, sizes)
    before, after = ([name for group in side for name in group] for side in (inputs, outputs))
    dropped, added = [name for name in before if name not in after], [name for name in after if name not in before]
    if len(set(before)) < len(before) or len(set(after)) < len(after):
        raise EinopsError("it names an axis twice")
    if (dropped and kind != "reduce") or (added and kind != "repeat") or any(name not in sizes for name in added):
        raise EinopsError(f"{', '.join(dropped + added)} stands on one side only, or has no size")
    if any(name not in before + after for name, _ in given):
        raise EinopsError("a size is given for an axis that it does not have")
    for group, length in zip(inputs, shape):
        unknown, known = [name for name in group if name not in sizes], math.prod(sizes.get(name, 1) for name in group)
        if len(unknown) > 1 or (known == 0 or length % known if unknown else length != known):
            raise EinopsError(f"({' '.join(group)}) does not fit, or does not settle, an axis of length {length}")
        sizes.update(dict.fromkeys(unknown, length // known))
    kept = [name for name in before if name in after]
    return (
        tuple(sizes[name] for name in before),
        tuple(map(before.index, dropped)),
        tuple(kept.index(name) for name in after if name in kept),
        tuple(sizes[name] if name in kept else 1 for name in after),
        tuple(sizes[name] for name in after),
        tuple(math.prod(sizes[name] for name in group) for group in outputs),
    )


@_static
def _pattern_plan(pattern: str, shape: tuple[int, ...], names: Any, lengths: Any, kind: str) -> tuple[Any, ...]:
    sizes = {name: int(length) for name, length in zip(names, lengths)}
    try:
        return _pattern_steps(pattern, shape, tuple(sizes.items()), kind)
    except EinopsError as error:
        raise EinopsError(f"cannot {kind} the shape {shape} by {pattern!r} with {sizes}: {error}") from None


def _by_pattern(tensor: Any, pattern: str, sizes: dict[str, Any], kind: str, reduction: Any = None) -> Any:
    if isinstance(tensor, (list, tuple)):
        tensor = stack(list(tensor)) if isinstance(tensor[0], Tensor) else np.stack(tensor)
    names, lengths = tuple(sizes.keys()), tuple(sizes.values())
    apart, axes, order, padded, full, merged = _pattern_plan(pattern, tuple(tensor.shape), names, lengths, kind)
    tensor = tensor if tensor.shape == apart else tensor.reshape(apart)
    if axes:
        tensor = reduction(tensor, axes)
    if order != tuple(range(len(order))):
        tensor = tensor.transpose(order)
    if padded != full:
        tensor = (ops.broadcast_to if isinstance(tensor, Tensor) else np.broadcast_to)(tensor.reshape(padded), full)
    return tensor if tensor.shape == merged else tensor.reshape(merged)


def rearrange(tensor: Any, pattern: str, **axes_lengths: Any) -> Any:
    """einops has no backend for MindSpore."""
    return _by_pattern(tensor, pattern, axes_lengths, "rearrange")


def einops_repeat(tensor: Any, pattern: str, **axes_lengths: Any) -> Any:
    """einops has no backend for MindSpore."""
    return _by_pattern(tensor, pattern, axes_lengths, "repeat")


def einops_reduce(tensor: Any, pattern: str, reduction: Any, **axes_lengths: Any) -> Any:
    """einops has no backend for MindSpore."""
    twins: dict[str, Any] = {"min": amin, "max": amax, "sum": reduce_sum, "mean": mean, "any": reduce_any}
    twins.update(all=reduce_all, prod=_product_over)

    def reduce(values: Any, axes: tuple[int, ...]) -> Any:
        return (twins[reduction] if isinstance(values, Tensor) else getattr(np, reduction))(values, axes)

    if not callable(reduction) and reduction not in twins:
        raise EinopsError(f"the reduction {reduction!r} is none of {', '.join(twins)}")
    return _by_pattern(tensor, pattern, axes_lengths, "reduce", reduction if callable(reduction) else reduce)


def _product_over(input: Tensor, axes: tuple[int, ...]) -> Tensor:
    for axis in axes[::-1]:
        input = prod(input, axis)
    return input


def einops_einsum(*tensors_and_pattern: Any) -> Any:
    """einops has no backend for MindSpore."""
    *tensors, pattern = tensors_and_pattern
    if "(" in pattern or "->" not in pattern:
        raise EinopsError(f"einsum needs a pattern with -> and without brackets, not {pattern!r}")
    letters = dict(zip(dict.fromkeys(re.findall(r"\w+", pattern)), string.ascii_letters))
    equation = re.sub(r"\w+", lambda name: letters[name[0]], pattern).replace(" ", "")
    return (einsum if isinstance(tensors[0], Tensor) else np.einsum)(equation, *tensors)


def parse_shape(x: Any, pattern: str) -> dict[str, int]:
    """einops has no backend for MindSpore."""
    groups, _ = _input_groups(pattern, len(x.shape), {})
    named = ((group[0], length) for group, length in zip(groups, x.shape) if group)
    return {name: length for name, length in named if name != "_" and name.isidentifier()}


def _around_star(pattern: str) -> tuple[int, int]:
    """How many axes stand before the star, and after it."""
    axes = pattern.split()
    if axes.count("*") != 1:
        raise EinopsError(f"the pattern {pattern!r} needs one *")
    return axes.index("*"), len(axes) - axes.index("*") - 1


def einops_pack(tensors: Any, pattern: str) -> tuple[Any, list[tuple[int, ...]]]:
    """einops has no backend for MindSpore."""
    (before, after), parts, shapes = _around_star(pattern), [], []
    for tensor in tensors:
        end = tensor.ndim - after
        if end < before:
            raise EinopsError(f"the shape {tensor.shape} has too few axes for {pattern!r}")
        shapes.append(tuple(tensor.shape[before:end]))
        parts.append(tensor.reshape((*tensor.shape[:before], math.prod(shapes[-1]), *tensor.shape[end:])))
    return (cat if isinstance(parts[0], Tensor) else np.concatenate)(parts, before), shapes


def einops_unpack(tensor: Any, packed_shapes: Any, pattern: str) -> list[Any]:
    """einops has no backend for MindSpore."""
    before, after = _around_star(pattern)
    lengths = [-1 if -1 in shape else math.prod(shape) for shape in packed_shapes]
    if tensor.ndim != before + after + 1 or lengths.count(-1) > 1:
        raise EinopsError(f"the shape {tensor.shape} cannot be unpacked by {pattern!r} into {packed_shapes}")
    parts, start, rest = [], 0, tensor.shape[before] - sum(max(length, 0) for length in lengths)
    if rest < 0 or (rest and -1 not in lengths):
        raise EinopsError(f"the shapes {packed_shapes} do not add up to a length of {tensor.shape[before]}")
    for shape, length in zip(packed_shapes, lengths):
        end = start + (rest if length < 0 else length)
        part = tensor[(slice(None),) * before + (slice(start, end),)]
        parts.append(part.reshape((*tensor.shape[:before], *shape, *tensor.shape[before + 1 :])))
        start = end
    return parts


def einops_asnumpy(tensor: Any) -> Any:
    """einops has no backend for MindSpore."""
    return tensor.asnumpy() if isinstance(tensor, Tensor) else np.asarray(tensor)


class Rearrange(nn.Cell):
    """einops has no backend for MindSpore."""

    def __init__(self, pattern: str, **axes_lengths: Any) -> None:
        _start(self)
        self.pattern, self.axes_lengths = pattern, axes_lengths

    def construct(self, input: Tensor) -> Tensor:
        return rearrange(input, self.pattern, **self.axes_lengths)


class Reduce(nn.Cell):
    """einops has no backend for MindSpore."""

    def __init__(self, pattern: str, reduction: Any, **axes_lengths: Any) -> None:
        _start(self)
        self.pattern, self.reduction, self.axes_lengths = pattern, reduction, axes_lengths

    def construct(self, input: Tensor) -> Tensor:
        if self.reduction == "repeat":
            return einops_repeat(input, self.pattern, **self.axes_lengths)
        return einops_reduce(input, self.pattern, self.reduction, **self.axes_lengths)
