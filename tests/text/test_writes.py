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
