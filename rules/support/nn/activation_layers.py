"""Activation layers."""

from __future__ import annotations

from typing import Any

from mindspore import Tensor, nn, ops

from ..core.twins import _Twin
from ..tensor.elementwise import tanh
from .activations import (
    celu,
    elu,
    gelu,
    glu,
    hardshrink,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    log_softmax,
    logsigmoid,
    mish,
    prelu,
    relu,
    rrelu,
    selu,
    silu,
    softmax,
    softmin,
    softplus,
    softshrink,
    softsign,
    tanhshrink,
    threshold,
)
from .initializers import init_constant_
from .layer_bases import _Family, _Layer, _new_parameter


class ReLU(_Layer, nn.ReLU, metaclass=_Twin):
    """`nn.ReLU` has no `inplace`."""

    def __init__(self, inplace: bool = False) -> None:
        self._configure(inplace=inplace)

    def construct(self, input: Tensor) -> Tensor:
        return relu(input, self.inplace)


class SELU(_Layer):
    """MindSpore's layer takes no `inplace`."""

    def __init__(self, inplace: bool = False) -> None:
        self._configure(inplace=inplace)

    def construct(self, input: Tensor) -> Tensor:
        return selu(input, self.inplace)


class SiLU(_Layer, nn.SiLU, metaclass=_Twin):
    """`nn.SiLU` has no `inplace`."""

    def __init__(self, inplace: bool = False) -> None:
        self._configure(inplace=inplace)

    def construct(self, input: Tensor) -> Tensor:
        return silu(input, self.inplace)


class Mish(_Layer, nn.Mish, metaclass=_Twin):
    """`nn.Mish` takes no `inplace`."""

    def __init__(self, inplace: bool = False) -> None:
        self._configure(inplace=inplace)

    def construct(self, input: Tensor) -> Tensor:
        return mish(input, self.inplace)


class Hardswish(_Layer, nn.HSwish, metaclass=_Twin):
    """`nn.HSwish` has no `inplace`."""

    def __init__(self, inplace: bool = False) -> None:
        self._configure(inplace=inplace)

    def construct(self, input: Tensor) -> Tensor:
        return hardswish(input, self.inplace)


class Hardsigmoid(_Layer, nn.HSigmoid, metaclass=_Twin):
    """`nn.HSigmoid` takes no `inplace`."""

    def __init__(self, inplace: bool = False) -> None:
        self._configure(inplace=inplace)

    def construct(self, input: Tensor) -> Tensor:
        return hardsigmoid(input, self.inplace)


class LeakyReLU(_Layer, nn.LeakyReLU, metaclass=_Twin):
    """`nn.LeakyReLU` has no `inplace`, a default slope of 0.2, and another gradient at 0."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self._configure(negative_slope=negative_slope, inplace=inplace)

    def construct(self, input: Tensor) -> Tensor:
        return leaky_relu(input, self.negative_slope, self.inplace)


class ELU(_Layer, nn.ELU, metaclass=_Twin):
    """`nn.ELU` has no `inplace`, and no kernel for an alpha other than 1."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self._configure(alpha=alpha, inplace=inplace)

    def construct(self, input: Tensor) -> Tensor:
        return elu(input, self.alpha, self.inplace)


class CELU(_Layer):
    """`nn.CELU` takes no `inplace`."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self._configure(alpha=alpha, inplace=inplace)

    def construct(self, input: Tensor) -> Tensor:
        return celu(input, self.alpha, self.inplace)


class RReLU(_Layer):
    """`nn.RReLU` stays random in eval mode."""

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, inplace: bool = False) -> None:
        self._configure(lower=lower, upper=upper, inplace=inplace)

    def construct(self, input: Tensor) -> Tensor:
        return rrelu(input, self.lower, self.upper, self.training, self.inplace)


class Threshold(_Layer):
    """`nn.Threshold` takes no `inplace`."""

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        self._configure(threshold=threshold, value=value, inplace=inplace)

    def construct(self, input: Tensor) -> Tensor:
        return threshold(input, self.threshold, self.value, self.inplace)


class Hardtanh(_Layer, metaclass=_Family):
    """`nn.Hardtanh` takes no `inplace`, and is no base of `nn.ReLU6`."""

    _members = (nn.ReLU6,)

    def __init__(
        self,
        min_val: float = -1.0,
        max_val: float = 1.0,
        inplace: bool = False,
        min_value: float | None = None,
        max_value: float | None = None,
    ) -> None:
        low, high = min_val if min_value is None else min_value, max_val if max_value is None else max_value
        self._configure(min_val=low, max_val=high, inplace=inplace)

    def construct(self, input: Tensor) -> Tensor:
        return hardtanh(input, self.min_val, self.max_val, self.inplace)


class ReLU6(Hardtanh, nn.ReLU6):
    """`nn.ReLU6` has no `inplace`, and another gradient at 6."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(0.0, 6.0, inplace)


