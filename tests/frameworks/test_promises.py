"""A program that the last release converted still runs, and still reads the checkpoint that it saved."""

import shutil

import pytest

from tests.helpers.projects import FIXTURES, output_of
from tests.helpers.scripts import assert_same_text, run_script

RELEASED = FIXTURES / "released"


@pytest.fixture(scope="module")
def resumed_on_pytorch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    run_script(RELEASED / "original" / "train.py", "own.pt", cwd=folder)
    return run_script(RELEASED / "original" / "train.py", "own.pt", cwd=folder)


def test_old_code_resumes_its_checkpoint_on_upgraded_helpers(tmp_path, resumed_on_pytorch):
    folder = shutil.copytree(RELEASED / "converted", tmp_path / "old")
    shutil.copy(RELEASED / "checkpoint.pt", folder)
    assert "MP206" not in output_of("support", folder)
    printed = run_script(folder / "train.py", "checkpoint.pt", cwd=folder, without_torch=True)
    assert_same_text(printed, resumed_on_pytorch, tolerance=1e-3)


WRITTEN_BY_HAND = """
from mindspore import nn, ops

import ms_support

for kind in nn.Conv1dTranspose, nn.Conv2dTranspose, nn.Conv3dTranspose, nn.Conv2d:
    print(*ms_support.spectral_norm(kind(4, 2, 3)).weight_u.shape)

ms_support.record_gradients()
for kind in nn.Conv2dTranspose, nn.Conv2d:
    layer = kind(4, 2, 3)
    ms_support.register_backward_hook(layer, lambda _, inputs, outputs: print(len(inputs), inputs[0].shape[1]))
    ms_support.backward(layer(ms_support.requires_grad_(ops.ones((1, 4, 5, 5)))).sum())
"""


def test_a_helper_takes_layers_that_were_written_by_hand(tmp_path):
    (tmp_path / "main.py").write_text(WRITTEN_BY_HAND)
    output_of("support", tmp_path)
    assert run_script(tmp_path / "main.py", cwd=tmp_path, without_torch=True).split() == ["2"] * 4 + ["3", "4"] * 2
