"""An ONNX model as the files of an NNEF model."""

import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.analysis.affine import Affine
from transform.graph.analysis.control import bodies
from transform.graph.analysis.dimensions import MALFORMED
from transform.graph.analysis.facts import Facts, data_inputs
from transform.graph.analysis.nodes import UNNAMED, NodeView, Unknown
from transform.graph.io.nnef.lowering.builder import SUBMODEL_DOMAIN, dtype_of
from transform.graph.io.nnef.packing import Files, write_tar
from transform.graph.io.nnef.syntax import Assignment, Call, Expression, Name
from transform.graph.io.nnef.writing import layers, layout, loops, quantised, resizing  # noqa: F401 (they register their rules)
from transform.graph.io.nnef.writing.context import RULES, Step, Translation
from transform.graph.io.nnef.writing.sheet import TYPE_NAMES, OpenSizes, Options, Sheet, Unsupported, generic_type
from transform.graph.passes.inlining import expand_definition, fold_branch, inline_functions
from transform.graph.passes.inputs import flags_to_fix
from transform.graph.passes.quantised_operators import spell_out_quantised_operators

_MAX_LISTED = 12
#: Constants of up to so many items are folded.
_MAX_FOLDED = 1 << 28


def _has_rule(node: ir.Node) -> bool:
    more_outputs = node.op_type == "LayerNormalization" and len(node.outputs) > 1
    return node.op_type in RULES and not more_outputs


def _needed_nodes(graph: ir.Graph) -> list[ir.Node]:
    needed, nodes = set(graph.outputs), []
    for node in reversed(graph):
        if not needed.isdisjoint(node.outputs):
            nodes.append(node)
            for each in (node, *(inner for body in bodies(node) for inner in body.all_nodes())):
                needed.update(filter(None, each.inputs))
    return nodes[::-1]


