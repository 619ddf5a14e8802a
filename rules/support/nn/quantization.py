"""What models that are prepared for quantisation hold, and that only computes in floating point until they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mindspore import Tensor, nn, ops

from ..tensor.joining import cat
from .layer_bases import _Layer


class FloatFunctional(_Layer):
    """It computes in floating point, as before quantising. MindSpore has none."""

    def __init__(self) -> None:
        self._configure()
        self.activation_post_process = nn.Identity()

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        return self.activation_post_process(x + y)

    def add_relu(self, x: Tensor, y: Tensor) -> Tensor:
        return self.activation_post_process(ops.relu(x + y))

    def add_scalar(self, x: Tensor, y: float) -> Tensor:
        return x + y

    def mul(self, x: Tensor, y: Tensor) -> Tensor:
        return self.activation_post_process(x * y)

    def mul_scalar(self, x: Tensor, y: float) -> Tensor:
        return x * y

    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        return self.activation_post_process(ops.matmul(x, y))

    def cat(self, x: Sequence[Tensor], dim: int = 0) -> Tensor:
        return self.activation_post_process(cat(x, dim))


class QuantStub(_Layer):
    """It computes in floating point, as before quantising. MindSpore has none."""

    def __init__(self, qconfig: Any = None) -> None:
        self._configure(qconfig=qconfig)

    def construct(self, x: Tensor) -> Tensor:
        return x


class DeQuantStub(_Layer):
    """It computes in floating point, as before quantising. MindSpore has none."""

    def __init__(self, qconfig: Any = None) -> None:
        self._configure(qconfig=qconfig)

    def construct(self, x: Tensor) -> Tensor:
        return x
