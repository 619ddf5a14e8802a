"""A gap raises only when it is reached."""

import pytest

from tests.helpers.converting import converted
from tests.helpers.isolation import without_torch
from tests.helpers.programs import loaded
from tests.helpers.sources import GAPS


@without_torch
def test_gaps_raise_only_when_reached():
    result = converted(GAPS)
    with loaded(result.code, result.support) as module:
        assert module.annotated(1) is False
        for name in ("decorated", "defaulted", "Derived", "hidden"):
            with pytest.raises(BaseException, match=r"torch\.made_up\.\w+ has not been ported") as caught:
                getattr(module, name)()
            assert not isinstance(caught.value, Exception)
