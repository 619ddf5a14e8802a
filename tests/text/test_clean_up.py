"""The clean-up takes out what the conversion has made idle, and nothing of the author's."""

import ast
import textwrap

import pytest

from tests.helpers.converting import body, converted
from transform import Settings, convert_source, load_book


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("if not torch.jit.is_scripting():\n    a()\nelse:\n    torch.nope()", "a()"),
        ("if torch.jit.is_scripting():\n    a()\nelif b:\n    c()", "if b:\n    c()"),
        ("y = a() if torch.jit.is_tracing() else b()", "y = b()"),
        ("if c and not torch.jit.is_scripting():\n    a()", "if c:\n    a()"),
        ("if f() and torch.jit.is_scripting():\n    a()", "if f() and False:\n    a()"),
        ("@torch.jit.ignore\ndef f():\n    return 1", "def f():\n    return 1"),
        ("model = torch.jit.script(make())", "model = make()"),
        ("def f():\n    torch.cuda.empty_cache()", "def f():\n    pass"),
        ("n: torch.jit.Final[int] = 1", "n: typing.Final[int] = 1"),
    ],
)
def test_what_the_conversion_has_settled_goes(source, expected):
    assert body(source) == expected


@pytest.mark.parametrize("dead", ["if False:\n    a()", "y = a() if 0 > 1 else b()", "def f():\n    unused = 1\n    x"])
def test_the_authors_own_dead_code_stays(dead):
    assert body(f"{dead}\nz = torch.ones(1)").startswith(dead)


def test_the_authors_comments_stay():
    code = body("# above\nif torch.jit.is_scripting():  # beside\n    a()\nelse:\n    # inside\n    b()")
    assert [word in code for word in ("# above", "# inside", "a()", "b()")] == [True, True, False, True]


def test_only_lines_that_we_lengthen_are_wrapped():
    theirs = f"text = {'x' * 70!r}"
    source = f"{theirs}\nconv = nn.Conv2d(channels, channels, 3, padding=1)\n"
    lines = converted(source, settings=Settings(line_length=60)).code.splitlines()
    assert [line for line in lines if len(line) > 60] == [theirs]


def test_mint_keeps_the_authors_arguments():
    source = """
        conv, fc = nn.Conv2d(3, 8, 3, padding=1), nn.Linear(8, 2, bias=False)
        def f(x: torch.Tensor):
            return torch.cat([F.relu(x), x], dim=1)
    """
    expected = textwrap.dedent(source).replace("nn.", "mint.nn.").replace("torch.cat", "mint.cat")
    code = converted(source, book=load_book(target="mint")).code
    assert expected.splitlines()[1] in code and "mint.cat([mint.nn.functional.relu(x), x], dim=1)" in code


@pytest.mark.parametrize(
    "line",
    [
        "torch.autograd.grad(y, x, create_graph=True)",
        "y.backward(create_graph=twice)",
        "torch.autograd.functional.hessian(f, x)",
    ],
)
def test_mint_marks_a_gradient_of_a_gradient(line):
    source = f"def f(x: torch.Tensor, y: torch.Tensor, twice):\n    {line}\n    y.backward()\n"
    diagnostics = converted(source, book=load_book(target="mint")).diagnostics
    assert [found.code for found in diagnostics if "gradient of a gradient" in found.message] == ["MP215"]
    assert not converted(source).diagnostics


def test_torch_npus_imports_go():
    code = converted("import torch_npu\nfrom torch_npu.contrib import transfer_to_npu\nx = torch.ones(1).npu()").code
    assert "npu" not in code


def test_a_long_choice_is_wrapped_in_parentheses_and_a_long_mark_goes_on():
    source = """
        def pick(x: torch.Tensor, wide):
            y = torch.reshape(x, (-1, 1, 1, 1)) if wide and x.size(0) > 1 else x.t()  # why
            return torch.onnx.export(y)
    """
    settings = Settings(line_length=60)
    code = converted(source, settings=settings).code
    assert "    y = (\n" in code and "1, 1))\n        if wide and x.shape[0] > 1\n" in code
    assert "    )  # why\n" in code and "\n    #   ... " in code
    assert max(map(len, code.splitlines())) <= 60
    assert not convert_source(code, settings=settings).changed


def test_all_lines_of_a_mark_go_once_its_gap_is_filled():
    source = (
        "import ms_support\n\n# mine\n# TODO(mindport): MP101 torch.relu has no\n#   ... mapping.\n# mine too\n"
        'y = ms_support.todo("torch.relu")(x)\n'
    )
    assert convert_source(source).code.endswith("# mine\n# mine too\ny = ops.relu(x)\n")


def test_a_keyword_whose_value_goes_on_is_not_put_in_parentheses():
    source = "y = dict(\n    size = x.size(0) > 1111111111111111111111 or torch.numel(x) > 2222222\n    and False)\n"
    code = converted(source, settings=Settings(line_length=50)).code
    assert isinstance(ast.parse(code).body[-1].value.keywords[0].value.op, ast.Or)