class PReLU(_Layer, nn.PReLU):
    """`nn.PReLU` calls its weight `w`, so PyTorch's checkpoints would not load."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None) -> None:
        self._configure(num_parameters=num_parameters, init=init)
        self.weight = _new_parameter((num_parameters,), dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init_constant_(self.weight, self.init)

    def construct(self, input: Tensor) -> Tensor:
        return prelu(input, self.weight)


class GELU(_Layer, nn.GELU, metaclass=_Twin):
    """`nn.GELU` is the tanh approximation by default."""

    def __init__(self, approximate: str = "none") -> None:
        self._configure(approximate=approximate)

    def construct(self, input: Tensor) -> Tensor:
        return gelu(input, self.approximate)


class GLU(_Layer, nn.GLU, metaclass=_Twin):
    """`nn.GLU` calls the `dim` its `axis`."""

    def __init__(self, dim: int = -1) -> None:
        self._configure(dim=dim)

    def construct(self, input: Tensor) -> Tensor:
        return glu(input, self.dim)


class Sigmoid(_Layer, nn.Sigmoid, metaclass=_Twin):
    """`nn.Sigmoid` starts in eval mode."""

    def __init__(self) -> None:
        self._configure()

    def construct(self, input: Tensor) -> Tensor:
        return ops.sigmoid(input)


class Tanh(_Layer, nn.Tanh, metaclass=_Twin):
    """On a CPU `nn.Tanh` can exceed 1."""

    def __init__(self) -> None:
        self._configure()

    def construct(self, input: Tensor) -> Tensor:
        return tanh(input)


class LogSigmoid(_Layer):
    """`nn.LogSigmoid` gives -inf for a large negative input."""

    def __init__(self) -> None:
        self._configure()

    def construct(self, input: Tensor) -> Tensor:
        return logsigmoid(input)


class Softsign(_Layer, nn.Softsign, metaclass=_Twin):
    """`nn.Softsign` refuses integers."""

    def __init__(self) -> None:
        self._configure()

    def construct(self, input: Tensor) -> Tensor:
        return softsign(input)


class Tanhshrink(_Layer, nn.Tanhshrink, metaclass=_Twin):
    """`nn.Tanhshrink`, on a `tanh` that stays within 1."""

    def __init__(self) -> None:
        self._configure()

    def construct(self, input: Tensor) -> Tensor:
        return tanhshrink(input)


class Softplus(_Layer):
    """With `beta` and `threshold`, for which MindSpore's `nn` has no layer."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self._configure(beta=beta, threshold=threshold)

    def construct(self, input: Tensor) -> Tensor:
        return softplus(input, self.beta, self.threshold)


class Hardshrink(_Layer):
    """`nn.HShrink` refuses float64."""

    def __init__(self, lambd: float = 0.5) -> None:
        self._configure(lambd=lambd)

    def construct(self, input: Tensor) -> Tensor:
        return hardshrink(input, self.lambd)


class Softshrink(_Layer):
    """`nn.SoftShrink` refuses float64."""

    def __init__(self, lambd: float = 0.5) -> None:
        self._configure(lambd=lambd)

    def construct(self, input: Tensor) -> Tensor:
        return softshrink(input, self.lambd)


class Softmax(_Layer, nn.Softmax, metaclass=_Twin):
    """`nn.Softmax` takes the last axis by default, and on a CPU is wrong after a fully masked row."""

    def __init__(self, dim: int | None = None) -> None:
        self._configure(dim=dim)

    def construct(self, input: Tensor) -> Tensor:
        return softmax(input, self.dim)


class LogSoftmax(_Layer, nn.LogSoftmax, metaclass=_Twin):
    """Without a `dim`, `nn.LogSoftmax` takes the last axis, where PyTorch goes by the rank."""

    def __init__(self, dim: int | None = None) -> None:
        self._configure(dim=dim)

    def construct(self, input: Tensor) -> Tensor:
        return log_softmax(input, self.dim)


class Softmin(_Layer):
    """Without a `dim`, `nn.Softmin` takes the last axis, where PyTorch goes by the rank."""

    def __init__(self, dim: int | None = None) -> None:
        self._configure(dim=dim)

    def construct(self, input: Tensor) -> Tensor:
        return softmin(input, self.dim)


class Softmax2d(_Layer, nn.Softmax2d, metaclass=_Twin):
    """`nn.Softmax2d` as a base class or a value, which starts in train mode."""

    def __init__(self) -> None:
        self._configure()

    def construct(self, input: Tensor) -> Tensor:
        return softmax(input, -3)
