"""torch.vmap, as a loop. MindSpore's own has no rule for most eager operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..tensor.joining import stack, unbind
from .pytrees import tree_flatten


def _axis_of_each(axes: Any, tree: Any) -> list[Any]:
    """For each leaf of the tree. One entry of `axes` may stand for a whole branch."""
    entries, spec = tree_flatten(axes)
    return [axis for axis, branch in zip(entries, spec.flatten_up_to(tree)) for _ in tree_flatten(branch)[0]]


def vmap(
    func: Callable[..., Any], in_dims: Any = 0, out_dims: Any = 0, randomness: str = "error", *, chunk_size: Any = None
) -> Callable[..., Any]:
    """`ops.vmap` has to parse the function, and has no rule for most eager operators."""
    if randomness == "same":
        raise ValueError("vmap runs as a loop here, so each element has draws of its own")

    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, spec = tree_flatten(args)
        axes = _axis_of_each(tuple(in_dims) if isinstance(in_dims, list) else in_dims, args)
        slices = {place: unbind(leaves[place], axis) for place, axis in enumerate(axes) if axis is not None}
        if len({len(parts) for parts in slices.values()}) != 1:
            raise ValueError("vmap needs at least one mapped axis, and all of one size")
        results = []
        for parts in zip(*slices.values()):
            chosen = dict(enumerate(leaves)) | dict(zip(slices, parts))
            results.append(func(*spec.unflatten(chosen.values()), **kwargs))
        shape = tree_flatten(results[0])[1]
        pairs = zip(zip(*map(shape.flatten_up_to, results)), _axis_of_each(out_dims, results[0]))
        return shape.unflatten(parts[0] if axis is None else stack(parts, axis) for parts, axis in pairs)

    return mapped
