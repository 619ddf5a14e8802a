"""The layers in PyTorch's module_db, converted and compared: `python -m benchmarks.module_db [NAME...]`."""

import copy
import warnings
from functools import partial
from typing import Any

import torch

from benchmarks.samples import Sample, Sources, Unwritable, command, draws, noting_constructors


def _sample(info: Any, given: Any, training: bool) -> Sample:
    built, called = given.constructor_input, given.forward_input
    # PyTorch's tests cast the finished layer.
    built.kwargs.update({k: v.float() for k, v in built.kwargs.items() if torch.is_tensor(v) and v.is_floating_point()})
    layer = copy.deepcopy(info.module_cls(*built.args, **built.kwargs)).train(training)
    # A lazy layer draws its weights in its first call, so it takes a second to tell.
    is_random = all(draws(lambda: layer(*called.args, **called.kwargs)) for _ in range(2))
    sample = Sample(values=not is_random)
    lines = [f"layer = torch.{info.name}({sample.arguments(built.args, built.kwargs)})"]
    lines += [] if training else ["layer.eval()"]
    lines += [f"return run(layer, {sample.arguments(called.args, called.kwargs)})"]
    sample.body = "\n".join(lines)
    return sample


def _samples(info: Any) -> list[Sample | Unwritable]:
    found: list[Sample | Unwritable] = []
    for training in (True, False) if info.train_and_eval_differ else (True,):
        with noting_constructors():
            inputs = info.module_inputs_func(
                info, device="cpu", dtype=torch.float32, requires_grad=True, training=training
            )
        for given in (given for given in inputs if given.forward_input):
            try:
                found.append(_sample(info, given, training))
            except Unwritable as reason:
                found.append(reason)
    return found


def sources() -> Sources:
    from torch.testing._internal.common_modules import module_db

    return {info.name: partial(_samples, info) for info in sorted(module_db, key=lambda info: info.name)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    command(sources, "layers")()
