"""What a rule of the writer works with: one node, and its inputs as NNEF tensors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import onnx_ir as ir

from transform.graph.analysis.affine import Affine
from transform.graph.analysis.facts import Facts
from transform.graph.analysis.nodes import Dim, NodeView, Unknown
from transform.graph.analysis.values import stored
from transform.graph.io.nnef.lowering.builder import FLOAT, dtype_of
from transform.graph.io.nnef.syntax import Expression, Name
from transform.graph.io.nnef.writing.sheet import Sheet, Unsupported

_Function = TypeVar("_Function", bound=Callable[..., Any])
#: By ONNX operator. A rule gives the node's output, or a list of them.
RULES: dict[str, Callable[["Step"], Any]] = {}


def rule(*op_types: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        RULES.update(dict.fromkeys(op_types, function))
        return function

    return register


@dataclass(frozen=True)
class Weight:
    """A quantised constant, which is written once its user has said in what shape."""

    name: str
    integers: np.ndarray
    affine: Affine

    def reshaped(self, shape: list[int]) -> "Weight":
        """Only axes of size 1 may come and go."""
        axis = self.affine.axis
        if axis is not None:
            before = math.prod(self.integers.shape[:axis])
            fitting = (
                i for i, dim in enumerate(shape) if (math.prod(shape[:i]), dim) == (before, self.affine.scale.size)
            )
            axis = next(fitting)
        return Weight(self.name, self.integers.reshape(shape), replace(self.affine, axis=axis))

    def spread(self, parameter: np.ndarray) -> np.ndarray:
        """A scale or a zero point, shaped to broadcast against the weight."""
        shape = [-1 if axis == self.affine.axis else 1 for axis in range(self.integers.ndim)]
        return parameter.astype(np.float32).reshape(shape if parameter.ndim else [])

    def real(self) -> np.ndarray:
        return (self.integers.astype(np.float32) - self.spread(self.affine.zero_point)) * self.spread(self.affine.scale)


@dataclass
class Translation:
    """One ONNX graph on its way to a sheet."""

    sheet: Sheet
    facts: Facts
    visit: Callable[["Translation", ir.Node], None]
    tensors: dict[ir.Value, Expression] = field(default_factory=dict)
    #: The tensors that some value refers to, and that so must keep their names.
    bound: set[Expression] = field(default_factory=set)
    weights: dict[ir.Value, Weight] = field(default_factory=dict)
    _variables: dict[tuple[Any, ...], Expression] = field(default_factory=dict)

    def tensor(self, value: ir.Value, shape: list[Dim] | None = None, is_native: bool = False) -> Expression:
        """The value, with axes of size 1 added or dropped to give `shape`.

        tract computes in integers on what is quantised, so unless `is_native` that is first cast to plain numbers.
        """
        if value not in self.tensors:
            known = self.facts.known(value) if value.const_value is None else None
            if known is not None and known.dtype == object:
                items = np.frompyfunc(self.sheet.size, 1, 1)(known.reshape(known.shape if shape is None else shape))
                return self.sheet.cast(items.tolist() if isinstance(items, np.ndarray) else items, value.dtype)
            key = (value, None if shape is None else tuple(shape), is_native)
            if key not in self._variables:
                self._variables[key] = self._variable(value, shape, is_native)
            found = self._variables[key]
            return self._dequantised(*found) if isinstance(found, tuple) else found
        tensor = self.tensors[value]
        is_real = dtype_of(value).is_floating_point()
        if tensor in self.sheet.affines and not is_native and not (is_real and self.sheet.options.standard):
            tensor = self.sheet.cast(tensor, value.dtype)
        return tensor if shape is None else self.reshape(tensor, self.facts.dims(value) or [], shape)

    def _variable(self, value: ir.Value, shape: list[int] | None, is_native: bool) -> Any:
        sheet, name = self.sheet, value.name or ""
        if weight := self.weights.get(value):
            weight = weight if shape is None else weight.reshaped(shape)
            if is_native or sheet.options.standard:
                return sheet.array(weight.integers, weight.name, weight.affine)
            if weight.affine.axis is None and weight.integers.dtype in (np.int8, np.uint8, np.int32):
                return sheet.array(weight.integers, weight.name, weight.affine), None
            return sheet.array(weight.integers, weight.name), weight
        if (source := value.const_value) is not None and source.size > 1:
            dims = list(source.shape.numpy()) if shape is None else shape
            return sheet.variable(name, stored(source).load, source.dtype.numpy(), dims, None)
        if (array := self.facts.constant(value)) is None:
            raise Unknown(f"{name!r} is not known")
        return sheet.array(array if shape is None else array.reshape(shape), name)

    def _dequantised(self, variable: Name, weight: Weight | None) -> Name:
        """tract's graph.quant has one scale to a tensor, so a scale for each channel is spelled out."""
        real = self.sheet.cast(variable, FLOAT)
        if weight is None:
            return real
        zero_point, scale = (weight.spread(each) for each in (weight.affine.zero_point, weight.affine.scale))
        if zero_point.any():
            real = self.sheet.call("sub", real, self.sheet.array(zero_point, f"{weight.name}_zero_point"))
        return self.sheet.call("mul", real, self.sheet.array(scale, f"{weight.name}_scale"))

    def reshape(self, tensor: Expression, old: Sequence[Dim], new: Sequence[Dim]) -> Expression:
        old, new = list(old), list(new)
        if old == new:
            return tensor
        for operation, short, long in (("unsqueeze", old, new), ("squeeze", new, old)):
            axes: list[int] = []
            for axis, dim in enumerate(long):
                if short[axis - len(axes) : axis - len(axes) + 1] != [dim]:
                    axes.append(axis)
            if len(long) - len(axes) == len(short) and all(long[axis] == 1 for axis in axes):
                return self.sheet.call(operation, tensor, axes=axes)
        if 0 in new:
            raise Unsupported("it reshapes an empty tensor")
        if all(isinstance(dim, int) for dim in new):
            return self.sheet.call("reshape", tensor, shape=new)
        # Symbolic sizes that stay as they are need not be spelled.
        shorter = min(len(old), len(new)) - 1
        start = next((i for i in range(shorter) if old[i] != new[i]), shorter)
        end = next((i for i in range(shorter - start) if old[-1 - i] != new[-1 - i]), shorter - start)
        middle = self.sheet.sizes(new[start : len(new) - end])
        return self.sheet.call("reshape", tensor, shape=middle, axis_start=start, axis_count=len(old) - start - end)


