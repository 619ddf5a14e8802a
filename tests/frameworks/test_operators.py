"""Adjusted operators and indexing, against PyTorch's, on seeded random expressions."""

import random
import warnings

import numpy as np
import pytest

from tests.helpers.converting import converted
from tests.helpers.isolation import without_torch
from tests.helpers.programs import assert_same, loaded
from transform import Settings

START = """
def make(values, dtype=None):
    return torch.from_numpy(np.array(values, dtype)).clone()

def gradients(results, *leaves):
    weights = (make(np.arange(one.numel()).reshape(one.shape) + 1, "f") for one in results)
    (sum((one * weight).sum() for one, weight in zip(results, weights)) + leaves[-1] * 0).backward()
    return [*results, *(torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves)]
"""
DTYPES = ["float32", "float32", "float64", "int64", "int32", "uint8", "bool"]
OPERANDS = ["2", "0.25", "True", "np.float64(0.5)", "np.float32(2)", "np.int64(2)", "np.array([1.0, 2, 4])"]


def operation(chance):
    def tensor():
        return f"make({chance.choice(['[1, 2, 4]', '2', '[[1], [4]]'])}, '{chance.choice(DTYPES)}')"

    other = chance.choice([tensor(), chance.choice(OPERANDS)])
    sign = chance.choice(["+", "-", "*", "/", "//", "%", "**", "&", "|", "^", "<<", ">>"])
    return chance.choice(
        [
            f"return [{tensor()} {sign} {other}, {tensor()} {chance.choice(['==', '<', '>='])} {other}]",
            f"return [{other} {sign} {tensor()}]",
            f"a = b = {tensor()}; a {sign}= {other}; return [a, b]",
            f"return [~{tensor()}]",
        ]
    )


def index_part(chance, size):
    one, two = chance.randrange(-size, size), chance.sample(range(-size, 0), 2)
    mask = [chance.random() < 0.5 for _ in range(size)]
    viewing = [
        one,
        one,
        ":",
        ":",
        f"{one}:",
        "::2",
        "5:9",
        "np.int64(1):np.int32(3)",
        f"np.int64({one})",
        f"make({one})",
    ]
    picking = [two, f"make({two})", f"np.array({two})", "range(2)", "[]", mask, f"make({mask})", f"make({mask}, 'B')"]
    return str(chance.choice(viewing + picking))


def indexing(chance):
    shape = chance.choice([(4,), (3, 4), (2, 3, 4)])
    count = chance.randint(1, len(shape))
    is_from_end = chance.random() < 0.25
    parts = [index_part(chance, size) for size in (shape[-count:] if is_from_end else shape[:count])]
    parts = ["...", *parts] if is_from_end else parts
    if chance.random() < 0.15:
        parts.insert(chance.randint(0, len(parts)), "None")
    items = f"x[{', '.join(parts)}]"
    value = chance.choice(["7", "u * 2", "np.float32(2)", f"make(np.ones((1, 1, *{items}.shape)), 'f') * u"])
    uses = [f"z = {items}", f"z = x[1:]; {items} = {value}", f"z = x[1:]; {items} *= u", f"z = {items}; z += u"]
    start = f"w = make(np.arange({np.prod(shape)}).reshape({shape}), 'f'); u = make(3, 'f').requires_grad_(); "
    start += chance.choice(["x = w.clone(); ", "x = w.requires_grad_() * 2; "])
    return f"{start}{chance.choice(uses)}; return gradients([x, z], w, u)"


def is_valid(line):
    import torch

    names = {"np": np, "torch": torch}
    exec(f"{START}\ndef case(): {line}", names)
    try:
        with warnings.catch_warnings(action="ignore"):
            return all(isinstance(result, torch.Tensor) for result in names["case"]())
    except (RuntimeError, IndexError, TypeError, ValueError):
        return False


@pytest.mark.parametrize("kind", [operation, indexing])
def test_random_expressions(kind):
    lines = [line for line in (kind(random.Random(seed)) for seed in range(250)) if is_valid(line)]
    assert len(lines) > 120
    cases = "".join(f"def case{number}(): {line}\n" for number, line in enumerate(lines))
    table = ", ".join(f"{line!r}: case{number}()" for number, line in enumerate(lines))
    assert_same(f"{START}\n{cases}\ndef main(x):\n    return {{{table}}}")


def test_sequences_are_repeated_by_a_tensor():
    assert_same("def main(x):\n    n = (x > 1).sum()\n    return 's' * n, [0] * n, 'a' * (n > 9)")


NATIVE = """
a = b = Tensor([1.0, 2.0])
a += 1
half = Tensor([1.0]).half()
half += Tensor([1.0])
picked = Tensor(np.arange(24).reshape(2, 3, 4))[0, :, Tensor([0, 1])]
found = [b.tolist(), str(half.dtype), (~Tensor([2, 0])).tolist(), picked.shape, (Tensor([1.0]).double() * 0.1).item()]
"""


@without_torch
def test_other_modules_keep_mindspores_meaning_and_get_help_where_it_fails():
    import subprocess
    import sys

    import mindspore as ms

    start = "import numpy as np; from mindspore import Tensor\n"
    before = subprocess.run([sys.executable, "-c", f"{start}{NATIVE}print(found)"], capture_output=True, text=True)
    result = converted("def clear(x):\n    x[0] = 0")
    with loaded(result.code, result.support):
        exec(start + NATIVE, names := {})
    assert str(names["found"]) == before.stdout.strip()
    assert isinstance(np.float64(2) * ms.Tensor([1.0]), ms.Tensor)
    assert ms.Tensor([1, 2, 3])[np.int64(1) :].tolist() == [2, 3]


def test_writes_land_without_the_adjustments_too():
    source = """
        def halve(value):
            value *= 0.5

        def main(x):
            y = x * 2
            row, flat = y[0], y.view(-1)
            flat[5] = 9
            halve(row)
            y.data[y.data > 5] = 5
            return y + row
    """
    code = assert_same(source, gradient=True, settings=Settings(adjust_operators=False))
    assert "adjusted_operators" not in code
