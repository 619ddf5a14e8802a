"""Seeded inputs for a model, and how far the emitted class is from onnxruntime on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.analysis.facts import data_inputs
from transform.graph.passes.flow import Array
from transform.harness import comparison

_BATCH, _LENGTH, _IMAGE_SIDE = 2, 16, 64
_HALF_TOLERANCE = 2e-2
_MAX_ELEMENTS = 1 << 30


@dataclass(frozen=True)
class Difference:
    """How one output compares."""

    output: str
    same: bool
    #: The largest error, as a share of the largest expected value. None if the shapes or the types differ.
    relative_error: float | None
    detail: str = ""


def seeded_inputs(model: ir.Model, sizes: Mapping[str, int], seed: int) -> dict[str, Array]:
    """`sizes` is by the names of open dimensions."""
    random, chosen, found = np.random.default_rng(seed), dict(sizes), {}
    for value in data_inputs(model.graph):
        if not isinstance(value.type, ir.TensorType) or value.shape is None:
            raise MindportError(f"no input can be made up for {value.name!r}, which is no tensor of a known rank")
        shape = []
        for axis, size in enumerate(value.shape):
            usual = _BATCH if axis == 0 else _IMAGE_SIDE if len(value.shape) > 3 and axis > 1 else _LENGTH
            is_fixed, name = isinstance(size, int) and size >= 0, getattr(size, "value", None)
            shape.append(size if is_fixed else chosen.setdefault(name, usual) if name else usual)
        if np.prod(shape, dtype=float) > _MAX_ELEMENTS:
            raise MindportError(f"the input {value.name!r} is too large to make up")
        if value.type.dtype.is_floating_point():
            data = random.standard_normal(shape)
        elif (limit := _index_limit(value)) or len(shape) > 1:
            data = random.integers(0, limit or 2, shape)
        else:
            data = np.ones(shape)  # Probably a length or a switch.
        found[value.name or ""] = np.asarray(data).astype(value.type.dtype.numpy())
    return found


def _index_limit(value: ir.Value) -> int | None:
    """The number of rows of the smallest table that the input picks from."""
    tables = [use.node.inputs[0] for use in value.uses() if use.node.op_type == "Gather" and use.idx == 1]
    rows = [table.const_value.shape[0] for table in tables if table and table.const_value and table.const_value.shape]
    return min((count for count in rows if isinstance(count, int)), default=None)


def compare(name: str, expected: Any, actual: Any, narrows: bool = False) -> Difference:
    """`narrows` is for Keras, which may keep 64-bit values in 32 bits."""
    if isinstance(expected, Sequence):
        parts = [compare(name, a, b, narrows) for a, b in zip(expected, actual, strict=False)]
        if len(expected) != len(actual):
            return Difference(name, False, None, f"{len(actual)} tensors instead of {len(expected)}")
        return max(parts, key=lambda part: (not part.same, part.relative_error or 0), default=Difference(name, True, 0))
    policy = comparison.NETWORK
    if narrows:
        policy = replace(policy, dtypes_fit=comparison.same_kind)
    if expected.itemsize == 2:
        policy = replace(policy, tolerance=_HALF_TOLERANCE)
    found = comparison.compare(expected, actual, policy)
    if not found.mismatch:
        return Difference(name, found.same, found.relative)
    details = {
        "shape": f"shape {actual.shape} instead of {expected.shape}",
        "dtype": f"{actual.dtype} instead of {expected.dtype}",
        "non-finite": "NaN or infinity in other places",
    }
    return Difference(name, False, None, details[found.mismatch])
