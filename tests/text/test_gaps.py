"""What has no mapping is marked, and is filled once it has a rule."""

import pytest

from tests.helpers.converting import converted
from tests.helpers.sources import GAPS
from transform import convert_source, load_book


def test_gap_has_its_place_and_a_mark():
    result = convert_source("import torch\n\ndef f(x):\n    return 1 + torch.made_up(x).sum().backward()\n", "m.py")
    first = result.diagnostics[0]
    assert (first.code, first.line, first.column, first.api) == ("MP101", 4, 16, "torch.made_up")
    assert str(first).splitlines()[:3] == [
        "m.py:4:16: MP101 torch.made_up has no MindSpore mapping",
        "  4 |     return 1 + torch.made_up(x).sum().backward()",
        "    |                ^",
    ]
    assert "    # TODO(mindport): MP101 torch.made_up has no MindSpore mapping. Port it" in result.code


def test_gap_is_still_reported_on_a_second_run():
    again = convert_source(converted(GAPS).code)
    assert "torch.made_up.function" in [diagnostic.api for diagnostic in again.diagnostics]


def test_gap_is_filled_once_it_has_a_rule(tmp_path):
    rules = tmp_path / "mine.toml"
    rules.write_text(
        'format = 1\n[[rule]]\napi = "torch.made_up.function"\nsignature = "a, key"\nto = "ops.add(a, key)"\n'
    )
    filled = convert_source(converted(GAPS).code, book=load_book([rules])).code
    assert "return ops.add(2, 3)  # the author's" in filled
    assert "torch.made_up.function" not in filled
    assert "from mindspore import ops" in filled
    assert filled.count("TODO(mindport)") == 4


def test_gap_inside_an_f_string_parses_on_this_python():
    assert """f"{ms_support.todo('torch.made_up')()}\"""" in converted('text = f"{torch.made_up()}"').code


@pytest.mark.parametrize(
    "use", ["f = torch.compile(print, mode='default')", "@torch.compile\ndef f(x): ...", "nn.ReLU().compile()"]
)
def test_compiling_is_marked_and_is_no_failure(use):
    result = converted(use)
    assert not result.diagnostics and "compile has no effect. The code stays eager" in result.code
