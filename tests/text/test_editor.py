"""`mindport lsp`, driven by pytest-lsp and by Neovim."""

import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lsprotocol import types
from pygls.workspace import PositionCodec

from tests.helpers.editors import SERVER, Editor, asynchronous, edited
from tests.helpers.projects import ENVIRONMENT, FIXTURES, NEEDS_SUPPORT
from tests.helpers.sources import PROGRAM
from transform import convert_source
from transform.editor.edits import line_edits
from transform.editor.repair import repaired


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
    assert "ms_support.softmax" in (await editor.hover("softmax")).contents.value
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


async def started(capabilities):
    client = await SERVER.start()
    asked = []
    client.feature(types.CLIENT_REGISTER_CAPABILITY)(lambda params: asked.extend(params.registrations))
    await client.initialize_session(types.InitializeParams(capabilities))
    return client, asked


@asynchronous
async def test_a_bare_client_gets_only_what_every_client_knows(tmp_path):
    client, asked = await started(types.ClientCapabilities())
    editor = Editor(client, tmp_path / "a.py")
    await editor.type(NEEDS_SUPPORT)
    assert await editor.actions("print") == {} and "cannot create it" in client.messages[0].message
    (tmp_path / "ms_support.py").touch()
    edit = (await editor.actions("print"))["file"].edit
    assert edit.document_changes is None and set(edit.changes) == {editor.uri, (tmp_path / "ms_support.py").as_uri()}
    assert (await editor.hover("td()")).contents.kind == "plaintext" and not asked
    await client.shutdown_session()
    await client.stop()


@asynchronous
async def test_the_watcher_is_registered_and_an_action_says_why_it_is_disabled(tmp_path):
    watching = types.DidChangeWatchedFilesClientCapabilities(dynamic_registration=True)
    actions = types.CodeActionClientCapabilities(disabled_support=True)
    client, asked = await started(
        types.ClientCapabilities(
            workspace=types.WorkspaceClientCapabilities(did_change_watched_files=watching),
            text_document=types.TextDocumentClientCapabilities(code_action=actions),
        )
    )
    editor = Editor(client, tmp_path / "a.py")
    await editor.type(NEEDS_SUPPORT)
    assert "cannot create it" in (await editor.actions("print"))["file"].disabled.reason
    assert [one.method for one in asked] == [types.WORKSPACE_DID_CHANGE_WATCHED_FILES]
    await client.shutdown_session()
    await client.stop()
