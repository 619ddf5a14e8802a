"""Random tensors. `ms.set_seed` governs them, unless the call brings a generator of its own."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import (
    _as_operand,
    _broadcast,
    _cast,
    _category,
    _constant,
    _given_sizes,
    _numpy_dtype,
    _promote,
    _sizes,
)
from ..core.writes import assign
from ..runtime.generators import _generator_or_default


def _numpy_generator(generator: Any = None) -> Any:
    """A generator for what MindSpore cannot draw on CPU, by default seeded by a draw of MindSpore's."""
    return np.random.default_rng(ops.rand(4).asnumpy().view(np.uint32)) if generator is None else generator.draws


def _drawn_as(dtype: Any) -> Any:
    return ms.float64 if dtype in (ms.float64, ms.complex128) else ms.float32


def rand(*sizes: Any, size: Any = (), dtype: Any = None, generator: Any = None, **placement: Any) -> Tensor:
    """`ops.rand` takes no `generator`, and no `device`."""
    shape, drawn = _given_sizes(sizes, size), _drawn_as(dtype)
    draws = ops.rand(shape) if generator is None else _constant(generator._uniform(shape, drawn == ms.float64), drawn)
    if dtype in (ms.float16, ms.bfloat16):
        # Rounding to the nearest would give 1.
        steps = 2048 if dtype == ms.float16 else 256
        draws = ops.floor(draws * steps) / steps
    return _cast(draws, dtype)


def randn(*sizes: Any, size: Any = (), dtype: Any = None, generator: Any = None, **placement: Any) -> Tensor:
    """`ops.randn` takes no `generator`, and no `device`."""
    shape, drawn = _given_sizes(sizes, size), _drawn_as(dtype)
    if dtype is not None and _category(dtype) == 3:
        parts = randn((*shape, 2), dtype=drawn, generator=generator) * 0.5**0.5
        return _cast(ops.Complex()(parts[..., 0], parts[..., 1]), dtype)
    draws = ops.randn(shape) if generator is None else _constant(generator._normal(shape, drawn == ms.float64), drawn)
    return _cast(draws, dtype)


def rand_like(input: Tensor, *, dtype: Any = None, **options: Any) -> Tensor:
    """`ops.rand_like` takes a seed in second place, and no device."""
    return rand(input.shape, dtype=dtype or input.dtype, **options)


def randn_like(input: Tensor, *, dtype: Any = None, **options: Any) -> Tensor:
    """`ops.randn_like` gives float32 for any input."""
    return randn(input.shape, dtype=dtype or input.dtype, **options)


def randint(*args: Any, low: Any = 0, high: Any = None, size: Any = None, dtype: Any = None, **options: Any) -> Tensor:
    """`ops.randint` needs the lower bound too."""
    if size is None:
        args, size = args[:-1], args[-1]
    low, high = (low, *args, *([] if high is None else [high]))[-2:]
    draws = _generator_or_default(options.get("generator"))._integers(int(low), int(high), _sizes(size))
    return _constant(draws, dtype or ms.int64)


def randint_like(input: Tensor, *args: Any, dtype: Any = None, **options: Any) -> Tensor:
    """`ops.randint_like` needs the lower bound too, and refuses a tensor of floats."""
    return randint(*args, size=input.shape, dtype=dtype or input.dtype, **options)


def randperm(n: Any, *, dtype: Any = None, generator: Any = None, **placement: Any) -> Tensor:
    """`ops.randperm` gives the same order at every call."""
    return _constant(_generator_or_default(generator)._permutation(int(n)), dtype or ms.int64)


def normal(mean: Any, std: Any = 1.0, size: Any = None, *, dtype: Any = None, **options: Any) -> Tensor:
    """`ops.normal` takes the shape first."""
    mean, std = _broadcast(*_promote(mean, std, floating=True))
    draws = randn(mean.shape if size is None else size, dtype=dtype or mean.dtype, **options)
    values = draws * std + mean
    # Its gradient is zero, but it keeps a history, so that other gradients can be taken with respect to it.
    return _cast(ops.select(ops.ones(values.shape, ms.bool_), ops.stop_gradient(values), values), dtype)


def bernoulli(input: Tensor, p: Any = None, *, generator: Any = None) -> Tensor:
    """`ops.bernoulli` takes only the shape from its input, not the probabilities."""
    chance = input if p is None else p
    # A generator draws doubles for a chance that is a number.
    drawn = ms.float32 if generator is None else _drawn_as(getattr(chance, "dtype", ms.float64))
    return (rand(input.shape, dtype=drawn, generator=generator) < _as_operand(chance, drawn)).astype(input.dtype)


