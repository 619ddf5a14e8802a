"""The actions of `mindport lsp` give code that runs."""

from pathlib import Path

import pytest
from pygls.uris import to_fs_path

from tests.helpers.editors import asynchronous
from tests.helpers.programs import value_of
from tests.helpers.sources import PROGRAM
from transform import convert_tree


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
    assert value_of("main()", editor.code, editor.support) == pytest.approx(old["main"]())
    assert "\n" not in editor.texts[editor.uri].replace("\r\n", "")


@asynchronous
async def test_file_action_gives_the_bytes_of_the_command(editor, monkeypatch):
    await editor.type(PROGRAM)
    old = editor.run(monkeypatch)
    await editor.apply((await editor.actions("import torch"))["file"])
    assert value_of("result", editor.code, editor.support) == pytest.approx(old["result"])
    assert await editor.actions("class Net") == {}
    file = Path(to_fs_path(editor.uri))
    file.parent.mkdir()
    file.write_text(PROGRAM)
    convert_tree(file, in_place=True)
    assert {path.as_uri(): path.read_text() for path in file.parent.iterdir()} == editor.texts
