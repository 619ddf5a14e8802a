"""The protocol: diagnostics while typing, code actions and hover."""

import asyncio
import gc
import logging
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from transform.common.collector import collector_paused
from transform.common.diagnostics import Diagnostic, file_error
from transform.common.errors import MindportError
from transform.common.paths import is_notebook
from transform.editor.buffers import Buffer, Offer
from transform.editor.capabilities import Client
from transform.editor.edits import column_of, document_edit, line_edits, path_of, position, support_changes
from transform.editor.hover import describe
from transform.project.converter import Converter
from transform.project.exclusion import Exclusion
from transform.project.settings import SUPPORT_FILE, Settings, SettingsFinder
from transform.rulebook.book import RuleBook

_KIND = types.CodeActionKind.RefactorRewrite
_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "gap": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}
#: Long enough to read the keystrokes that queued up during the last analysis.
_PAUSE_SECONDS = 0.002
_log = logging.getLogger(__name__)


class Server(LanguageServer):
    def __init__(self, book: RuleBook, assume_torch: bool, settings: Settings | None) -> None:
        # Whole texts: pygls would count a form feed as a line end when it applies a change.
        super().__init__("mindport", version("mindport"), types.TextDocumentSyncKind.Full)
        self._settings = settings
        self._converter = Converter(book, assume_torch, finder=SettingsFinder(settings))
        self._buffers: dict[str, Buffer] = {}
        #: The text and version of each document whose diagnostics the client has.
        self._published: dict[str, tuple[str, int | None]] = {}
        self._said: set[str] = set()

    @property
    def client(self) -> Client:
        return Client(self.client_capabilities)

    def forget_the_disk(self) -> None:
        self._converter = replace(self._converter, finder=SettingsFinder(self._settings))

    def _buffer(self, uri: str) -> Buffer | None:
        """None for a file that is not ours to look at."""
        text, path = self.workspace.get_text_document(uri).source, path_of(uri)
        if uri not in self._buffers or self._buffers[uri].text != text:
            is_foreign = path and (path.name == SUPPORT_FILE or path.suffix == ".pyi" or is_notebook(path))
            if is_foreign or (path and Exclusion(self._converter.finder).excludes(path)):
                return None
            self._buffers[uri] = Buffer(text, path, self._converter)
        return self._buffers[uri]

    def _state(self, uri: str) -> tuple[str, int | None]:
        document = self.workspace.get_text_document(uri)
        return document.source, document.version

    def is_behind(self, uri: str) -> bool:
        """Whether the document is open, and has changed since its last diagnostics."""
        return uri in self._published and self._published[uri] != self._state(uri)

    def _usable(self, uri: str) -> Buffer | None:
        try:
            return self._buffer(uri)
        except (OSError, MindportError):  # the diagnostics say why
            return None

    def publish(self, uri: str) -> None:
        """Freeing the earlier tree, and collecting, can wait until the answer is out."""
        earlier = self._buffers.pop(uri, None)
        with collector_paused():
            self._publish(uri)
            del earlier
            gc.collect(1)

    def _publish(self, uri: str) -> None:
        lines: list[str] = []
        try:
            buffer = self._buffer(uri)
            lines, found = (buffer.lines, buffer.diagnostics()) if buffer else ([], [])
        except (OSError, MindportError) as error:
            found = [replace(file_error("MP004", str(error), None), advice="")]
        except Exception as error:
            _log.exception("the analysis failed")
            found = [file_error("MP009", f"the analysis failed: {type(error).__name__}: {error}", None)]
        diagnostics = [self._diagnostic(problem, lines) for problem in found]
        self._published[uri] = _, number = self._state(uri)
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics, number))

    def close(self, uri: str) -> None:
        self._buffers.pop(uri, None)
        self._published.pop(uri, None)
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))

    def _range(self, lines: list[str], line: int, start: int, end: int) -> types.Range:
        codec = self.workspace.position_codec
        return types.Range(position(lines, line, start, codec), position(lines, line, end, codec))

    def _diagnostic(self, problem: Diagnostic, lines: list[str]) -> types.Diagnostic:
        place = self._range(lines, problem.line, problem.column, problem.end_column or problem.column + 1)
        message = f"{problem.message.rstrip('.')}. {problem.advice}".strip()
        return types.Diagnostic(place, message, _SEVERITIES[problem.kind], problem.code, source="mindport")

    def hover(self, uri: str, at: types.Position) -> types.Hover | None:
        buffer = self._usable(uri)
        if not buffer or at.line >= len(buffer.lines):
            return None
        found = buffer.api_at(
            at.line + 1, column_of(buffer.lines[at.line], at.character, self.workspace.position_codec)
        )
        text = found and describe(found[0], self._converter.book_of(buffer.path))
        if not (found and text):
            return None
        kind = types.MarkupKind.Markdown if self.client.reads_markdown else types.MarkupKind.PlainText
        return types.Hover(types.MarkupContent(kind, text), self._range(buffer.lines, *found[1]))

    def actions(self, uri: str, span: types.Range) -> list[types.CodeAction]:
        buffer = self._usable(uri)
        if not buffer:
            return []
        last = span.end.line + bool(span.end.character or span.end.line == span.start.line)
        lines = range(span.start.line + 1, max(last, span.start.line + 1) + 1)
        # A new converter, since an edit must rest on the project's files as they are now.
        offers = buffer.offers(lines, span.start != span.end, replace(self._converter))
        return list(filter(None, (self._action(uri, buffer, offer) for offer in offers)))

    def _action(self, uri: str, buffer: Buffer, offer: Offer) -> types.CodeAction | None:
        workspace = self.workspace
        edits = line_edits(offer.before, offer.conversion.code, workspace.position_codec)
        ends = ((edit.range.start, edit.range.end) for edit in edits)
        if any(buffer.hides(range(start.line + 1, end.line + 1 + bool(end.character))) for start, end in ends):
            return None
        file = buffer.path or Path(workspace.root_path or Path.cwd(), "untitled.py")
        own = document_edit(uri, workspace.get_text_document(uri).version, edits)
        try:
            support = support_changes(offer.conversion, file, self._converter, workspace)
            return types.CodeAction(offer.title, _KIND, edit=self.client.edit([*support, own]))
        except (OSError, MindportError) as error:
            why = f"{SUPPORT_FILE} cannot be updated: {error}"
        if self.client.shows_disabled_actions:
            return types.CodeAction(offer.title, _KIND, disabled=types.CodeActionDisabled(why))
        if why not in self._said:
            self._said.add(why)
            self.window_show_message(types.ShowMessageParams(types.MessageType.Warning, why))
        return None


