"""`mindport lsp`, driven by pytest-lsp and by Neovim."""

import asyncio
import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import pytest_lsp
from hypothesis import given, settings
from hypothesis import strategies as st
from lsprotocol import types
from programs import FIXTURES
from pygls.uris import to_fs_path
from pygls.workspace import PositionCodec
from test_hooks import ENVIRONMENT
from test_parts import PROGRAM

from transform import convert_source, convert_tree
from transform.editor.edits import line_edits
from transform.editor.repair import repaired
from transform.syntax.parsing import split_lines

asynchronous = pytest.mark.asyncio(loop_scope="module")
SERVER = pytest_lsp.ClientServerConfig([sys.executable, "-c", "import mindport_launcher as m; m.main()", "lsp"])
VERSIONS = itertools.count(1)


@pytest_lsp.fixture(config=SERVER, scope="module", loop_scope="module")
async def client(lsp_client: pytest_lsp.LanguageClient):
    await lsp_client.initialize_session(types.InitializeParams(pytest_lsp.client_capabilities("visual-studio-code")))
    yield
    await lsp_client.shutdown_session()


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

    def run(self, monkeypatch):
        support = type(sys)("ms_support")
        exec(next((text for uri, text in self.texts.items() if uri != self.uri), ""), vars(support))
        monkeypatch.setitem(sys.modules, "ms_support", support)
        names = {}
        exec(self.texts[self.uri], names)
        return names


@pytest.fixture
def editor(client, tmp_path):
    return Editor(client, tmp_path / "my nets" / "网络.py")


@asynchronous
async def test_each_kind_of_action_gives_code_that_runs(editor, monkeypatch):
    import mindspore as ms
    import torch

    await editor.type(PROGRAM.replace("result = ", "def main():\n    return ").replace("\n", "\r\n"))
    old = editor.run(monkeypatch)
    data = old["make"]()

    found = await editor.actions("F.softmax")
    assert list(found) == ["class Net", "file"]
    await editor.apply(found["class Net"])
    new = editor.run(monkeypatch)
    assert new["Net"]()(ms.Tensor(data.numpy())).asnumpy() == pytest.approx(old["Net"]()(data).numpy(), rel=1e-5)
    assert torch.equal(new["make"](), data)

    await editor.apply((await editor.actions("x.std"))["function spread"])
    assert float(editor.run(monkeypatch)["spread"](ms.Tensor(data.numpy()))) == pytest.approx(old["spread"](data))

    await editor.apply((await editor.actions("values =", ".sin()"))["selection"])
    assert "torch" not in editor.texts[editor.uri]
    assert editor.run(monkeypatch)["main"]() == pytest.approx(old["main"]())
    assert "\n" not in editor.texts[editor.uri].replace("\r\n", "")


@asynchronous
async def test_file_action_gives_the_bytes_of_the_command(editor, monkeypatch):
    await editor.type(PROGRAM)
    old = editor.run(monkeypatch)
    await editor.apply((await editor.actions("import torch"))["file"])
    assert editor.run(monkeypatch)["result"] == pytest.approx(old["result"])
    assert await editor.actions("class Net") == {}
    file = Path(to_fs_path(editor.uri))
    file.parent.mkdir()
    file.write_text(PROGRAM)
    convert_tree(file, in_place=True)
    assert {path.as_uri(): path.read_text() for path in file.parent.iterdir()} == editor.texts


@asynchronous
async def test_diagnostics_and_hover_count_utf16(editor):
    note, gap = await editor.type('import torch\n\f\nx = ["😀张\u2028", torch.nope(), torch.ones(2).std()]\n')
    assert (note.code, gap.code) == ("MP301", "MP101")
    assert gap.range == types.Range(editor.place("torch.nope"), editor.place("(), "))
    found = await editor.hover("td()")
    assert "torch.Tensor.std(" in found.contents.value and "ms_support.std" in found.contents.value
    assert found.range == types.Range(editor.place("std"), editor.place("()]"))
    assert "Gap" in (await editor.hover("nope")).contents.value
    assert await editor.hover("x = ") is None
    assert not await editor.type("x = 1\n")


