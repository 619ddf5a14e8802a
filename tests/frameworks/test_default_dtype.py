"""A default dtype reaches what a program makes, in its other files too."""

from tests.helpers.converting import body, converted
from tests.helpers.projects import tree
from tests.helpers.scripts import assert_same_text, run_script
from transform import convert_tree

FILES = {
    "net.py": """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(1, 3), nn.Softsign(), nn.Linear(3, 1))
        self.gain = nn.Parameter(torch.Tensor([0.1]))
        self.register_buffer("shift", torch.full((1,), 0.1))
        for weight in self.body.parameters():
            nn.init.constant_(weight, 0.3)

    def forward(self, x):
        return self.body(x) * self.gain + self.shift
""",
    "main.py": """
import numpy as np
import torch
from net import Net

def widths():
    made = [
        torch.zeros(2), torch.tensor([0.1]), torch.tensor([1]), torch.tensor(np.ones(1, "f4")), torch.arange(3),
        torch.arange(0, 1, 0.5), torch.randn(2), torch.eye(2), torch.ones(2, dtype=torch.float32),
        torch.Tensor(torch.ones(2).size()), torch.rand(2, generator=torch.Generator()),
        torch.nn.LSTM(1, 1).weight_ih_l0,
    ]
    return [(tensor.element_size(), tensor.is_floating_point(), tensor.numel()) for tensor in made]

print(widths())
torch.set_default_dtype(torch.float64)
print(widths(), torch.get_default_dtype() == torch.float64, repr(torch.tensor(0.1).item()) == "0.1")
net, x = Net(), torch.linspace(0, 1, 5, requires_grad=True)
(slope,) = torch.autograd.grad(net(x[:, None]).sum(), x)
print(slope.tolist(), slope.element_size())
torch.set_default_tensor_type(torch.FloatTensor)
print(widths())
""",
}


def test_float64_by_default(tmp_path):
    original, out = tree(tmp_path / "original", FILES), tmp_path / "out"
    assert [problem.code for problem in convert_tree(original, out).diagnostics] == ["MP201"]
    assert not convert_tree(out).changes
    assert_same_text(run_script("main.py", cwd=out, without_torch=True), run_script("main.py", cwd=original), 1e-12)


def test_float32_changes_nothing():
    source = "torch.set_default_tensor_type('torch.cuda.FloatTensor')\nx = torch.ones(2)\n"
    assert not converted(source).diagnostics
    assert "x = ops.ones(2)" in body(source)
