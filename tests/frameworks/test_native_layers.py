"""MindSpore's own layers answer what a program asks of PyTorch's, whichever target built them."""

import pytest

from tests.helpers.scripts import assert_prints_same
from transform.rulebook.book import load_book, target_rules

ARGUMENTS = {
    **dict.fromkeys(["Conv1d", "Conv2d", "Conv3d", "ConvTranspose2d"], "4, 2, 3"),
    **dict.fromkeys(["Linear", "GroupNorm", "Embedding", "ConstantPad1d"], "2, 4"),
    **dict.fromkeys(["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "LayerNorm", "PixelShuffle", "Upsample"], "4"),
    **dict.fromkeys(["MaxPool2d", "AvgPool1d", "AvgPool2d", "AvgPool3d", "Softmax", "LogSoftmax"], "2"),
    **dict.fromkeys(["AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d", "ZeroPad2d"], "2"),
    **dict.fromkeys(["ReflectionPad1d", "ReplicationPad1d", "ReplicationPad2d"], "2"),
    "ReflectionPad2d": "(1, 2, 0, 1)",
}
NAMES = [api.removeprefix("torch.nn.") for api, rule in target_rules("mint").items() if rule.type]

PROGRAM = """
import re
import torch
from torch import nn
from torch.nn.modules import batchnorm, conv, dropout, loss, pooling

KINDS = [{kinds}]
BASES = [
    conv._ConvNd, conv._ConvTransposeNd, batchnorm._BatchNorm, batchnorm._NormBase, dropout._DropoutNd, loss._Loss,
    loss._WeightedLoss, pooling._MaxPoolNd, pooling._AvgPoolNd, pooling._AdaptiveAvgPoolNd, nn.Hardtanh,
    nn.ConstantPad2d,
]
layers = [{layers}]
for layer, kind in zip(layers, KINDS):
    name = re.sub("[123]d", "", type(layer).__name__)
    print(name, layer._get_name(), "Linear" in str(type(layer)), str(layer.__class__).find("Ext"))
    print([isinstance(layer, other) for other in KINDS + BASES], type(layer) == kind, type(layer) in {{kind}})
    for weight in layer.parameters():
        nn.init.constant_(weight, 9)
    if hasattr(layer, "reset_parameters"):
        layer.reset_parameters()
    print([bool((weight == 9).any()) for weight in layer.parameters()])
print([{tests}])

x = torch.arange(16.0).reshape(1, 4, 2, 2).sin()
for norm in nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm:
    for layer in nn.Linear(2, 3, bias=False), nn.Conv2d(4, 2, 1, bias=False), nn.ConvTranspose2d(4, 2, 2, bias=False):
        with torch.no_grad():
            layer.weight.copy_(torch.arange(layer.weight.numel()).reshape(layer.weight.shape).sqrt())
        norm(layer)
        print([layer(x).sum().item() for _ in range(20)][-1], [tuple(one.shape) for one in layer.buffers()])

head, convolution = nn.Linear(2, 1, bias=False), nn.Conv2d(4, 2, 1)
nn.init.ones_(head.weight)
head.register_parameter("bias", nn.Parameter(torch.ones(1)))
convolution.register_backward_hook(lambda layer, before, after: print(tuple(before[0].shape)))
convolution(x.clone().requires_grad_()).sum().backward()
print(head(x).sum().item())

criterion = nn.BCEWithLogitsLoss()
criterion.reduction = "sum"
print(criterion(x, x.abs()).item(), nn.MaxPool2d([2, 2])(x).sum().item())
"""


@pytest.mark.parametrize("target", ["portable", "mint"])
def test_layers_have_pytorchs_names_bases_and_resets(tmp_path, target):
    program = PROGRAM.format(
        kinds=", ".join(f"nn.{name}" for name in NAMES),
        layers=", ".join(f"nn.{name}({ARGUMENTS.get(name, '')})" for name in NAMES),
        tests=", ".join(f"isinstance(layers[{place}], nn.{name})" for place, name in enumerate(NAMES)),
    )
    assert_prints_same(tmp_path, {"main.py": program}, book=load_book(target=target))
