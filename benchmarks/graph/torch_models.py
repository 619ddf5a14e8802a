"""Small PyTorch networks of the usual kinds, and their export to ONNX."""

import contextlib
import io
import warnings

import torch
from torch import nn
from torch.nn import functional as F


def _unit(before, after, size=3, stride=1):
    return nn.Sequential(nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after))


class Residual(nn.Module):
    def __init__(self, before, after, stride):
        super().__init__()
        self.first, self.second = _unit(before, after, 3, stride), _unit(after, after)
        self.shortcut = _unit(before, after, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return F.relu(self.second(F.relu(self.first(x))) + self.shortcut(x))


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(_unit(3, 8), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.layers = nn.Sequential(Residual(8, 8, 1), Residual(8, 16, 2), Residual(16, 16, 1), Residual(16, 32, 2))
        self.fc = nn.Linear(32, 10)

    def forward(self, image):
        x = F.adaptive_avg_pool2d(self.layers(self.stem(image)), 1)
        return self.fc(x.view(x.size(0), -1))

    @staticmethod
    def example(batch):
        return (torch.randn(batch, 3, 32, 32),)


class GptLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.ln1, self.ln2 = nn.LayerNorm(32), nn.LayerNorm(32, bias=False)
        self.qkv, self.proj = nn.Linear(32, 96), nn.Linear(32, 32)
        self.mlp = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32))

    def forward(self, x, mask, past=None):
        batch, length, width = x.shape
        q, k, v = (part.view(batch, length, 4, 8).transpose(1, 2) for part in self.qkv(self.ln1(x)).split(32, 2))
        if past is not None:
            k, v = torch.cat([past[0], k], 2), torch.cat([past[1], v], 2)
        scores = (q @ k.transpose(-2, -1) / 8**0.5).masked_fill(mask, float("-inf"))
        x = x + self.proj((scores.softmax(-1) @ v).transpose(1, 2).reshape(batch, length, width))
        return x + self.mlp(self.ln2(x)), torch.stack([k, v])


class Gpt(nn.Module):
    """Its head is tied to its embedding."""

    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(50, 32), nn.Embedding(64, 32)
        self.layers, self.norm = nn.ModuleList(GptLayer() for _ in range(3)), nn.LayerNorm(32)
        self.head = nn.Linear(32, 50, bias=False)
        self.tokens.weight = self.head.weight

    def run(self, ids, past):
        start = 0 if past is None else past.shape[4]
        places = torch.arange(start, start + ids.shape[1])
        mask = torch.arange(start + ids.shape[1]) > places[:, None]
        x, caches = self.tokens(ids) + self.positions(places), []
        for place, layer in enumerate(self.layers):
            x, cache = layer(x, mask, None if past is None else past[place])
            caches.append(cache)
        return self.head(self.norm(x)), torch.stack(caches)

    def forward(self, ids):
        return self.run(ids, None)[0]

    @staticmethod
    def example(batch):
        return (torch.randint(50, (batch, 12)),)


class CachedGpt(Gpt):
    def forward(self, ids, past):
        return self.run(ids, past)

    @staticmethod
    def example(batch):
        return torch.randint(50, (batch, 5)), torch.randn(3, 2, batch, 4, 7, 8)


class Detector(nn.Module):
    """A pyramid with one head for both levels, a learned scale for each, and a fixed filter that decodes boxes."""

    def __init__(self):
        super().__init__()
        self.low = nn.Sequential(_unit(3, 8, 3, 2), nn.SiLU(), _unit(8, 16, 3, 2), nn.SiLU())
        self.high = nn.Sequential(_unit(16, 16, 3, 2), nn.SiLU())
        self.merge = nn.Sequential(_unit(32, 16, 1), nn.SiLU())
        self.head = nn.Conv2d(16, 4 * 8 + 3, 3, padding=1)
        self.scales = nn.ParameterList(torch.tensor(scale) for scale in (1.0, 1.25))
        self.decode = nn.Conv2d(8, 1, 1, bias=False).requires_grad_(False)
        self.decode.weight.copy_(torch.arange(8.0).view(1, 8, 1, 1))

    def forward(self, image):
        low = self.low(image)
        high = self.high(low)
        low = self.merge(torch.cat([low, F.interpolate(high, scale_factor=2.0)], 1))
        levels = [(self.head(x) * scale).flatten(2) for x, scale in zip((low, high), self.scales, strict=True)]
        bins, classes = torch.cat(levels, 2).split([32, 3], 1)
        batch, _, anchors = bins.shape
        boxes = self.decode(bins.view(batch, 4, 8, anchors).transpose(1, 2).softmax(1)).view(batch, 4, anchors)
        return torch.cat([boxes, classes.sigmoid()], 1)

    @staticmethod
    def example(batch):
        return (torch.randn(batch, 3, 32, 32),)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.fc = nn.LSTM(6, 8, 2, batch_first=True, bidirectional=True), nn.Linear(16, 4)

    def forward(self, x):
        return self.fc(self.lstm(x)[0])

    @staticmethod
    def example(batch):
        return (torch.randn(batch, 7, 6),)


class Vit(nn.Module):
    """With PyTorch's own attention, which merges the batch and the heads."""

    def __init__(self):
        super().__init__()
        self.patches, self.fc = nn.Conv2d(3, 16, 4, 4), nn.Linear(16, 5)
        self.token, self.places = nn.Parameter(torch.zeros(1, 1, 16)), nn.Parameter(torch.randn(1, 5, 16))
        self.layers = nn.Sequential(*(nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True) for _ in range(2)))

    def forward(self, image):
        x = self.patches(image).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1) + self.places
        return self.fc(self.layers(x)[:, 0])

    @staticmethod
    def example(batch):
        return (torch.randn(batch, 3, 8, 8),)


def seeded(kind):
    """In eval mode, and with norms that have seen data."""
    torch.manual_seed(0)
    network = kind()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d | nn.LayerNorm):
            for name, tensor in module.state_dict().items():
                if tensor.is_floating_point():
                    tensor.uniform_(*((0.7, 1.3) if name in ("weight", "running_var") else (-0.2, 0.2)))
    return network.eval()


def export(network, example, path, dynamo=False, open_axes=None, folds=True):
    """`open_axes` has a dict of axes and names for each input. Without `folds`, norms stay apart from convolutions."""
    names = list(network.forward.__code__.co_varnames[1 : 1 + len(example)])
    if dynamo:
        shapes = open_axes and [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in open_axes]
        options = {"dynamic_shapes": shapes, "optimize": folds, "external_data": False}
    else:
        options = {"dynamic_axes": open_axes and dict(zip(names, open_axes, strict=True)), "do_constant_folding": folds}
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(network, example, path, input_names=names, dynamo=dynamo, **options)
    return path
