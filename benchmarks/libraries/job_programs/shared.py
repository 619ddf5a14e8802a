"""The same numbers on both sides, whose random draws differ."""

import json
import sys
import zlib
from pathlib import Path

import numpy as np
import torch


def data(name, *shape):
    return torch.tensor(np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, np.float32))


def seeded(model):
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.requires_grad:
                noise = data(name, *weight.shape)
                is_scale = weight.ndim == 1 and name.endswith("weight")
                weight.copy_(noise / (weight[0].numel() ** 0.5) if weight.ndim > 1 else noise * 0.1 + is_scale)
    return model


def weights(model):
    return torch.cat([weight.detach().flatten()[:50] for weight in model.parameters() if weight.requires_grad])


def save(**results):
    plain = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in results.items()}
    Path(sys.argv[1]).write_text(json.dumps(plain))
