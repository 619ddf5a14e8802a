"""Describes rules to people and to editors: the reference, single entries, and the JSON Schema."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from transform.rulebook.rules import Rule, RuleFile
from transform.rulebook.signatures import Overload
from transform.rulebook.targets import Target

_INTRODUCTION = """\
# Rule reference

Generated from the rule files by `mindport rules reference > docs/reference.md`. `mindport rules show API` gives one
entry in full, with its conditions and a converted example. A call takes the first MindSpore form that fits it.
All are proved eagerly, on the CPU. Some that do not compile say so, and `mindport rules test --jit` tells for any.
"""
_PROOFS = """\
Each is held to its signature, and dry-run checked. Its values are proved on its own CPU kernel, or over a stand-in.
"""


def schema_text() -> str:
    schema = msgspec.json.schema(RuleFile)
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "mindport rule file, format 1"}
    return json.dumps(head | schema, indent=1) + "\n"


def targets(rule: Rule) -> list[str]:
    """What an API can become, in the order of trying."""
    found = [*(form.to for form in rule.all_forms), rule.value, rule.rename and f".{rule.rename}", rule.twin]
    return ["unchanged"] * bool(rule.same) + list(dict.fromkeys(filter(None, found)))


def remarks(rule: Rule) -> Iterator[tuple[str, str]]:
    refused = rule.refuse and f"a call that passes {' or '.join(rule.refuse)}"
    ignored = ", ".join(rule.ignore)
    for label, text in (
        ("gap", rule.gap or refused), ("warning", rule.warn), ("note", rule.note), ("hint", rule.hint),
        ("under ms.jit", rule.eager), ("on Ascend", rule.not_on_ascend), ("ignores", ignored),
    ):  # fmt: skip
        if text:
            yield label, " ".join(text.split())


def signature_text(name: str, overload: Overload) -> str:
    parts: list[str] = []
    for parameter in overload.parameters:
        if parameter.passing == "keyword" and not any(part.startswith("*") for part in parts):
            parts.append("*")
        stars = {"args": "*", "spread": "*", "kwargs": "**"}.get(parameter.passing, "")
        parts.append(stars + parameter.name + (f"={parameter.default}" if parameter.default else ""))
    return f"{name}({', '.join(parts)})"


def entry(rule: Rule) -> Iterator[tuple[str, str]]:
    """Labelled lines that say all that a rule does."""
    if rule.same:
        yield "stays", "as it is" + (f", when {rule.same}" if isinstance(rule.same, str) else "")
    for form in rule.all_forms:
        yield "becomes", form.to + (f", when {form.when}" if form.when else "")
    for label, text in (
        ("renamed to", rule.rename),
        ("computed as", rule.out_of_place),
        ("otherwise" if rule.same or rule.all_forms or rule.rename else "becomes", rule.twin),
        ("as a value", rule.value),
        ("as a type", rule.type),
        ("assigned by", rule.store),
    ):
        if text:
            yield label, text
    yield from remarks(rule)


def reference_text(topics: Mapping[str, Sequence[Rule]], short_names: Mapping[str, str]) -> str:
    lines = [_INTRODUCTION]
    for topic, rules in topics.items():
        lines += [f"## {topic}", "", "| PyTorch | MindSpore | Differences |", "|---|---|---|"]
        for rule in rules:
            names = ", ".join(f"`{_short(name, short_names)}`" for name in rule.names)
            forms = dict.fromkeys(text if text == "unchanged" else f"`{_head(text)}`" for text in targets(rule))
            notes = " ".join(f"{_capital(label)}: {text}" for label, text in remarks(rule) if label != "ignores")
            cells = (cell.replace("|", "\\|") for cell in (names, ", ".join(forms), notes))
            lines.append(f"| {' | '.join(cells)} |")
        lines.append("")
    return "\n".join(lines)


def target_text(name: str, target: Target, rules: Iterable[Rule], short_names: Mapping[str, str]) -> str:
    """The forms that a target puts ahead of those above, and how each has been proved."""
    lines = [f"## --target {name}", "", _PROOFS, "| PyTorch | MindSpore | By value on |", "|---|---|---|"]
    for rule in rules:
        names = ", ".join(f"`{_short(api, short_names)}`" for api in rule.names)
        form = _head(targets(rule)[0])
        is_real = form in target.proved_on_cpu or not rule.all_forms
        lines.append(f"| {names} | `{form}` | {'the CPU' if is_real else 'a stand-in'} |")
    return "\n".join([*lines, ""])


def _capital(label: str) -> str:
    return label[0].upper() + label[1:]


def _short(name: str, short_names: Mapping[str, str]) -> str:
    for short, long in short_names.items():
        if name.startswith(f"{long}."):
            return short + name.removeprefix(long)
    return name


def _head(form: str) -> str:
    """The function that a form calls, or the whole of a form that is no plain call."""
    callee = form.partition("(")[0]
    is_named = all(part.isidentifier() for part in callee.split(".")) and "." in callee
    return callee if is_named and form.count(").") == 0 else " ".join(form.split())
