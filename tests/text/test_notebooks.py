"""Notebooks: one scope across the cells, and all else as it was."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.sources import notebook, sources
from transform import SourceError, convert_source


@pytest.fixture(autouse=True)
def in_an_empty_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def convert(data):
    result = convert_source(data, "a.ipynb")
    assert convert_source(result.data, "a.ipynb").data == result.data
    return result


MAGICS = [
    "!pip install torch \\\n    torchvision",
    "files = !ls 'it's",
    "pip install torch",
    "torch.cat?",
    "for i in range(2):\n    !echo {i} (\n    %env A=1",
    "n = (5\n% 2)\n%pwd",
    'text = """\n%not a magic\n"""\n!true',
    "%timeit -n 3 f(x)",
    "# only a comment",
    "await f()",
]


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.lists(st.sampled_from(MAGICS), min_size=1, max_size=4))
def test_magics_survive_around_converted_code(pieces):
    around = "\n".join(pieces)
    result = convert(notebook("import torch", around, f"{around}\nn = x.size(0)\n{around}", "%%bash\nx.size(0)", ""))
    assert sources(result.data)[1:] == [around, f"{around}\nn = x.shape[0]\n{around}", "%%bash\nx.size(0)", ""]
    assert not result.diagnostics


def test_timed_code_is_converted_and_diagnostics_name_their_cell():
    result = convert(notebook("import torch", "n = 1\n%time y = torch.nope(x.size(0))", "def (:"))
    assert sources(result.data)[1].endswith('%time y = ms_support.todo("torch.nope")(x.shape[0])')
    assert [str(problem).split()[:3] for problem in result.diagnostics] == [
        ["a.ipynb:cell", "3:2:11:", "MP101"],
        ["a.ipynb:cell", "4:1:1:", "MP210"],
    ]


@pytest.mark.parametrize("layout", [{"indent": 2}, {"separators": (",", ":")}, {"indent": "\t", "ensure_ascii": False}])
def test_layout_of_the_json_is_kept(layout):
    def saved(*cells):
        document = {"cells": [{"source": cell, "cell_type": "code"} for cell in cells], "nbformat": 4}
        return b"\xef\xbb\xbf" + json.dumps(document, **layout).replace("\n", "\r\n").encode()

    before = saved(["n = x.size(0)  # 行\n", "x"], "x.size(1)")
    assert convert(before).data == saved(["n = x.shape[0]  # 行\n", "x"], "x.shape[1]")


def test_other_languages_are_left_and_other_files_refused():
    assert not convert(notebook("import torch", language_info={"name": "julia"})).changed
    for data in (b"", b"[]", b'{"worksheets": []}', b'{"cells": [{"cell_type": "code", "source": 1}]}', b"[" * 10**6):
        with pytest.raises(SourceError, match="not a Jupyter notebook"):
            convert(data)
