"""No rule or helper names what MindSpore has deprecated."""

import ast
import functools

import mindspore
from mindspore import mint, nn, ops

from transform.rulebook.book import load_book

ROOTS = {"ms": mindspore, "Tensor": mindspore.Tensor, "nn": nn, "ops": ops, "mint": mint}
#: Its `get_device_properties` has no successor.
WITHOUT_SUCCESSOR = {"ms.hal.get_device_properties"}


def paths_in(code):
    attributes = (ast.unparse(node) for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Attribute))
    return {path for path in attributes if path.split(".")[0] in ROOTS and path.replace(".", "").isidentifier()}


def is_deprecated(path):
    root, *steps = path.split(".")
    target = functools.reduce(lambda owner, name: getattr(owner, name, None), steps, ROOTS[root])
    text = " ".join((target.__doc__ or "").lower().split()) if callable(target) else ""
    summary = text.partition("args:")[0]
    return any(phrase in summary for phrase in ("interface is deprecated", "will be deprecated", "is deprecated from"))


def test_the_check_knows_a_deprecated_function():
    assert is_deprecated("ops.expand_dims") and is_deprecated("ms.get_context") and not is_deprecated("ops.cat")


def test_none_is_used():
    book = load_book()
    texts = [text.strip() for rule in book.rules.values() for text in rule.expressions]
    paths = set().union(*map(paths_in, [*texts, *(file.read_text() for file in book.helper_files)]))
    assert set(filter(is_deprecated, paths)) <= WITHOUT_SUCCESSOR
