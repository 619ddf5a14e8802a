"""A model as the text of one Python module, and the weights that the module loads."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import libcst as cst
import onnx_ir as ir

from transform.graph.analysis.facts import data_inputs
from transform.graph.analysis.roles import Roles
from transform.graph.emit import names
from transform.graph.emit.binding import Binder
from transform.graph.emit.blocks import fold_repeats
from transform.graph.emit.classes import Classes
from transform.graph.emit.formatting import WIDTH, formatted
from transform.graph.emit.helpers import helper_sources, names_used, needed_helpers
from transform.graph.emit.rules import Target
from transform.graph.emit.templates import substituted
from transform.graph.emit.terms import Apply, Block, Read, Setting, Step, terms_in
from transform.graph.emit.tracing import trace
from transform.graph.emit.training import Held, Weight, check_patterns, matches, settle_frozen, weight_roles
from transform.graph.emit.variables import mark_roles
from transform.graph.passes.batches.opening import node_label
from transform.graph.passes.dequantising import rounding_nodes
from transform.graph.passes.flow import Value
from transform.graph.passes.inputs import is_fixed
from transform.graph.passes.preparing import Prepared, prepared

_BLANK = cst.EmptyLine(indent=False)
#: What `load` calls the class, in rules/onnx/helpers/.
_NETWORK = "Network"
_QUANTISED = "it is quantised and cannot be trained, as no gradient passes its rounding."
#: The inputs and the outputs as the file declares them, under their titles.
_Ends = dict[str, list[ir.Value]]


@dataclass(frozen=True)
class Choices:
    """What the user decides. Patterns are the shell's, over a weight's name in the file or its key in the class."""

    train: Sequence[str] = ()
    freeze: Sequence[str] = ()
    ties: bool = True
    opens_batch: bool = True
    is_dequantised: bool = False


@dataclass(frozen=True)
class Program:
    code: str
    class_name: str
    held: list[Held]
    #: How often each operator could not be written.
    gaps: Counter[str]
    roles: list[Weight]
    notes: list[str]
    #: The axis that the batch has in each input and output, by its name, if the model's was opened; and its old size.
    batch_axes: dict[str, int]
    old_batch: int

    @property
    def weights(self) -> dict[str, Value]:
        return {each.key: each.value for each in self.held}


def write_module(model: ir.Model, name: str, target: Target, choices: Choices) -> Program:
    """Uses the model up."""
    sides = {"Inputs": data_inputs(model.graph), "Outputs": model.graph.outputs}
    ends = {title: [ir.Value(name=x.name, type=x.type, shape=x.shape) for x in side] for title, side in sides.items()}
    ready = prepared(
        model, target.forms.__contains__, choices.opens_batch, choices.ties and target.spelling.has_tensors
    )
    program = _written(ends, ready, name, target, choices, set())
    # A key only shows in the class, and a weight that is to be trained may need other code.
    chosen = {each.value.name for each in program.held if each.is_chosen(choices.train) and not each.value.is_learned}
    if chosen - {""}:
        program = _written(ends, ready, name, target, choices, chosen - {""})
    check_patterns(program.roles, choices.train, choices.freeze)
    return program


def _written(ends: _Ends, ready: Prepared, name: str, target: Target, choices: Choices, chosen: set[str]) -> Program:
    graph, can_train = ready.model.graph, target.spelling.has_tensors
    roles = Roles(graph, ready.facts, names.words, lambda name: name in chosen or matches(choices.train, name))
    body = trace(graph, ready.facts, roles, can_train)
    mark_roles(body)
    binder = Binder(target)
    reserved = {*names.PYTHON_NAMES, *target.spelling.imports, *helper_sources(target), "training", "kwargs"}
    reserved |= {"mask"} if target.name == "keras" else set()  # It has a meaning to Keras's layers.
    steps = binder.bind(body)
    read = {term.value for term in terms_in(steps) if type(term) is Read}
    shared = {value: member for value, member in reversed(binder.shared.items()) if value in read}
    axes = {value.name or "": axis for value, axis in ready.batch.axes.items()} if ready.batch else {}
    checks = _checks(body.inputs, axes, target) if can_train and (ready.holds_sizes or target.name == "keras") else []
    network = Block([[*checks, *fold_repeats(steps, reserved)]], body.inputs, body.outputs)

    is_quantised = bool(rounding_nodes(graph))
    class_name = names.unique(names.class_name(names.words(name)), reserved.__contains__)
    classes = Classes(target, reserved | {class_name}, shared)
    settle = partial(settle_frozen, train=choices.train, freeze=choices.freeze, is_quantised=is_quantised)
    held = classes.write(network, class_name, _description(ends, axes, is_quantised), settle)
    definitions = classes.definitions
    helpers, used = needed_helpers(target, {"load"}.union(*map(names_used, definitions)))
    load = substituted(helpers.pop("load"), {_NETWORK: cst.Name(class_name)})
    bases = [helpers.pop(name) for name in list(helpers) if isinstance(helpers[name], cst.ClassDef)]
    parts: list[Any] = [*bases, *definitions, load, *helpers.values()]
    title = '"""A network, written by mindport. `load()` gives it with its weights."""'
    heading = cst.SimpleStatementLine([cst.Expr(cst.SimpleString(title))])
    code = formatted(cst.Module([heading, *_imports(target, used), *parts]).code)
    notes = list(ready.notes)
    if is_quantised:
        left = f"--dequantize found no float form for {node_label(rounding_nodes(graph)[0])}"
        notes.append(f"{_QUANTISED} {left if choices.is_dequantised else '--dequantize gives a float network'}")
    listed = weight_roles(held, roles.fixed) if can_train else []
    return Program(code, class_name, held, binder.gaps, listed, notes, axes, ready.batch.size if ready.batch else 0)


def _checks(inputs: list[Value], opened: dict[str, int], target: Target) -> list[Step]:
    steps = []
    for value in inputs:
        sizes = enumerate(value.shape or ())
        shape = tuple(
            size if isinstance(size, int) and axis != opened.get(value.name) else None for axis, size in sizes
        )
        if any(size is not None for size in shape):
            parts = (Read(value), Setting(names.printable(value.name)), Setting(shape))
            steps.append(Step(Apply(target.template("check_shape(a, b, c)"), parts), [], "do"))
    return steps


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


def _description(ends: _Ends, opened: dict[str, int], is_quantised: bool) -> str:
    lines = [f"    {_QUANTISED.capitalize()}", ""] * is_quantised
    for title, values in ends.items():
        lines += [f"    {title}:"] if values else []
        lines += [f"        {_described(value, opened.get(value.name or ''))}"[:WIDTH] for value in values]
    return "\n".join(["", *lines, "    "])


def _described(value: ir.Value, batch_axis: int | None) -> str:
    sizes = [str(size) if is_fixed(size) else getattr(size, "value", None) or "?" for size in value.shape or ()]
    sizes = ["batch" if axis == batch_axis else size for axis, size in enumerate(sizes)]
    shown = [size if size == names.printable(size) else "?" for size in sizes]
    shape = "" if value.shape is None else f" ({', '.join(shown)})"
    kind = value.dtype.numpy().name if value.dtype else "unknown"
    return f"{names.printable(value.name or '')}: {kind}{shape}"
