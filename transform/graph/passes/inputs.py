"""Fix or open the sizes of a model's inputs, and fix their values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from transform.common.errors import MindportError
from transform.graph.analysis.dimensions import BROADCASTING
from transform.graph.analysis.facts import Facts, data_inputs, is_nameless
from transform.graph.analysis.nodes import NodeView
from transform.graph.analysis.schemas import STRICT
from transform.graph.passes.batches.opening import Unproved, node_label, open_batch
from transform.graph.passes.inlining import fold_branch, inline_functions

#: A size by the name of a dimension or by `input:axis`, or a shape by the name of an input; "" is the only input.
#: A string in the place of a size leaves it open under that name, or opens it. "?" is no name.
Sizes: TypeAlias = Mapping[str, int | str | Sequence[int | str]]
Shapes: TypeAlias = dict[ir.Value, list[Any]]
_HOLDING_SIZES = BROADCASTING | {"Reshape", "Expand", "Resize", "Split", "Concat"}


def parse_sizes(texts: Iterable[str]) -> dict[str, Any]:
    """`batch=1`, `batch=1,length=9`, `image:2=320`, `image=?x3x224x224` or `image=n,3,h,w`; or the one shape alone."""
    sizes: dict[str, Any] = {}
    for text in texts:
        for part in text.split(",") if text.count("=") > 1 else [text]:
            name, _, value = (each.strip() for each in part.rpartition("="))
            value = value.strip("[]() ")
            is_named = "," in value or (":" in name and value.isidentifier())
            words = [word.strip() for word in (value.split(",") if is_named else value.lower().split("x"))]
            dims = [int(word) if word.isascii() and word.isdigit() and len(word) < 16 else word for word in words]
            if not all(isinstance(dim, int) or dim == "?" or (is_named and dim.isidentifier()) for dim in dims):
                examples = "batch=1, image=1x3x224x224, image:2=320 or image:0=?"
                raise MindportError(f"cannot read the shape {text!r}: write it as in {examples}")
            sizes[name] = dims[0] if len(dims) == 1 else dims
    return sizes


def is_fixed(dim: int | ir.SymbolicDim) -> bool:
    return isinstance(dim, int) and dim >= 0


def _is_named(dim: int | ir.SymbolicDim) -> bool:
    return not isinstance(dim, int) and not is_nameless(dim)


def size_names(model: ir.Model) -> list[str]:
    """The names that `Sizes` may have for this model."""
    inputs = data_inputs(model.graph)
    symbols = [str(dim) for value in inputs for dim in value.shape or () if _is_named(dim)]
    axes = [f"{value.name}:{axis}" for value in inputs for axis in range(len(value.shape or ()))]
    return list(dict.fromkeys([*symbols, *(value.name or "" for value in inputs), *axes, *[""] * (len(inputs) == 1)]))


def shapes_at(model: ir.Model, sizes: Sizes) -> Shapes:
    """The shape of each input whose rank is known, with these sizes put in."""
    names, inputs = size_names(model), data_inputs(model.graph)
    if unknown := [name for name in sizes if name not in names]:
        choices = ", ".join(repr(name) for name in names if name)
        raise MindportError(f"there is no input or dimension {unknown[0]!r}; there are {choices}")
    symbols = {name: size for name, size in sizes.items() if isinstance(size, int)}
    shapes: Shapes = {}
    for value in inputs:
        given = sizes.get(value.name or "", sizes.get(""))
        if given is None or (isinstance(given, int) and value.name in [str(dim) for dim in value.shape or ()]):
            if value.shape is None:
                continue
            wanted: list[Any] = [None] * len(value.shape)
        else:
            wanted = [given] if isinstance(given, int | str) else list(given)
        wanted = [sizes.get(f"{value.name}:{axis}", size) for axis, size in enumerate(wanted)]
        shape: list[Any] = list(value.shape) if value.shape is not None else [ir.SymbolicDim(None)] * len(wanted)
        if len(shape) != len(wanted) or not all(map(_fits, shape, wanted)):
            shown = ["?" if size is None else size for size in wanted]
            advice = "; a fixed size can only be opened, with ?" * (len(shape) == len(wanted))
            raise MindportError(
                f"the input {value.name!r} has the shape {value.shape}, which {shown} does not fit{advice}"
            )
        for axis, (dim, size) in enumerate(zip(shape, wanted, strict=True)):
            if isinstance(size, int):
                if _is_named(dim) and symbols.setdefault(str(dim), size) != size:
                    raise MindportError(f"the dimension {str(dim)!r} is given as {symbols[str(dim)]} and as {size}")
                shape[axis] = size
            elif size and not _is_named(dim):
                usual = f"{value.name}_{axis}" if axis else "batch"
                shape[axis] = ir.SymbolicDim(usual if size == "?" else size)
        shapes[value] = shape
    return {x: [symbols.get(str(dim), dim) if _is_named(dim) else dim for dim in shape] for x, shape in shapes.items()}


def _fits(dim: int | ir.SymbolicDim, size: Any) -> bool:
    return not isinstance(size, list | tuple) and not (is_fixed(dim) and isinstance(size, int) and size != dim)


def input_array(value: ir.Value, data: Any) -> np.ndarray:
    """The data in the input's type. A lone number fills an input whose sizes are fixed."""
    given = np.asarray(data)
    if not isinstance(value.type, ir.TensorType) or given.dtype.kind not in "fiub":
        raise MindportError(f"the input {value.name!r}, or what is given for it, is no tensor of numbers")
    with np.errstate(all="ignore"):
        array = given.astype(value.type.dtype.numpy())
    if not value.type.dtype.is_floating_point() and not np.array_equal(array, given):
        raise MindportError(f"the input {value.name!r} is {array.dtype}, which cannot hold what is given for it")
    if not array.ndim and value.shape and all(map(is_fixed, value.shape)):
        return np.full(value.shape.numpy(), array)
    return array


