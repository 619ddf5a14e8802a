"""DataLoader. A process forked after MindSpore has run an operator hangs, so its workers take turns in this one."""

from __future__ import annotations

import collections
import contextlib
import copy
import math
import random
import threading
from collections.abc import Callable, Iterator, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any, Generic

import mindspore as ms
import numpy as np
from mindspore import Tensor

from ..runtime.generators import _generator_or_default
from ..tensor.joining import stack
from .datasets import IterableDataset, _plain_index, _Sample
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


_loading = threading.local()


def get_worker_info() -> Any:
    """The worker whose turn it is, with its `id`, `num_workers`, `seed` and `dataset`; None outside of one."""
    return getattr(_loading, "worker", None)


def initial_seed() -> int:
    worker = get_worker_info()
    return worker.seed if worker else int(ms.initial_seed())


class _LoaderWorker:
    """What a process would have to itself: the dataset's attributes, and Python's and NumPy's random states."""

    def __init__(self, id: int, num_workers: int, seed: int, dataset: Any) -> None:
        self.id, self.num_workers, self.seed, self.dataset = id, num_workers, seed, copy.copy(dataset)
        self._states = random.Random(seed).getstate(), np.random.RandomState(seed % 2**32).get_state()

    def _swap_states(self) -> None:
        (python, numpy), self._states = self._states, (random.getstate(), np.random.get_state())
        random.setstate(python)
        np.random.set_state(numpy)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        outer, _loading.worker = get_worker_info(), self
        self._swap_states()
        try:
            yield
        finally:
            self._swap_states()
            _loading.worker = outer


class _LoaderPass:
    """One pass over a loader. Unlike a generator, it has a length, and goes on after a sample has raised."""

    def __init__(self, loader: DataLoader[Any], workers: list[_LoaderWorker]) -> None:
        self._loader = loader
        keys = None
        if not isinstance(loader.dataset, IterableDataset):
            keys = iter(loader.sampler if loader.batch_sampler is None else loader.batch_sampler)
        self._keys = keys
        self._turns: collections.deque[Any] = collections.deque()
        takers: list[Any] = [(worker.turn, worker.dataset) for worker in workers]
        for turn, dataset in takers or [(contextlib.nullcontext, loader.dataset)]:
            with turn():
                self._turns.append((turn, self._stream(dataset) if keys is None else dataset))

    def _stream(self, dataset: Any) -> Iterator[Any]:
        size = self._loader.batch_size
        return iter(dataset) if size is None else _in_batches(dataset, size, self._loader.drop_last)

    def _fetch(self, dataset: Any, key: Any) -> Any:
        if self._loader.batch_sampler is None:
            return dataset[key]
        fetch_all = getattr(dataset, "__getitems__", None)
        return fetch_all(key) if fetch_all else [dataset[index] for index in key]

    def __next__(self) -> Any:
        key = None if self._keys is None else _plain_index(next(self._keys))
        while self._turns:
            turn, source = self._turns[0]
            self._turns.rotate(-1)
            with turn():
                try:
                    samples = next(source) if self._keys is None else self._fetch(source, key)
                except StopIteration:
                    self._turns.pop()
                    continue
                return self._loader.collate_fn(samples)
        raise StopIteration

    def next(self) -> Any:
        return self.__next__()

    def __iter__(self) -> _LoaderPass:
        return self

    def __len__(self) -> int:
        return len(self._loader)


class DataLoader(Generic[_Sample]):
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
        self.multiprocessing_context = None  # the workers take turns in this process
        self._workers: list[_LoaderWorker] = []

    def __iter__(self) -> _LoaderPass:
        if not (self.persistent_workers and self._workers):
            # PyTorch draws the workers' seed even if there are none, and the shuffle comes after it.
            seed, count = _generator_or_default(self.generator)._new_seed(), self.num_workers
            self._workers = [_LoaderWorker(number, count, seed + number, self.dataset) for number in range(count)]
            if self.worker_init_fn:
                for worker in self._workers:
                    with worker.turn():
                        self.worker_init_fn(worker.id)
        return _LoaderPass(self, self._workers if self.num_workers else [])

    def __len__(self) -> int:
        if isinstance(self.dataset, IterableDataset):
            samples: Any = self.dataset
            return (math.floor if self.drop_last else math.ceil)(len(samples) / (self.batch_size or 1))
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)
