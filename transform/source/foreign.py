"""Files that have nothing to do with PyTorch are passed over, since a libcst tree costs more than all the rest."""

import ast
from pathlib import Path

from transform.rulebook.structural import SUPPORT
from transform.source.analysis.modules.program import Program
from transform.syntax.parsing import checked_native_tree


def foreign_tree(text: str, place: Path, program: Program) -> ast.Module | None:
    """Python's own tree of the file, if analysis would be sure to leave the file alone."""
    book = program.book
    if program.is_library or any(word in text for word in (SUPPORT, book.target.package, "mindport")):
        return None
    if any(name in text for name in program.pytorch_packages) or program.has_pytorch:
        return None  # PyTorch's values may get into any file of such a project
    tree = checked_native_tree(text)
    if tree is None:
        return None
    cues = book.vocabulary.cues
    nodes = ast.walk(tree) if any(f".{cue}" in text for cue in cues) else ()
    has_cue = any(type(node) is ast.Call and getattr(node.func, "attr", None) in cues for node in nodes)
    return None if has_cue else tree