class _Writer:
    def __init__(self, model: ir.Model, facts: Facts, options: Options) -> None:
        self._model, self._facts, self._sheet = model, facts, Sheet(options)
        self._translation = Translation(self._sheet, facts, self._visit)
        #: Names that are kept for the graph's outputs.
        self._reserved: dict[ir.Value, Name] = {}
        self._submodels: dict[tuple[Any, ...], tuple[str, _Writer]] = {}
        self.input_affines: list[Affine | None] = []
        self.output_affines: list[Affine | None] = []

    def files(self, graph: ir.Graph) -> Files:
        sheet, sources = self._sheet, [value for value in graph.inputs if self._is_input(value)]
        inputs = [sheet.name(value.name or "input") for value in sources]
        outputs = [sheet.name(value.name or "output") for value in graph.outputs]
        self._reserved = dict(zip(graph.outputs[::-1], outputs[::-1], strict=True))
        problems: dict[str, list[str]] = {}
        errors: list[Exception] = []
        for value, name in zip(sources, inputs, strict=True):
            try:
                self._declare(value, name)
            except (Unsupported, Unknown) as error:
                raise MindportError(f"NNEF cannot express the input {value.name!r}: {error}") from None
        for node in _needed_nodes(graph):
            try:
                self._visit(self._translation, node)
            except (Unsupported, Unknown, MindportError, *MALFORMED) as error:
                is_knock_on = bool(problems) and not isinstance(error, Unsupported)
                if not is_knock_on:
                    errors.append(error)
                    problems.setdefault(f"{node.op_type!r}: {error}", []).append(
                        node.name or node.outputs[0].name or ""
                    )
                self._translation.tensors.update(dict.fromkeys(node.outputs, Name("")))
        if problems:
            lines = [f"  {cause} ({len(names)}, first {names[0]!r})" for cause, names in problems.items()]
            advice = self._advice(graph, errors)
            raise MindportError("\n".join(["NNEF cannot express these operators:", *lines[:_MAX_LISTED], *advice]))
        for value, name in zip(graph.outputs, outputs, strict=True):
            try:
                self._deliver(value, name)
            except (Unsupported, Unknown) as error:
                raise MindportError(f"NNEF cannot express the output {value.name!r}: {error}") from None
        return sheet.files(graph.name or "network", inputs, outputs)

    def _advice(self, graph: ir.Graph, errors: list[Exception]) -> list[str]:
        inputs = [(value.name or "", list(map(str, self._facts.dims(value) or ()))) for value in data_inputs(graph)]
        every = {str(symbol) for symbol in self._sheet.symbols}
        blamed = [error.symbols if isinstance(error, OpenSizes) else {""} for error in errors]
        is_sure = all(symbols and symbols <= every for symbols in blamed)
        wanted = set[str]().union(*blamed) if is_sure else every
        shapes = [
            (name, [("?" if UNNAMED in dim else dim) if dim in wanted else 0 for dim in dims]) for name, dims in inputs
        ]
        lines = []
        if flags := flags_to_fix(shapes):
            lines.append(f"Fix these sizes: {flags}" if is_sure else f"It may help to fix the open sizes: {flags}")
        if any(node.op_type == "If" for node in graph):
            lines.append("An If goes if the input that decides it is fixed, with --value NAME=VALUE.")
        return lines

    def _is_input(self, value: ir.Value) -> bool:
        return value.const_value is None and self._facts.constant(value) is None

    def _declare(self, value: ir.Value, name: Name) -> None:
        sheet, dims, dtype = self._sheet, self._facts.dims(value), value.dtype
        if dims is None or dtype not in TYPE_NAMES or not isinstance(value.type, ir.TensorType):
            raise Unsupported(f"its rank is not known, or its type, {value.type}, is not one of NNEF's")
        for symbol in sorted({each for dim in dims for each in getattr(dim, "free_symbols", ())}, key=str):
            if symbol not in sheet.symbols:
                sheet.need_tract(f"the symbolic size {str(symbol)!r}, which --shape can fix,")
                sheet.symbols[symbol] = sheet.name(str(symbol))
        readers = [use.node for use in value.uses()]
        affine = readers and quantised.sole_affine(NodeView(readers[0], self._facts), value, "DequantizeLinear")
        if affine or TYPE_NAMES[dtype] in ("f32", "i64", "bool"):
            call = Call(
                "external", [], {"shape": sheet.sizes(dims)}, "scalar" if affine else generic_type(dtype.numpy())
            )
        else:
            sheet.need_tract(f"the type {dtype}")
            call = Call("tract_core_external", [], {"shape": sheet.sizes(dims), "datum_type": TYPE_NAMES[dtype]})
        if affine:
            sheet.affines[name] = affine
        self.input_affines.append(affine or None)
        sheet.declarations.append(Assignment(name, call))
        self._translation.tensors[value] = name

    def _deliver(self, value: ir.Value, name: Name) -> None:
        sheet = self._sheet
        sheet.stem = name.text
        is_integer = value.dtype is not None and value.dtype.is_integer()
        tensor = self._translation.tensor(value, is_native=is_integer)
        if tensor != name and not self._rename(tensor, name):
            sheet.statements.append(Assignment(name, Call("copy", [tensor], {})))
            if tensor in sheet.affines and is_integer:
                sheet.affines[name] = sheet.affines[tensor]
        self.output_affines.append(sheet.affines.get(name))

    def _rename(self, tensor: Expression, name: Name) -> bool:
        """Give a name to the result of the last statement, if nothing else refers to it."""
        sheet = self._sheet
        if not sheet.statements or sheet.statements[-1].target != tensor or tensor in self._translation.bound:
            return False
        sheet.statements[-1] = replace(sheet.statements[-1], target=name)
        if tensor in sheet.affines:
            sheet.affines[name] = sheet.affines.pop(tensor)
        return True

    def _is_known(self, value: ir.Value) -> bool:
        """Whether the value can be written down without its node."""
        if value.const_value is not None:
            return True
        if (array := self._facts.known(value)) is None:
            return False
        try:
            return array.dtype != object or bool(self._sheet.sizes(array.ravel()))
        except (Unknown, AttributeError):
            return False

    def _visit(self, translation: Translation, node: ir.Node) -> None:
        if all(map(self._is_known, node.outputs)):
            return
        sheet = self._sheet
        sheet.stem = node.outputs[0].name or node.op_type
        step = Step(node, self._facts, translation)
        if node.domain == SUBMODEL_DOMAIN and node.op_identifier() in self._model.functions:
            affine, made = None, self._submodel(step)
        elif node.domain == "" and node.op_type in RULES:
            affine = quantised.native_result(step)
            made = RULES[node.op_type](replace(step, is_native=affine is not None))
        else:
            raise Unsupported("there is no such operation")
        results = made if isinstance(made, list) else [made]
        if any(step.is_used(index) for index in range(len(results), len(node.outputs))):
            raise Unsupported("only its first output can be computed")
        for output, tensor in zip(node.outputs, results, strict=False):
            if tensor is None:
                continue
            if affine:
                sheet.affines[tensor] = affine
            is_final = output in self._reserved and (
                tensor not in sheet.affines or not dtype_of(output).is_floating_point()
            )
            if len(results) == 1 and tensor not in translation.bound and isinstance(tensor, Name):
                name = self._reserved.pop(output) if is_final else sheet.name(output.name or node.op_type)
                tensor = name if self._rename(tensor, name) else tensor
            translation.tensors[output] = tensor
            translation.bound.add(tensor)

    def _submodel(self, step: Step) -> list[Name]:
        """A nested archive. tract would let a submodel's folder take every file whose name starts like it."""
        node, sheet = step.node, self._sheet
        given = [index for index in range(len(node.inputs)) if self._is_input(step.input(index))]
        key = (node.op_identifier(), *(tuple(step.dims(i)) if i in given else x for i, x in enumerate(node.inputs)))
        if key not in self._submodels:
            self._facts.visit(node)
            inner, label = _Writer(self._model, self._facts, sheet.options), sheet.label(node.op_type)
            files, compress = (
                inner.files(self._model.functions[node.op_identifier()].graph),
                sheet.options.compress_submodels,
            )
            sheet.submodels[f"{label}.nnef.{'tgz' if compress else 'tar'}"] = lambda: _packed(files, compress)
            self._submodels[key] = (label, inner)
        label, inner = self._submodels[key]
        arguments = []
        for index, affine in zip(given, inner.input_affines, strict=True):
            known = sheet.affines.get(step.translation.tensors.get(step.input(index)))  # type: ignore[arg-type]
            is_same = bool(affine and known and known.same_as(affine))
            arguments.append(step.translation.tensor(step.input(index), is_native=is_same))
            if affine and not is_same:
                arguments[-1] = sheet.call("copy", arguments[-1])
                sheet.affines[arguments[-1]] = affine
        results = sheet.calls("tract_core_submodel", len(node.outputs), arguments, label=label)
        sheet.affines |= {name: affine for name, affine in zip(results, inner.output_affines, strict=True) if affine}
        return results


def _packed(files: Files, compress: bool) -> Sequence[memoryview]:
    buffer = io.BytesIO()
    write_tar(files, buffer, compress)
    return [buffer.getbuffer()]


def nnef_files(model: ir.Model, options: Options) -> Files:
    """The model's files by name. The model itself is left as it was."""
    copy = model.clone()
    inline_functions(copy, kept_domain=SUBMODEL_DOMAIN)
    spell_out_quantised_operators(copy)
    facts = Facts(copy.opset_imports, copy.functions, _MAX_FOLDED)
    facts.rewrite = lambda view: fold_branch(view) or (not _has_rule(view.node) and expand_definition(view))
    facts.run(copy.graph)
    facts.rewrite = None
    return _Writer(copy, facts, options).files(copy.graph)
