"""Export at batch 1, and train at batch 4 beside the original: `python -m benchmarks.graph.fine_tuning`."""

import copy
import tempfile
from itertools import pairwise
from pathlib import Path

import mindspore as ms
import numpy as np
import torch

from benchmarks.graph.torch_models import Detector, Gpt, ResNet, export, seeded
from transform import emit_model
from transform.graph.emit.running import import_file
from transform.harness.frameworks.for_mindspore import ADAPTER

STEPS, BATCH, RATE = 10, 4, 0.02


def torch_losses(network, x, goal):
    weights, found = [weight for weight in network.parameters() if weight.requires_grad], []
    optimizer = torch.optim.SGD(weights, RATE, momentum=0.9)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = ((network(x) - goal) ** 2).mean()
        loss.backward()
        optimizer.step()
        found.append(loss.item())
    return np.array(found)


def losses(kind, folder, dynamo=False, folds=False):
    """Those of the original and those of the emitted class, under SGD with momentum. Norms stay in eval mode."""
    original = seeded(kind)
    path = export(original, kind.example(1), Path(folder, "net.onnx"), dynamo, folds=folds)
    emitted = import_file(emit_model(path, folder, force=True).files[0]).load()
    optimizer = ms.nn.SGD(emitted.trainable_params(), RATE, momentum=0.9)
    step = ms.value_and_grad(lambda x, goal: ((emitted(x) - goal) ** 2).mean(), None, optimizer.parameters)
    (x,), actual = kind.example(BATCH), []
    goal = torch.randn_like(original(x))
    for _ in range(STEPS):
        loss, gradients = step(ms.Tensor(x.numpy()), ms.Tensor(goal.numpy()))
        optimizer(gradients)
        actual.append(float(loss))
    return torch_losses(original, x, goal), np.array(actual)


def rescaled(network):
    """A copy with the same outputs: each convolution before a norm is halved, and the norm's scale doubled."""
    network = copy.deepcopy(network)
    for conv, norm in pairwise(network.modules()):
        if isinstance(conv, torch.nn.Conv2d) and isinstance(norm, torch.nn.BatchNorm2d):
            for tensor in (conv.weight, conv.bias, norm.running_mean):
                if tensor is not None:
                    tensor.data /= 2
            norm.weight.data *= 2
    return network


def ambiguity(kind, folder):
    """Whether a network and its rescaled copy fold into one file, and how far apart their own losses are.

    Then no class that is made from that file can follow both within half of that.
    """
    networks = [seeded(kind), rescaled(seeded(kind))]
    example, (x,) = kind.example(1), kind.example(BATCH)
    files = {export(network, example, Path(folder, "net.onnx")).read_bytes() for network in networks}
    goal = torch.randn_like(networks[0](x))
    first, second = (torch_losses(network, x, goal) for network in networks)
    return len(files) == 1, np.abs(first - second).max()


def main():
    ADAPTER.configure()
    for kind in (ResNet, Detector):
        with tempfile.TemporaryDirectory() as folder:
            is_same, distance = ambiguity(kind, folder)
        files = "the same file" if is_same else "different files"
        print(f"{kind.__name__} and a rescaled copy fold into {files}, and their losses differ by {distance:.0e}")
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
