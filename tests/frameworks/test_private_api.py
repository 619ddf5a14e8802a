"""ms_support.py warns once on a MindSpore that its private accessors were not written for."""

import warnings
from unittest import mock

import pytest

from tests.helpers.isolation import without_torch
from tests.helpers.programs import loaded
from transform import load_book
from transform.rulebook.helpers.support_file import support_text

TRAINING = ["record_gradients", "no_grad", "Sequential"]
USE = "import ms_support\nms_support.record_gradients()\nwith ms_support.no_grad():\n    len(ms_support.Sequential())\n"


@without_torch
def warnings_on(version, code, support):
    import mindspore

    with mock.patch.object(mindspore, "__version__", version), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with loaded(code, support):
            return [str(warning.message) for warning in caught if warning.category is UserWarning]


@pytest.mark.parametrize("version", ["2.9.0", "2.11.0", "2.100.0"])
@pytest.mark.parametrize(("helpers", "code"), [(TRAINING, USE), (["assign"], "")], ids=["training", "writing"])
def test_another_version_warns_once(version, helpers, code):
    found = warnings_on(version, code, support_text(helpers, load_book()))
    assert found == [f"ms_support uses private parts of MindSpore 2.10.x, not {version}"]


@pytest.mark.parametrize("version", ["2.10.0", "2.10.3"])
def test_the_tested_version_does_not_warn(version):
    assert warnings_on(version, USE, support_text(TRAINING, load_book())) == []


def test_helpers_that_use_nothing_private_do_not_warn():
    assert warnings_on("2.11.0", "", support_text(["detach"], load_book())) == []
