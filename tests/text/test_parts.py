"""Skip comments, and converting some lines of a file."""

from pathlib import Path

import libcst as cst
import pytest
from libcst.metadata import MetadataWrapper, PositionProvider

from tests.helpers.converting import converted, part
from tests.helpers.projects import FIXTURES
from tests.helpers.sources import PROGRAM
from transform import convert_source
from transform.source.selection import UNFINISHED
from transform.syntax.parsing import parse
from transform.syntax.positions import Locator
from transform.syntax.tree import Index


@pytest.mark.parametrize(
    "kept",
    [
        "a = torch.cat([x], dim=0)  # mindport: skip\n",
        "a = torch.cat([x], dim=0)  # noqa  # mindport: skip, it is ported elsewhere\n",
        "a = torch.cat(\n    [x],  #mindport:skip\n    dim=0,\n)\n",
        "# mindport: skip\nfor i in x:\n    torch.cat([x], dim=0)\n",
        "def f(x):  # mindport: skip\n    return torch.nope(x.size(0))\n",
        "def f(x): return x.size(0) + torch.e  # mindport: skip\n",
        "# mindport: skip\n@torch.no_grad()\ndef f(x):\n    return x.size(0)\n",
        "@torch.no_grad()  # mindport: skip\ndef f(x):\n    return x.size(0)\n",
        "class A(nn.Module):  # mindport: skip\n    def forward(self, x):\n        return x.size(0)\n",
    ],
)
def test_skipped_code_keeps_its_bytes_and_its_imports(kept):
    result = converted(f"x = torch.ones(2)\n{kept}b = nn.Linear(1, 1)\n")
    assert kept in result.code and not result.diagnostics
    assert "x = torch.ones" not in result.code and "Dense(1, 1)" in result.code
    assert "as F" not in result.code
    assert ("import torch\n" in result.code) == ("torch." in kept)
    assert ("from torch import nn" in result.code) == ("nn." in kept) == ("ms.nn.Dense" in result.code)


def test_comment_on_a_header_skips_that_line_only():
    code = converted("if torch.nope():  # mindport: skip\n    y = x.size(0)\nelse:\n    y = x.size(1)\n").code
    assert "if torch.nope():" in code and "x.shape[0]" in code and "x.shape[1]" in code


@pytest.mark.parametrize(
    ("text", "is_skipped"),
    [
        ("# mindport: skip\nimport torch\n", True),
        ('#!/usr/bin/env python\n"""Doc."""\n# mindport: skip\n\nimport torch\n', True),
        ("import torch\n\n# mindport: skip-file\n", True),
        ("# mindport: skip\ndef f(): pass\nimport torch\n", False),
        ('import torch\ntext = "# mindport: skip-file"\n', False),
        ("import torch  # mindport: skipper\n", False),
    ],
)
def test_skipping_a_file(text, is_skipped):
    assert convert_source(text).changed != is_skipped


def test_selection_leaves_the_other_lines_and_does_not_hide_torchs_names():
    code = part(PROGRAM, 6, 9).code
    assert "class Base(ms.nn.Cell)" in code and "from torch import nn" in code and UNFINISHED in code
    assert PROGRAM[PROGRAM.index("class Net") :] in code


def test_module_takes_its_bases_along_and_a_line_stays_a_line():
    assert "class Base(ms.nn.Cell)" in part(PROGRAM, 13).code
    assert part(PROGRAM, 18).code.endswith(PROGRAM[PROGRAM.index("    return x.std()") :])


def test_rest_of_a_function_is_converted_later_though_it_names_only_mindspore():
    text = "import torch\ndef f(x):\n    y = torch.relu(x)\n    return x.size(0)\n"
    assert part(text, 3).code.endswith("x.size(0)\n")
    assert convert_source(part(text, 3).code).code == convert_source(text).code


def test_training_goes_together():
    text = (FIXTURES / "training" / "by_hand.py").read_text()
    assert part(text, text[: text.index("requires_grad")].count("\n") + 1).code == convert_source(text).code


@pytest.mark.parametrize("file", [*sorted((FIXTURES / "training").glob("t*.py")), Path(__file__)], ids=lambda f: f.name)
@pytest.mark.parametrize("tail", ["", "type Newer = int\n"])
def test_places_agree_with_libcst(file, tail):
    parsed = parse(file.read_text() + "if a: b; c\nelif d:\n\te = (f,\n  g)\n" + tail)
    index = Index(parsed.tree)
    expected = MetadataWrapper(parsed.tree, unsafe_skip_copy=True).resolve(PositionProvider)
    names = index.all(cst.Name)
    spans = [(expected[n].start.line, expected[n].start.column + 1, expected[n].end.column + 1) for n in names]
    assert Locator(parsed, index).places(names) == spans


@pytest.mark.parametrize("decorator", ["@(\n    d\n)", "@\\\n    d", "@(  # why\n\n    d\n)\n@e"])
@pytest.mark.parametrize("header", ["def f(x=torch.no_such()):", "class K(torch.no_such()):"])
def test_a_diagnostic_below_a_wrapped_decorator_has_its_own_line(decorator, header):
    text = f"import torch\n{decorator}\n{header}\n    pass\n"
    (found,) = convert_source(text).diagnostics
    assert (found.line, found.column) == (text.splitlines().index(header) + 1, header.index("torch") + 1)
