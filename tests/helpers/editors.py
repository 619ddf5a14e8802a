"""A client of `mindport lsp`."""

import asyncio
import itertools
import sys

import pytest
import pytest_lsp
from lsprotocol import types

from transform.syntax.parsing import split_lines

asynchronous = pytest.mark.asyncio(loop_scope="module")

SERVER = pytest_lsp.ClientServerConfig([sys.executable, "-c", "import mindport_launcher as m; m.main()", "lsp"])

VERSIONS = itertools.count(1)


def edited(text, edits):
    """As the protocol says: places are in UTF-16 units, and all refer to the text as it was."""
    lines = [line.encode("utf-16-le") for line in split_lines(text)]
    data = b"".join(lines)
    for edit in reversed(edits):
        start, end = (sum(map(len, lines[: at.line])) + 2 * at.character for at in (edit.range.start, edit.range.end))
        data = data[:start] + edit.new_text.encode("utf-16-le") + data[end:]
    return data.decode("utf-16-le")


class Editor:
    """Buffers that are never saved."""

    def __init__(self, client, file):
        self.client, self.uri, self.texts = client, file.as_uri(), {}

    async def type(self, text, uri=None):
        uri = uri or self.uri
        if uri in self.texts:
            document = types.VersionedTextDocumentIdentifier(next(VERSIONS), uri)
            change = types.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        else:
            item = types.TextDocumentItem(uri, "python", next(VERSIONS), text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self.texts[uri] = text
        await asyncio.wait_for(self.client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS), 60)
        return self.client.diagnostics[uri]

    def place(self, piece):
        before = self.texts[self.uri].partition(piece)[0]
        return types.Position(before.count("\n"), len(before.rpartition("\n")[2].encode("utf-16-le")) // 2)

    async def actions(self, start, end=None):
        span = types.Range(self.place(start), self.place(end or start))
        params = types.CodeActionParams(types.TextDocumentIdentifier(self.uri), span, types.CodeActionContext([]))
        found = await self.client.text_document_code_action_async(params)
        return {action.title.removeprefix("Convert ").removesuffix(" to MindSpore"): action for action in found}

    async def apply(self, action):
        for change in action.edit.document_changes:
            if isinstance(change, types.CreateFile):
                await self.type("", change.uri)
            else:
                await self.type(edited(self.texts[change.text_document.uri], change.edits), change.text_document.uri)

    async def hover(self, piece):
        params = types.HoverParams(types.TextDocumentIdentifier(self.uri), self.place(piece))
        return await self.client.text_document_hover_async(params)

    @property
    def code(self):
        return self.texts[self.uri]

    @property
    def support(self):
        return next((text for uri, text in self.texts.items() if uri != self.uri), "")

    def run(self, monkeypatch):
        """In this process, since a buffer that is partly converted needs both frameworks."""
        support = type(sys)("ms_support")
        exec(self.support, vars(support))
        monkeypatch.setitem(sys.modules, "ms_support", support)
        names = {}
        exec(self.code, names)
        return names