def multinomial(input: Tensor, num_samples: Any, replacement: bool = False, *, generator: Any = None) -> Tensor:
    """`ops.multinomial` draws with replacement by default, gives int32, and takes no generator."""
    weights, count = input.astype(ms.float64).asnumpy().reshape(-1, input.shape[-1]), int(num_samples)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any(-1).all()):
        raise RuntimeError("multinomial needs finite weights that are not negative and not all zero")
    if count > weights.shape[-1] and not replacement:
        raise RuntimeError(f"multinomial cannot draw {count} of {weights.shape[-1]} without replacement")
    picks = _generator_or_default(generator)._categories(weights, count, replacement)
    return _constant(picks.reshape(*input.shape[:-1], count), ms.int64)


def poisson(input: Tensor, generator: Any = None) -> Tensor:
    """`ops.poisson` takes a shape before the rates."""
    return _constant(_numpy_generator(generator).poisson(input.asnumpy()), input.dtype)


def binomial(count: Tensor, prob: Tensor, generator: Any = None) -> Tensor:
    """`ops` has none."""
    draws = _numpy_generator(generator).binomial(count.asnumpy().astype(np.int64), prob.asnumpy())
    return _constant(draws, count.dtype)


def normal_(input: Tensor, mean: Any = 0.0, std: Any = 1.0, *, generator: Any = None) -> Tensor:
    """`Tensor.normal_` has no kernel for a CPU."""
    return assign(
        input, randn(input.shape, dtype=_drawn_as(input.dtype), generator=generator) * float(std) + float(mean)
    )


def uniform_(input: Tensor, low: Any = 0.0, to: Any = 1.0, *, generator: Any = None, **named: Any) -> Tensor:
    """`Tensor.uniform_` has no kernel for a CPU."""
    low = float(named.get("from", named.get("from_", low)))
    return assign(input, rand_like(input, generator=generator) * (float(to) - low) + low)


def bernoulli_(input: Tensor, p: Any = 0.5, *, generator: Any = None) -> Tensor:
    """MindSpore's does not run on CPU."""
    return assign(input, bernoulli(input, p, generator=generator))


def random_(input: Tensor, *bounds: Any, to: Any = None, generator: Any = None, **named: Any) -> Tensor:
    """Integers from the range given, or else all those from 0 that the dtype holds exactly."""
    given = [bound for bound in (named.get("from", named.get("from_")), *bounds, to) if bound is not None]
    if not given or bounds[1:] == (None,):
        kind = _numpy_dtype(input.dtype)
        if _category(input.dtype) == 2:
            given.append(2 ** (np.finfo(kind).nmant + 1) + 1)
        else:
            given.append(2 if input.dtype == ms.bool_ else np.iinfo(kind).max + 1)
    return assign(input, randint_like(input, *given, generator=generator))


def exponential_(input: Tensor, lambd: float = 1.0, *, generator: Any = None) -> Tensor:
    """MindSpore's does not run on CPU."""
    return assign(input, _constant(_generator_or_default(generator)._exponential(input.shape) / lambd))


def geometric_(input: Tensor, p: float, *, generator: Any = None) -> Tensor:
    """MindSpore's tensors have none."""
    return assign(input, _constant(_numpy_generator(generator).geometric(p, input.shape)))


def cauchy_(input: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: Any = None) -> Tensor:
    """MindSpore's tensors have none."""
    return assign(input, _constant(median + sigma * _numpy_generator(generator).standard_cauchy(input.shape)))


def log_normal_(input: Tensor, mean: float = 1.0, std: float = 2.0, *, generator: Any = None) -> Tensor:
    """MindSpore's tensors have none."""
    return assign(input, ops.exp(randn(input.shape, generator=generator) * std + mean))


def standard_gamma(input: Tensor, generator: Any = None) -> Tensor:
    """`torch._standard_gamma`. `ops` has none."""
    return _constant(_numpy_generator(generator).standard_gamma(input.asnumpy()), input.dtype)


def sample_dirichlet(input: Tensor, generator: Any = None) -> Tensor:
    """`torch._sample_dirichlet`. `ops` has none."""
    draws = np.maximum(_numpy_generator(generator).standard_gamma(input.asnumpy()), np.finfo(np.float64).tiny)
    return _constant(draws / draws.sum(-1, keepdims=True), input.dtype)
