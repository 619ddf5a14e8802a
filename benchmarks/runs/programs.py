"""Training programs made from a seed. Their conversions should be right, so `verify --run` should pass them."""

import random
import textwrap
from pathlib import Path

import transform

_START = """
import copy
import random

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, WeightedRandomSampler, random_split
"""
#: Each takes [batch, 6, 8] and gives [batch, 4]: its layers, and its `forward`.
_MODELS = [
    (
        "self.body = nn.Sequential(nn.Flatten(), nn.Linear(48, 32), {norm}, {act}, {drop}, nn.Linear(32, 32), {act})",
        "x = self.body(x)",
    ),
    (
        "self.convs = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), {act}, nn.Dropout2d(0.2))\n"
        "self.blocks = nn.ModuleList(nn.Conv2d(8, 8, 3, padding=1) for _ in range(4))",
        "x = self.convs(x.unsqueeze(1))\nfor block in self.blocks:\n    x = F.relu(x + block(x))\n"
        "x = F.max_pool2d(x, (3, 4)).flatten(1)",
    ),
    ("self.rnn = nn.{rnn}(8, 32, 2, batch_first=True, dropout=0.2)", "x = self.rnn(x)[0][:, -1]"),
    (
        "self.into = nn.Linear(8, 32)\nself.places = nn.Parameter(torch.randn(6, 32) * 0.02)\n"
        "self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 16, 0.1, batch_first=True), 2)",
        "x = self.encoder(self.into(x) + self.places).mean(1)",
    ),
    (
        "self.words = nn.Embedding(16, 32, padding_idx=0)\nself.qkv = nn.Linear(32, 96)\nself.norm = nn.LayerNorm(32)",
        "q, k, v = self.qkv(self.norm(self.words((x[..., 0].abs() * 5).long() % 16))).chunk(3, -1)\n"
        "x = F.scaled_dot_product_attention(q, k, v, dropout_p=0.1 if self.training else 0.0, is_causal=True)[:, -1]",
    ),
    (
        "self.conv = nn.Conv1d(6, 4, 3, padding=1)\nself.spread = nn.Linear(32, 32)\nself.norm = nn.GroupNorm(2, 4)",
        "x = self.norm(self.conv(x)).flatten(1)\nx = x + torch.exp(0.1 * self.spread(x)) * torch.randn_like(x)",
    ),
]
_PARTS = {
    "norm": ["nn.BatchNorm1d(32)", "nn.LayerNorm(32)", "nn.Identity()"],
    "act": ["nn.ReLU()", "nn.ReLU(inplace=True)", "nn.GELU()", "nn.LeakyReLU(0.2)", "nn.SiLU()", "nn.PReLU()"],
    "drop": ["nn.Dropout(0.3)", "nn.AlphaDropout(0.1)", "nn.RReLU()"],
    "rnn": ["LSTM", "GRU"],
}
_NOISE = [
    "",
    "x = x * torch.bernoulli(torch.full_like(x, 0.9))",
    "x = x + F.gumbel_softmax(x, tau=2.0)",
    "x = torch.distributions.Normal(x, 0.1).rsample()",
    "x = x + torch.empty_like(x).uniform_(-0.1, 0.1)",
]
_INITIALIZERS = ["", "nn.init.xavier_uniform_({})", "nn.init.orthogonal_({})", "{}.data.normal_(0, 0.1)"]
_INITIALIZERS += ["nn.init.uniform_({}, -0.1, 0.1)", "nn.init.trunc_normal_({}, std=0.05)"]
_BATCHES = [
    "yield from DataLoader(data, batch_size=8, shuffle=True, num_workers=2)",
    "yield from DataLoader(random_split(data, [24, 8])[0], batch_size=6, shuffle=True, drop_last=True)",
    "yield from DataLoader(data, 8, sampler=WeightedRandomSampler((labels + 1).tolist(), 24))",
    "for rows in torch.randperm(32).split(8):\n    yield inputs[rows], labels[rows]",
    "for _ in range(3):\n    rows = torch.randint(32, (8,))\n"
    "    yield inputs[rows] * random.uniform(0.5, 1), labels[rows]",
    "for rows in np.random.default_rng().permutation(32).reshape(4, 8):\n    yield inputs[rows], labels[rows]",
]
_LOSSES = [
    "F.cross_entropy(scores, y, label_smoothing=0.1)",
    "F.l1_loss(scores, F.one_hot(y, 4).float())",
    "-(lambda policy: policy.log_prob(policy.sample()) * (y - 1.5))"
    "(torch.distributions.Categorical(logits=scores)).mean()",
]
_OWN_OPTIMIZERS = """
class Signs(torch.optim.Optimizer):
    def __init__(self, weights, lr):
        super().__init__(weights, {"lr": lr})

    @torch.no_grad()
    def step(self, closure=None):
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    weight.add_(weight.grad.sign(), alpha=-group["lr"])
        return loss
"""
_OPTIMIZERS = [
    "torch.optim.SGD({}, lr=0.3, momentum=0.9, nesterov=True, weight_decay=1e-3)",
    "torch.optim.Adam({}, lr=0.03)",
    "torch.optim.AdamW({}, lr=1e-3, betas=(0.9, 0.95))",
    "torch.optim.RMSprop({}, lr=0.01)",
    "torch.optim.Adagrad({}, lr=0.05)",
    "Signs({}, lr=0.01)",
]
_SCHEDULES = ["StepLR({}, 3, 0.5)", "CosineAnnealingLR({}, 20)", "LambdaLR({}, lambda step: (step + 1) / 10)"]
_STEPS = [
    "optimizer.zero_grad()\nloss = criterion(model(x), y)\nloss.backward()\noptimizer.step()",
    "for half in (slice(0, None, 2), slice(1, None, 2)):\n    (criterion(model(x[half]), y[half]) / 2).backward()\n"
    "nn.utils.clip_grad_norm_(model.parameters(), 0.5)\noptimizer.step()\noptimizer.zero_grad()",
    "def closure():\n    optimizer.zero_grad()\n    loss = criterion(model(x), y)\n    loss.backward()\n"
    "    return loss\noptimizer.step(closure)",
]
_SECOND_MODEL = """
critic = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
second = torch.optim.RMSprop(critic.parameters(), lr=0.005)
"""
_SECOND_STEP = """
second.zero_grad()
(critic(model(x).detach()).mean() - critic(torch.rand(8, 4)).mean()).backward()
second.step()
for weight in critic.parameters():
    weight.data.clamp_(-0.3, 0.3)
"""
_BY_HAND = """
model.zero_grad()
criterion(model(x), y).backward()
with torch.no_grad():
    for weight in model.parameters():
        weight -= 0.01 * weight.grad / (weight.grad.abs() + 1e-8)
"""
_AVERAGE = """
for kept, weight in zip(average.parameters(), model.parameters()):
    kept.data.lerp_(weight.data, 0.01)
"""


