"""A file that is converted in pieces gives the same number."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.converting import converted, part
from tests.helpers.programs import value_of
from tests.helpers.sources import PROGRAM
from transform.source.selection import UNFINISHED


@settings(derandomize=True, max_examples=12, deadline=None, database=None)
@given(st.lists(st.sampled_from(["class Base", "class Net", "def spread", "def make", "values ="]), unique=True))
def test_pieces_in_any_order_and_then_the_file_give_the_same_number(pieces):
    original, text = {}, PROGRAM
    exec(PROGRAM, original)
    for piece in pieces:
        text = part(text, text[: text.index(piece)].count("\n") + 1).code
    result = converted(text, imports="")
    assert "torch" not in result.code and UNFINISHED not in result.code and not result.diagnostics
    assert value_of("result", result.code, result.support) == pytest.approx(original["result"], rel=1e-5)
