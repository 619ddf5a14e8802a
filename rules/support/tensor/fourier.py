"""Fourier transforms, built from MindSpore's one-dimensional ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _choose, _constant, _dims, _floating, _sizes, _take_slices
from .arithmetic import mul
from .elementwise import conj, make_complex, view_as_real
from .indexing import index_add
from .joining import roll
from .shapes import narrow

_OPPOSITE_NORM = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


def _along_one(kernel: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def transform(input: Tensor, n: Any = None, dim: int = -1, norm: str | None = None) -> Tensor:
        return kernel(_floating(input), None if n is None else int(n), int(dim), norm)

    return transform


def _along_several(
    last: Callable[..., Tensor], others: Callable[..., Tensor], default_dims: Any = None, real_output: bool = False
) -> Callable[..., Tensor]:
    """A transform with one kernel for the last dimension, which runs at the end if it gives real numbers."""

    def transform(input: Tensor, s: Any = None, dim: Any = default_dims, norm: str | None = None) -> Tensor:
        if dim is None:
            dim = range(-(input.ndim if s is None else len(_sizes(s))), 0)
        dims = _sizes(dim)
        sizes = [None] * len(dims) if s is None else _sizes(s)
        if len(sizes) != len(dims):
            raise RuntimeError("`s` and `dim` must have the same length")
        steps = list(zip([others] * (len(dims) - 1) + [last], sizes, dims))
        for kernel, size, axis in steps if real_output else reversed(steps):
            input = kernel(input, None if size == -1 else size, axis, norm)
        return input

    return transform


fft = _along_one(ops.fft)
ifft = _along_one(ops.ifft)
rfft = _along_one(ops.rfft)
irfft = _along_one(ops.irfft)
# MindSpore's own kernels for these two give wrong values for some inputs.
hfft = _along_one(lambda input, n, dim, norm: ops.irfft(conj(input), n, dim, _OPPOSITE_NORM[norm]))
ihfft = _along_one(lambda input, n, dim, norm: conj(ops.rfft(input, n, dim, _OPPOSITE_NORM[norm])))
fft2 = _along_several(fft, fft, (-2, -1))
fftn = _along_several(fft, fft)
ifft2 = _along_several(ifft, ifft, (-2, -1))
ifftn = _along_several(ifft, ifft)
rfft2 = _along_several(rfft, fft, (-2, -1))
rfftn = _along_several(rfft, fft)
ihfft2 = _along_several(ihfft, ifft, (-2, -1))
ihfftn = _along_several(ihfft, ifft)
irfft2 = _along_several(irfft, ifft, (-2, -1), real_output=True)
irfftn = _along_several(irfft, ifft, real_output=True)
hfft2 = _along_several(hfft, fft, (-2, -1), real_output=True)
hfftn = _along_several(hfft, fft, real_output=True)


def fftshift(input: Tensor, dim: Any = None) -> Tensor:
    """As `ops.fftshift`, with PyTorch's arguments."""
    dims = _dims(dim, input.ndim)
    return roll(input, [input.shape[at] // 2 for at in dims], dims) if dims else input


def ifftshift(input: Tensor, dim: Any = None) -> Tensor:
    """As `ops.ifftshift`, with PyTorch's arguments."""
    dims = _dims(dim, input.ndim)
    return roll(input, [-(input.shape[at] // 2) for at in dims], dims) if dims else input


def fftfreq(n: int, d: float = 1.0, *, dtype: Any = None, **placement: Any) -> Tensor:
    """MindSpore's takes no device, layout or `requires_grad`."""
    return _constant(np.fft.fftfreq(int(n), d), dtype or ms.float32)


def rfftfreq(n: int, d: float = 1.0, *, dtype: Any = None, **placement: Any) -> Tensor:
    """MindSpore's takes no device, layout or `requires_grad`."""
    return _constant(np.fft.rfftfreq(int(n), d), dtype or ms.float32)


def _padded(input: Tensor, before: int, after: int, mode: str = "constant") -> Tensor:
    """Pad the last dimension."""
    style = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}[mode]
    places = np.pad(np.arange(1, input.shape[-1] + 1), (before, after), style)
    padded = _take_slices(input, input.ndim - 1, np.maximum(places - 1, 0))
    return padded if places.all() else _choose(_constant(places > 0), padded, 0)


def _centred_window(window: Any, length: Any, n_fft: int) -> Tensor:
    window = _constant(np.ones(length or n_fft), ms.float32) if window is None else window
    margin = n_fft - window.size
    return _padded(window, margin // 2, margin - margin // 2)


def stft(
    input: Tensor,
    n_fft: int,
    hop_length: Any = None,
    win_length: Any = None,
    window: Any = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: Any = None,
    return_complex: Any = None,
    align_to_window: Any = None,
) -> Tensor:
    """`ops.stft` has no gradient on CPU."""
    if align_to_window:
        margin = (n_fft - (win_length or n_fft)) // 2
        input = _padded(input, margin, margin)
    if center:
        input = _padded(input, n_fft // 2, n_fft // 2, pad_mode)
    starts = np.arange(0, input.shape[-1] - n_fft + 1, hop_length or n_fft // 4)
    frames = _take_slices(input, input.ndim - 1, starts + np.arange(n_fft)[:, None])
    frames = mul(frames, _centred_window(window, win_length, n_fft).unsqueeze(1))
    transform = rfft if onesided or (onesided is None and not frames.is_complex()) else fft
    spectrum = transform(frames, dim=-2, norm="ortho" if normalized else None)
    return spectrum if return_complex or (return_complex is None and frames.is_complex()) else view_as_real(spectrum)


def istft(
    input: Tensor,
    n_fft: int,
    hop_length: Any = None,
    win_length: Any = None,
    window: Any = None,
    center: bool = True,
    normalized: bool = False,
    onesided: Any = None,
    length: Any = None,
    return_complex: bool = False,
) -> Tensor:
    """`ops` has none."""
    window = _centred_window(window, win_length, n_fft).unsqueeze(1)
    frames = (ifft if return_complex else irfft)(input, n_fft, -2, "ortho" if normalized else None)
    places = np.arange(input.shape[-1]) * (hop_length or n_fft // 4) + np.arange(n_fft)[:, None]
    total, start = places.max() + 1, n_fft // 2 if center else 0
    length = total - 2 * start if length is None else int(length)
    kept = min(length, total - start)

    def overlapped(pieces: Tensor) -> Tensor:
        if pieces.is_complex():
            return make_complex(overlapped(ops.real(pieces)), overlapped(ops.imag(pieces)))
        silence = _constant(np.zeros((*pieces.shape[:-2], total)), pieces.dtype)
        summed = index_add(silence, -1, _constant(places), pieces.reshape((*pieces.shape[:-2], places.size)))
        return narrow(summed, -1, start, kept)

    envelope = overlapped(ops.broadcast_to(mul(window, window), places.shape))
    if np.abs(envelope.asnumpy()).min() < 1e-11:
        raise RuntimeError("istft: the windows leave gaps, so the signal cannot be recovered")
    return _padded(mul(overlapped(mul(frames, window)), 1 / envelope), 0, length - kept)