def program(seed: int) -> str:
    chance = random.Random(seed)
    layers, forward = _MODELS[seed % len(_MODELS)]
    layers = layers.format(**{name: chance.choice(choices) for name, choices in _PARTS.items()})
    layers += f"\nself.head = nn.Linear(32, 4)\n{chance.choice(_INITIALIZERS).format('self.head.weight')}"
    setup = ["model = Net()", "average = copy.deepcopy(model)"]
    step = [_BY_HAND]
    if chance.random() > 0.15:
        setup.append(f"optimizer = {chance.choice(_OPTIMIZERS).format('model.parameters()')}")
        setup.append(f"schedule = torch.optim.lr_scheduler.{chance.choice(_SCHEDULES).format('optimizer')}")
        step = [chance.choice(_STEPS), "schedule.step()"]
        if chance.random() < 0.3:
            setup.append(_SECOND_MODEL)
            step.append(_SECOND_STEP)
    step.append(_AVERAGE)
    return f"""{_START}
{chance.choice(["", "torch.manual_seed(3)", "np.random.seed(4)"])}
inputs, labels = torch.randn(32, 6, 8), torch.tensor(np.random.randint(4, size=32))
data = TensorDataset(inputs, labels)
{_OWN_OPTIMIZERS}

class Net(nn.Module):
    def __init__(self):
        super().__init__()
{_indented(layers, 2)}

    def forward(self, x):
{_indented(forward, 2)}
{_indented(chance.choice(_NOISE), 2)}
        return self.head(x)


def batches():
{_indented(chance.choice(_BATCHES), 1)}


def criterion(scores, y):
    return {chance.choice(_LOSSES)}


{_indented(setup, 0)}
for epoch in range(10_000):
    model.train()
    for x, y in batches():
{_indented(step, 2)}
    with torch.{chance.choice(["no_grad", "inference_mode"])}():
        print(criterion({chance.choice(["model", "average"])}.eval()(inputs), labels).item())
"""


def _indented(parts: str | list[str], depth: int) -> str:
    text = parts if isinstance(parts, str) else "\n".join(part.strip("\n") for part in parts)
    return textwrap.indent(text, "    " * depth)


def write_program(seed: int, folder: Path) -> tuple[Path, Path]:
    """Gives the folders of the original and of its conversion."""
    original, port = folder / "original", folder / "port"
    original.mkdir()
    (original / "train.py").write_text(program(seed))
    transform.convert_tree(original, port)
    return original, port
