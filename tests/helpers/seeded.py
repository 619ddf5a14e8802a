"""Source for test programs: data and weights that are the same in both frameworks."""

SEEDED = """
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

def data(*shape):
    return torch.tensor(np.random.RandomState(sum(shape)).randn(*shape).astype("float32"))

def seeded(layer):
    layer.load_state_dict({name: data(*weight.shape) / 2 for name, weight in layer.named_parameters()}, strict=False)
    return layer

def hidden(value):
    return {"key": value}.get("key")

def trained(layer, x, loss):
    result = loss(layer(x))
    result.backward()
    return result, [weight.grad for weight in layer.parameters()]
"""