@asynchronous
async def test_broken_buffer_keeps_its_diagnostics_hover_and_safe_actions(editor):
    broken = PROGRAM.replace("values.view(2, 3, 4)", "torch.cat([values,").replace("x.std()", "torch.nope()")
    assert [problem.code for problem in await editor.type(broken)] == ["MP001", "MP301", "MP101"]
    assert "ops.softmax" in (await editor.hover("softmax")).contents.value
    assert await editor.actions("def make") == {}
    found = await editor.actions("class Net")
    assert list(found) == ["class Net"]
    await editor.apply(found["class Net"])
    assert all(piece in editor.texts[editor.uri] for piece in ("torch.cat([values,\n", "import torch\n", "construct"))


@asynchronous
async def test_settings_hold_and_their_faults_are_shown(editor, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.mindport]\nexlude = ["my nets"]\n')
    [problem] = await editor.type(PROGRAM)
    assert "did you mean `exclude`" in problem.message and await editor.actions("class Net") == {}
    (tmp_path / "pyproject.toml").write_text('[tool.mindport]\nexclude = ["my nets"]\n')
    editor.texts.clear()
    assert not await editor.type(PROGRAM)


TEXTS = st.lists(st.sampled_from(["a", "😀", "\n", "\r\n", "\f", "b\n"])).map("".join)


@settings(derandomize=True, deadline=None, database=None)
@given(TEXTS, TEXTS)
def test_edits_turn_one_text_into_the_other(before, after):
    assert edited(before, line_edits(before, after, PositionCodec())) == after


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, len(PROGRAM) - 1))
def test_any_half_typed_line_can_be_worked_around(cut):
    text = PROGRAM[:cut] + PROGRAM[PROGRAM.index("\n", cut) :]
    readable, hidden = repaired(text)
    compile(readable, "", "exec", flags=1024)
    assert len(hidden) <= 4 and readable.count("\n") == text.count("\n")


IN_NEOVIM = """
vim.cmd("edit a.py")
assert(vim.wait(60000, function() return #vim.diagnostic.get(0) > 0 end), "no diagnostics")
for _, line in ipairs({ 16, 0 }) do -- a function, and then the file, with nothing saved in between
  local at = { line = line, character = 0 }
  local request = {
    textDocument = { uri = vim.uri_from_bufnr(0) },
    range = { start = at, ["end"] = at },
    context = { diagnostics = {} },
  }
  local _, answer = next(vim.lsp.buf_request_sync(0, "textDocument/codeAction", request, 60000))
  vim.lsp.util.apply_workspace_edit(answer.result[1].edit, "utf-16")
  vim.wait(500) -- Neovim holds changes back for 150 ms
end
assert(vim.wait(60000, function() return #vim.diagnostic.get(0) == 0 end), "diagnostics stayed")
vim.cmd("wall")
"""


@pytest.mark.skipif(not shutil.which("nvim"), reason="needs Neovim")
def test_neovim_converts_a_file(tmp_path):
    (tmp_path / "a.py").write_text(PROGRAM)
    (tmp_path / "steps.lua").write_text(IN_NEOVIM)
    setup = FIXTURES.parent / "editors" / "neovim" / "mindport.lua"
    command = ["nvim", "--headless", "-n", "-i", "NONE", "-u", setup, "-c", "luafile steps.lua", "-c", "qa!"]
    homes = {f"XDG_{name}_HOME": str(tmp_path) for name in ("CACHE", "STATE", "DATA", "CONFIG")}
    done = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT | homes, capture_output=True, text=True, timeout=200)
    code, support = ((tmp_path / name).read_text() for name in ("a.py", "ms_support.py"))
    assert "torch" not in code and "x.shape[1]" in code, done.stderr
    assert support.rstrip() == convert_source(code).support.rstrip()  # Neovim's empty buffer has a line of its own
