"""Every member of Tensor and Module, on a receiver of unknown kind, is the same in MindSpore, guarded or marked."""

import ast

import pytest

from tests.helpers.converting import converted
from tests.helpers.isolation import without_torch
from tests.helpers.programs import assert_same, loaded
from transform import load_book

BOOK = load_book()
APIS = sorted(api for api in BOOK.apis if api.rpartition(".")[0] in ("torch.Tensor", "torch.nn.Module"))
MANNERS = {
    "call": "return x.{}(*arguments)",
    "read": "member = x.{}; return member",
    "getattr": "return getattr(x, '{}')",
    "hasattr": "return hasattr(x, '{}')",
}
#: They have no mapping, and far more often belong to a list, a dict or a string.
EVERYDAY_NAMES = {"torch.Tensor.index", "torch.Tensor.name"}

#: The twin of a sparse tensor has them.
ONLY_OF_SPARSE_TENSORS = set(BOOK.rules["torch.Tensor.coalesce"].names)


def functions(manner):
    """The conversion of one function for each member, and the members whose function has a mark."""
    apis = [api for api in APIS if manner != "call" or not BOOK.is_attribute(api)]
    lines = [f"def f{n}(x, arguments): {MANNERS[manner].format(api.rpartition('.')[2])}" for n, api in enumerate(apis)]
    result = converted("\n".join(lines), imports="import torch\n")
    return apis, result, {apis[problem.line - 2] for problem in result.diagnostics}


def test_every_call_is_the_same_guarded_or_marked():
    apis, result, marked = functions("call")
    definitions = [node for node in ast.parse(result.code).body if isinstance(node, ast.FunctionDef)]
    left = {
        api
        for api, node in zip(apis, definitions, strict=True)
        if ast.unparse(node.body[0]) == MANNERS["call"].format(api.rpartition(".")[2])
    }
    assert {api for api in left - marked if api not in BOOK.rules or not BOOK.rules[api].same} <= EVERYDAY_NAMES


@pytest.mark.parametrize("manner", ["read", "getattr", "hasattr"])
def test_every_member_is_found_or_marked(manner):
    apis, result, marked = functions(manner)
    missing = not_found(apis, result.code, result.support)
    assert missing - marked - EVERYDAY_NAMES == ONLY_OF_SPARSE_TENSORS


@without_torch
def not_found(apis, code, support):
    import mindspore as ms

    missing = set()
    with loaded(code, support) as module:
        for number, api in enumerate(apis):
            receiver = ms.Tensor([[1j]] if api.endswith("imag") else [[1.0]]) if ".Tensor." in api else ms.nn.Tanh()
            try:
                found = getattr(module, f"f{number}")(receiver, ())
            except AttributeError:
                missing.add(api)
            else:
                missing.update([api] if "hasattr" in code and found is False else [])
    return missing


HIDDEN = """
    def main(x):
        conv, linear = nn.Conv2d(1, 1, 3, 2), nn.Linear(4, 2)
        for weight in (*conv.parameters(), *linear.parameters()):
            nn.init.constant_(weight, 0.5)
        return globals()["use"](conv, linear, x[None, None])

    def use(conv, linear, image):
        {}
"""


@pytest.mark.parametrize(
    "lines",
    [
        "conv.stride, conv.padding = (1, 1), (2, 2)\nreturn conv(image), conv.padding, conv.groups",
        "conv.padding = conv.dilation = (2, 2)\nreturn conv(image)",
        "for name in ('stride', 'padding'):\n    setattr(conv, name, (1, 1))\nreturn conv(image)",
        "a, b = image.clone(), image.clone()\na.requires_grad = b.requires_grad = True\n(a * b).sum().backward()\n"
        "return a.grad, b.grad",
        "linear(image).sum().backward()\ndel linear.bias.grad\nlinear.weight.grad *= 2\n"
        "return [getattr(p, 'grad', 1) for p in linear.parameters()]",
        "return [getattr(one, 'in_features', -1) for one in (conv, linear, 'text')], hasattr(linear, 'parameters')",
        "return [getattr(image, name)() for name in ('size', 'std')]",
        "linear.forward = conv.forward\nreturn linear(image)",
        "match linear:\n    case nn.Conv2d(groups=1):\n        return 0\n"
        "    case nn.Linear(in_features=4, out_features=count):\n        return count",
        "found = linear.named_parameters\nreturn [name for name, _ in found()]",
        "made = {'a': linear}.get('a').double().float()\nreturn made(image)",
        "where = next(linear.parameters()).device\nreturn where.type, image.is_cpu",
        "return nn.Module.eval(linear).training, len(list(nn.Module.parameters(conv)))",
    ],
)
def test_member_of_a_hidden_receiver(lines):
    assert_same(HIDDEN.format(lines.replace("\n", "\n        ")))


def test_pattern_that_cannot_be_served_is_marked():
    result = converted("match layer:\n    case nn.Linear(in_features=4) as found:\n        print(found)")
    assert [problem.code for problem in result.diagnostics] == ["MP202"]


def test_mixin_uses_and_overrides_a_modules_members():
    assert_same("""
        class Frozen:
            def count(self):
                return sum(weight.numel() for weight in self.parameters())

            def train(self, mode=True):
                super().train(mode)
                self.norm.eval()
                return self

        class Net(Frozen, nn.Module):
            def __init__(self):
                super().__init__()
                self.norm, self.drop = nn.BatchNorm1d(4), nn.Dropout()

        def main(x):
            outer = nn.Sequential(Net()).eval().train()
            return outer[0].count(), outer[0].norm.training, outer[0].drop.training
    """)
