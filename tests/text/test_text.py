"""The author's bytes, comments and layout survive, and bad input gets a clear error."""

import ast
import io
import tokenize

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.converting import IMPORTS, body
from tests.helpers.projects import FIXTURES
from transform import SourceError, convert_source

CLEAN = (FIXTURES / "example" / "block.py").read_text()
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "gbk": lambda text: ("# -*- coding: gbk -*-\n" + text.replace("keeps the size", "保持尺寸")).encode("gbk"),
    "latin-1": lambda text: ("# coding: latin-1\n" + text.replace("keeps", "gardé")).encode("latin-1"),
    "no last line end": lambda text: text.rstrip().encode(),
    "form feed": lambda text: text.replace("class Block", "\fpass\nclass Block").encode(),
    "space before a colon": lambda text: (text + "try:\n    pass\nexcept OSError :\n    pass\n").encode(),
}


OURS = ("# TODO(mindport)", "# noqa: F401")


def comments(text):
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    return sorted(
        token.string for token in tokens if token.type == tokenize.COMMENT and not token.string.startswith(OURS)
    )


@pytest.mark.parametrize("way", SAVED)
def test_file_as_people_save_it(way):
    assert convert_source(SAVED[way](CLEAN)).data == SAVED[way](convert_source(CLEAN).code)


@pytest.mark.parametrize("way", SAVED)
def test_nothing_to_convert_keeps_the_bytes(way):
    data = SAVED[way]("import os\n\n\nclass Block:\n    x = os.sep  # keeps the size\n")
    result = convert_source(data)
    assert result.data == data and not result.changed


def test_layout_of_a_call_is_kept():
    source = "nn.Conv2d(\n    3,  # colours\n    8,\n    kernel_size=3,\n    padding=1,\n)"
    expected = source.replace("padding=1,", 'pad_mode="pad",\n    padding=1,\n    has_bias=True,')
    assert body(source) == expected


def test_comments_on_imports_are_kept():
    source = '"""Doc."""\n# one\nimport torch  # two\nfrom torch import (  # three\n    nn,  # four\n)\n'
    source += "import os\nnn.Tanh()\n"
    code = convert_source(source).code
    assert comments(code) == comments(source)
    assert ast.get_docstring(ast.parse(code)) == "Doc."


def test_syntax_newer_than_this_python():
    code = convert_source("import torch\ntype Pair[T] = tuple[T, T]\ndef f[T](x: T):\n    return torch.abs(x)\n").code
    assert "type Pair[T]" in code and "ops.abs(x)" in code


@pytest.mark.parametrize(
    ("source", "code", "line"),
    [
        (b"import torch\n\nprint 'old'\n", "MP001", 3),
        (b"x = 1\ny = (\n", "MP001", 2),
        (b"x = 1\0\n", "MP001", 1),
        ("import torch\n\n\n# 中文\n".encode("gbk"), "MP002", 4),
        (b"# coding: made-up\n", "MP002", 1),
        (b"# coding: hex\n", "MP002", 1),
        (b"\nx = " + b"a + " * 20_000 + b"a\n", "MP003", 2),
        (b"\nx = " + b"a or " * 20_000 + b"a\n", "MP003", 2),
        (b"type T = int\nx = " + b"a or " * 20_000 + b"a\n", "MP003", 2),
        (b"x = " + b"(" * 50_000 + b")" * 50_000, "MP003", 1),
        (b"x = " + b"-" * 500_000 + b"a", "MP003", 1),
        (b"if a: pass\n" + b"elif a: pass\n" * 20_000, "MP003", 1002),
        (b"x = 1\n" * 1_000_000, "MP003", 1),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_source(source, code, line):
    with pytest.raises(SourceError) as caught:
        convert_source(source)
    assert (caught.value.code, caught.value.line) == (code, line)


def test_long_chain_within_the_limit():
    assert body("y = " + " + ".join(["torch.abs(x)"] * 900)).count("ops.abs(x)") == 900


# `~` is a place where a comment and a line break may go.
CALLS = [
    "torch.cat(~[~{0}, ~{1}~], ~dim=1~)", "F.relu(~{0}, ~inplace=False~)", "({0})~.size(~0~)", "({0})~.cuda(~)",
    "torch.zeros(~2, ~3, ~device=(~{0})~.device~)", "nn.Dropout(~0.5~)({0})", "({0})~.std(~)", "{0} + ~{1}",
    "torch.made_up(~{0}~)", "({0})~.repeat(~1, ~2~)", "({0})~.clamp_(~min=0~)", "torch~.nn~.Linear(~2, ~3, ~True~)(x)",
    "{0} if x else ~{1}", "[~{0} for x in ~{1}]", "torch.autograd.Variable(~{0}~)", "not {0}", "({0})~[0]~.detach()",
]  # fmt: skip
EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "self.w", "f(x)"]),
    lambda inner: st.builds(lambda shape, a, b: "(" + shape.format(a, b) + ")", st.sampled_from(CALLS), inner, inner),
    max_leaves=5,
)
STATEMENTS = st.sampled_from(["y = {}", "return {}", "{}", "x += {}", "if {}: pass", "for y in {}:\n        pass"])


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(STATEMENTS, EXPRESSIONS, st.randoms(use_true_random=False))
def test_any_layout_parses_keeps_its_comments_and_is_final(statement, expression, random):
    first, *rest = statement.format(expression).split("~")
    line = first + "".join(random.choice(["", "", "\n  ", f"  # c{n}\n  "]) + part for n, part in enumerate(rest))
    source = f"{IMPORTS}def f(self, x):\n    {line}  # end\n"
    code = convert_source(source).code
    assert comments(code) == comments(source)
    assert not any(isinstance(node, ast.Name) and node.id in ("torch", "F") for node in ast.walk(ast.parse(code)))
    assert convert_source(code).code == code
