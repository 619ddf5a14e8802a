"""mindport's Python interface: convert and verify PyTorch code, and emit, export and inspect models."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from transform._moved import MovedModules

if TYPE_CHECKING:
    from transform.common.diagnostics import Diagnostic
    from transform.common.errors import MindportError
    from transform.graph.emit.models import Emission, emit_model
    from transform.graph.inspection.boards import Board
    from transform.graph.inspection.loaded import LoadedModel, load_model
    from transform.project.batch import convert_tree
    from transform.project.converter import Conversion, convert_source
    from transform.project.report import Report
    from transform.project.settings import Settings, load_settings
    from transform.reports.page import write_page
    from transform.rulebook.book import RuleBook, load_book
    from transform.syntax.parsing import SourceError
    from transform.verify.models import verify_models
    from transform.verify.models.verdict import Verdict
    from transform.weights import convert_weights

sys.meta_path.append(MovedModules())

# Loaded on first use, so that a command pays only for what it needs.
_HOMES = {
    "Board": "graph.inspection.boards",
    "Conversion": "project.converter",
    "Diagnostic": "common.diagnostics",
    "Emission": "graph.emit.models",
    "LoadedModel": "graph.inspection.loaded",
    "MindportError": "common.errors",
    "Report": "project.report",
    "RuleBook": "rulebook.book",
    "Settings": "project.settings",
    "SourceError": "syntax.parsing",
    "Verdict": "verify.models.verdict",
    "convert_source": "project.converter",
    "convert_tree": "project.batch",
    "convert_weights": "weights",
    "emit_model": "graph.emit.models",
    "load_book": "rulebook.book",
    "load_model": "graph.inspection.loaded",
    "load_settings": "project.settings",
    "verify_models": "verify.models",
    "write_page": "reports.page",
}
__all__ = [
    "Board",
    "Conversion",
    "Diagnostic",
    "Emission",
    "LoadedModel",
    "MindportError",
    "Report",
    "RuleBook",
    "Settings",
    "SourceError",
    "Verdict",
    "convert_source",
    "convert_tree",
    "convert_weights",
    "emit_model",
    "load_book",
    "load_model",
    "load_settings",
    "verify_models",
    "write_page",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'transform' has no attribute {name!r}")
    return getattr(import_module(f"transform.{_HOMES[name]}"), name)
