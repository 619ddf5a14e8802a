"""Tells a twin which API it stands for."""

import ast
import json

from transform.rulebook.book import RuleBook
from transform.rulebook.helpers.definitions import Definition
from transform.rulebook.structural import SUPPORT, Helper
from transform.syntax.parsing import split_lines


def apis_by_twin(book: RuleBook) -> dict[str, str]:
    """For each helper, the first API that names it as its twin."""
    twins = ((api, (rule.twin or "").partition(".")) for api, rule in reversed(book.rules.items()))
    return {name: api for api, (module, _, name) in twins if module == SUPPORT}


def computes(api: str, book: RuleBook) -> bool:
    """One that runs the program's own code must leave that code's errors alone."""
    gives_tensors = book.returns(api) in ("tensor", "tensors", "like", "integral", "picked", "view", "views")
    return gives_tensors and not book.has(api, "steers_gradients", "differentiates")


def standing_for(api: str, helper: Definition) -> str | None:
    """The helper's text with a decorator that names the API. None for one that is no function."""
    node, lines = helper.node, split_lines(helper.text)
    decorator = f"{Helper.STANDS_FOR}({json.dumps(api)})"
    comments = next(number for number, line in enumerate(lines) if line.strip() and not line.startswith("#"))
    if isinstance(node, ast.FunctionDef):
        return "".join([*lines[:comments], f"@{decorator}\n", *lines[comments:]])
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
        return "".join([*lines[:comments], f"{helper.names[0]} = {decorator}({ast.unparse(node.value)})\n"])
    return None


def with_layers(own: str | None, derived: list[str], helper: Definition) -> str | None:
    """The text of a layer's twin for a target with layers of its own.

    The twin subclasses `own` and counts as that class. Those whose APIs are `derived` from its API count as subclasses.
    """
    node = helper.node
    if not isinstance(node, ast.ClassDef) or not (own or derived):
        return None
    bases = [ast.unparse(base) for base in node.bases]
    if own:
        bases = [*(base for base in bases if not base.startswith("nn.")), own]
    metaclass = Helper.FAMILY if derived else Helper.TWIN
    lines = [line for line in split_lines(helper.text) if not line.startswith("    _members = ")]
    start = next(number for number, line in enumerate(lines) if line.startswith("class "))
    lines[start] = f"class {node.name}({', '.join(bases)}, metaclass={metaclass}):\n"
    if derived:
        lines += ["\n", "    _members = (\n", *(f"        {layer},\n" for layer in derived), "    )\n"]
    return "".join(lines)