@dataclass(frozen=True)
class Step(NodeView):
    translation: Translation
    #: Whether the node is to work on quantised tensors as they are.
    is_native: bool = False

    @property
    def sheet(self) -> Sheet:
        return self.translation.sheet

    @property
    def is_standard(self) -> bool:
        return self.sheet.options.standard

    @property
    def dtype(self) -> ir.DataType:
        return dtype_of(self.input(0))

    def call(self, operation: str, *positional: Expression, **named: Expression) -> Name:
        return self.sheet.call(operation, *positional, **named)

    def tensor(self, index: int, shape: list[Dim] | None = None) -> Expression:
        return self.translation.tensor(self.input(index), shape, self.is_native)

    def aligned(self, index: int, rank: int | None = None) -> Expression:
        """An input with leading axes added, as ONNX broadcasts; NNEF would add them at the end."""
        dims = self.dims(index)
        rank = len(self.output_dims()) if rank is None else rank
        return self.tensor(index, [1] * (rank - len(dims)) + dims if dims else None)

    def reshape(self, tensor: Expression, old: Sequence[Dim], new: Sequence[Dim] | None = None) -> Expression:
        return self.translation.reshape(tensor, old, self.output_dims() if new is None else new)

    def number(self, value: float) -> Expression:
        """A scalar of the first input's type."""
        return self.sheet.array(np.array(value, self.dtype.numpy()))

    def real_constant(self, index: int) -> np.ndarray:
        weight = self.translation.weights.get(self.input(index))
        return weight.real() if weight else self.array(index)

    def slice(self, tensor: Expression, axis: int, begin: Dim, end: Dim) -> Name:
        return self.call("slice", tensor, axes=[axis], begin=self.sheet.sizes([begin]), end=self.sheet.sizes([end]))

    def is_used(self, index: int) -> bool:
        outputs = self.node.outputs
        return index < len(outputs) and (bool(outputs[index].uses()) or outputs[index].is_graph_output())
