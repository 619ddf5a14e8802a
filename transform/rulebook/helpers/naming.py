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


def with_base(base: str, helper: Definition) -> str | None:
    """The text of a layer's twin, derived from the target's own layer in place of the usual one of MindSpore's."""
    node = helper.node
    if not isinstance(node, ast.ClassDef):
        return None
    bases = [text for text in map(ast.unparse, node.bases) if not text.startswith("nn.")]
    header = ", ".join([*bases, base, *map(ast.unparse, node.keywords)])
    lines = split_lines(helper.text)
    return "".join(f"class {node.name}({header}):\n" if line.startswith("class ") else line for line in lines)
