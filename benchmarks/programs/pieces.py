"""What the random programs are made of. In each piece, `x` is a tensor and `y` an operand."""

from typing import NamedTuple

PRELUDE = """\
import copy
import types

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

import plain
import tools


def grid(start, dtype=torch.float32):
    return ((torch.arange(12.0) + start).sin() * 3).reshape(3, 4).to(dtype)


def network():
    net = nn.Sequential(nn.Linear(4, 3), nn.Tanh(), nn.Linear(3, 4))
    with torch.no_grad():
        for number, weight in enumerate(net.parameters()):
            weight.copy_((torch.arange(weight.numel()) + number * 1.0).cos().reshape(weight.shape) / 2)
    return net


def show(name, value):
    if isinstance(value, torch.Tensor):
        kind = "half" if value.dtype == torch.float16 else value.is_floating_point()
        print(name, kind, value.element_size(), tuple(value.shape), value.double().flatten().tolist())
    else:
        print(name, np.asarray(value, float).ravel().tolist() if value is not None else None)
"""
#: Two other files, of which the second imports no framework.
TOOLS = "import copy\n\nimport numpy as np\nimport torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
PLAIN = "import copy\n\nimport numpy as np\n\n\nclass Box:\n    def __init__(self, held):\n        self.held = held\n"


class Derived(NamedTuple):
    text: str
    #: The rank that `x` needs at least, and what it adds to that.
    needs: int = 0
    adds: int = 0


ALIASES = [
    Derived("x"),
    Derived("x.data"),
    Derived("x.detach()"),
    Derived("x.cpu()"),
    Derived("x.to('cpu')"),
    Derived("x.float()"),
    Derived("x.contiguous()"),
    Derived("x.view_as(x)"),
    Derived("x[...]"),
    Derived("x.unsqueeze(0)", adds=1),
    Derived("x[None]", adds=1),
    Derived("x[:2]", 1),
    Derived("x[::2]", 1),
    Derived("x[np.int64(0) : np.int64(2)]", 1),
    Derived("x[-1]", 1, -1),
    Derived("x[np.int64(0)]", 1, -1),
    Derived("x.narrow(0, 0, 1)", 1),
    Derived("x.chunk(2)[0]", 1),
    Derived("x[:, 0]", 2, -1),
    Derived("x[:, :2]", 2),
    Derived("x.transpose(0, 1)", 2),
    Derived("torch.transpose(x, 0, 1)", 2),
    Derived("x.flatten(0, 1)", 2, -1),
    Derived("x.reshape(-1, *x.shape[2:])", 2, -1),
]
COPIES = [
    Derived("x.clone()"),
    Derived("x.detach().clone()"),
    Derived("copy.deepcopy(x.detach())"),
    Derived("torch.tensor(x.tolist())"),
    Derived("x[[0]]", 1),
    Derived("x[torch.tensor([-1, 0])]", 1),
    Derived("x[np.array([0, -1])]", 1),
    Derived("torch.cat([x, x * 2])", 1),
    Derived("x.double()"),
    Derived("x.long()"),
    Derived("x.int()"),
    Derived("x * y"),
    Derived("y * x"),
    Derived("x + y"),
    Derived("y - x"),
    Derived("x / 4 - y"),
    Derived("(x > y) * x"),
    Derived("torch.tanh(x)"),
    Derived("x.sigmoid()"),
    Derived("x.abs().sqrt().detach()"),
    Derived("F.relu(x)"),
    Derived("x.sum(0)", 1, -1),
    Derived("x.float().softmax(-1)", 1),
    Derived("x.flip(0)", 1),
]
#: Each with the rank that it needs.
WRITES = [
    Derived("x += y"),
    Derived("x -= y"),
    Derived("x *= y"),
    Derived("x += torch.tanh(x)"),
    Derived("x.add_(y)"),
    Derived("x.mul_(0.5).add_(y, alpha=2)"),
    Derived("x.clamp_(-1, 1)"),
    Derived("x.zero_()"),
    Derived("x.fill_(2)"),
    Derived("x.copy_(x * y)"),
    Derived("x.masked_fill_(x > 1, 0)"),
    Derived("x[...] = y"),
    Derived("x[x < 0] = 0"),
    Derived("x.data.mul_(y)"),
    Derived("x.data += y"),
    Derived("x.detach().sub_(y)"),
    Derived("x.unsqueeze(0).add_(y)"),
    Derived("x.unsqueeze(0)[0] = y"),
    Derived("F.relu(x, inplace=True)"),
    Derived("with torch.no_grad():\n    x += y"),
    Derived("nn.init.constant_(x, 3)"),
    Derived("x.detach().numpy()[...] = 4"),
    Derived("x[0] = y", 1),
    Derived("x[0] += y", 1),
    Derived("x[:] = x * y", 1),
    Derived("x[-1] = x[:1] * 2", 1),
    Derived("x[[0]] = y", 1),
    Derived("x[np.int64(0) : np.int64(1)] = y", 1),
    Derived("x[0].mul_(y)", 1),
    Derived("x.data[0] = y", 1),
    Derived("for row in x.data:\n    row += y", 1),
    Derived("x[:, 0] *= y", 2),
    Derived("x[0][0] = y", 2),
    Derived("x[:, :1].clamp_(0, 1)", 2),
]
NUMBERS = ["2", "0.5", "np.float32(1.5)", "np.float64(0.25)", "np.int64(2)", "np.exp(-1)", "np.sqrt(2)"]
SCALARS = ["torch.tensor(1.5)", "torch.tensor(0.5, dtype=torch.float64)", "torch.tensor(2)"]
BASES = [
    "grid({n})",
    "grid({n})",
    "grid({n}, torch.float64)",
    "grid({n}, torch.int64)",
    "grid({n}, torch.int32)",
    "torch.zeros(3, 4)",
    "torch.from_numpy(np.arange(12.0).reshape(3, 4) - {n})",
    "grid({n}) * gain",
    "grid({n}) * gain",
    "grid({n}) / (gain + 2)",
    "F.max_pool2d(grid({n})[None, None] * gain, 1)[0, 0]",
]

