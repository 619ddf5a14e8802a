"""One NNEF model as an ONNX graph: its inputs, weights, quantisation, submodels and outputs."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.analysis.affine import Affine
from transform.graph.io.nnef import syntax
from transform.graph.io.nnef.containers import GRAPH_FILE, QUANT_FILE, Bundle
from transform.graph.io.nnef.lowering import quantisation
from transform.graph.io.nnef.lowering.builder import FLOAT, INT64, OPSET, PACKED_BYTES, SUBMODEL_DOMAIN, Builder, Shared
from transform.graph.io.nnef.lowering.evaluator import Evaluator, Scope
from transform.graph.io.nnef.lowering.finishing import finished_graph
from transform.graph.io.nnef.lowering.layout import GENERIC_TYPES
from transform.graph.io.nnef.lowering.scan import scan
from transform.graph.io.nnef.parser import parse_document, parse_quantisations
from transform.graph.io.nnef.syntax import Assignment, Call, Document, Fragment, Name
from transform.graph.io.nnef.tensors import Stored

#: How many operations a graph may expand to: this many, and so many more for each of its statements.
BASE_STEPS, STEPS_A_STATEMENT = 30_000, 100
#: Operations that are carried out here, because they need the model's files or the evaluator.
SPECIALS = (
    "declare_input",
    "variable",
    "tract_core_cast",
    "tract_core_scan",
    "tract_core_submodel",
    "tract_resource_get",
)


def _is_tract(document: Document) -> bool:
    """tract's dialect shows in its extensions and properties, or in an array that stands for a tensor."""
    if any(name.startswith("tract_") for name in (*document.extensions, *document.fragments)):
        return True
    statements = document.graph.body or []
    return any(isinstance(each.target, Name) and isinstance(each.value, list) for each in statements)