def input_named(model: ir.Model, name: str) -> ir.Value:
    inputs = {value.name: value for value in data_inputs(model.graph)}
    if name not in inputs:
        raise MindportError(f"there is no input {name!r}; there are {', '.join(map(repr, inputs))}")
    return inputs[name]


def set_inputs(model: ir.Model, sizes: Sizes | None = None, values: Mapping[str, Any] | None = None) -> None:
    """An input that gets a value is an input no more, and each If that it decides gives way to its branch."""
    if not sizes and not values:
        return
    arrays = {name: input_array(input_named(model, name), data) for name, data in (values or {}).items()}
    shapes = shapes_at(model, {**(sizes or {}), **{name: array.shape for name, array in arrays.items()}})
    opened: dict[str, dict[ir.Value, int]] = {}
    symbols = {}
    for value, shape in shapes.items():
        for axis, (old, new) in enumerate(zip(value.shape or (), shape, strict=False)):
            if is_fixed(old) and not is_fixed(new):
                opened.setdefault(str(new), {})[value], shape[axis] = axis, old
            elif _is_named(old):
                symbols[str(old)] = new
        value.shape = ir.Shape(shape)
    for value in _results(model):
        if value.shape is not None and any(map(_is_named, value.shape)):
            value.shape = ir.Shape([symbols.get(str(dim), dim) if _is_named(dim) else dim for dim in value.shape])
    for name, array in arrays.items():
        value = input_named(model, name)
        model.graph.inputs.remove(value)
        value.const_value = ir.tensor(array, name=name)
        model.graph.initializers.add(value)
    if arrays:
        with _analysed(model, folds=True):
            RemoveUnusedNodesPass()(model)
    for name, axes in opened.items():
        try:
            _open(model, name, axes)
        except Unproved as error:
            value, axis = next(iter(axes.items()))
            raise MindportError(f"axis {axis} of {value.name!r} cannot be opened: {error}") from None
    if sizes:
        _check_runs(model.clone())


