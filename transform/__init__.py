"""mindport's Python interface: PyTorch source in, MindSpore source out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transform.errors import MindportError
    from transform.rulebook.book import RuleBook, load_book
    from transform.source.batch import Report, convert_tree
    from transform.source.convert import Conversion, convert_source
    from transform.source.diagnostics import Diagnostic
    from transform.source.parsing import SourceError
    from transform.verify.models import verify_models
    from transform.verify.verdict import Verdict
    from transform.weights import convert_weights

# Loaded on first use, so that a command pays only for what it needs.
_HOMES = {
    "Conversion": "source.convert",
    "Diagnostic": "source.diagnostics",
    "MindportError": "errors",
    "Report": "source.batch",
    "RuleBook": "rulebook.book",
    "SourceError": "source.parsing",
    "Verdict": "verify.verdict",
    "convert_source": "source.convert",
    "convert_tree": "source.batch",
    "convert_weights": "weights",
    "load_book": "rulebook.book",
    "verify_models": "verify.models",
}
__all__ = [
    "Conversion",
    "Diagnostic",
    "MindportError",
    "Report",
    "RuleBook",
    "SourceError",
    "Verdict",
    "convert_source",
    "convert_tree",
    "convert_weights",
    "load_book",
    "verify_models",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'transform' has no attribute {name!r}")
    return getattr(import_module(f"transform.{_HOMES[name]}"), name)