class Lowering:
    def __init__(self, bundle: Bundle, registry: Mapping[str, Fragment], shared: Shared) -> None:
        self._bundle, self._registry = bundle, registry
        self._file = f"{bundle.origin}/{GRAPH_FILE}"
        self._document = parse_document(bundle.graph, self._file)
        self._entries = parse_quantisations(bundle.quantisation, f"{bundle.origin}/{QUANT_FILE}")
        shared.allowed_steps += STEPS_A_STATEMENT * len(self._document.graph.body or []) + len(bundle.graph) // 100
        self.builder = Builder(shared, _is_tract(self._document))
        self._evaluator = Evaluator(self.builder, registry, self._document.fragments, self._file)
        cast, resource = self._cast, self._resource
        specials = (self._input, self._variable, cast, partial(scan, self._evaluator), self._submodel, resource)
        self._evaluator.specials = dict(zip(SPECIALS, specials, strict=True))
        self._scope = Scope({})
        self._named: set[ir.Value] = set()
        self._variables: dict[str, ir.Value] = {}
        self._submodels: dict[str, tuple[Lowering, ir.Function, list[ir.Value]]] = {}
        #: How each input and output is quantised, for the model that calls this one.
        self.input_affines: dict[ir.Value, Affine] = {}
        self.output_affines: list[Affine | None] = []

    def graph(self) -> ir.Graph:
        b, declared = self.builder, self._document.graph
        if missing := self._evaluator.unsupported(declared):
            raise MindportError(f"{self._file}: unsupported operations: {', '.join(map(repr, missing))}")
        for statement in declared.body or []:
            b.stem = next((node.text for node in syntax.walk(statement.target)), "")
            self._declare_symbols(statement)
            self._evaluator.run(statement, self._scope, self._finish)
        if unset := [name for name in (*declared.parameters, *declared.results) if name not in self._scope.names]:
            raise MindportError(f"{self._file}: the graph names {unset[0]!r}, and never assigns it")
        if not declared.results:
            raise MindportError(f"{self._file}: the graph has no outputs")
        if not b.is_tract:
            order = {name: index for index, name in enumerate(declared.parameters)}
            b.inputs.sort(key=lambda value: order.get(value.name or "", len(order)))
        outputs = []
        for name in declared.results:
            b.stem, value = name, self._scope.names[name]
            if not isinstance(value, ir.Value):
                raise MindportError(f"{self._file}: the output {name!r} is not a tensor")
            is_stored = value in b.quantised and (b.is_tract or name in self._entries)
            self.output_affines.append(b.quantised[value][0] if is_stored else None)
            outputs.append((name, quantisation.stored(b, value) if is_stored else value))
        return finished_graph(b, declared.name, outputs)

    def _declare_symbols(self, statement: Assignment) -> None:
        """An unknown name in an input's shape is a symbolic dimension."""
        call, symbols = statement.value, self._evaluator.symbols
        if isinstance(call, Call) and call.name in ("external", "tract_core_external"):
            shape = call.named.get("shape", call.positional[-1:])
            for node in syntax.walk(shape):
                if isinstance(node, Name) and node.text not in self._scope.names and node.text not in symbols:
                    symbols[node.text] = self.builder.symbol(node.text)

    def _input(self, shape: Any, type_name: str) -> ir.Value:
        b = self.builder
        dtype, affine = (
            (GENERIC_TYPES[type_name], None) if type_name in GENERIC_TYPES else quantisation.datum_type(type_name)
        )
        dims = [size if isinstance(size, int) else np.asarray(b.facts.known(size)).item() for size in b.sizes(shape)]
        if any(dim is None or (isinstance(dim, int) and not 0 <= dim < 1 << 32) for dim in dims):
            raise MindportError(f"the shape {dims} has a size that is negative, too large or not known")
        affine = self._affine(b.stem, dims) or affine
        value = ir.val(b.stem, ir.DataType.from_numpy(affine.zero_point.dtype) if affine else dtype)
        b.facts.set_dims(value, dims)
        b.add_input(value)
        if affine is None:
            return value
        self.input_affines[value] = affine
        return quantisation.dequantise(b, value, affine)

    def _variable(self, shape: Any, label: str, generic: str) -> ir.Value:
        b, resources = self.builder, self._bundle.resources
        key = "/".join(part for part in label.split("/") if part not in ("", "."))
        found = resources.get(label, resources.get(key))
        if not isinstance(found, Stored):
            raise MindportError(f"there is no tensor {key + '.dat'!r} in the model")
        array, wanted = found.array, b.integers(shape)
        # A file may leave out axes of size 1, and tract's blocks are stored as a matrix.
        is_same = [dim for dim in array.shape if dim != 1] == [dim for dim in wanted if dim != 1]
        if not (is_same or (found.packed_bytes and array.size == np.prod(wanted))):
            raise MindportError(f"{key}.dat has the shape {list(array.shape)}, and the graph says {wanted}")
        if key not in self._variables:
            self._variables[key] = b.constant(array.reshape(wanted), name=key)
            self._named.add(self._variables[key])
            if found.packed_bytes:
                self._variables[key].metadata_props[PACKED_BYTES] = str(found.packed_bytes)
        return b.reshape(self._variables[key], wanted)

    def _resource(self, label: str, key: str) -> Any:
        if label not in self._bundle.resources:
            raise MindportError(f"there is no resource {label!r}; its kind of file may need a loader")
        found = self._bundle.resources[label]
        for step in key.replace("[", ".").replace("]", "").split("."):
            found = found[int(step)] if isinstance(found, list) else found[step]
        return self.builder.constant(found) if isinstance(found, np.ndarray) else found

    def _cast(self, input: Any, to: str) -> ir.Value:
        b = self.builder
        if not to:
            if b.stem not in self._entries:
                raise MindportError(f"there is no type to cast to, here or in {QUANT_FILE}")
            return b.tensor(input)
        dtype, affine = quantisation.datum_type(to)
        if not isinstance(input, ir.Value) and not affine:
            return b.tensor(input, dtype if b.stem not in self._entries else None)
        x = b.tensor(input)
        entry = self._affine(b.stem, b.dims(x))
        if affine := (entry if entry and entry.zero_point.dtype == dtype.numpy() else affine):
            return quantisation.quantise(b, x, affine)
        if x in b.quantised and dtype == FLOAT:
            return quantisation.as_floats(b, x)
        return b.cast(x if dtype.is_floating_point() else quantisation.stored(b, x), dtype)

    def _settings(self, name: str) -> dict[str, Any]:
        entry = self._entries[name]
        if entry.name not in self._registry and entry.name not in self._evaluator.fragments:
            raise MindportError(f"the quantisation {entry.name!r} of {name!r} is not supported")
        return {key: self._evaluator.evaluate(each, Scope({})) for key, each in entry.named.items()}

    def _affine(self, name: str, dims: list[Any]) -> Affine | None:
        if name not in self._entries:
            return None
        try:
            return quantisation.affine_of(self._entries[name].name, self._settings(name), dims)
        except KeyError as error:
            raise MindportError(f"the line of {name!r} in {QUANT_FILE} lacks {error}") from None

    def _finish(self, name: str, value: Any) -> Any:
        """Name an assigned tensor, and apply its line of graph.quant."""
        b = self.builder
        is_tensor = b.is_tract or name in self._entries or name in self._document.graph.results
        if is_tensor and isinstance(value, int | float | list):
            value = b.tensor(value)
        if not isinstance(value, ir.Value):
            return value
        b.stem = name
        if affine := self._affine(name, b.dims(value)) if name in self._entries else None:
            value = quantisation.quantise(b, value, affine)
        elif name in self._entries:
            value = self._quantise_by_formula(name, value)
        if value not in self._named and value not in b.inputs:
            value.name = name
            self._named.add(value)
        return value

    def _quantise_by_formula(self, name: str, value: ir.Value) -> Any:
        """For a quantisation that ONNX has no node for, such as 4 bits, or a zero point that is not whole."""
        b, kind, settings = self.builder, self._entries[name].name, self._settings(name)
        if value.const_value is None or not value.const_value.dtype.is_integer() or value.dtype == INT64:
            return self._evaluator.call(kind, [b.cast(value, FLOAT)], settings, from_document=True)
        if "scale" not in settings and "min" not in settings:
            raise MindportError(f"weights that are stored with {kind} are not supported")
        scale, zero_point = (
            (settings["scale"], settings["zero_point"])
            if "scale" in settings
            else quantisation.range_as_scale(settings)
        )
        shifted = b.combine("Sub", b.cast(value, FLOAT), b.constant(zero_point, FLOAT))
        return b.combine("Mul", shifted, b.constant(scale, FLOAT))

    def _submodel(self, input: Any, label: str) -> Any:
        b = self.builder
        if label not in self._submodels:
            self._submodels[label] = self._load_submodel(label)
        inner, function, weights = self._submodels[label]
        given = input if isinstance(input, list | tuple) else [input]
        if len(given) != len(inner.builder.inputs):
            raise MindportError(f"the submodel {label!r} takes {len(inner.builder.inputs)} inputs, not {len(given)}")
        arguments = []
        symbols: dict[Any, Any] = {}
        for item, parameter in zip(given, inner.builder.inputs, strict=True):
            value, affine = b.tensor(item), inner.input_affines.get(parameter)
            value = quantisation.stored(b, quantisation.quantise(b, value, affine)) if affine else value
            pairs = list(zip(inner.builder.dims(parameter), b.dims(value), strict=False))
            clash = any(isinstance(own, int) and isinstance(other, int) and own != other for own, other in pairs)
            if clash or inner.builder.rank(parameter) != b.rank(value):
                raise MindportError(f"the submodel {label!r} takes shape {parameter.shape}, not {value.shape}")
            symbols |= {own: other for own, other in pairs if not isinstance(own, int)}
            arguments.append(b.tensor(value, parameter.dtype))
        results = [ir.val(b.stem, each.dtype) for each in function.outputs]
        for result, own in zip(results, function.outputs, strict=True):
            dims = inner.builder.dims(own)
            b.facts.set_dims(result, [dim if isinstance(dim, int) else symbols.get(dim) for dim in dims])
        b.nodes.append(
            ir.node(function.name, arguments + weights, domain=SUBMODEL_DOMAIN, outputs=results, name=b.stem)
        )
        pairs = list(zip(results, inner.output_affines, strict=True))
        real = [quantisation.dequantise(b, result, affine) if affine else result for result, affine in pairs]
        return real[0] if len(real) == 1 else real

    def _load_submodel(self, label: str) -> tuple["Lowering", ir.Function, list[ir.Value]]:
        """A function cannot own initialisers, so the caller holds the weights and passes them in."""
        b, bundle = self.builder, self._bundle.resources.get(label)
        if not isinstance(bundle, Bundle):
            raise MindportError(f"there is no submodel {label!r}: no such folder, and no {label + '.nnef.tar'!r}")
        inner = Lowering(bundle, self._registry, b.shared)
        graph, weights = inner.graph(), []
        for own in list(graph.initializers.values()):
            del graph.initializers[own.name or ""]
            weights.append(b.constant(own.const_value and own.const_value.numpy(), name=f"{label}/{own.name}"))
            weights[-1].metadata_props.update(own.metadata_props)
            own.const_value = None
            graph.inputs.append(own)
        graph.opset_imports.update({"": OPSET, SUBMODEL_DOMAIN: 1})
        name = label
        while (SUBMODEL_DOMAIN, name, "") in b.shared.functions:
            name += "_"
        function = b.shared.functions[SUBMODEL_DOMAIN, name, ""] = ir.Function(
            SUBMODEL_DOMAIN, name, graph=graph, attributes=[]
        )
        return inner, function, weights


def lower(bundle: Bundle, registry: Mapping[str, Fragment]) -> ir.Model:
    shared = Shared(allowed_steps=BASE_STEPS)
    graph = Lowering(bundle, registry, shared).graph()
    graph.opset_imports.update({"": OPSET} | ({SUBMODEL_DOMAIN: 1} if shared.functions else {}))
    return ir.Model(graph, ir_version=10, producer_name="mindport", functions=list(shared.functions.values()))
