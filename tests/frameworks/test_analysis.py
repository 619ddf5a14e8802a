"""What is PyTorch's gives the same results once converted, however it is spelled."""

import pytest

from tests.helpers.programs import assert_same

SPELLINGS = [
    "import torch.nn.functional as F\ndef main(x):\n    return F.leaky_relu(x)",
    "import torch.nn.functional\ndef main(x):\n    return torch.nn.functional.leaky_relu(x)",
    "import torch as th\ndef main(x):\n    return th.nn.functional.leaky_relu(x)",
    "from torch.nn.functional import leaky_relu as act\ndef main(x):\n    return act(x)",
    "from torch.nn.functional import *\ndef main(x):\n    return leaky_relu(x)",
    "from torch.nn.modules.activation import LeakyReLU\ndef main(x):\n    return LeakyReLU()(x)",
    "def main(x):\n    from torch import nn\n    return nn.LeakyReLU()(x)",
    "import os, torch; import sys\ndef main(x):\n    return torch.nn.LeakyReLU()(x), os.sep, sys.maxsize",
    "try:\n    import torch\nexcept ImportError:\n    torch = None\n"
    "def main(x):\n    return torch.nn.LeakyReLU()(x) if torch is not None else 0",
    "try:\n    from fast_kernels import LeakyReLU\nexcept ImportError:\n    from torch.nn import LeakyReLU\n"
    "def main(x):\n    return LeakyReLU()(x)",
    "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import torch\n"
    "def main(x: 'torch.Tensor'):\n    return x.std()",
    "import torch\nF = torch.nn.functional\nact = F.leaky_relu\ndef main(x):\n    return act(x, 0.3), F.leaky_relu(x)",
    "import torch\nT = torch.cuda if torch.cuda.is_available() else torch\ndef main(x):\n    return T.LongTensor([1])",
    "import torch\ndef main(x):\n    return list(map(torch.nn.functional.leaky_relu, [x]))",
    "import torch\ndef main(x, ops=1, nn=2, ms=3, ms_support=4):\n"
    "    return torch.cat([x, torch.nn.Tanh()(x)]).to(torch.float64).std() + ops + nn + ms + ms_support",
    "import torch\ndef main(x, list=None, tuple=None, bool=None):\n"
    "    return torch.nn.ModuleList(iter([torch.nn.Tanh()]))[0](x).repeat(*[1, 2])",
]


@pytest.mark.parametrize("source", SPELLINGS)
def test_import_spelling(source):
    code = assert_same(source, imports="")
    assert "import torch" not in code and "from torch" not in code


def test_unknown_receiver_is_decided_when_the_program_runs():
    code = assert_same("""
        def spread(values):
            return values.std(), values.repeat(2, 1)
        def main(x):
            return [spread(item) for item in eval("[x, np.eye(2)]")]
    """)
    assert "ms_support.call_std(values)" in code


def test_a_test_of_type_is_heeded():
    assert_same("""
        def spread(values):
            if isinstance(values, np.ndarray):
                return values.std()
            return values.unsqueeze(0).std()
        def main(x):
            return spread(x), spread(np.eye(2))
    """)


def test_name_that_changes_its_kind():
    assert_same("def main(x: torch.Tensor):\n    first = x.var()\n    x = x.numpy()\n    return first, float(x.var())")


def test_arguments_are_evaluated_once_and_in_order():
    assert_same("""
        def main(x):
            order = []
            def noted(name, value):
                order.append(name)
                return value
            nn.Conv2d(noted("in", 2), noted("out", 2), 3, bias=noted("bias", True), stride=noted("stride", 1))
            torch.zeros(noted("size", 2), device=noted("device", "cpu"))
            nn.MaxPool2d(noted("kernel", 2))
            return F.softmax(dim=noted("dim", 1), input=noted("input", x)), order
    """)


def test_precedence_and_line_breaks_survive():
    assert_same("""
        from torch.autograd import Variable
        def main(x: torch.Tensor):
            y = (x + 1).cpu() * 2 - (x - 1).to(x.device) ** 2
            z = Variable(x
                         + 1).cpu()
            if(x).size(0):
                return(y).std(), -z, f"{torch.cat([x, x]).size(0)}"
    """)


def test_stored_constructor_takes_a_size_as_a_shape():
    assert_same("""
        class Target(nn.Module):
            def __init__(self, tensor=torch.FloatTensor):
                super().__init__()
                self.Tensor = tensor

            def forward(self, x):
                return self.Tensor(x.size()).fill_(1.0)

        def main(x):
            return Target()(x)
    """)
