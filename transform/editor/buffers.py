"""What mindport makes of an editor's buffer. Lines and columns count from 1, in characters."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import libcst as cst

from transform.common.diagnostics import ADVICE, Diagnostic
from transform.editor.repair import repaired
from transform.project.converter import Conversion, Converter
from transform.source.conversion import FileConversion
from transform.source.selection import Request
from transform.syntax.parsing import SourceError, split_lines, with_deep_stack
from transform.syntax.positions import Place
from transform.syntax.tree import descendants


@dataclass(frozen=True)
class Offer:
    title: str
    #: The text that `conversion` is of, which is not the buffer's if that is broken.
    before: str
    conversion: Conversion


class Buffer:
    """One version of it."""

    def __init__(self, text: str, path: Path | None, converter: Converter) -> None:
        self.text, self.path = text, path
        self.lines = split_lines(text)
        self._readable, self._hidden = text, set[int]()
        self._error: Diagnostic | None = None
        self._analysed: FileConversion | None = None
        self._conversions: dict[range | None, Conversion] = {}
        try:
            self._analysed = converter.analysed(text, path)
        except SourceError as error:
            self._error = error.diagnostic(path)
            if error.code == "MP001" and (found := repaired(text)):
                self._readable, self._hidden = found
                self._analysed = converter.analysed(self._readable, path)

    def diagnostics(self) -> list[Diagnostic]:
        analysed = self._analysed
        found = with_deep_stack(lambda: [*self._note(analysed), *analysed.diagnostics()]) if analysed else []
        return [self._error, *found] if self._error else found

    def _note(self, analysed: FileConversion) -> Iterator[Diagnostic]:
        """One note for the file; one for each use would bury the gaps."""
        first = next(iter(analysed.analysis.imports or analysed.analysis.uses), None)
        if analysed.changes and first:
            [(line, column, end)] = analysed.locator.places([first])
            message = "This is PyTorch code, which mindport can convert"
            yield Diagnostic("MP301", message, ADVICE["MP301"], self.path, line, column, end_column=end)

    def api_at(self, line: int, column: int) -> tuple[str, Place] | None:
        analysed = self._analysed
        if not analysed:
            return None
        holders = [statement for statement, span in analysed.locator.spans.items() if line in span]
        apis = {node: use.api for node, use in analysed.analysis.uses.items()} | analysed.analysis.imports
        nodes = [node for holder in holders[-1:] for node in descendants(holder) if node in apis]
        places = with_deep_stack(lambda: analysed.locator.places(nodes))
        found = [
            (apis[node], place)
            for node, place in zip(nodes, places, strict=True)
            if place.line == line and place.column <= column <= place.end_column
        ]
        return min(found, key=lambda pair: pair[1].end_column, default=None)

    def offers(self, lines: range, is_selection: bool, converter: Converter) -> Iterator[Offer]:
        """The conversions that change something, the narrowest first."""
        if not self._analysed:
            return
        wishes: list[tuple[str, range | None]] = [("selection", lines)] if is_selection else []
        for node, span in reversed(self._analysed.locator.spans.items()):
            if isinstance(node, cst.ClassDef | cst.FunctionDef) and lines[0] in span and lines[-1] in span:
                info = self._analysed.context.class_of(node) if isinstance(node, cst.FunctionDef) else None
                if not (info and info.layer):  # a module's method cannot go without its class
                    wishes.append((f"{'class' if type(node) is cst.ClassDef else 'function'} {node.name.value}", span))
        for name, part in (*wishes, ("file", None)):
            if not self._hidden or (part is not None and self._hidden.isdisjoint(part)):
                if part not in self._conversions:
                    request = Request(part, keeps_imports=bool(self._hidden))
                    self._conversions[part] = converter.convert(self._readable, self.path, request=request)
                if self._conversions[part].changed:
                    yield Offer(f"Convert {name} to MindSpore", self._readable, self._conversions[part])

    def hides(self, lines: range) -> bool:
        return not self._hidden.isdisjoint(lines)
