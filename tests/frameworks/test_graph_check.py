"""`check --graph` is held against the compiler itself."""

import textwrap

import mindspore as ms
import numpy as np
import pytest

from tests.helpers.converting import IMPORTS, converted
from tests.helpers.isolation import without_torch
from tests.helpers.programs import X, loaded
from tests.helpers.projects import mindport

HEAD = """
class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return -grad

def guarded(x):
    try:
        return x + 1
    except ValueError:
        return x

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = {layer}

    def pairs(self, x):
        return sum([x * a * b for a in (1, 2) for b in (3, 4)])

    def forward(self, x):
"""
PLAIN = "nn.Linear(4, 4)"


@without_torch
def compiles(code, support):
    with loaded(code, support) as module:
        net = module.Net()

        def forward(x):
            return net(x)

        for weight in net.trainable_params():
            weight.set_data(weight * 2)
        try:
            got = ms.jit(forward)(ms.Tensor(X))
        except Exception:
            return False
        np.testing.assert_allclose(got.asnumpy(), net(ms.Tensor(X)).asnumpy(), 1e-4, 1e-5)
        return True


@pytest.mark.parametrize(
    ("layer", "lines", "subject"),
    [
        (PLAIN, "y = x\nfor _ in range(2):\n    y = F.relu(self.fc(y))\nreturn y", None),
        (PLAIN, "return self.fc(x).relu_()", None),
        (PLAIN, "return guarded(x)", "`try`"),
        (PLAIN, "return self.pairs(x)", "several `for`s"),
        (PLAIN, "y = x + 1\ndel x\nreturn y", "`del`"),
        (PLAIN, "import math\nreturn x * math.pi", "an import"),
        (PLAIN, "for n in range(2):\n    y = x * n\nreturn y", "`y` after the loop"),
        (PLAIN, "return Reverse.apply(x)", "torch.autograd.Function"),
        (PLAIN, "with torch.no_grad():\n    y = x * 2\nreturn y", "torch.no_grad"),
        (PLAIN, "x.clamp_(min=0)\nreturn self.fc(x)", "the write of"),
        (f"nn.utils.weight_norm({PLAIN})", "return self.fc(x)", "weight_norm"),
        (f"nn.Sequential(nn.utils.weight_norm({PLAIN}))", "return self.fc(x)", "weight_norm"),
        (PLAIN, "for n in range(2):\n    y = x * n\ny = y + 1\nreturn y", "`y` after the loop"),
        (PLAIN, "self.kept = x * 2\nself.kept[0] = 1\nreturn self.kept", "setting `kept`"),
        (PLAIN, "return x.masked_select(x > 0)", "masked_select"),
        (PLAIN, "at = torch.argsort(x)[:, :2]\nreturn x.scatter(1, at, x * 2).scatter_add(-1, at, x).cumsum(1)", None),
        (PLAIN, "n = (x * 9).long()\nreturn torch.div(n, -2, rounding_mode='floor') + torch.fmod(n, 3)", None),
        (f"nn.utils.spectral_norm({PLAIN})", "return self.fc(x)", "spectral_norm"),
    ],
)
def test_it_names_just_what_the_compiler_refuses(layer, lines, subject):
    source = HEAD.format(layer=layer) + textwrap.indent(lines, " " * 8) + "\n"
    found = [
        line
        for line in mindport("check", "--graph", "-", stdin=IMPORTS + source).stdout.splitlines()
        if "MP216" in line
    ]
    assert [subject in line for line in found] == [True] * bool(subject)
    result = converted(source)
    assert not result.diagnostics and compiles(result.code, result.support) == (subject is None)
