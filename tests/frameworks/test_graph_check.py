"""`check --graph` is held against the compiler itself."""

import textwrap

import mindspore as ms
import numpy as np
import pytest

from benchmarks.yardstick.criteria import leaves
from tests.helpers.converting import IMPORTS, converted
from tests.helpers.isolation import without_torch
from tests.helpers.programs import X, loaded
from tests.helpers.projects import mindport

HEAD = """
import collections
import functools

Pair = collections.namedtuple("Pair", "first second")

def twice(function):
    @functools.wraps(function)
    def wrapper(x):
        return function(x) * 2
    return wrapper

@twice
def doubled(x):
    return x

@torch.no_grad()
def frozen(x):
    return x * 3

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

def clear(x):
    x[0] = 0

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = {layer}
        self.off, self.ending = False, "6"

    def pairs(self, x):
        return sum([x * a * b for a in (1, 2) for b in (3, 4)])

    def forward(self, x):
"""
PLAIN = "nn.Linear(4, 4)"


@without_torch
def compiles(code, support):
    """To the eager result and gradients."""
    with loaded(code, support) as module:
        net = module.Net()

        def loss(x):
            return net(x).square().sum()

        with_gradients = ms.value_and_grad(loss, 0, net.trainable_params() or None)

        def step(x):
            return with_gradients(x)

        for weight in net.trainable_params():
            weight.set_data(weight * 2)
        try:
            got = leaves(ms.jit(step)(ms.Tensor(X)))
        except Exception:
            return False
        pairs = zip(got, leaves(step(ms.Tensor(X))), strict=True)
        return all(np.allclose(one.asnumpy(), other.asnumpy(), 1e-4, 1e-5) for one, other in pairs)


