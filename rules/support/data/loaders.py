"""DataLoader, and how it puts samples together."""

from __future__ import annotations

import copy
import itertools
import math
import sys
import warnings
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any, Generic

import numpy as np
from mindspore import Tensor

from ..runtime.generators import _generator_or_default
from ..tensor.joining import stack
from .datasets import IterableDataset, _plain_index, _Sample
from .loader_workers import _LoaderWorkers
from .samplers import BatchSampler, RandomSampler, SequentialSampler, _in_batches


def _like_container(model: Any, parts: Any) -> Any:
    """`parts`, a dict or a list, in the type of `model`. A plain tuple becomes a list, as in PyTorch."""
    if isinstance(model, tuple):
        return type(model)(*parts) if hasattr(model, "_fields") else parts
    if isinstance(model, (MutableMapping, MutableSequence)):
        result = copy.copy(model)
        for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
            result[key] = part
        return result
    try:
        return type(model)(parts)
    except TypeError:
        return parts


def default_collate(batch: Any) -> Any:
    """Samples as one sample of the same structure, whose tensors, arrays and numbers have gained a first axis."""
    first = batch[0]
    if isinstance(first, Tensor):
        return stack(list(batch))
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, (np.ndarray, np.number, np.bool_, int, float)):
        values = np.stack(batch) if isinstance(first, np.ndarray) else np.array(batch)
        if values.dtype.kind not in "biufc":
            raise TypeError(f"arrays of {values.dtype} cannot be put in a batch")
        if isinstance(first, float):
            values = values.astype(np.float64)
        elif isinstance(first, int) and values.dtype.kind == "f":
            values = values.astype(np.float32)
        return Tensor(np.ascontiguousarray(values))
    if isinstance(first, Mapping):
        return _like_container(first, {key: default_collate([sample[key] for sample in batch]) for key in first})
    if isinstance(first, Sequence):
        if any(len(sample) != len(first) for sample in batch):
            raise RuntimeError("the samples of a batch differ in length")
        return _like_container(first, [default_collate(column) for column in zip(*batch)])
    raise TypeError(f"a {type(first).__name__} cannot be put in a batch; give the loader a collate_fn")


def default_convert(data: Any) -> Any:
    """A sample with tensors in place of its arrays."""
    if isinstance(data, (np.ndarray, np.generic)) and data.dtype.kind in "biufc":
        return Tensor(np.array(data, order="C"))
    if isinstance(data, Mapping):
        return _like_container(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _like_container(data, [default_convert(part) for part in data])
    return data


class _LoaderPass:
    """One pass over a loader. Unlike a generator, it has a length, and goes on after a sample has raised."""

    def __init__(self, loader: DataLoader[Any], workers: Any = None) -> None:
        self._loader = loader
        self._keys: Any = itertools.repeat(None)
        if not isinstance(loader.dataset, IterableDataset):
            self._keys = map(_plain_index, loader.sampler if loader.batch_sampler is None else loader.batch_sampler)
        self._batches = workers.batches(self._keys) if workers else map(loader._fetcher(), self._keys)

    def __next__(self) -> Any:
        return next(self._batches)

    def next(self) -> Any:
        return self.__next__()

    def __iter__(self) -> _LoaderPass:
        return self

    def __len__(self) -> int:
        return len(self._loader)


class DataLoader(Generic[_Sample]):
    """Draws PyTorch's seeds in PyTorch's order, so that a seeded generator gives the same batches."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        is_stream = isinstance(dataset, IterableDataset)
        if bool(shuffle) + (sampler is not None) + (batch_sampler is not None) + is_stream > 1:
            raise ValueError("shuffle, sampler, batch_sampler and an IterableDataset exclude one another")
        if batch_sampler is not None and (batch_size != 1 or drop_last):
            raise ValueError("batch_sampler excludes batch_size and drop_last")
        if batch_size is None and drop_last:
            raise ValueError("drop_last needs a batch_size")
        if num_workers < 0:
            raise ValueError("num_workers must not be negative")
        if sampler is None and not is_stream:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.sampler, self.batch_sampler, self.generator = sampler, batch_sampler, generator
        self.collate_fn = collate_fn or (default_convert if batch_sampler is None else default_collate)
        self.num_workers, self.worker_init_fn = num_workers, worker_init_fn
        self.pin_memory, self.timeout, self.prefetch_factor = pin_memory, timeout, prefetch_factor
        self.persistent_workers, self.pin_memory_device, self.in_order = persistent_workers, pin_memory_device, in_order
        self.multiprocessing_context = None  # the workers are always forked
        self._workers: Any = None

    def __iter__(self) -> _LoaderPass:
        workers = self._workers
        if not workers:
            # PyTorch draws the workers' seed even if there are none, and the shuffle comes after it.
            seed = _generator_or_default(self.generator)._new_seed()
            workers = _LoaderWorkers(self, seed) if self.num_workers and sys.platform == "linux" else None
            if self.num_workers and not workers:
                warnings.warn("workers need Linux: this process loads, and worker_init_fn is not called", stacklevel=2)
            self._workers = workers if self.persistent_workers else None
        return _LoaderPass(self, workers)

    def _fetcher(self) -> Callable[[Any], Any]:
        """Gives the batch for a key, or the next one of a stream."""
        dataset, collate = self.dataset, self.collate_fn
        if isinstance(dataset, IterableDataset):
            size = self.batch_size
            stream = iter(dataset) if size is None else _in_batches(dataset, size, self.drop_last)
            return lambda _: collate(next(stream))
        if self.batch_sampler is None:
            return lambda key: collate(dataset[key])
        fetch_all = getattr(dataset, "__getitems__", None)
        return lambda keys: collate(fetch_all(keys) if fetch_all else [dataset[key] for key in keys])

    def __len__(self) -> int:
        if isinstance(self.dataset, IterableDataset):
            samples: Any = self.dataset
            return (math.floor if self.drop_last else math.ceil)(len(samples) / (self.batch_size or 1))
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)
