"""Which in-place writes are left alone, and what the others are given."""

import pytest

from tests.helpers.converting import body, converted, program
from tests.helpers.projects import tree
from transform import Settings, convert_tree


def test_numbers_are_left_alone():
    source = "def count(n, total=0):\n    n += 1\n    total *= n\n    return total"
    assert body(source) == source


def test_views_that_no_write_crosses_are_not_linked():
    assert "ms_support" not in body(program("y = x * 2\nflat = y.view(-1)\nz = y + 1\nz += flat[0]\nreturn z, y.T"))


def test_only_the_view_that_a_write_crosses_is_linked():
    code = body(program("y = x * 2\nflat, other = y.view(-1), x.view(-1)\nflat[0] = 9\nreturn y + other"))
    assert "flat, other = ms_support.linked(y.view(-1), y), x.view(-1)" in code


@pytest.mark.parametrize(
    ("lines", "is_adjusted"),
    [
        ("return x * 2 + x[0, 1:] / x.T", False),
        ("return x @ x.T", True),
        ("y = x * 2\ny += x\nreturn y", False),
        ("return x * scale", True),
        ("return x[:, picks]", True),
        ("x += 1", True),
        ("x[0] = 1", True),
        ("return x.long() >> 1", True),
        ("return x.double() * 0.1", True),
    ],
)
def test_operators_are_adjusted_unless_proved_the_same(lines, is_adjusted):
    result = converted(program(lines))
    assert ("from ms_support import adjusted_operators" in result.code) == is_adjusted
    assert ("adjusted_operators" in result.helpers) == is_adjusted
    assert "adjusted_operators" not in converted(program(lines), settings=Settings(adjust_operators=False)).support


@pytest.mark.parametrize(
    ("name", "first", "wanted"),
    [
        ("pack/inner/net.py", "from . import other", "from ..ms_support import adjusted_operators"),
        ("pack/net.py", "import pack.other", "from pack.ms_support import adjusted_operators"),
        ("loose/net.py", "", "if __package__:\n    from .ms_support import adjusted_operators  # noqa: F401\nelse:"),
    ],
)
def test_adjustments_are_imported_from_where_the_helpers_are(tmp_path, name, first, wanted):
    source = f"import torch\n{first}\ndef clear(x):\n    x[0] = 0\n"
    tree(tmp_path, {name: source, "pack/__init__.py": "", "pack/inner/__init__.py": "", "setup.py": ""})
    convert_tree(tmp_path, in_place=True)
    assert wanted in (tmp_path / name).read_text()
    [support] = tmp_path.rglob("ms_support.py")
    written = support.read_bytes()
    support.unlink()
    convert_tree(tmp_path, in_place=True)
    assert support.read_bytes() == written


@pytest.mark.parametrize(
    "made", ["torch.randn(6)", "torch.randint(0, 5, (6,)).float()", "torch.matmul(a, a)", "(a + torch.rand(6))"]
)
def test_the_new_tensor_under_a_view_is_made_once(made):
    source = f"""
        def filled(a):
            rows = {made}.view(2, 3)
            first = rows.narrow(0, 0, 1)
            first.add_(a.sum())
            return rows
    """
    code = converted(source).code
    assert "linked(" in code
    assert code.count("rand") + code.count("matmul") == 1


def warnings_of(lines):
    return [problem.message for problem in converted(program(lines)).diagnostics if problem.code == "MP201"]


@pytest.mark.parametrize(
    ("lines", "is_marked"),
    [
        ("v = x[:2]\ny = v * w\nv.data.add_(1)", True),
        ("v = x.t()\ny = torch.mul(v, w)\nx.detach().numpy()[0] = 4", True),
        ("held = {'v': x.view(-1)}\ny = w / held['v']\nfor one in held['v'].data:\n    one += 1", True),
        ("def clear(t):\n    t.data.zero_()\nv = x[0]\ny = v * w\nclear(v)", True),
        ("h = x * w\nh[:1] = 2\ny = h * w\nh.data.mul_(3)", True),
        ("h = x * w\nv = h[:1]\nv += 1\ny = torch.mul(w, h)\nh.detach().zero_()", True),
        ("def fill(t):\n    t[0] = 2\nh = x * w\nfill(h)\ny = w / h\nh.data.numpy()[0] = 4", True),
        ("held = {'h': x * w}\nheld['h'][...] = 2\ny = held['h'] * w\nheld['h'].data += 1", True),
        ("h = x * w\nh[:1] = 2\nh.data.mul_(3)\ny = h * w", False),
        ("y = x * w\nx.data.add_(1)", False),
        ("v = x[:2]\ny = v + w\nv.data.add_(1)", False),
        ("v = x[:2]\nv.data.add_(1)\ny = v * w", False),
        ("v = x[:2]\n(v * w).sum().backward()\nv.data.add_(1)\ny = v * w", False),
        ("v = x[:2]\ny = v * 2\nv.add_(1)", False),
    ],
)
def test_a_write_that_autograd_does_not_see_is_marked_after_a_view_was_read(lines, is_marked):
    found = warnings_of(f"w = torch.ones(1, requires_grad=True)\n{lines}\ny.sum().backward()")
    assert ["through a view" in message for message in found] == [True] * is_marked


def test_such_a_write_is_followed_into_another_file(tmp_path):
    main = "import torch\nimport tools\nw = torch.ones(2, requires_grad=True)\nv = torch.ones(4)[:2]\ny = v * w\n"
    tools = "def outer(x):\n    inner(x)\ndef inner(x):\n    x.data[0] = 0\n"
    tree(tmp_path, {"main.py": f"{main}tools.outer(v)\ny.sum().backward()\n", "tools.py": tools})
    assert [(problem.code, problem.line) for problem in convert_tree(tmp_path).diagnostics] == [("MP201", 6)]


@pytest.mark.parametrize(
    ("lines", "is_marked"),
    [
        ("y = x.t() + 1\nz = y.contiguous()\ny[0] = 0", True),
        ("y = torch.tanh(x.permute(1, 0))\nz = y.reshape(-1)\nz.zero_()", True),
        ("t = x.transpose(0, 1)\ny = 2 * t\nz = torch.flatten(y)\nz[0] += 1", True),
        ("y = x + 1\nz = y.contiguous()\ny[0] = 0", False),
        ("y = x.t() @ x\nz = y.contiguous()\ny[0] = 0", False),
        ("y = x.t() + 1\ny[0] = 0\nz = y.contiguous()", False),
        ("y = x.t() + 1\nz = nn.Parameter(y.reshape(-1))", False),
        ("y = x.t() + 1\nz = y.clone().reshape(-1)\ny[0] = 0", False),
    ],
)
def test_a_copy_that_pytorch_makes_for_the_layout_is_marked_before_a_write(lines, is_marked):
    found = warnings_of(f"{lines}\nreturn y.sum() + z.sum()")
    assert ["transposed layout" in message for message in found] == [True] * is_marked
