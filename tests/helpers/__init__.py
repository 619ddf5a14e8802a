import pytest

pytest.register_assert_rewrite(f"{__name__}.converting", f"{__name__}.programs")