def _check_runs(model: ir.Model) -> None:
    """Many networks only take some sizes, such as multiples of 32. Figures or files for another would mislead."""
    facts = Facts.of(model, exact=True)
    for node in model.graph:
        if node.op_type in STRICT and node in facts.errors:
            shapes = " and ".join(str(value.shape) for value in node.inputs if value)
            raise MindportError(f"it cannot run at these sizes, as {node_label(node)} would get {shapes}")


def _results(model: ir.Model) -> list[ir.Value]:
    return [output for node in model.graph.all_nodes() for output in node.outputs]


@contextmanager
def _analysed(model: ir.Model, folds: bool = False) -> Iterator[Facts]:
    """The names that an analysis makes up for sizes mean nothing to the next one, so none stays in the model."""
    inline_functions(model)
    model.ir_version = max(model.ir_version, 4)  # Before it, each initializer had to be an input.
    ends = [(value.shape and value.shape.copy()) for value in (*model.graph.inputs, *model.graph.outputs)]
    facts = Facts(model.opset_imports, {})
    facts.rewrite = fold_branch if folds else None
    facts.run(model.graph)
    inputs = list(model.graph.inputs)
    yield facts
    for value in (*_results(model), *(x for graph in model.graph.subgraphs() for x in graph.inputs)):
        value.shape = value.shape and ir.Shape([None] * len(value.shape))
    for value, shape in zip((*inputs, *model.graph.outputs), ends, strict=True):
        value.shape = shape


def _open(model: ir.Model, name: str, axes: dict[ir.Value, int]) -> None:
    """A batch must be proved. Another size only has to be one that no constant of the model depends on."""
    if 0 in axes.values():
        with _analysed(model) as facts:
            axes = open_batch(model.graph, facts, axes).axes
        for value, axis in axes.items():
            value.shape = ir.Shape([name if at == axis else dim for at, dim in enumerate(value.shape or ())])
        return
    for value in (*_results(model), *model.graph.outputs):
        value.shape = value.shape and ir.Shape([None] * len(value.shape))
    for value, axis in axes.items():
        value.shape = ir.Shape([name if at == axis else dim for at, dim in enumerate(value.shape or ())])
    with _analysed(model) as facts:
        for node in model.graph.all_nodes():
            if _holds_size(NodeView(node, facts), name):
                raise Unproved(f"the size is written into {node_label(node)}. Export the model again with it open")


def _holds_size(view: NodeView, name: str) -> bool:
    def open_axes(value: ir.Value | None) -> list[bool]:
        dims = view.facts.dims(value) if value else None
        return [name in map(str, getattr(dim, "free_symbols", ())) for dim in dims or ()]

    node = view.node
    given, made = [open_axes(value) for value in node.inputs], open_axes(node.outputs[0])
    if not any(map(any, given)):
        return False
    if node.op_type in ("Gemm", "MatMul"):
        return any(given[0][-1:]) and not view.attribute("transA") and view.input(1).const_value is not None
    if node.op_type == "Reshape" and any(made[:1]) and not any(given[0][:1]):
        return view.facts.constant(view.input(1)) is not None  # A -1 in the place of the batch would swallow it.
    return node.op_type in _HOLDING_SIZES and not any(made)


def flags_to_fix(inputs: Iterable[tuple[str, Sequence[int | str] | None]]) -> str:
    """The flags that fix the open sizes of these shapes, in which "?" is a size without a name."""
    names = []
    for name, shape in inputs:
        open_dims = [(axis, dim) for axis, dim in enumerate(shape or ()) if isinstance(dim, str)]
        names += [name] if shape is None else [f"{name}:{axis}" if dim == "?" else dim for axis, dim in open_dims]
    return " ".join(f"--shape {name}=SIZE" for name in dict.fromkeys(names))
