"""A model as the text of one Python module, and the weights that the module loads."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import libcst as cst
import onnx_ir as ir

from transform.graph.analysis.facts import data_inputs
from transform.graph.emit import names
from transform.graph.emit.binding import Binder
from transform.graph.emit.blocks import fold_repeats
from transform.graph.emit.classes import Classes
from transform.graph.emit.formatting import WIDTH, formatted
from transform.graph.emit.helpers import helper_sources, names_used, needed_helpers
from transform.graph.emit.rules import Target
from transform.graph.emit.templates import substituted
from transform.graph.emit.terms import Block, Read, terms_in
from transform.graph.emit.tracing import trace
from transform.graph.passes.flow import Value
from transform.graph.passes.preparing import prepared

_BLANK = cst.EmptyLine(indent=False)
#: What `load` calls the class, in rules/onnx/helpers/.
_NETWORK = "Network"


@dataclass(frozen=True)
class Program:
    code: str
    class_name: str
    weights: dict[str, Value]
    inputs: list[Value]
    #: How often each operator could not be written.
    gaps: Counter[str]


def _is_learned(value: ir.Value) -> bool:
    count = value.const_value.size if value.const_value else 0
    return count > 4096 if value.producer() else count != 1 or "." in (value.name or "").strip(".0123456789")


def write_module(model: ir.Model, name: str, target: Target) -> Program:
    ready, facts = prepared(model, target.forms.__contains__)
    body = trace(ready.graph, facts, _is_learned)
    binder = Binder(target)
    reserved = {*names.PYTHON_NAMES, *target.spelling.imports, *helper_sources(target), "training", "mask", "kwargs"}
    steps = binder.bind(body)
    read = {term.value for term in terms_in(steps) if type(term) is Read}
    shared = {value: member for value, member in reversed(binder.shared.items()) if value in read}
    network = Block([fold_repeats(steps, reserved)], body.inputs, body.outputs)

    class_name = names.unique(names.class_name(names.words(name)), reserved.__contains__)
    classes = Classes(target, reserved | {class_name}, shared)
    weights = classes.write(network, class_name, _description(model.graph))
    definitions = classes.definitions
    helpers, used = needed_helpers(target, {"load"}.union(*map(names_used, definitions)))
    load = substituted(helpers.pop("load"), {_NETWORK: cst.Name(class_name)})
    bases = [helpers.pop(name) for name in list(helpers) if isinstance(helpers[name], cst.ClassDef)]
    parts: list[Any] = [*bases, *definitions, load, *helpers.values()]
    title = '"""A network, written by mindport. `load()` gives it with its weights."""'
    heading = cst.SimpleStatementLine([cst.Expr(cst.SimpleString(title))])
    code = formatted(cst.Module([heading, *_imports(target, used), *parts]).code)
    return Program(code, class_name, weights, body.inputs, binder.gaps)


def _imports(target: Target, used: set[str]) -> list[cst.SimpleStatementLine]:
    """In the order of targets.toml, the standard library first, with names from one module on one line."""
    groups: dict[bool, dict[str, list[str]]] = {True: {}, False: {}}
    for name, origin in target.spelling.imports.items():
        if name in used:
            is_standard = origin.split()[1] in sys.stdlib_module_names
            groups[is_standard].setdefault(origin, []).append(name)
    lines = []
    for group in groups.values():
        for place, (origin, imported) in enumerate(group.items()):
            text = f"{origin} import {', '.join(imported)}" if origin.startswith("from ") else origin
            line = cst.ensure_type(cst.parse_statement(text), cst.SimpleStatementLine)
            lines.append(line.with_changes(leading_lines=[] if place else [_BLANK]))
    return lines


def _description(graph: ir.Graph) -> str:
    def listed(title: str, values: Sequence[ir.Value]) -> list[str]:
        return [f"    {title}:", *(f"        {_described(value)}"[:WIDTH] for value in values)] if values else []

    return "\n".join(["", *listed("Inputs", data_inputs(graph)), *listed("Outputs", graph.outputs), "    "])


def _described(value: ir.Value) -> str:
    sizes = (
        str(size) if isinstance(size, int) else names.printable(size.value or "") or "?" for size in value.shape or ()
    )
    shape = "" if value.shape is None else f" ({', '.join(sizes)})"
    kind = value.dtype.numpy().name if value.dtype else "unknown"
    return f"{names.printable(value.name or '')}: {kind}{shape}"
