"""Seeded inputs for a model, and how far the emitted class is from onnxruntime on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.analysis.facts import data_inputs, is_nameless
from transform.graph.emit.gradients import TOLERANCE
from transform.graph.passes.flow import Array
from transform.graph.passes.inputs import Sizes, input_array, input_named, is_fixed, shapes_at
from transform.harness import comparison

_BATCH, _LENGTH, _IMAGE_SIDE = 2, 16, 64
_HALF_TOLERANCE = 2e-2
_MAX_ELEMENTS = 1 << 30
RULE = (
    f"an output matches if no error is above {comparison.NETWORK.tolerance:g} of its largest value "
    f"({_HALF_TOLERANCE:g} for float16) plus {comparison.NETWORK.noise:g}; "
    f"gradients match if their slopes in random directions are within {TOLERANCE:.0%} of finite differences"
)


@dataclass(frozen=True)
class Difference:
    """How one output compares."""

    output: str
    same: bool
    #: The largest error, as a share of the largest expected value. None if the shapes or the types differ.
    relative_error: float | None
    detail: str = ""


def seeded_inputs(
    model: ir.Model, sizes: Sizes, seed: int, given: Mapping[str, Any] | None = None, batch: int = _BATCH
) -> dict[str, Array]:
    """The `given` arrays, and made-up ones for the other inputs. Sizes of one name agree between them."""
    arrays = {name: input_array(input_named(model, name), data) for name, data in (given or {}).items()}
    shapes = shapes_at(model, {**sizes, **{name: array.shape for name, array in arrays.items()}})
    random, chosen, found = np.random.default_rng(seed), dict[str, int](), {}
    for value in data_inputs(model.graph):
        if not isinstance(value.type, ir.TensorType) or value not in shapes:
            raise MindportError(f"no input can be made up for {value.name!r}, which is no tensor of a known rank")
        shape = []
        for axis, size in enumerate(shapes[value]):
            usual = batch if axis == 0 else _IMAGE_SIDE if len(shapes[value]) > 3 and axis > 1 else _LENGTH
            shape.append(
                size if is_fixed(size) else usual if is_nameless(size) else chosen.setdefault(str(size), usual)
            )
        if np.prod(shape, dtype=float) > _MAX_ELEMENTS:
            raise MindportError(f"the input {value.name!r} is too large to make up")
        if value.name in arrays:
            data = arrays[value.name]
        elif value.type.dtype.is_floating_point():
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
    if found.same and found.relative > policy.tolerance:
        detail = (
            f"but only as its values are tiny: the error of {found.largest:.1e} is under the floor of {policy.noise:g}"
        )
        return Difference(name, True, found.relative, detail)
    if not found.mismatch:
        return Difference(name, found.same, found.relative)
    details = {
        "shape": f"shape {actual.shape} instead of {expected.shape}",
        "dtype": f"{actual.dtype} instead of {expected.dtype}",
        "non-finite": "NaN or infinity in other places",
    }
    return Difference(name, False, None, details[found.mismatch])