@pytest.mark.parametrize(
    ("layer", "lines", "subject"),
    [
        (PLAIN, "y = x\nfor _ in range(2):\n    y = F.relu(self.fc(y))\nreturn y", None),
        (PLAIN, "return self.fc(x).relu_()", None),
        (PLAIN, "return guarded(x)", "`try`"),
        (PLAIN, "return self.pairs(x)", "several `for`s"),
        (PLAIN, "y = x + 1\ndel x\nreturn y", "`del`"),
        (PLAIN, "import math\nreturn x * math.pi", "an import"),
        (PLAIN, "for n in range(2):\n    y = x * n\nreturn y", "`y`, which only"),
        (PLAIN, "return Reverse.apply(x)", "torch.autograd.Function"),
        (PLAIN, "with torch.no_grad():\n    y = x * 2\nreturn y", "torch.no_grad"),
        (PLAIN, "with torch.autocast('cuda', enabled=False):\n    y = x * 2\nreturn y", "torch.autocast"),
        (PLAIN, "place = self.fc.weight.device\nreturn self.fc(x).to(device=place, dtype=torch.bool) * x", "`device`"),
        (PLAIN, "x.clamp_(min=0)\nreturn self.fc(x)", "the write of"),
        (PLAIN, "y = self.fc(x)\ny[0] = 9\ny[:, 0] += 1\nreturn y", None),
        (PLAIN, "y = self.fc(x)\nrow = y[0]\nrow[0] = 9\nreturn y", "other names"),
        (PLAIN, "y = self.fc(x)\npart = y[:, :1]\npart += 9\nreturn y", "other names"),
        (PLAIN, "y = self.fc(x)\ny.view(-1)[0] = 9\nreturn y", "other names"),
        (PLAIN, "y = self.fc(x)\nclear(y)\nreturn y", "other names"),
        (f"nn.utils.weight_norm({PLAIN})", "return self.fc(x)", "weight_norm"),
        (f"nn.Sequential(nn.utils.weight_norm({PLAIN}))", "return self.fc(x)", "weight_norm"),
        (PLAIN, "for n in range(2):\n    y = x * n\ny = y + 1\nreturn y", "`y`, which only"),
        (PLAIN, "self.kept = x * 2\nself.kept[0] = 1\nreturn self.kept", "setting `kept`"),
        (PLAIN, "if x.ndim == 2:\n    y = x\nreturn y", "`y`, which only"),
        (PLAIN, "if self.off:\n    y = x\nreturn y if self.off else x", "`y`, which only"),
        (
            PLAIN,
            "if not self.off:\n    for n in range(2):\n        y = x\nelse:\n    y = x\nreturn y",
            "`y`, which only",
        ),
        (PLAIN, "if not self.off:\n    y = [y * 2 for y in (x, x)]\nreturn y[0]", None),
        (PLAIN, "if x.ndim == 2:\n    y = x\nelse:\n    raise ValueError\nreturn y", None),
        (PLAIN, "return doubled(self.fc(x))", "a decorator"),
        (PLAIN, "return self.fc(x) * frozen(self.fc(x))", None),
        (PLAIN, "return Pair(self.fc(x), x).first", "a named tuple"),
        (PLAIN, "self.off = self.fc(x)\nreturn self.off", "setting `off`"),
        (PLAIN, "return getattr(F, 'relu' + self.ending)(x)", "as a value"),
        (PLAIN, "y = self.fc(x)\nreturn torch.cat([y.topk(2)[0], y.sort().values, y.max(1, True).values], 1)", None),
        (PLAIN, "best = torch.topk(x, 2)\nreturn best.values", "the field"),
        ("nn.ParameterList([torch.ones(4), torch.ones(4)])", "return sum([x * w for w in self.fc]) * self.fc[1]", None),
        ("nn.ParameterDict({'a': torch.ones(4)})", "return x * self.fc['a']", "ParameterDict"),
        (f"nn.Sequential({PLAIN})", "for layer in self.fc.children():\n    x = layer(x)\nreturn x", None),
        (PLAIN, "return sum([(x * weight).sum() for weight in self.fc.parameters()])", "parameters"),
        (PLAIN, "return [self.fc][0].forward(x)", None),
        ("nn.Sequential()", "return self.fc(x)", None),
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


@without_torch
def compiled_or_error(code, support):
    with loaded(code, support) as module:
        net = module.Net()

        def run(x):
            return net(x)

        try:
            return np.allclose(ms.jit(run, fullgraph=True)(ms.Tensor(X)).asnumpy(), net(ms.Tensor(X)).asnumpy())
        except Exception as error:
            return str(error)


@pytest.mark.parametrize(
    ("lines", "refusal"),
    [
        ("y = x * 2\nz = y\nz[0] = 9\nreturn y", "other names can see"),
        ("y = x * 2\nrow = y[0]\ny[0, 0] = 9\nreturn row", "other names can see"),
        ("y = x * 2\nflat = y.view(-1)\nflat += 1\nreturn y", "a write in place"),
        ("y = x * 2\nclear(y.view(-1))\nreturn y", "other names can see"),
        ("y = (x * 2).t()\nflat = y.view_as(y)\nif self.off:\n    flat[0] = 0\nreturn y", None),
        ("return x * 2 if torch.is_grad_enabled() else x", None),
    ],
)
def test_a_write_that_the_compiler_would_lose_is_refused(lines, refusal):
    result = converted(HEAD.format(layer=PLAIN) + textwrap.indent(lines, " " * 8) + "\n")
    outcome = compiled_or_error(result.code, result.support)
    assert refusal in outcome if refusal else outcome is True


@pytest.mark.parametrize(
    ("lines", "count"), [("self.fc.clear()", 1), ("self.fc['a'] = x", 1), ("x = x * len(self.fc.keys())", 0)]
)
def test_a_cache_on_the_module_is_named(lines, count):
    source = HEAD.format(layer="{}") + textwrap.indent(f"{lines}\nreturn x", " " * 8) + "\n"
    found = mindport("check", "--graph", "-", stdin=IMPORTS + source).stdout
    assert found.count("MP216 changing the container `fc`") == count
