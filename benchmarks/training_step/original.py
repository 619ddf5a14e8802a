"""Three networks and their training loop, in PyTorch."""

import torch
import torch.nn.functional as F
from torch import nn


class Residual(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if stride > 1 else nn.Identity()

    def forward(self, x):
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))) + self.shortcut(x))


def resnet():
    stem = [nn.Conv2d(3, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32), nn.ReLU()]
    blocks = [Residual(32, 32, 1), Residual(32, 64, 2), Residual(64, 64, 1), Residual(64, 128, 2)]
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 100))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.qkv, self.out = nn.LayerNorm(128), nn.Linear(128, 384), nn.Linear(128, 128)
        self.mlp = nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 128))

    def forward(self, x):
        batch, steps, width = x.size()
        q, k, v = self.qkv(self.norm1(x)).view(batch, steps, 3, 4, 32).permute(2, 0, 3, 1, 4).unbind(0)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).reshape(batch, steps, width))
        return x + self.mlp(x)


def gpt():
    return nn.Sequential(nn.Embedding(100, 128), *(Block() for _ in range(4)), nn.LayerNorm(128), nn.Linear(128, 100))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.lstm = nn.Embedding(100, 128), nn.LSTM(128, 128, 2, batch_first=True)
        self.head = nn.Linear(128, 100)

    def forward(self, x):
        return self.head(self.lstm(self.table(x))[0])


lstm = Recurrent


def loss_of(logits, labels):
    return F.cross_entropy(logits.reshape(-1, 100), labels.reshape(-1))


def make_optimizer(model):
    return torch.optim.AdamW(model.parameters(), 1e-3)


def train(model, optimizer, batches):
    for x, y in batches:
        optimizer.zero_grad()
        loss = loss_of(model(x), y)
        loss.backward()
        optimizer.step()
    return loss.item()


def trainer(name):
    model = {"resnet": resnet, "gpt": gpt, "lstm": lstm}[name]()
    optimizer = make_optimizer(model)
    return model, optimizer, lambda batches: train(model, optimizer, batches)