def serve(book: RuleBook, assume_torch: bool, settings: Settings | None) -> None:
    server = Server(book, assume_torch, settings)

    @server.feature(types.INITIALIZED)
    def initialized(_: types.InitializedParams) -> None:
        gc.freeze()
        if watcher := server.client.watcher():
            server.client_register_capability(watcher)

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        server.forget_the_disk()
        server.publish(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    async def changed(params: types.DidChangeTextDocumentParams) -> None:
        await asyncio.sleep(_PAUSE_SECONDS)
        uri = params.text_document.uri
        if server.is_behind(uri):
            server.publish(uri)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        server.forget_the_disk()
        server.publish(params.text_document.uri)

    @server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def files_changed(_: types.DidChangeWatchedFilesParams) -> None:
        server.forget_the_disk()
        for document in server.workspace.text_documents.values():
            server.publish(document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        server.close(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_HOVER)
    def hover(params: types.HoverParams) -> types.Hover | None:
        return server.hover(params.text_document.uri, params.position)

    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(code_action_kinds=[_KIND]))
    def actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        kinds = params.context.only or [_KIND]
        is_wanted = any(f"{_KIND.value}.".startswith(f"{getattr(kind, 'value', kind)}.") for kind in kinds)
        # VS Code asks at every keystroke, and converting each time would hold up the diagnostics.
        is_idle = params.context.trigger_kind == types.CodeActionTriggerKind.Automatic and not (
            params.context.diagnostics or params.range.start != params.range.end
        )
        return server.actions(params.text_document.uri, params.range) if is_wanted and not is_idle else []

    server.start_io()
