"""The same networks, with MindSpore's own layers and optimiser."""

from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops


def conv(inputs: int, outputs: int, size: int, stride: int) -> nn.Cell:
    return nn.Conv2d(inputs, outputs, size, stride, "pad", size // 2)


class Residual(nn.Cell):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = conv(outputs, outputs, 3, 1), nn.BatchNorm2d(outputs)
        self.shortcut = conv(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def construct(self, x: Tensor) -> Tensor:
        return ops.relu(self.bn2(self.conv2(ops.relu(self.bn1(self.conv1(x))))) + self.shortcut(x))


def resnet() -> nn.Cell:
    stem = [conv(3, 32, 3, 1), nn.BatchNorm2d(32), nn.ReLU()]
    blocks = [Residual(32, 32, 1), Residual(32, 64, 2), Residual(64, 64, 1), Residual(64, 128, 2)]
    return nn.SequentialCell(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dense(128, 100))


class Block(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.qkv, self.out = nn.LayerNorm((128,)), nn.Dense(128, 384), nn.Dense(128, 128)
        self.mlp = nn.SequentialCell(nn.LayerNorm((128,)), nn.Dense(128, 512), nn.GELU(False), nn.Dense(512, 128))
        self.mask = Tensor(np.triu(np.full((64, 64), -1e9, np.float32), 1))

    def construct(self, x: Tensor) -> Tensor:
        batch, steps, width = x.shape
        q, k, v = self.qkv(self.norm1(x)).view(batch, steps, 3, 4, 32).permute(2, 0, 3, 1, 4).unbind(0)
        mixed = ops.softmax(q @ k.swapaxes(-1, -2) * 32**-0.5 + self.mask) @ v
        x = x + self.out(mixed.swapaxes(1, 2).reshape(batch, steps, width))
        return x + self.mlp(x)


def gpt() -> nn.Cell:
    blocks = [Block() for _ in range(4)]
    return nn.SequentialCell(nn.Embedding(100, 128), *blocks, nn.LayerNorm((128,)), nn.Dense(128, 100))


class Recurrent(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.table, self.lstm = nn.Embedding(100, 128), nn.LSTM(128, 128, 2, batch_first=True)
        self.head = nn.Dense(128, 100)

    def construct(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(self.table(x))[0])


def trainer(name: str) -> Callable[[Any], float]:
    model = {"resnet": resnet, "gpt": gpt, "lstm": Recurrent}[name]().set_train()
    optimizer = nn.AdamWeightDecay(model.trainable_params(), 1e-3, weight_decay=0.01)

    def forward(x: Tensor, y: Tensor) -> Tensor:
        return ops.cross_entropy(model(x).reshape(-1, 100), y.reshape(-1))

    with_gradients = ms.value_and_grad(forward, None, optimizer.parameters)

    def train(batches: Any) -> float:
        for x, y in batches:
            loss, gradients = with_gradients(x, y)
            optimizer(gradients)
        return loss.item()

    return train
