"""einops patterns give what einops gives, and files that are not PyTorch's keep the library."""

import random

import pytest

from tests.helpers.programs import assert_same
from transform import convert_source

SIZES = {"a": 2, "b": 3, "c": 1, "d": 2}


def grouped(chance, names):
    groups, names = [], chance.sample(names, len(names))
    while names:
        count = chance.randint(0, 3)
        groups.append(names[:count])
        names = names[count:]
    return groups


def random_call(chance):
    kind, names = chance.choice(["rearrange", "reduce", "repeat"]), list(SIZES)
    left = grouped(chance, names)
    others = {"rearrange": names, "reduce": chance.sample(names, 2), "repeat": [*names, "2", "n"]}[kind]
    sides = [" ".join(f"({' '.join(group)})" for group in side) for side in (left, grouped(chance, others))]
    shape = ["*".join(str(SIZES[name]) for name in group) or "1" for group in left]
    sizes = [f"{name}={SIZES[name]}" for group in left for name in group[1:]] + ["n=3"] * (kind == "repeat")
    reduction = [repr(chance.choice(["sum", "max", "mean"]))] * (kind == "reduce")
    arguments = [f"values.reshape({', '.join(shape)})", repr(" -> ".join(sides)), *reduction, *sizes]
    return f"einops.{kind}({', '.join(arguments)})"


def test_random_patterns_on_tensors_and_arrays():
    chance = random.Random(0)
    calls = ", ".join(random_call(chance) for _ in range(40))
    assert_same(f"import einops\ndef main(x):\n    return [[{calls}] for values in (x, x.numpy())]\n")


@pytest.mark.parametrize("framework", ["jax", "mindspore", "numpy"])
def test_another_frameworks_file_keeps_its_libraries(framework):
    source = f"import {framework}\nimport tensorboardX\nfrom einops import rearrange\n\n"
    result = convert_source(
        source + "def log(x):\n    tensorboardX.SummaryWriter().add_image('', rearrange(x, 'a->a'))\n"
    )
    assert not result.changed and not result.diagnostics


def test_its_layers_make_a_file_pytorchs():
    assert (
        "ms_support.Rearrange" in convert_source("from einops.layers.torch import Rearrange\nRearrange('a->a')\n").code
    )
