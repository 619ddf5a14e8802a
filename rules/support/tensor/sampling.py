"""Random tensors, drawn with MindSpore's generators so that `ms.set_seed` governs them."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _as_operand, _broadcast, _cast, _category, _constant, _numpy_dtype, _promote, _sizes
from ..core.writes import assign


def _open_unit(shape: tuple[int, ...]) -> Any:
    """An array of doubles strictly between 0 and 1."""
    return _numpy_generator().uniform(np.finfo(np.float64).tiny, 1, shape)


def _numpy_generator() -> Any:
    """A generator for what MindSpore cannot draw on CPU, seeded by a draw of MindSpore's."""
    return np.random.default_rng(ops.rand(4).asnumpy().view(np.uint32))


def rand(*sizes: Any, size: Any = (), dtype: Any = None, **placement: Any) -> Tensor:
    draws = ops.rand(_sizes(*sizes or [size]))
    if dtype in (ms.float16, ms.bfloat16):
        # Rounding to the nearest would give 1.
        steps = 2048 if dtype == ms.float16 else 256
        draws = ops.floor(draws * steps) / steps
    return _cast(draws, dtype)


def randn(*sizes: Any, size: Any = (), dtype: Any = None, **placement: Any) -> Tensor:
    shape = _sizes(*sizes or [size])
    if dtype is not None and _category(dtype) == 3:
        return _cast(ops.Complex()(ops.randn(shape) * 0.5**0.5, ops.randn(shape) * 0.5**0.5), dtype)
    return _cast(ops.randn(shape), dtype)


def rand_like(input: Tensor, *, dtype: Any = None, **placement: Any) -> Tensor:
    return rand(input.shape, dtype=dtype or input.dtype)


def randn_like(input: Tensor, *, dtype: Any = None, **placement: Any) -> Tensor:
    return randn(input.shape, dtype=dtype or input.dtype)


def randint(
    *args: Any, low: Any = 0, high: Any = None, size: Any = None, dtype: Any = None, **placement: Any
) -> Tensor:
    if size is None:
        args, size = args[:-1], args[-1]
    low, high = (low, *args, *([] if high is None else [high]))[-2:]
    return _constant(_numpy_generator().integers(int(low), int(high), _sizes(size)), dtype or ms.int64)


def randint_like(input: Tensor, *args: Any, dtype: Any = None, **options: Any) -> Tensor:
    return randint(*args, size=input.shape, dtype=dtype or input.dtype, **options)


def randperm(n: Any, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops.randperm` gives the same order at every call."""
    return _constant(_numpy_generator().permutation(int(n)), dtype or ms.int64)


def normal(mean: Any, std: Any = 1.0, size: Any = None, *, dtype: Any = None, **placement: Any) -> Tensor:
    mean, std = _broadcast(*_promote(mean, std, floating=True))
    draws = randn(mean.shape if size is None else size, dtype=mean.dtype)
    return _cast(ops.stop_gradient(draws * std + mean), dtype)


def bernoulli(input: Tensor, p: Any = None, *, generator: Any = None) -> Tensor:
    return (ops.rand(input.shape) < _as_operand(input if p is None else p, ms.float32)).astype(input.dtype)


def multinomial(input: Tensor, num_samples: Any, replacement: bool = False, *, generator: Any = None) -> Tensor:
    weights, count = input.astype(ms.float64).asnumpy().reshape(-1, input.shape[-1]), int(num_samples)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any(-1).all()):
        raise RuntimeError("multinomial needs finite weights that are not negative and not all zero")
    if replacement:
        draws = _numpy_generator()
        picks = np.array([draws.choice(len(row), count, p=row / row.sum()) for row in weights])
    else:
        picks = np.argsort(weights / np.log(_open_unit(weights.shape)))[:, :count]
    return _constant(picks.reshape(*input.shape[:-1], count), ms.int64)


def poisson(input: Tensor, generator: Any = None) -> Tensor:
    return _constant(_numpy_generator().poisson(input.asnumpy()), input.dtype)


def binomial(count: Tensor, prob: Tensor, generator: Any = None) -> Tensor:
    return _constant(_numpy_generator().binomial(count.asnumpy().astype(np.int64), prob.asnumpy()), count.dtype)


def normal_(input: Tensor, mean: Any = 0.0, std: Any = 1.0, *, generator: Any = None) -> Tensor:
    return assign(input, ops.randn(input.shape) * float(std) + float(mean))


def uniform_(input: Tensor, low: Any = 0.0, to: Any = 1.0, *, generator: Any = None, **named: Any) -> Tensor:
    low = float(named.get("from", named.get("from_", low)))
    return assign(input, rand_like(input) * (float(to) - low) + low)


def bernoulli_(input: Tensor, p: Any = 0.5, *, generator: Any = None) -> Tensor:
    return assign(input, bernoulli(input, p))


def random_(input: Tensor, *bounds: Any, to: Any = None, generator: Any = None, **named: Any) -> Tensor:
    """Integers from the range given, or else all those from 0 that the dtype holds exactly."""
    given = [bound for bound in (named.get("from", named.get("from_")), *bounds, to) if bound is not None]
    if not given or bounds[1:] == (None,):
        kind = _numpy_dtype(input.dtype)
        if _category(input.dtype) == 2:
            given.append(2 ** (np.finfo(kind).nmant + 1) + 1)
        else:
            given.append(2 if input.dtype == ms.bool_ else np.iinfo(kind).max + 1)
    return assign(input, randint_like(input, *given))


def exponential_(input: Tensor, lambd: float = 1.0, *, generator: Any = None) -> Tensor:
    return assign(input, _constant(-np.log(_open_unit(input.shape)) / lambd))


def geometric_(input: Tensor, p: float, *, generator: Any = None) -> Tensor:
    return assign(input, _constant(_numpy_generator().geometric(p, input.shape)))


def cauchy_(input: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: Any = None) -> Tensor:
    return assign(input, _constant(median + sigma * _numpy_generator().standard_cauchy(input.shape)))


def log_normal_(input: Tensor, mean: float = 1.0, std: float = 2.0, *, generator: Any = None) -> Tensor:
    return assign(input, ops.exp(ops.randn(input.shape) * std + mean))


def standard_gamma(input: Tensor, generator: Any = None) -> Tensor:
    return _constant(_numpy_generator().standard_gamma(input.asnumpy()), input.dtype)


def sample_dirichlet(input: Tensor, generator: Any = None) -> Tensor:
    draws = np.maximum(_numpy_generator().standard_gamma(input.asnumpy()), np.finfo(np.float64).tiny)
    return _constant(draws / draws.sum(-1, keepdims=True), input.dtype)
