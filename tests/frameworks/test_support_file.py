"""The whole of ms_support.py loads."""

import ast

from tests.helpers.programs import value_of
from transform import load_book
from transform.rulebook.helpers.library import library_for
from transform.rulebook.helpers.support_file import support_text

BOOK = load_book()
PUBLIC = sorted(name for name in library_for(BOOK).all_written() if not name.startswith("_"))


def test_all_helpers_load_together_on_the_oldest_python():
    text = support_text([*PUBLIC, "call_std", "get_in_features", "torch_nn_names"], BOOK)
    ast.parse(text, feature_version=(3, 9))
    assert set(PUBLIC) <= set(value_of("dir(ms_support)", "import ms_support", text))
    assert "TODO(mindport)" not in text
