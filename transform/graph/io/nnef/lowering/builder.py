"""The ONNX graph under construction, and the conversions between NNEF's values and tensors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.analysis.affine import Affine
from transform.graph.analysis.facts import Facts
from transform.graph.analysis.nodes import Dim
from transform.graph.io.nnef.tensors import MAX_RANK

OPSET = 21
SUBMODEL_DOMAIN = "nnef.submodel"
#: In a weight's metadata: the bytes that it took in the file, where it was expanded on reading.
PACKED_BYTES = "nnef.packed_bytes"
INT64, FLOAT, BOOL = ir.DataType.INT64, ir.DataType.FLOAT, ir.DataType.BOOL

#: These give another view of a weight of any size, so that a layer's weights stay initialisers.
_VIEWS = ("Reshape", "Squeeze", "Unsqueeze", "Transpose")
#: In tract, these give a tensor that is quantised as their first input is.
_KEEP_QUANTISATION = (*_VIEWS, "Concat", "Slice", "Gather", "Pad", "Tile", "MaxPool", "Relu", "Clip", "Max", "Min")

_Function = TypeVar("_Function", bound=Callable[..., Any])
#: The operations that a registry declares without a body. Each takes the builder, then its declared parameters.
PRIMITIVES: dict[str, Callable[..., Any]] = {}


def primitive(function: _Function) -> _Function:
    PRIMITIVES[function.__name__.rstrip("_")] = function
    return function


@dataclass
class Shared:
    """What a model and its submodels have in common."""

    functions: dict[ir.OperatorIdentifier, ir.Function] = field(default_factory=dict)
    steps: float = 0
    allowed_steps: int = 0

    def spend(self, steps: float) -> None:
        self.steps += steps
        if self.steps > self.allowed_steps:
            raise MindportError(f"the graph expands to more than its limit of {self.allowed_steps} operations")


def dtype_of(value: ir.Value) -> ir.DataType:
    if value.dtype is None:
        raise MindportError("the type of a tensor is not known")
    return value.dtype


class Builder:
    def __init__(self, shared: Shared, is_tract: bool) -> None:
        self.shared, self.is_tract = shared, is_tract
        self.facts = Facts({"": OPSET}, {})
        self.nodes: list[ir.Node] = []
        self.inputs: list[ir.Value] = []
        self.constants: list[ir.Value] = []
        #: The Shape and Gather nodes of each symbolic dimension that no input has shown yet.
        self.unbound: dict[str, list[ir.Node]] = {}
        #: The identifier being assigned, which new nodes are named after.
        self.stem = ""
        #: Tensors are real numbers here. For those that are stored as integers: how, and the integers if they exist.
        self.quantised: dict[ir.Value, tuple[Affine, ir.Value | None]] = {}

    def op(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        return self.ops(op_type, inputs, attributes)[0]

    def ops(
        self, op_type: str, inputs: Sequence[ir.Value | None], attributes: dict[str, Any], count: int = 1
    ) -> list[ir.Value]:
        """Add a node, or give its results as constants if they can be known now."""
        self.shared.spend(count)
        attributes = {name: value for name, value in attributes.items() if value is not None}
        name = f"{self.stem}_{op_type}" if op_type in ("QuantizeLinear", "DequantizeLinear") else self.stem
        node = ir.node(op_type, inputs, attributes, num_outputs=count, name=name)
        self.facts.visit(node)
        if error := self.facts.errors.get(node):
            shapes = ", ".join(f"{value.dtype}{value.shape}" for value in inputs if value)
            raise MindportError(f"{op_type} does not fit {shapes}: {error}")
        if (shape := node.outputs[0].shape) and any(isinstance(dim, int) and dim < 0 for dim in shape):
            raise MindportError(f"the result would have the shape {shape}")
        first = inputs[0] if inputs else None
        arrays = [self.facts.constant(output) for output in node.outputs]
        weight = first.const_value if first is not None else None
        if weight is not None and op_type in _VIEWS and (shape := node.outputs[0].shape) and shape.is_static():
            array = weight.numpy()
            arrays = [array.transpose(attributes["perm"]) if op_type == "Transpose" else array.reshape(shape.numpy())]
        if first is not None and all(array is not None for array in arrays):
            for index in range(len(inputs)):
                node.replace_input_with(index, None)
            folded = [self.constant(array, name=first.name if op_type in _VIEWS else None) for array in arrays]
            if op_type in _VIEWS:
                folded[0].metadata_props.update(first.metadata_props)
            return folded
        self.nodes.append(node)
        for output in node.outputs:
            output.name = f"{self.stem}_{op_type.lower()}"
        if self.is_tract and op_type in _KEEP_QUANTISATION and first in self.quantised:
            affine = self.quantised[first][0]
            if affine.axis is None:
                self.quantised[node.outputs[0]] = (affine, None)
        return list(node.outputs)

    def symbol(self, name: str) -> ir.Value:
        """The size that a name stands for. `add_input` connects it to the first axis that has just that size."""
        with self.diverted(self.unbound.setdefault(name, [])):
            return self.op("Gather", self.op("Shape", ir.val(name, FLOAT, [name])), self.constant(0, INT64))

    def add_input(self, value: ir.Value) -> None:
        self.inputs.append(value)
        for axis, dim in enumerate(self.dims(value)):
            if nodes := self.unbound.pop(str(dim), None):
                shape, size = nodes
                shape.replace_input_with(0, value)
                shape.outputs[0].shape = ir.Shape([self.rank(value)])
                size.replace_input_with(1, self.constant(axis, INT64))
                self.nodes[:0] = nodes

    @contextmanager
    def diverted(self, nodes: list[ir.Node]) -> Iterator[None]:
        """Put new nodes in another list, such as that of a loop's body."""
        outer, self.nodes = self.nodes, nodes
        try:
            yield
        finally:
            self.nodes = outer

    def constant(self, items: Any, dtype: ir.DataType | None = None, name: str | None = None) -> ir.Value:
        tensor = ir.Tensor(np.asarray(items, dtype=None if dtype is None else dtype.numpy()))
        value = ir.val(name or f"{self.stem}_constant", tensor.dtype, tensor.shape.numpy(), const_value=tensor)
        self.constants.append(value)
        return value

    def tensor(self, item: Any, dtype: ir.DataType | None = None) -> ir.Value:
        """A tensor from a tensor, a literal, or a nested array of either."""
        if isinstance(item, ir.Value):
            return item if dtype is None else self.cast(item, dtype)
        if self._has_tensors(item):
            rows = self.same_type(*item)
            return self.tensor(self.op("Concat", *(self.unsqueeze(row, [0]) for row in rows), axis=0), dtype)
        array = np.array(item)
        if array.dtype.kind not in "fiub":
            raise MindportError(f"expected a tensor, but found {str(item)[:40]!r}")
        with np.errstate(all="ignore"):
            return self.constant(
                array.astype(dtype.numpy() if dtype else "f" if array.dtype.kind == "f" else array.dtype)
            )

    def _has_tensors(self, item: Any) -> bool:
        if isinstance(item, list | tuple):
            self.shared.spend(len(item) / 1000)
            return any(map(self._has_tensors, item))
        return isinstance(item, ir.Value)

    def plain(self, item: Any) -> Any:
        """An argument with constant tensors turned into numbers and lists, as tract allows one for the other."""
        if isinstance(item, list | tuple):
            self.shared.spend(len(item) / 1000)
            return [self.plain(each) for each in item]
        if isinstance(item, ir.Value):
            if (array := self.facts.constant(item)) is None:
                raise MindportError("an argument that must be a constant depends on the inputs")
            return array.tolist()
        return item

    def integers(self, item: Any) -> list[int]:
        return [int(each) for each in np.ravel(self.plain(item))]

    def integer(self, item: Any) -> int:
        (only,) = self.integers(item)
        return only

    def sizes(self, item: Any) -> list[int | ir.Value]:
        """A list of sizes or indices: ints, and scalar tensors for those that are only known when the model runs."""
        if isinstance(item, list | tuple):
            self.shared.spend(len(item) / 100)
            return [size for each in item for size in self.sizes(each)]
        if not isinstance(item, ir.Value) or self.facts.constant(item) is not None:
            return list(self.integers(item))
        if not self.rank(item):
            return [self.cast(item, INT64)]
        flat = item if self.rank(item) == 1 else self.reshape(item, [-1])
        if self.static(flat, 0) > 2 * MAX_RANK:
            raise MindportError(f"expected a few sizes or axes, but found a tensor of shape {self.dims(item)}")
        return self.sizes([self.op("Gather", flat, self.constant(i, INT64)) for i in range(self.static(flat, 0))])

    def vector(self, sizes: Sequence[int | ir.Value]) -> ir.Value:
        return self.tensor(list(sizes), INT64)

    def dims(self, value: ir.Value) -> list[Dim]:
        dims = self.facts.dims(value)
        if dims is None:
            raise MindportError("the rank of a tensor is not known")
        return dims

    def rank(self, value: ir.Value) -> int:
        return len(self.dims(value))

    def static(self, value: ir.Value, axis: int) -> int:
        if not isinstance(dim := self.dims(value)[axis], int):
            raise MindportError(f"a symbolic size, {dim}, is not supported on axis {axis}")
        return dim

    def size(self, value: ir.Value, axis: int) -> int | ir.Value:
        dim = self.dims(value)[axis]
        return dim if isinstance(dim, int) else self.op("Gather", self.op("Shape", value), self.constant(axis, INT64))

    def shape(self, value: ir.Value) -> list[int | ir.Value]:
        return [self.size(value, axis) for axis in range(self.rank(value))]

    def cast(self, value: ir.Value, dtype: ir.DataType) -> ir.Value:
        if value.dtype == dtype:
            return value
        if value.const_value is not None and value.const_value.size > 1 and value.const_value.dtype.itemsize == 1:
            # Folded, weights of one byte would count as weights of four.
            node = ir.node("Cast", [value], {"to": int(dtype)}, outputs=[ir.val(self.stem, dtype, value.shape)])
            self.nodes.append(node)
            return node.outputs[0]
        if value.const_value is not None:
            with np.errstate(all="ignore"):
                return self.constant(value.const_value.numpy().astype(dtype.numpy()), name=value.name)
        return self.op("Cast", value, to=int(dtype))

    def reshape(self, value: ir.Value, sizes: Sequence[int | ir.Value]) -> ir.Value:
        return value if list(sizes) == self.dims(value) else self.op("Reshape", value, self.vector(sizes))

    def transpose(self, value: ir.Value, order: list[int]) -> ir.Value:
        return value if order == list(range(self.rank(value))) else self.op("Transpose", value, perm=order)

    def unsqueeze(self, value: ir.Value, axes: Sequence[int]) -> ir.Value:
        return self._toggle_axes("Unsqueeze", "Squeeze", value, list(axes))

    def squeeze(self, value: ir.Value, axes: Sequence[int]) -> ir.Value:
        return self._toggle_axes("Squeeze", "Unsqueeze", value, list(axes))

    def _toggle_axes(self, op_type: str, inverse: str, value: ir.Value, axes: list[int]) -> ir.Value:
        if not axes:
            return value
        node = value.producer()
        if node and node.op_type == inverse and self.plain(node.inputs[1]) == axes and node.inputs[0] is not None:
            return node.inputs[0]
        return self.op(op_type, value, self.vector(axes))

    def same_type(self, *items: Any) -> list[ir.Value]:
        """Tensors of one type. NNEF has only one type of scalar, so a constant follows the tensors beside it."""
        tensors = [self.tensor(item) if self._has_tensors(item) else item for item in items]
        values = [each for each in tensors if isinstance(each, ir.Value)]
        leading = [each for each in values if each.const_value is None] or values or map(self.tensor, tensors)
        dtypes = {dtype_of(each) for each in leading}
        floats = {dtype for dtype in dtypes if dtype.is_floating_point()}
        dtype = ir.DataType.from_numpy(np.result_type(*(each.numpy() for each in floats or dtypes)))
        if not floats and any(map(self._has_fractions, tensors)):
            dtype = FLOAT
        return [self.tensor(each, dtype) for each in tensors]

    def _has_fractions(self, item: Any) -> bool:
        if isinstance(item, ir.Value) and item.const_value is None:
            return False
        array = np.asarray(item.const_value if isinstance(item, ir.Value) else item)
        return bool(array.dtype.kind == "f" and not (np.isfinite(array).all() and (array == np.round(array)).all()))

    def aligned(self, *values: ir.Value) -> list[ir.Value]:
        """NNEF lines shapes up at their first axis to broadcast them, and ONNX at their last."""
        rank = max(map(self.rank, values))
        return [self.unsqueeze(each, range(self.rank(each), rank)) if self.rank(each) else each for each in values]

    def combine(self, op_type: str, *items: Any) -> ir.Value:
        """An item-by-item operator, with NNEF's types and broadcasting."""
        values = self.same_type(*items)
        if values[0].dtype == BOOL and op_type not in ("And", "Or", "Xor", "Equal"):
            values = [self.cast(each, INT64) for each in values]
        return self.op(op_type, *self.aligned(*values))
