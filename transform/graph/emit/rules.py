"""Load rules/onnx/: the targets, how each spells the primitives, and the forms of each operator."""

from __future__ import annotations

import ast
import tomllib
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec

from transform.common.errors import MindportError
from transform.common.paths import RULES
from transform.graph.analysis.schemas import NEWEST, OLDEST, default_attributes
from transform.graph.emit.rule_checks import misspelled
from transform.graph.emit.templates import Primitive, Template, compile_template, names_in, parsed, spelled, substituted

FOLDER = RULES / "onnx"


class Form(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    when: str = "True"
    #: How many results the expression gives; 0 is as many as the node has.
    gives: int = 1
    #: Inputs and attributes that do not change the result. Any other that a form does not read rules the form out.
    ignores: str = ""
    #: `any` is for torch, MindSpore and Keras, and `both` for the first two.
    any: str = ""
    both: str = ""
    torch: str = ""
    mindspore: str = ""
    keras: str = ""
    caffe: str = ""
    #: The same without sizes of the input, for a block whose copies would differ in those. It is like `any`.
    unsized: str = ""


class Rule(Form, frozen=True, kw_only=True):
    #: Names for the inputs. `low=min` also takes the attribute that older opsets had, and `*parts` takes all.
    inputs: str = "x"
    let: dict[str, str] = {}
    forms: list[Form] = []
    #: Types that are computed as int64 or float32.
    widens: str = ""
    #: Another operator, whose inputs, lets and forms this one starts from.
    like: str = ""
    #: The attributes of an operator that ONNX has no schema for, with their defaults.
    attributes: dict[str, Any] = {}
    noun: str = ""
    heavy: bool = False


class Spelling(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The parts of a class that are not operators."""

    base: str
    block_base: str
    method: str
    #: Where `xp.name` is found if primitives.toml does not say.
    namespace: str
    helpers: list[str]
    imports: dict[str, str]
    dtypes: list[str]
    reserved: str
    stack: str
    parameter: str = ""
    buffer: str = ""
    register_buffer: str = ""
    sequence: str = ""
    #: The constructor's first and last statements, and its `**` parameter.
    opening: str = "super().__init__()"
    closing: str = ""
    options: str = ""
    decorator: str = ""
    has_tensors: bool = True


@dataclass(eq=False)
class Target:
    name: str
    spelling: Spelling
    _templates: dict[tuple[str, frozenset[str]], Template] = field(default_factory=dict)

    def text_of(self, form: Form) -> str:
        shared = {"torch": form.both or form.any, "mindspore": form.both or form.any, "keras": form.any}
        return str(getattr(form, self.name) or shared.get(self.name, ""))

    @cached_property
    def forms(self) -> dict[str, list[Form]]:
        found = {kind: [form for form in (*rule.forms, rule) if self.text_of(form)] for kind, rule in rules().items()}
        return {kind: forms for kind, forms in found.items() if forms}

    def primitive(self, name: str) -> Primitive:
        entry = _table("primitives")["primitives"].get(name, {})
        spelling = entry.get(self.name) or (self.name != "keras" and entry.get("both"))
        plain = f"{self.spelling.namespace}.{name}"
        if not spelling or "of" not in entry or (spelling.startswith("ops.") and "(" not in spelling):
            return Primitive(spelling or plain)
        # Inside a spelling, `xp.` is the target's own namespace.
        call = substituted(parsed(spelling), {"xp": parsed(self.spelling.namespace)})
        return Primitive(plain, call, entry["of"].split())

    def template(self, text: str, variables: frozenset[str] = frozenset("abcd")) -> Template:
        key = (text, variables & names_in(text))
        if key not in self._templates:
            self._templates[key] = compile_template(spelled(parsed(text), self.primitive), variables)
        return self._templates[key]


@cache
def _table(name: str) -> dict[str, Any]:
    return tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))


def size_spelling(kind: str) -> str:
    return str(_table("primitives")["sizes"][kind])


@cache
def target_named(name: str) -> Target:
    targets = _table("targets")
    if name not in targets:
        raise MindportError(f"there is no target {name!r}: choose from {', '.join(targets)}")
    return Target(name, msgspec.convert(targets[name], Spelling))


@cache
def _entries() -> dict[str, Any]:
    tables = (_table(f"operators/{path.stem}") for path in sorted(FOLDER.glob("operators/*.toml")))
    return {kind: entry for table in tables for kind, entry in table.items()}


def _resolved(entry: dict[str, Any]) -> dict[str, Any]:
    base = _resolved(_entries()[entry["like"]]) if "like" in entry else {}
    return base | entry | {"let": base.get("let", {}) | entry.get("let", {})}


@cache
def rules() -> dict[str, Rule]:
    return {kind: msgspec.convert(_resolved(entry), Rule) for kind, entry in _entries().items()}


@cache
def load_rule(kind: str) -> Rule:
    """Checking every rule would take as long as emitting a large model, so each is checked when a model needs it."""
    return checked_rule(kind, _entries()[kind])


def checked_rule(kind: str, entry: dict[str, Any]) -> Rule:
    """Raises NameError for a rule that names what does not exist."""
    rule = msgspec.convert(_resolved(entry), Rule)
    if unknown := _unknown_names(kind, rule, entry):
        raise NameError(f"the ONNX rule {kind} names what does not exist: {', '.join(sorted(unknown))}")
    return rule


@cache
def helpers_in(path: Path) -> dict[str, str]:
    """The source of each function and class, by its name."""
    text = path.read_text(encoding="utf-8")
    lines = text.splitlines(keepends=True)
    nodes = [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    starts = {node: min(part.lineno for part in (node, *node.decorator_list)) for node in nodes}
    return {node.name: "".join(lines[start - 1 : node.end_lineno]) for node, start in starts.items()}


@cache
def _names_of_code() -> set[str]:
    imports = (name for target in _table("targets").values() for name in target["imports"])
    return {"xp", *imports, *(name for path in FOLDER.glob("helpers/**/*.py") for name in helpers_in(path))}


def _unknown_names(kind: str, rule: Rule, entry: dict[str, Any]) -> set[str]:
    """An inherited let is only checked if the rule reads it: it may be about an input that this operator lacks."""
    variables = {name.partition("=")[0].lstrip("*") for name in rule.inputs.split()}
    variables.update(rule.let, rule.attributes, default_attributes(kind, NEWEST), default_attributes(kind, OLDEST))
    forms = (*rule.forms, rule)
    tests = {form.when for form in forms}
    code = {
        text for form in forms for text in (form.any, form.both, form.torch, form.mindspore, form.keras, form.caffe)
    }
    code.update(form.unsized for form in forms)
    code.discard("")
    tests.update(
        rule.let[name] for name in _mentioned(rule.let, *tests, *code, *entry.get("let", ())) if name in rule.let
    )
    in_code = _names_of_code()
    unknown = {name for text in tests | code for name in misspelled(text, variables, in_code, text not in tests)}
    ignored = {name for form in (entry, *entry.get("forms", ())) for name in form.get("ignores", "").split()}
    return unknown | (ignored - variables)


def _mentioned(let: dict[str, str], *texts: str) -> frozenset[str]:
    names = frozenset().union(*map(names_in, texts))
    return names.union(*(_mentioned(let, let[name]) for name in names if name in let))


@cache
def mentions(kind: str, *texts: str) -> frozenset[str]:
    """The names that the expressions read, directly or through the rule's lets."""
    return _mentioned(rules()[kind].let, *texts)
