"""Window functions. A periodic window is the symmetric one of the next length, less its last point."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor

from ..core.operands import _constant


def _sampled_window(shape: Callable[[Any], Any], length: int, symmetric: bool, dtype: Any) -> Tensor:
    """Sample a function of the position, which runs from -1 to 1."""
    values = np.ones(1) if length == 1 else shape(np.linspace(-1, 1, int(length), endpoint=bool(symmetric)))
    return _constant(values, dtype or ms.float32)


def general_cosine(M: int, *, a: Any, sym: bool = True, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops` has none."""
    return _sampled_window(
        lambda at: sum(weight * np.cos(np.pi * order * at) for order, weight in enumerate(a)), M, sym, dtype
    )


def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops` has none."""
    return general_cosine(M, a=[alpha, 1 - alpha], sym=sym, dtype=dtype)


def _cosine_sum(*weights: float) -> Callable[..., Tensor]:
    def window(M: int, *, sym: bool = True, dtype: Any = None, **placement: Any) -> Tensor:
        return general_cosine(M, a=weights, sym=sym, dtype=dtype)

    return window


hann = _cosine_sum(0.5, 0.5)
hamming = _cosine_sum(0.54, 0.46)
blackman = _cosine_sum(0.42, 0.5, 0.08)
nuttall = _cosine_sum(0.3635819, 0.4891775, 0.1365995, 0.0106411)


def bartlett(M: int, *, sym: bool = True, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops` has none."""
    return _sampled_window(lambda at: 1 - np.abs(at), M, sym, dtype)


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops` has none."""
    return _sampled_window(lambda at: np.i0(beta * np.sqrt(1 - at**2)) / np.i0(beta), M, sym, dtype)


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops` has none."""
    return _sampled_window(lambda at: np.exp(-((at * (M - sym) / 2 / std) ** 2) / 2), M, sym, dtype)


def cosine_window(M: int, *, sym: bool = True, dtype: Any = None, **placement: Any) -> Tensor:
    """`torch.signal.windows.cosine`. `ops` has none."""
    return _sampled_window(lambda at: np.cos(np.pi / 2 * at * (M - sym) / (M - sym + 1)), M, sym, dtype)


def exponential_window(
    M: int, *, center: Any = None, tau: float = 1.0, sym: bool = True, dtype: Any = None, **placement: Any
) -> Tensor:
    """`torch.signal.windows.exponential`. `ops` has none."""
    if center is None:
        center = (M - (sym or M == 1)) / 2
    return _constant(np.exp(-np.abs(np.arange(M) - center) / tau), dtype or ms.float32)


def hann_window(window_length: int, periodic: bool = True, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops.hann_window` gives float64."""
    return hann(window_length, sym=not periodic, dtype=dtype)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: Any = None,
    **placement: Any,
) -> Tensor:
    """MindSpore's takes no device, layout or `requires_grad`."""
    return general_cosine(window_length, a=[alpha, beta], sym=not periodic, dtype=dtype)


def blackman_window(window_length: int, periodic: bool = True, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops.blackman_window` takes the length as a tensor."""
    return blackman(window_length, sym=not periodic, dtype=dtype)


def bartlett_window(window_length: int, periodic: bool = True, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops.bartlett_window` takes the length as a tensor."""
    return bartlett(window_length, sym=not periodic, dtype=dtype)


def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, *, dtype: Any = None, **placement: Any
) -> Tensor:
    """`ops.kaiser_window` gives float64."""
    return kaiser(window_length, beta=beta, sym=not periodic, dtype=dtype)