OPTIMIZERS = [
    "torch.optim.SGD(model.parameters(), 0.1)",
    "torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=0.1)",
    "torch.optim.Adam(model.parameters(), lr=0.01, eps=1e-3)",
    "torch.optim.AdamW(model.parameters(), lr=0.01, eps=1e-3)",
    "torch.optim.RMSprop(model.parameters(), lr=0.01, eps=1e-3)",
]
#: Classes that a program's optimiser may be of, or be wrapped in.
OWN_OPTIMIZERS = [
    """\
class {name}(torch.optim.Optimizer):
    def __init__(self, inner):
        super().__init__(inner.param_groups[0]["params"], {{"lr": 0.1}})

    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                values, state = p.data, self.state[p]
                speed = state.setdefault("speed", torch.zeros_like(p.data))
                speed.mul_(0.5).add_(p.grad.data)
                values -= group["lr"] * speed
""",
    """\
class {name}:
    def __init__(self, inner):
        self.inner, self.count = inner, 0

    def zero_grad(self):
        self.inner.zero_grad()

    def step(self):
        self.count += 1
        for group in self.inner.param_groups:
            group["lr"] = 0.05 / self.count
        self.inner.step()
""",
]
LOSSES = [
    "F.mse_loss(model(x), x.flip(0))",
    "(model(x) - x).pow(2).mean()",
    "F.cross_entropy(model(x), torch.tensor([0, 3, 1]))",
    "model(x).abs().mean() + y * model(x * 2).pow(2).mean()",
    "y * (model(x) - model(x)[torch.arange(3) - 1]).pow(2).mean()",
    "(model(x)[:, ::2] - np.ones(2, np.float32).sum()).pow(2).mean()",
]
#: With `loss`, `model` and `optimizer`.
BETWEEN = [
    "nn.utils.clip_grad_norm_(model.parameters(), 0.1)",
    "for p in model.parameters():\n    p.grad *= 0.5",
    "for p in model.parameters():\n    p.grad.data.clamp_(-0.05, 0.05)",
    "for g in [getattr(p, 'grad') for p in model.parameters()]:\n    g[0] = 0",
]
UPDATES = [
    "for p in model.parameters():\n    p.data -= 0.1 * p.grad",
    "for p in model.parameters():\n    p.data.add_(p.grad, alpha=-0.1)",
    "with torch.no_grad():\n    for p in model.parameters():\n        p -= 0.1 * p.grad",
    "for p in model.parameters():\n    p.data = p.data - 0.1 * p.grad.data",
    "for p in model.parameters():\n    p.data.view(-1)[:] -= 0.1 * p.grad.flatten()",
]
ZEROINGS = [
    "model.zero_grad()",
    "for p in model.parameters():\n    p.grad = None",
    "for p in model.parameters():\n    if p.grad is not None:\n        del p.grad",
    "for p in model.parameters():\n    if p.grad is not None:\n        p.grad.zero_()",
]
#: With `model` and `average`.
AVERAGES = [
    "for a, p in zip(average.parameters(), model.parameters()):\n    a.data.mul_(0.5).add_(p.data, alpha=0.5)",
    "for a, p in zip(average.parameters(), model.parameters()):\n    a.detach().mul_(0.5).add_(p.detach() / 2)",
    "for a, p in zip(average.parameters(), model.parameters()):\n    a.data.copy_(0.9 * a + 0.1 * p)",
    "for a, p in zip(average.parameters(), model.parameters()):\n    a.data.lerp_(p, 0.25).mul_(0.9)",
    "for key, value in average.state_dict().items():\n    value *= 0.5\n    value += 0.5 * model.state_dict()[key]",
    "average.load_state_dict(model.state_dict())",
    "average[0].weight.data = model[0].weight.data",
    "model[0].weight.data.clamp_(-0.3, 0.3)",
]
#: It gives a new `x`, and leaves gradients on the model.
ATTACK = """\
x = x.clone().detach()
x.requires_grad = True
model(x).pow(2).mean().backward()
return (x + 0.1 * x.grad).detach()"""
