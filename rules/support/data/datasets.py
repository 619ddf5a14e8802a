"""The datasets of torch.utils.data."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from mindspore import Tensor

from ..runtime.generators import _generator_or_default

_Sample = TypeVar("_Sample")


def _plain_index(index: Any) -> Any:
    """A tensor cannot be indexed by a NumPy integer."""
    if isinstance(index, list):
        return [_plain_index(one) for one in index]
    return int(index) if isinstance(index, np.integer) else index


class _Concatenation:
    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or any(not hasattr(part, "__len__") for part in self.datasets):
            raise AssertionError("ConcatDataset needs one or more datasets that have a length")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: Any) -> Any:
        position = range(len(self))[idx]
        part = bisect.bisect_right(self.cumulative_sizes, position)
        return self.datasets[part][position - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class Dataset(Generic[_Sample]):
    """MindSpore's datasets cannot be added together."""

    def __getitem__(self, index: Any) -> _Sample:
        raise NotImplementedError(f"{type(self).__name__} does not define __getitem__")

    def __add__(self, other: Any) -> Any:
        # Naming ConcatDataset here would make each class depend on the other.
        return type("ConcatDataset", (_Concatenation, Dataset), {})([self, other])


class IterableDataset(Dataset[_Sample]):
    """The `DataLoader` here walks it, and does not index it as it does others."""

    def __iter__(self) -> Iterator[_Sample]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__")

    def __add__(self, other: Any) -> Any:
        raise NotImplementedError("join iterable datasets with ChainDataset")


class TensorDataset(Dataset[Any]):
    """It also takes a tensor as an index, and belongs to the `Dataset` that the loader here knows."""

    def __init__(self, *tensors: Tensor) -> None:
        if len({tensor.shape[0] for tensor in tensors}) > 1:
            raise AssertionError("the tensors differ in length")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[_plain_index(index)] for tensor in self.tensors)

    def __len__(self) -> int:
        return self.tensors[0].shape[0]


class ConcatDataset(_Concatenation, Dataset[_Sample]):
    """Several datasets, one after another."""


class ChainDataset(IterableDataset[Any]):
    """The `DataLoader` here walks it, and does not index it as it does others."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


class Subset(Dataset[_Sample]):
    """MindSpore's `dataloader` package exports none."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: Any) -> _Sample:
        idx = _plain_index(idx)
        inner = [self.indices[one] for one in idx] if isinstance(idx, list) else self.indices[idx]
        return self.dataset[_plain_index(inner)]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(dataset: Any, lengths: Sequence[Any], generator: Any = None) -> list[Subset[Any]]:
    """Disjoint random subsets. `lengths` holds counts, or fractions that add up to 1."""
    total, counts = len(dataset), list(lengths)
    if math.isclose(sum(counts), 1) and sum(counts) <= 1:
        counts = [math.floor(total * share) for share in counts]
        for extra in range(total - sum(counts)):
            counts[extra % len(counts)] += 1
        if 0 in counts:
            warnings.warn("one of the splits is empty", stacklevel=2)
    if sum(counts) != total or min(counts) < 0:
        raise ValueError(f"the lengths {list(lengths)} do not split a dataset of {total}")
    order = _generator_or_default(generator)._permutation(total)
    return [Subset(dataset, order[end - count : end]) for count, end in zip(counts, itertools.accumulate(counts))]
