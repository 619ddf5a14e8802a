"""What is known of each value. ONNX's own inference runs first; it cannot do arithmetic on symbols, which we add."""

import contextlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx_ir as ir
import sympy

from transform.graph.analysis import control, dimensions, values
from transform.graph.analysis.nodes import UNNAMED, Dim, NodeView, Unknown, simplified
from transform.graph.analysis.schemas import INFERENCE_ERRORS, NEWEST, infer_outputs
from transform.graph.analysis.values import SMALL

#: The operators whose result has a shape that the items of a float input decide.
_STEERED_BY_FLOATS = ("Resize", "Upsample", "Range", "OneHot")


def is_nameless(dim: int | ir.SymbolicDim) -> bool:
    """Exporters also write an open dimension as -1 or as a question mark."""
    return dim < 0 if isinstance(dim, int) else dim.value in (None, "", "?")


def data_inputs(graph: ir.Graph) -> list[ir.Value]:
    """Old models list their weights as inputs too."""
    return [value for value in graph.inputs if value.const_value is None]


class Facts:
    """Types and shapes are written into the graph's values. Items are kept here.

    By default a dimension is a formula of the inputs' symbols, and two things are taken on trust: the shapes that
    the file declares, and that a symbolic bound of a slice lies within its axis. With `exact`, neither is, and a
    dimension that is no plain product gets a symbol of its own.
    """

    def __init__(
        self,
        opsets: Mapping[str, int],
        functions: Mapping[ir.OperatorIdentifier, ir.Function],
        largest: int = SMALL,
        exact: bool = False,
    ) -> None:
        self.opsets, self.largest, self.exact, self._functions = opsets, largest, exact, functions
        #: Why ONNX refuses a node.
        self.errors: dict[ir.Node, Exception] = {}
        #: Sees each node of a run first. True says that it has put other nodes in its place, which come next.
        self.rewrite: Callable[[NodeView], bool] | None = None
        self._items: dict[ir.Value, values.Items] = {}
        #: What each dimension's name stands for, and the reverse. A name from a file is never parsed.
        self._formulas: dict[str, Dim] = {}
        self._names: dict[Dim, str] = {}
        self._symbols: dict[Hashable, Dim] = {}
        self._broadcasts: dict[Dim, frozenset[Dim]] = {}
        self._answers: dict[Hashable, list[tuple[Any, Any]]] = {}
        self._stored: Callable[[Any], values.Items] = cache(values.stored)

    @classmethod
    def of(cls, model: ir.Model, largest: int = SMALL, exact: bool = False) -> "Facts":
        """Fill in the types and shapes of the model's values, as far as they can be known."""
        facts = cls(model.opset_imports, model.functions, largest, exact)
        facts.run(model.graph)
        return facts

    def opset(self, node: ir.Node) -> int:
        return node.version or self.opsets.get(node.domain, NEWEST)

    def dims(self, value: ir.Value) -> list[Dim] | None:
        """Each an int or a formula. A dimension that has no name gets one."""
        shape = value.shape if (tensor := value.const_value) is None else self._stored(tensor).shape
        if shape is None:
            return None
        dims: list[Dim] = list(shape.dims)
        for dim in dims:
            if type(dim) is not int or dim < 0:
                break
        else:
            return dims
        dims = list(map(self._dim, shape))
        if any(map(is_nameless, shape)):
            self.set_dims(value, dims)
        return dims

    def set_dims(self, value: ir.Value, dims: Iterable[Dim | None]) -> None:
        value.shape = ir.Shape([self._name(dim) for dim in dims])

    def symbol(self, key: Hashable = None) -> Dim:
        """A size that only the running model knows. Equal keys give the same one."""
        if key is None:
            return self._dim(ir.SymbolicDim(f"{UNNAMED}{len(self._formulas)}"))
        if key not in self._symbols:
            self._symbols[key] = self.symbol()
        return self._symbols[key]

    def broadcast(self, dims: Sequence[Dim | None]) -> Dim | None:
        """The size that these give together. Of two different formulas, either may turn out to be 1."""
        if numbers := [dim for dim in dims if isinstance(dim, int) and dim != 1]:
            return numbers[0]
        if None in dims:
            return None
        members = frozenset[Dim]().union(*(self._broadcasts.get(dim, {dim}) for dim in dims if dim != 1))
        if len(members) < 2:
            return next(iter(members), 1)
        self._broadcasts[self.symbol(members)] = members
        return self.symbol(members)

    def items(self, value: ir.Value) -> values.Items | None:
        """How to get the items of a value of any size that does not depend on the model's data."""
        return self._items.get(value) if value.const_value is None else self._stored(value.const_value)

    def assume(self, value: ir.Value, array: np.ndarray) -> None:
        self._items[value] = values.Items(lambda: array, array.size)

    def known(self, value: ir.Value) -> np.ndarray | None:
        """The items of a small value. The array's type is `object` if some are formulas."""
        items = self.items(value)
        return items.load() if items and items.count <= self.largest else None

    def constant(self, value: ir.Value) -> np.ndarray | None:
        array = self.known(value)
        return None if array is None or array.dtype == object else array

    def run(self, graph: ir.Graph, is_final: bool = True) -> None:
        """A run is not final if what it finds may hold for one call or turn only. It then rewrites nothing."""
        rewrite = self.rewrite
        self.rewrite = rewrite if is_final else None
        for node in graph:
            for value in node.inputs:
                self._describe(value)
            if not (self.rewrite and self.rewrite(NodeView(node, self))):
                self.visit(node)
        for value in graph.outputs:
            self._describe(value)
        self.rewrite = rewrite

    def visit(self, node: ir.Node) -> None:
        view, declared = NodeView(node, self), [(output.type, output.shape) for output in node.outputs]
        self.errors.pop(node, None)
        for output in node.outputs:
            self._items.pop(output, None)
            if self.exact:
                output.type = output.shape = None
        if function := self._functions.get(node.op_identifier()):
            self.call(node.inputs, function.graph, node.outputs, is_final=False)
        elif node.domain == "" and node.op_type in control.RULES:
            with contextlib.suppress(Unknown):
                control.RULES[node.op_type](view)
        elif node.op_type == "Constant" and (tensor := ir.convenience.get_const_tensor(node.outputs[0])):
            node.outputs[0].const_value = tensor
            self._describe(node.outputs[0])
        else:
            self._ask_onnx(view)
            if node.domain == "" and node.outputs:
                dimensions.refine(view)
                self._items |= zip(node.outputs, values.evaluate(view), strict=False)
        for output, (kind, shape) in zip(node.outputs, declared, strict=True):
            if output.type is None and kind is not None:
                # Only the type and the rank: stored sizes go stale when people edit a model.
                output.type, output.shape = kind, None if shape is None else ir.Shape([None] * len(shape))

    def call(
        self, inputs: Sequence[ir.Value | None], body: ir.Graph, outputs: Sequence[ir.Value], is_final: bool
    ) -> None:
        for outer, inner in zip(inputs, body.inputs, strict=False):
            if outer is not None:
                self._copy(outer, inner)
        self.run(body, is_final)
        for inner, outer in zip(body.outputs, outputs, strict=False):
            self._copy(inner, outer)

    def _describe(self, value: ir.Value | None) -> None:
        if value is not None and (tensor := value.const_value) is not None:
            value.dtype, value.shape = tensor.dtype, self._stored(tensor).shape

    def _dim(self, dim: int | ir.SymbolicDim) -> Dim:
        if is_nameless(dim):
            return self.symbol()
        if isinstance(dim, int):
            return dim
        if (name := str(dim)) not in self._formulas:
            self._formulas[name] = sympy.Symbol(name, integer=True, nonnegative=True)
            self._names[self._formulas[name]] = name
        return self._formulas[name]

    def _name(self, dim: Dim | None) -> int | str:
        dim = self.symbol() if dim is None else simplified(dim)
        if isinstance(dim, int):
            return dim
        if self.exact and not _is_product(dim):
            dim = self.symbol(dim)
        if dim not in self._names:
            self._names[dim] = str(dim)
            self._formulas[self._names[dim]] = dim
        return self._names[dim]

    def _copy(self, source: ir.Value, target: ir.Value) -> None:
        target.type, target.shape = source.type, source.shape
        self._items.pop(target, None)
        if (items := self.items(source)) and items.count <= self.largest:
            self._items[target] = items

    def _steering(self, node: ir.Node, value: ir.Value | None) -> np.ndarray | None:
        """An input's items, if the shape of the result may depend on them."""
        if value is None or value.shape is None or len(value.shape) > 1 or value.dtype is None:
            return None
        if value.dtype.is_floating_point() and node.op_type not in _STEERED_BY_FLOATS:
            return None
        array = self.constant(value)
        return array if array is not None and array.size <= values.MAX_FORMULAS else None

    def _ask_onnx(self, view: NodeView) -> None:
        node = view.node
        if any(value is not None and value.type is None for value in node.inputs):
            return
        data = [self._steering(node, value) for value in node.inputs]
        # Networks repeat themselves, and asking takes far longer than remembering.
        question = (
            (node.op_identifier(), view.opset, *(output.name == "" for output in node.outputs)),
            tuple((each.name, _hashable(each.value)) for each in node.attributes.data.values()),
            tuple(value and (_type_key(value.type), _hashable(self.dims(value))) for value in node.inputs),
            tuple(None if array is None else array.tobytes() for array in data),
        )
        try:
            if (answers := self._answers.get(question)) is None:
                answers = self._answers[question] = infer_outputs(node, view.opset, data)
        except INFERENCE_ERRORS as error:
            self.errors[node], answers = error, self._types_alone(view)
        for output, (kind, shape) in zip(node.outputs, answers, strict=False):
            output.type = kind or output.type
            if shape is not None and output.shape is not None and len(output.shape) == len(shape):
                pairs = zip(shape, output.shape, strict=True)
                shape = ir.Shape([old if not isinstance(new, int) and new.value is None else new for new, old in pairs])
            output.shape = output.shape if shape is None else shape

    def _types_alone(self, view: NodeView) -> list[tuple[Any, Any]]:
        """Runtimes are more lenient about shapes than ONNX's inference is."""
        node = view.node
        inputs = [value and ir.Value(type=value.type) for value in node.inputs]
        twin = ir.Node(node.domain, node.op_type, inputs, node.attributes.values(), num_outputs=len(node.outputs))
        try:
            return infer_outputs(twin, view.opset, [None] * len(inputs))
        except INFERENCE_ERRORS:
            return []


def _hashable(data: Any) -> Hashable:
    return tuple(data) if isinstance(data, list) else data if isinstance(data, Hashable) else id(data)


def _type_key(kind: Any) -> Hashable:
    """A type hashes by its text, which is slow."""
    return kind.dtype if type(kind) is ir.TensorType else kind


def _is_product(dim: Dim) -> bool:
    powers = (factor.as_base_exp() for factor in sympy.Mul.make_args(dim) if not (factor.is_Integer and factor > 0))
    return all(base.is_Symbol and exponent.is_Integer and exponent > 0 for base, exponent in powers)
