"""The NNEF graph under construction: its statements, names, weights and quantisation."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import onnx_ir as ir
import sympy

from transform.graph.analysis.affine import Affine
from transform.graph.analysis.nodes import Dim, Unknown
from transform.graph.io.nnef import syntax
from transform.graph.io.nnef.containers import GRAPH_FILE, QUANT_FILE
from transform.graph.io.nnef.lowering.finishing import Names
from transform.graph.io.nnef.lowering.quantisation import DATUM_TYPES
from transform.graph.io.nnef.packing import Files
from transform.graph.io.nnef.printer import document_text, quantisations_text
from transform.graph.io.nnef.syntax import Assignment, Binary, Call, Document, Expression, Fragment, Name
from transform.graph.io.nnef.tensors import tensor_pieces

TYPE_NAMES = {dtype: name for name, dtype in DATUM_TYPES.items() if name != "tdim"}
_KEYWORDS = frozenset(
    {"version", "extension", "fragment", "graph", "tensor", "integer", "scalar", "logical", "string", "complex"}
    | {"for", "in", "if", "else", "yield", "length_of", "shape_of", "range_of"}
)
#: tract reads a name that starts like a literal as that literal.
_LITERALS = ("inf", "true", "false")
_LONGEST_NAME = 80


class Unsupported(Exception):
    """A node that NNEF, or the dialect that was asked for, cannot express."""


class OpenSizes(Unsupported):
    """Fixing these sizes cures it."""

    def __init__(self, message: str, sizes: Sequence[Dim]) -> None:
        super().__init__(message)
        self.symbols = {str(symbol) for size in sizes for symbol in getattr(size, "free_symbols", ())}


@dataclass(frozen=True)
class Options:
    #: Use nothing but the standard, even where tract then cannot run the model.
    standard: bool = False
    compress_submodels: bool = False


def spelled(name: str, allowed: str = "") -> str:
    """The name in ASCII letters, digits and underscores, so that it is safe as an identifier and as a file's name."""
    text = "".join(each if (each.isascii() and each.isalnum()) or each in allowed else "_" for each in name)
    text = text[-_LONGEST_NAME:].strip("_" + allowed)
    return text if text[:1].isalpha() and text not in _KEYWORDS and not text.startswith(_LITERALS) else f"t_{text}"


def generic_type(dtype: np.dtype) -> str:
    return {"f": "scalar", "b": "logical"}.get(dtype.kind, "integer")


