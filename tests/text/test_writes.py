"""Which in-place writes are left alone, and which are marked."""

from tests.helpers.converting import body, converted, program


def test_numbers_are_left_alone():
    source = "def count(n, total=0):\n    n += 1\n    total *= n\n    return total"
    assert body(source) == source


def test_write_through_a_view_is_marked():
    result = converted(program("y = x * 2\nflat = y.view(-1)\nflat[0] = 9\nreturn y"))
    assert [(diagnostic.code, diagnostic.excerpt.strip()) for diagnostic in result.diagnostics] == [
        ("MP204", "flat[0] = 9")
    ]


def test_write_after_an_unknown_was_split_is_marked():
    result = converted("def main(x):\n    y = x.clone()\n    a, b = y.chunk(2, 1)\n    y.mul_(2)\n    return a + b")
    assert [diagnostic.code for diagnostic in result.diagnostics] == ["MP204"]
