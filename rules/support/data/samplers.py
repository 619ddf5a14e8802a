"""The samplers of torch.utils.data."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from mindspore import Tensor, communication

from ..runtime.generators import RandomGenerator, _generator_or_default
from ..tensor.sampling import multinomial

_Index = TypeVar("_Index")


def _positive_count(name: str, count: Any) -> int:
    if isinstance(count, bool) or not isinstance(count, int) or count <= 0:
        raise ValueError(f"{name} must be a positive integer, not {count!r}")
    return count


def _in_batches(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    rest = iter(items)
    while batch := list(itertools.islice(rest, size)):
        if len(batch) == size or not drop_last:
            yield batch


class Sampler(Generic[_Index]):
    """For the `DataLoader` here, which keeps to PyTorch's order and draws."""

    def __init__(self, data_source: Any = None) -> None:
        """Older subclasses pass their dataset up."""

    def __iter__(self) -> Iterator[_Index]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__")


class SequentialSampler(Sampler[int]):
    """For the `DataLoader` here, which keeps to PyTorch's order and draws."""

    def __init__(self, data_source: Any) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """With a seeded `Generator` it gives PyTorch's own order, which MindSpore's samplers do not."""

    def __init__(
        self, data_source: Any, replacement: bool = False, num_samples: int | None = None, generator: Any = None
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        _positive_count("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        generator, size, wanted = self.generator, len(self.data_source), self.num_samples
        if generator is None:
            generator = RandomGenerator().manual_seed(_generator_or_default(None)._new_seed())
        # Draws are made when PyTorch makes them, which decides what the next pass gets.
        if self.replacement:
            for start in range(0, wanted, 32):
                yield from generator._integers(0, size, (min(32, wanted - start),)).tolist()
        else:
            for start in range(0, wanted + 1, size):
                yield from generator._permutation(size)[: wanted - start]

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """With a seeded `Generator` it gives PyTorch's own order, which MindSpore's samplers do not."""

    def __init__(self, indices: Sequence[int], generator: Any = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        for place in _generator_or_default(self.generator)._permutation(len(self.indices)):
            yield self.indices[place]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """For the `DataLoader` here, which keeps to PyTorch's order and draws."""

    def __init__(self, weights: Any, num_samples: int, replacement: bool = True, generator: Any = None) -> None:
        values = weights.asnumpy() if isinstance(weights, Tensor) else [float(weight) for weight in weights]
        self.weights = Tensor(np.array(values, np.float64))
        self.num_samples = _positive_count("num_samples", num_samples)
        self.replacement, self.generator = replacement, generator

    def __iter__(self) -> Iterator[int]:
        yield from multinomial(self.weights, self.num_samples, self.replacement, generator=self.generator).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[Any]):
    """For the `DataLoader` here, which keeps to PyTorch's order and draws."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        self.sampler, self.batch_size, self.drop_last = sampler, _positive_count("batch_size", batch_size), drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        return _in_batches(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return (math.floor if self.drop_last else math.ceil)(len(self.sampler) / self.batch_size)


class DistributedSampler(Sampler[int]):
    """One process's share of a dataset. All shares have the same length."""

    def __init__(
        self,
        dataset: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if num_replicas is None:
            num_replicas = communication.get_group_size() if communication.GlobalComm.INITED else 1
        if rank is None:
            rank = communication.get_rank() if communication.GlobalComm.INITED else 0
        if not 0 <= rank < num_replicas:
            raise ValueError(f"there is no rank {rank} among {num_replicas} processes")
        self.dataset, self.num_replicas, self.rank = dataset, num_replicas, rank
        self.shuffle, self.seed, self.drop_last, self.epoch = shuffle, seed, drop_last, 0
        self.num_samples = (math.floor if drop_last else math.ceil)(len(dataset) / num_replicas)
        self.total_size = self.num_samples * num_replicas

    def __iter__(self) -> Iterator[int]:
        order = list(range(len(self.dataset)))
        if self.shuffle:
            order = RandomGenerator().manual_seed(self.seed + self.epoch)._permutation(len(order))
        return iter(np.resize(order, self.total_size)[self.rank :: self.num_replicas].tolist())

    def __len__(self) -> int:
        return self.num_samples

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
