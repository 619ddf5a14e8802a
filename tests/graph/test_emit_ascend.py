"""Emitted classes on Ascend's backend with no card. It picks kernels and launches none, so only shapes are real."""

import os
import platform
import subprocess
import sys

import pytest

from benchmarks.ascend import dry_run
from benchmarks.graph import torch_models
from transform import emit_model

PROGRAM = """
import mindspore as ms
ms.set_device("Ascend")
import detector, gpt

for module, x in ((detector, ms.ops.ones((4, 3, 32, 32))), (gpt, ms.ops.ones((4, 12), ms.int64))):
    network = module.load()
    weights = network.trainable_params()
    y, gradients = ms.value_and_grad(network, None, weights)(x)
    assert [each.shape for each in gradients] == [each.shape for each in weights]
    print(y.asnumpy().shape)
"""


@pytest.mark.skipif((platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="needs Linux on x86-64")
def test_emitted_classes_get_through_the_dry_run(tmp_path):
    for kind in (torch_models.Detector, torch_models.Gpt):
        path = tmp_path / f"{kind.__name__.lower()}.onnx"
        emit_model(torch_models.export(torch_models.seeded(kind), kind.example(1), path, folds=False), tmp_path)
    variables = os.environ | dry_run.environment(tmp_path / "dry")
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.stdout.splitlines()[-2:] == ["(4, 7, 80)", "(4, 12, 50)"], done.stdout + done.stderr[-2000:]
