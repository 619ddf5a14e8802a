"""Quantisation by a scale and a zero point."""

from dataclasses import dataclass

import numpy as np

from transform.graph.analysis.nodes import NodeView


@dataclass(frozen=True)
class Affine:
    """Quantisation: real = (stored - zero_point) * scale. Both are scalars, or vectors along `axis`."""

    scale: np.ndarray
    zero_point: np.ndarray
    axis: int | None = None

    def same_as(self, other: "Affine") -> bool:
        pairs = ((self.scale, other.scale), (self.zero_point, other.zero_point))
        return self.axis == other.axis and all(a.dtype == b.dtype and np.array_equal(a, b) for a, b in pairs)


def affine_of(view: NodeView) -> Affine | None:
    """What a QuantizeLinear or a DequantizeLinear node applies, if that is constant and works in whole bytes."""
    node = view.node
    dtype = (node.outputs[0] if node.op_type == "QuantizeLinear" else view.input(0)).dtype
    scale = view.facts.constant(view.input(1))
    if scale is None or dtype is None or dtype.numpy().kind not in "iu" or view.attribute("block_size"):
        return None
    zero_point = view.facts.constant(view.input(2)) if view.has(2) else np.zeros(scale.shape, dtype.numpy())
    if zero_point is None:
        return None
    if scale.size == 1:
        return Affine(scale.reshape(()), zero_point.reshape(-1)[0].reshape(()))
    if scale.ndim != 1 or zero_point.size not in (1, scale.size) or view.input(0).shape is None:
        return None
    return Affine(scale, np.resize(zero_point, scale.shape), view.axis(1))
