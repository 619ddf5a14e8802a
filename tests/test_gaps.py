"""What has no mapping is marked, raises only when reached, and is filled once it has a rule."""

import pytest
from programs import converted, loaded

from transform import convert_source, load_book

GAPS = """
    @torch.made_up.decorator(1)
    def decorated():
        return 1
    def defaulted(device=torch.made_up.default()):
        return bool(device)
    def annotated(value: torch.made_up.Type) -> int:
        return isinstance(value, torch.made_up.Type)
    class Derived(torch.made_up.Base):
        pass
    def hidden():
        try:
            return torch.made_up.function(2, key=3)  # the author's
        except Exception:
            return None
"""


def test_gaps_raise_only_when_reached():
    with loaded(converted(GAPS)) as names:
        assert names["annotated"](1) is False
        for name in ("decorated", "defaulted", "Derived", "hidden"):
            with pytest.raises(BaseException, match=r"torch\.made_up\.\w+ has not been ported") as caught:
                names[name]()
            assert not isinstance(caught.value, Exception)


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
