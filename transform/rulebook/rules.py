"""The rule file format, as docs/rules.md describes it."""

import tomllib
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from transform.common.errors import MindportError
from transform.rulebook.conditions import expanded, parse_condition
from transform.rulebook.effects import EffectTable
from transform.rulebook.expressions import OWN, parse_expression, with_own_written_out
from transform.rulebook.signatures import parse_signature
from transform.rulebook.tables import load_toml

Returns = Literal[
    "tensor", "integral", "like", "view", "views", "tensors", "module", "int", "ints", "float", "number", "bool", "str",
    "dtype", "device", "array", "other", "any", "self", "parameter", "parameters", "modules", "named_parameters",
    "named_modules", "named_tensors", "whole_dtype", "picked", "complex", "bytes", "state",
]  # fmt: skip


class Form(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    to: str
    when: str | None = None
    #: The one target that it is for, if not all.
    target: str | None = None
    #: Whether it also means the same for any other object on which the call would run, such as an array.
    any_receiver: bool = False


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    api: str | tuple[str, ...]
    to: str | None = None
    when: str | None = None
    forms: tuple[Form, ...] = ()
    #: Names for conditions. Loading writes them out, and leaves this empty.
    let: dict[str, str] | None = None
    twin: str | None = None
    #: What takes the call's own arguments, where they are not in sight and none is a device.
    same_call: str | None = None
    same: bool | str = False
    ignore: tuple[str, ...] = ()
    refuse: tuple[str, ...] = ()
    rename: str | None = None
    value: str | None = None
    type: str | None = None
    attribute: bool = False
    store: str | None = None
    returns: Returns | None = None
    writes: bool = False
    out_of_place: str | None = None
    differs: bool = False
    signature: str | None = None
    gap: str | None = None
    note: str | None = None
    warn: str | None = None
    hint: str | None = None
    #: Why it does not compile under `ms.jit`, and what Ascend's backend refuses.
    eager: str | None = None
    not_on_ascend: str | None = None
    examples: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return (self.api,) if isinstance(self.api, str) else self.api

    @property
    def all_forms(self) -> tuple[Form, ...]:
        return (*self.forms, Form(self.to, self.when)) if self.to else self.forms

    @property
    def expressions(self) -> list[str]:
        """Every piece of MindSpore code in the rule."""
        others = self.twin, self.same_call, self.value, self.type, self.store
        return [text for text in (*(form.to for form in self.all_forms), *others) if text]

    @property
    def conditions(self) -> list[str]:
        return [text for text in (self.same, *(form.when for form in self.all_forms)) if isinstance(text, str)]


class RuleFile(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1]
    rule: list[Rule] = []
    #: Names for conditions, which all of the file's rules may use.
    let: dict[str, str] = {}
    effects: EffectTable = {}
    #: Python files with the helpers that its rules name, from this file's folder.
    helpers: tuple[str, ...] = ()


def load_rules(path: Path) -> list[Rule]:
    return load_rule_file(path).rule


def load_rule_file(path: Path) -> RuleFile:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        entries = document.get("rule", [])
        file = msgspec.convert({**document, "rule": [] if isinstance(entries, list) else entries}, RuleFile)
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise MindportError(f"{path}: not a rule file: {error}") from error
    file.rule = [_read_rule(entry, file, f"{path}: rule {number}") for number, entry in enumerate(entries, 1)]
    return file


def load_shipped_rule_file(path: Path) -> RuleFile:
    """Without the checks of `load_rule_file`, which the tests make."""
    file = load_toml(path, RuleFile)
    file.rule = [_with_names_written_out(rule, file) for rule in file.rule]
    return file


def _read_rule(entry: Any, file: RuleFile, place: str) -> Rule:
    try:
        rule = _with_names_written_out(msgspec.convert(entry, Rule), file)
        _check(rule)
    except (ValueError, SyntaxError, msgspec.ValidationError) as error:
        api = f" ({entry['api']})" if isinstance(entry, dict) and "api" in entry else ""
        raise MindportError(f"{place}{api}: {error}") from error
    return rule


def _with_names_written_out(rule: Rule, file: RuleFile) -> Rule:
    if rule.to and f"{OWN}(" in rule.to:
        rule = replace(rule, to=with_own_written_out(rule.to))
    if rule.let is None and not (file.let and (rule.conditions or rule.when)):
        return rule
    names = file.let | (rule.let or {})
    forms = tuple(replace(form, when=form.when and expanded(form.when, names)) for form in rule.forms)
    same = expanded(rule.same, names) if isinstance(rule.same, str) else rule.same
    return replace(rule, when=rule.when and expanded(rule.when, names), forms=forms, same=same, let=None)


def _check(rule: Rule) -> None:
    if not rule.names:
        raise ValueError("`api` is empty")
    for name in rule.names:
        parts = (name.removesuffix(".*") if rule.gap else name).split(".")
        if not all(part.isidentifier() for part in parts):
            raise ValueError(f"{name!r} is not a qualified name")
    if rule.when and not rule.to:
        raise ValueError("`when` needs a `to`")
    if rule.out_of_place and not rule.writes:
        raise ValueError("`out_of_place` needs `writes = true`")
    if not (rule.expressions or rule.same or rule.rename or rule.gap):
        raise ValueError("it needs one of `to`, `forms`, `twin`, `same`, `rename`, `value` and `gap`")
    if rule.rename is not None and not rule.rename.isidentifier():
        raise ValueError("`rename` is not a name")
    for text in rule.expressions:
        parse_expression(text)
    for text in rule.conditions:
        parse_condition(text)
    if rule.signature is not None:
        parse_signature(rule.signature)