@dataclass
class Sheet:
    options: Options
    #: Inputs and weights come first, even if a loop's body is the first to need them.
    declarations: list[Assignment] = field(default_factory=list)
    statements: list[Assignment] = field(default_factory=list)
    fragments: dict[str, Fragment] = field(default_factory=dict)
    affines: dict[Name, Affine] = field(default_factory=dict)
    symbols: dict[Dim, Name] = field(default_factory=dict)
    submodels: Files = field(default_factory=dict)
    #: What new identifiers are named after.
    stem: str = ""
    _weights: dict[Name, tuple[str, Callable[[], np.ndarray]]] = field(default_factory=dict)
    _names: Names = field(default_factory=Names)
    # Some file systems do not tell cases apart.
    _labels: Names = field(default_factory=lambda: Names(fold_case=True))
    _is_tract: bool = False

    def name(self, wanted: str) -> Name:
        return Name(self._names.unique(spelled(wanted)))

    def label(self, wanted: str, allowed: str = "") -> str:
        return self._labels.unique(spelled(wanted, allowed))

    def need_tract(self, what: str) -> None:
        if self.options.standard:
            raise Unsupported(f"{what} is not in the standard")
        self._is_tract = True

    def call(self, operation: str, *positional: Expression, **named: Expression) -> Name:
        return self.calls(operation, 1, *positional, **named)[0]

    def calls(self, operation: str, count: int, *positional: Expression, **named: Expression) -> list[Name]:
        if operation.startswith("tract_"):
            self.need_tract(operation)
        operation, _, generic = operation.removesuffix(">").partition("<")
        results = [self.name(f"{self.stem}_{operation.removeprefix('tract_core_')}") for _ in range(count)]
        call = Call(operation, list(positional), named, generic or None)
        self.statements.append(Assignment(results[0] if count == 1 else tuple(results), call))
        return results

    @contextmanager
    def diverted(self, statements: list[Assignment]) -> Iterator[None]:
        outer, self.statements = self.statements, statements
        try:
            yield
        finally:
            self.statements = outer

    def variable(
        self, wanted: str, load: Callable[[], np.ndarray], dtype: np.dtype, shape: list[int], affine: Affine | None
    ) -> Name:
        name, label = self.name(wanted), self.label(wanted, ".-")
        if affine:
            self.affines[name] = affine
        generic = "scalar" if affine else generic_type(dtype)
        self.declarations.append(Assignment(name, Call("variable", [], {"shape": shape, "label": label}, generic)))
        self._weights[name] = (label, lambda: load().reshape(shape))
        return name

    def array(self, items: np.ndarray, wanted: str = "", affine: Affine | None = None) -> Expression:
        """A literal, for what has one that every reader takes in the right type; and else a variable."""
        if items.dtype == np.float32 and not items.ndim and np.isfinite(items):
            return float(items)
        return self.variable(wanted or f"{self.stem}_constant", lambda: items, items.dtype, list(items.shape), affine)

    def cast(self, tensor: Expression, dtype: ir.DataType | None) -> Name:
        if dtype is None or dtype not in TYPE_NAMES:
            raise Unsupported(f"NNEF has no type {dtype}")
        if self.options.standard and TYPE_NAMES[dtype] in ("f32", "bool"):
            return self.call(f"cast<{generic_type(dtype.numpy())}>", tensor)
        return self.call("tract_core_cast", tensor, to=TYPE_NAMES[dtype])

    def size(self, dim: Dim) -> Expression:
        """A dimension, which may be a formula of the inputs' symbols. Division rounds down."""
        if isinstance(dim, int) or dim.is_Integer:
            return int(dim)
        if dim in self.symbols:
            return self.symbols[dim]
        if dim.func in (sympy.floor, sympy.ceiling):
            numerator, denominator = sympy.fraction(sympy.together(dim.args[0]))
            if denominator.is_Integer:
                numerator += denominator - 1 if dim.func == sympy.ceiling else 0
                return Binary(self.size(numerator), "/", int(denominator))
        if dim.is_Pow and dim.exp.is_Integer and 1 < dim.exp < 9:
            return reduce(lambda left, right: Binary(left, "*", right), [self.size(dim.base)] * int(dim.exp))
        if dim.is_Add or dim.is_Mul:
            sign = "+" if dim.is_Add else "*"
            return reduce(lambda left, right: Binary(left, sign, right), map(self.size, dim.args))
        raise Unknown(f"the size {dim} cannot be worked out from the inputs' shapes")

    def sizes(self, dims: Sequence[Any]) -> list[Expression]:
        return [self.size(dim) for dim in dims]

    def files(self, name: str, inputs: list[Name], outputs: list[Name]) -> Files:
        needed, body = {*inputs, *outputs}, []
        for statement in reversed([*self.declarations, *self.statements]):
            if not needed.isdisjoint(syntax.walk(statement.target)):
                needed.update(node for node in syntax.walk(statement.value) if isinstance(node, Name))
                body.append(statement)
        extensions = ["tract_registry tract_core"] * self._is_tract
        extensions += [f"tract_symbol {symbol.text}" for symbol in self.symbols.values()]
        extensions += ["KHR_enable_fragment_definitions"] * bool(self.fragments)
        parameters = dict.fromkeys(each.text for each in inputs)
        graph = Fragment(spelled(name), parameters, [each.text for each in outputs], body[::-1])
        text = document_text(Document(graph, extensions, self.fragments)).encode()
        files: Files = {GRAPH_FILE: lambda: [text]}
        if entries := {name.text: _entry(affine) for name, affine in self.affines.items() if name in needed}:
            files[QUANT_FILE] = lambda: [quantisations_text(entries).encode()]
        for tensor, (label, load) in self._weights.items():
            if tensor in needed:
                files[f"{label}.dat"] = self._tensor_file(load, tensor in self.affines)
        return files | self.submodels

    @staticmethod
    def _tensor_file(load: Callable[[], np.ndarray], is_quantised: bool) -> Callable[[], list[memoryview]]:
        return lambda: tensor_pieces(load(), is_quantised)


def _entry(affine: Affine) -> Call:
    shape = [] if affine.axis is None else [1] * affine.axis + [-1]
    settings = {
        "zero_point": affine.zero_point.reshape(shape).tolist(),
        "scale": affine.scale.reshape(shape).tolist(),
        "bits": 8 * affine.zero_point.itemsize,
        "signed": affine.zero_point.dtype.kind == "i",
        "symmetric": False,
    }
    return Call("zero_point_linear_quantize", [], settings)
