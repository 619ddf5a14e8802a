"""Export at batch 1, and train at batch 4 beside the original: `python -m benchmarks.graph.fine_tuning`."""

import tempfile
from pathlib import Path

import mindspore as ms
import numpy as np
import torch

from benchmarks.graph.torch_models import Detector, Gpt, ResNet, export, seeded
from transform import emit_model
from transform.graph.emit.running import import_file
from transform.harness.frameworks.for_mindspore import ADAPTER

STEPS, BATCH, RATE = 10, 4, 0.02


def losses(kind, folder, dynamo=False, folds=False):
    """Those of the original and those of the emitted class, under SGD with momentum. Norms stay in eval mode."""
    original = seeded(kind)
    path = export(original, kind.example(1), Path(folder, "net.onnx"), dynamo, folds=folds)
    emitted = import_file(emit_model(path, folder, force=True).files[0]).load()
    theirs = torch.optim.SGD([weight for weight in original.parameters() if weight.requires_grad], RATE, momentum=0.9)
    ours = ms.nn.SGD(emitted.trainable_params(), RATE, momentum=0.9)
    step = ms.value_and_grad(lambda x, goal: ((emitted(x) - goal) ** 2).mean(), None, ours.parameters)
    (x,), rows = kind.example(BATCH), []
    goal = torch.randn_like(original(x))
    for _ in range(STEPS):
        theirs.zero_grad()
        expected = ((original(x) - goal) ** 2).mean()
        expected.backward()
        theirs.step()
        actual, gradients = step(ms.Tensor(x.numpy()), ms.Tensor(goal.numpy()))
        ours(gradients)
        rows.append((expected.item(), float(actual)))
    return np.array(rows).T


def main():
    ADAPTER.configure()
    for kind in (ResNet, Gpt, Detector):
        for dynamo in (False, True):
            for folds in (False, True):
                with tempfile.TemporaryDirectory() as folder:
                    expected, actual = losses(kind, folder, dynamo, folds)
                    notes = emit_model(Path(folder, "net.onnx"), folder).notes
                how = f"{'torch.export' if dynamo else 'TorchScript'}, {'folded' if folds else 'not folded'}"
                fall = f"the loss falls from {expected[0]:.3f} to {expected[-1]:.3f}"
                print(f"{kind.__name__} ({how}): {fall}, off by {np.abs(actual - expected).max():.0e}", flush=True)
                for note in notes:
                    print(f"    note: {note}")


if __name__ == "__main__":
    main()
