"""A gap raises only when it is reached."""

import pytest

from tests.helpers.converting import converted
from tests.helpers.programs import loaded
from tests.helpers.sources import GAPS


def test_gaps_raise_only_when_reached():
    with loaded(converted(GAPS)) as names:
        assert names["annotated"](1) is False
        for name in ("decorated", "defaulted", "Derived", "hidden"):
            with pytest.raises(BaseException, match=r"torch\.made_up\.\w+ has not been ported") as caught:
                names[name]()
            assert not isinstance(caught.value, Exception)
