"""The state of the global generators, so that draws can be repeated."""

from __future__ import annotations

import contextlib
import json
import secrets
from collections.abc import Callable, Iterator
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core._mindspore_private import _operator_seeds
from ..kernels.interception import _Corrections
from .generators import _GENERATOR_STATE, _SEEDED_GENERATOR, RandomGenerator, _generator_or_default, manual_seed


def get_rng_state() -> Tensor:
    """PyTorch's record of a generator, and after it MindSpore's own state as JSON."""
    generator = _generator_or_default(None)
    if generator not in _SEEDED_GENERATOR:  # without a seed, MindSpore's operators have no state
        generator = manual_seed(generator._new_seed())
    _Corrections.install("dropout", {"Dropout": _by_global_seed})
    own = {"format": 1, "operators": list(_operator_seeds().items()), "mint": ms.get_rng_state().tolist()}
    content = generator.get_state().asnumpy().tobytes() + json.dumps(own).encode()
    return Tensor(np.frombuffer(content, np.uint8).copy())


def set_rng_state(new_state: Tensor) -> None:
    """Also takes a state that PyTorch has saved."""
    content, size = new_state.asnumpy(), _GENERATOR_STATE.itemsize
    record = Tensor(content[:size])
    manual_seed(RandomGenerator().set_state(record).initial_seed()).set_state(record)
    _Corrections.install("dropout", {"Dropout": _by_global_seed})
    if content.size > size:
        own = json.loads(content[size:].tobytes())
        _operator_seeds().update({tuple(operator): seed for operator, seed in own["operators"]})
        ms.set_rng_state(Tensor(own["mint"], ms.uint8))


def _by_global_seed(run: Callable[..., Any], input: Tensor, keep: float, *seeds: int) -> Any:
    """The kernel of an nn.Dropout has a generator of its own, which could not be set back."""
    _, mask = run(input, keep, *seeds)
    return input * (ops.rand(input.size) < keep).astype(input.dtype).reshape(input.shape) / keep, mask


@contextlib.contextmanager
def fork_rng(devices: Any = None, enabled: bool = True, *args: Any, **kwargs: Any) -> Iterator[None]:
    """MindSpore has none."""
    state = get_rng_state() if enabled else None
    try:
        yield
    finally:
        if state is not None:
            set_rng_state(state)


def seed_at_random() -> int:
    """`torch.seed`, which also seeds the generators that are kept here."""
    return manual_seed(secrets.randbits(63)).initial_seed()
