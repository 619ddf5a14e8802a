"""torch.Generator. A seed gives the numbers that it gives in PyTorch on CPU, so splits and shuffles carry over."""

from __future__ import annotations

import math
import random
import secrets
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core._mindspore_private import _seed_initializers_with

#: PyTorch's record of a generator, as checkpoints hold it.
_GENERATOR_STATE = np.dtype(
    {
        "names": ["seed", "left", "seeded", "next", "words", "spare", "has_spare"],
        "formats": ["<u8", "<i4", "<i4", "<u8", "(624,)<u8", "<f8", "<i4"],
        "offsets": [0, 8, 12, 16, 24, 5024, 5040],
        "itemsize": 5056,
    }
)


def _box_muller(radii: Any, angles: Any) -> tuple[Any, Any]:
    """Two arrays of normal draws from two of uniform ones."""
    radii, angles = np.sqrt(-2 * np.log1p(-radii)), 2 * math.pi * angles
    return radii * np.cos(angles), radii * np.sin(angles)


class RandomGenerator:
    """A Mersenne Twister that runs on the host."""

    device = "CPU"  # as a tensor's

    def __init__(self, device: Any = None) -> None:
        #: For the distributions in which PyTorch's values are not followed.
        self.draws = np.random.Generator(np.random.MT19937(0))
        self.manual_seed(67280421310721)

    def manual_seed(self, seed: int) -> RandomGenerator:
        self._seed = int(seed) % 2**64
        self._restore(np.random.RandomState(self._seed % 2**32).get_state()[1], 624, [])
        return self

    def seed(self) -> int:
        return self.manual_seed(secrets.randbits(63)).initial_seed()

    def initial_seed(self) -> int:
        return self._seed

    def get_state(self) -> Tensor:
        twister: Any = self.draws.bit_generator.state["state"]
        place, record = twister["pos"], np.zeros(1, _GENERATOR_STATE)
        record[0] = self._seed, 625 - place, 1, place, twister["key"], sum(self._spare), len(self._spare)
        return Tensor(record.view(np.uint8))

    def set_state(self, new_state: Tensor) -> RandomGenerator:
        if new_state.dtype != ms.uint8 or new_state.size != _GENERATOR_STATE.itemsize:
            raise RuntimeError("set_state needs the state of a generator on the CPU, as get_state gives it")
        record = np.frombuffer(new_state.asnumpy().tobytes(), _GENERATOR_STATE)[0]
        if not 1 <= record["left"] <= 624:
            raise RuntimeError("set_state was given a damaged state")
        self._seed = int(record["seed"])
        self._restore(record["words"], 625 - int(record["left"]), [record["spare"]] if record["has_spare"] else [])
        return self

    def clone_state(self) -> RandomGenerator:
        return RandomGenerator().set_state(self.get_state())

    def _restore(self, words: Any, place: int, spare: list[float]) -> None:
        state = {"key": words.astype(np.uint32), "pos": place}
        self.draws.bit_generator.state = {"bit_generator": "MT19937", "state": state}
        #: Normal draws come in pairs, and one may be left over.
        self._spare = spare

    def _bits(self, count: int, wide: bool) -> Any:
        words = self.draws.bit_generator.random_raw(count * 2 if wide else count)
        return words[0::2] << np.uint64(32) | words[1::2] if wide else words

    def _uniform(self, shape: tuple[int, ...], double: bool) -> Any:
        steps = 2**53 if double else 2**24
        return (self._bits(math.prod(shape), double) % np.uint64(steps) / steps).reshape(shape)

    def _integers(self, low: int, high: int, shape: tuple[int, ...]) -> Any:
        if low >= high:
            raise RuntimeError(f"there is no integer from {low} to below {high}")
        offsets = self._bits(math.prod(shape), high - low >= 2**28) % np.uint64(high - low)
        return (offsets.astype(np.int64) + low).reshape(shape)

    def _normal(self, shape: tuple[int, ...], double: bool) -> Any:
        count = math.prod(shape)
        if count < 16:
            while len(self._spare) < count:
                angle, radius = self._uniform((2,), True)
                self._spare += _box_muller(radius, angle)
            found, self._spare = self._spare[:count], self._spare[count:]
            return np.array(found).reshape(shape)
        # Larger tensors are filled in blocks of 16. What is left over gets a block that overlaps the last.
        draws, whole = self._uniform((count,), double), count - count % 16
        draws[:whole] = np.hstack(_box_muller(*np.hsplit(draws[:whole].reshape(-1, 16), 2))).ravel()
        if whole < count:
            draws[-16:] = np.hstack(_box_muller(*self._uniform((2, 8), double)))
        return draws.reshape(shape)

    def _exponential(self, shape: tuple[int, ...]) -> Any:
        return -np.log1p(-self._uniform(shape, True))

    def _permutation(self, count: int) -> list[int]:
        order = list(range(count))
        for place, draw in enumerate(self._bits(max(count - 1, 0), False).tolist()):
            other = place + draw % (count - place)
            order[place], order[other] = order[other], order[place]
        return order

    def _categories(self, weights: Any, count: int, replacement: bool) -> Any:
        """For each row of weights, `count` of its columns."""
        if count == 1 or not replacement:
            return np.argsort(-weights / self._exponential(weights.shape), kind="stable")[:, :count]
        bounds = weights.cumsum(-1)
        return np.array([np.searchsorted(row / row[-1], self._uniform((count,), True)) for row in bounds])

    def _new_seed(self) -> int:
        return int(self._bits(1, True)[0]) % 2**63


#: The generator that `manual_seed` has seeded, if it was called.
_SEEDED_GENERATOR: list[RandomGenerator] = []


def _generator_or_default(generator: RandomGenerator | None) -> RandomGenerator:
    """The default follows `manual_seed` or `ms.set_seed`, whichever set the seed that is in force."""
    if generator is not None:
        return generator
    if _SEEDED_GENERATOR and _SEEDED_GENERATOR[0].initial_seed() % 2**32 == ms.get_seed():
        return _SEEDED_GENERATOR[0]
    return RandomGenerator().manual_seed(int(ops.rand(4).asnumpy().view(np.uint32).dot([1, 2**8, 2**16, 2**24])))


def spare_numpy_draws() -> None:
    """From here on, building one of MindSpore's layers takes no draw from NumPy's global generator."""
    _seed_initializers_with(lambda: np.random.default_rng(ops.rand(4).asnumpy().view(np.uint32)).integers(1, 2**63))


def manual_seed(seed: int) -> RandomGenerator:
    """MindSpore has two generators: one for `ops` and layers, and one for `mint`."""
    spare_numpy_draws()
    python_state, numpy_state = random.getstate(), np.random.get_state()
    ms.set_seed(int(seed) % 2**32)
    random.setstate(python_state)  # `set_seed` also seeds these two
    np.random.set_state(numpy_state)
    ms.manual_seed(int(seed))
    _SEEDED_GENERATOR[:] = [RandomGenerator().manual_seed(seed)]
    return _SEEDED_GENERATOR[0]
