"""A node as the rules of inference, of metrics and of the NNEF writer look at it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import onnx_ir as ir
import sympy

if TYPE_CHECKING:
    from transform.graph.analysis.facts import Facts

#: An int, or a sympy formula over the names of dimensions.
Dim: TypeAlias = Any
#: How the symbol of a dimension starts if the model gives it no name.
UNNAMED = "unknown_"


class Unknown(Exception):
    """A rule needs a fact that is only known when the model runs."""


def simplified(dim: Dim) -> Dim:
    if isinstance(dim, sympy.Expr):
        dim = dim if dim.is_Atom else sympy.expand(dim)
        return int(dim) if dim.is_Integer else dim
    return int(dim)


def floor_divided(size: Dim, divisor: Dim) -> Dim:
    """In one spelling, so that the two arms of a residual block get the same formula."""
    size, divisor = simplified(size), simplified(divisor)
    if isinstance(size, int) or not isinstance(divisor, int) or divisor < 1:
        return simplified(size // divisor)
    offset, rest = size.as_coeff_Add()
    if rest.func == sympy.floor:
        inner, first = sympy.fraction(sympy.together(rest.args[0]))
        if first.is_Integer:
            return floor_divided(inner + offset * first, first * divisor)
    return simplified(sympy.floor(sympy.expand((rest + offset % divisor) / divisor)) + offset // divisor)


@dataclass(frozen=True)
class NodeView:
    node: ir.Node
    facts: "Facts"

    @property
    def opset(self) -> int:
        return self.facts.opset(self.node)

    def has(self, index: int) -> bool:
        return index < len(self.node.inputs) and self.node.inputs[index] is not None

    def input(self, index: int) -> ir.Value:
        inputs = self.node.inputs
        value = inputs[index] if index < len(inputs) else None
        if value is None:
            raise Unknown(f"input {index} is missing")
        return value

    def attribute(self, name: str, default: Any = None) -> Any:
        found = self.node.attributes.data.get(name)
        if found is None:
            return default
        return list(found.value) if isinstance(found.value, tuple) else found.value

    def dims(self, index: int) -> list[Dim]:
        return self._dims(self.input(index))

    def output_dims(self, index: int = 0) -> list[Dim]:
        return self._dims(self.node.outputs[index])

    def array(self, index: int) -> np.ndarray:
        array = self.facts.known(self.input(index))
        if array is None:
            raise Unknown(f"{self.input(index).name!r} is not a constant")
        return array

    def setting(self, name: str, index: int, default: Any = None) -> Any:
        """A list that is an attribute in old opsets, and an input in new ones."""
        return self.array(index).reshape(-1).tolist() if self.has(index) else self.attribute(name, default)

    def axis(self, default: int = 0) -> int:
        return int(self.attribute("axis", default)) % max(len(self.dims(0)), 1)

    def _dims(self, value: ir.Value) -> list[Dim]:
        dims = self.facts.dims(value)
        if dims is None:
            raise Unknown(f"the shape of {value.name!r} is not known")
        return dims
