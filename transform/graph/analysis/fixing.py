"""Giving symbolic dimensions a size."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.analysis.facts import data_inputs, is_nameless

#: A size by the name of a dimension, or a whole shape by the name of an input. The name "" means the only input.
Sizes: TypeAlias = Mapping[str, int | Sequence[int]]


def parse_sizes(texts: Iterable[str]) -> dict[str, int | list[int]]:
    """`batch=1`, `batch=1,length=128`, `image=1x3x224x224` or `image=1,3,224,224`; for one input, the shape alone."""
    sizes: dict[str, int | list[int]] = {}
    for text in texts:
        for part in text.split(",") if text.count("=") > 1 else [text]:
            name, _, value = part.rpartition("=")
            numbers = [each.strip() for each in value.strip("[]() ").lower().replace("x", ",").split(",")]
            if not all(each.isascii() and each.isdigit() and len(each) < 16 for each in numbers):
                raise MindportError(f"cannot read the shape {text!r}: write batch=1, or image=1x3x224x224")
            sizes[name.strip()] = int(numbers[0]) if len(numbers) == 1 else [int(each) for each in numbers]
    return sizes


def size_names(model: ir.Model) -> list[str]:
    """The names that `fix_sizes` takes for this model."""
    inputs = data_inputs(model.graph)
    symbols = [str(dim) for value in inputs for dim in value.shape or () if _is_named(dim)]
    return list(dict.fromkeys([*symbols, *(value.name or "" for value in inputs), *[""] * (len(inputs) == 1)]))


def _is_named(dim: int | ir.SymbolicDim) -> bool:
    return not isinstance(dim, int) and not is_nameless(dim)


def fix_sizes(model: ir.Model, sizes: Sizes) -> None:
    names, inputs = size_names(model), data_inputs(model.graph)
    if unknown := [name for name in sizes if name not in names]:
        choices = ", ".join(repr(name) for name in names if name)
        raise MindportError(f"there is no input or dimension {unknown[0]!r}; there are {choices}")
    symbols = {name: size for name, size in sizes.items() if isinstance(size, int)}
    for value in inputs:
        given = sizes.get(value.name or "", sizes.get(""))
        if given is None or (isinstance(given, int) and value.name in [str(dim) for dim in value.shape or ()]):
            continue
        shape = [given] if isinstance(given, int) else list(given)
        own = list(value.shape) if value.shape is not None else [ir.SymbolicDim(None)] * len(shape)
        pairs = list(zip(own, shape, strict=False))
        if len(own) != len(shape) or any(isinstance(dim, int) and 0 <= dim != size for dim, size in pairs):
            raise MindportError(f"the input {value.name!r} has the shape {value.shape}, which {shape} does not fit")
        for dim, size in pairs:
            if _is_named(dim) and symbols.setdefault(str(dim), size) != size:
                raise MindportError(f"the dimension {str(dim)!r} is given as {symbols[str(dim)]} and as {size}")
        value.shape = ir.Shape(shape)
    for value in (*inputs, *(output for node in model.graph.all_nodes() for output in node.outputs)):
        if value.shape is not None and any(map(_is_named, value.shape)):
            value.shape = ir.Shape([symbols.get(str(dim), dim) if _is_named(dim) else dim for dim in value.shape])
