"""torch.distributed, on MindSpore's communication. The workers are started with msrun."""

from __future__ import annotations

import contextlib
import enum
import os
import pickle
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, communication, nn, ops

from ..core.twins import _start
from ..core.writes import assign
from ..training.autograd import _GradMode, is_grad_enabled
from ..training.tape import _Tape, grad_of, set_grad


def _adopt_msrun() -> bool:
    """Set the variables that torchrun would, since programs read them before they join the group."""
    role = os.environ.get("MS_ROLE")
    if role == "MS_SCHED":  # msrun runs the program once more as its scheduler, which must not act as a worker
        communication.init()
        raise SystemExit
    names = {
        "RANK": "RANK_ID",
        "LOCAL_RANK": "DEVICE_ID",
        "WORLD_SIZE": "MS_WORKER_NUM",
        "MASTER_ADDR": "MS_SCHED_HOST",
        "MASTER_PORT": "MS_SCHED_PORT",
    }
    if role == "MS_WORKER":
        os.environ.update({name: os.environ[own] for name, own in names.items() if own in os.environ})
    return role == "MS_WORKER"


_UNDER_MSRUN = _adopt_msrun()


class _Group:
    rank, size, joined, connected = 0, 1, False, False

    @classmethod
    def check(cls, group: Any = None) -> None:
        if not cls.joined:
            raise ValueError("there is no process group yet: call init_process_group first")
        if group is not None:
            raise NotImplementedError("only the group of all workers is converted")


def init_process_group(
    backend: Any = None,
    init_method: str | None = None,
    timeout: Any = None,
    world_size: int = -1,
    rank: int = -1,
    store: Any = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: Any = None,
    _ranks: Any = None,
) -> None:
    """Join the workers that msrun started. MindSpore picks the backend for the device: mccl on CPU."""
    if _Group.joined:
        raise ValueError("the process group is initialized already")
    size = int(os.environ.get("WORLD_SIZE", 0) if world_size == -1 else world_size)
    if not _UNDER_MSRUN and size != 1:
        raise RuntimeError("start the workers with: msrun --worker_num N --local_worker_num N --join True PROGRAM")
    if _UNDER_MSRUN and not _Group.connected:
        communication.init()
        _Group.rank, _Group.size, _Group.connected = communication.get_rank(), communication.get_group_size(), True
        os.environ["RANK"] = str(_Group.rank)
    if size != _Group.size or rank not in (-1, _Group.rank):
        raise ValueError(f"msrun made this worker {_Group.rank} of {_Group.size}, not {rank} of {size}")
    _Group.joined = True


def destroy_process_group(group: Any = None) -> None:
    """MindSpore cannot connect twice, so the connection itself lasts until the process ends."""
    _Group.check(group)
    _Group.joined = False


def workers_available() -> bool:
    return True


def workers_initialized() -> bool:
    return _Group.joined


def get_rank(group: Any = None) -> int:
    _Group.check(group)
    return _Group.rank


def get_world_size(group: Any = None) -> int:
    _Group.check(group)
    return _Group.size


class ReduceOp(enum.Enum):
    SUM = "sum"
    AVG = "mean"
    PRODUCT = "prod"
    MIN = "min"
    MAX = "max"


class _Finished:
    """What `async_op=True` gives. The work is done before the call returns."""

    def wait(self, timeout: Any = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True


def _exchanged(array: Any, source: int | None = None) -> Any:
    """Each worker's array, stacked, or only that of `source`. They travel as int32, as the CPU has few kernels."""
    if _Group.size == 1 or not array.size:
        return np.stack([array] * (_Group.size if source is None else 1))
    words = Tensor(np.frombuffer(array.tobytes() + bytes(-array.nbytes % 4), np.int32))
    with _GradMode(False):
        found = ops.AllGather()(words) if source is None else ops.Broadcast(source)((words,))[0]
    rows = found.asnumpy().reshape(-1, words.size).view(np.uint8)[:, : array.nbytes]
    return np.frombuffer(rows.tobytes(), array.dtype).reshape(-1, *array.shape)


def _to_send(tensor: Tensor) -> Any:
    return (tensor.astype(ms.float32) if tensor.dtype == ms.bfloat16 else tensor).asnumpy()


def _receive(tensor: Tensor, array: Any) -> None:
    with _GradMode(False):
        assign(tensor, Tensor(np.array(array)))


def _reduced(array: Any, op: ReduceOp) -> Any:
    if array.dtype == np.float32 and array.size and _Group.size > 1 and op in (ReduceOp.SUM, ReduceOp.AVG):
        with _GradMode(False):
            total = ops.AllReduce()(Tensor(array.reshape(-1))).asnumpy().reshape(array.shape)
        return total / _Group.size if op is ReduceOp.AVG else total
    return getattr(_exchanged(array), op.value)(axis=0)


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False) -> Any:
    _Group.check(group)
    _receive(tensor, _reduced(_to_send(tensor), op))
    return _Finished() if async_op else None


def broadcast_from(
    tensor: Tensor, src: int | None = None, group: Any = None, async_op: bool = False, group_src: int | None = None
) -> Any:
    _Group.check(group)
    source = group_src if src is None else src
    if source is None or not 0 <= source < _Group.size:
        raise ValueError(f"the source must be a rank below {_Group.size}, not {source}")
    own = _to_send(tensor)
    found = _exchanged(own, int(source))[0]
    if found.tobytes() != own.tobytes():  # a needless write would spoil a backward pass that is still to come
        _receive(tensor, found)
    return _Finished() if async_op else None


def all_gather(tensor_list: list[Tensor], tensor: Tensor, group: Any = None, async_op: bool = False) -> Any:
    _Group.check(group)
    if [place.shape for place in tensor_list] != [tensor.shape] * _Group.size:
        raise ValueError(f"all_gather needs a list of {_Group.size} tensors of shape {tensor.shape}")
    for place, array in zip(tensor_list, _exchanged(_to_send(tensor))):
        _receive(place, array)
    return _Finished() if async_op else None


def all_gather_object(object_list: list[Any], obj: Any, group: Any = None) -> None:
    _Group.check(group)
    data = pickle.dumps(obj)
    longest = int(_exchanged(np.array(len(data))).max())
    for rank, row in enumerate(_exchanged(np.frombuffer(data.ljust(longest), np.uint8))):
        object_list[rank] = pickle.loads(row.tobytes())


def barrier(group: Any = None, async_op: bool = False, device_ids: Any = None, timeout: Any = None) -> Any:
    _Group.check(group)
    _exchanged(np.zeros(1, np.int32))
    return _Finished() if async_op else None


class DistributedDataParallel(nn.Cell):
    """Starts every worker from rank 0's weights, and averages the gradients over the workers."""

    def __init__(
        self,
        module: nn.Cell,
        device_ids: Any = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: Any = None,
        *tuning: Any,
        forward_sync_buffers: bool | None = None,
        **more_tuning: Any,
    ) -> None:
        _start(self)
        _Group.check(process_group)
        with_buffers = broadcast_buffers is None or broadcast_buffers
        self.module, self.device_ids, self.dim = module, None, dim
        self.broadcast_buffers = with_buffers if forward_sync_buffers is None else forward_sync_buffers
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        self._awaits_gradients = False
        if init_sync:
            for tensor in [*module.get_parameters(), *(module.buffers() if with_buffers else ())]:
                broadcast_from(tensor, 0)
        wrapper = weakref.ref(self)

        def average(reached: Callable[[Tensor], bool]) -> None:
            if (alive := wrapper()) is not None:
                alive._average(reached)

        _Tape.after_backward += (average,)

    def construct(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.broadcast_buffers and self.require_forward_param_sync:
            for buffer in self.module.buffers():
                broadcast_from(buffer, 0)
        self.require_forward_param_sync = is_grad_enabled() and self.require_backward_grad_sync
        self._awaits_gradients |= self.require_forward_param_sync
        return self.module(*inputs, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        outer, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = outer

    def _average(self, reached: Callable[[Tensor], bool]) -> None:
        weights = self.module.trainable_params() if self._awaits_gradients else []
        if not any(map(reached, weights)):
            return
        self._awaits_gradients = False
        gradients = [grad_of(weight) for weight in weights]
        # A weight that only some workers used counts as zero on the others.
        used = np.array([gradient is not None for gradient in gradients], np.float32)
        parts = [
            np.zeros(weight.size, np.float32) if gradient is None else _to_send(gradient).reshape(-1)
            for weight, gradient in zip(weights, gradients)
        ]
        wide = any(weight.dtype == ms.float64 for weight in weights)
        means = _reduced(np.concatenate([used, *parts], dtype=np.float64 if wide else np.float32), ReduceOp.AVG)
        used, *parts = np.split(means, np.cumsum([used.size, *(part.size for part in parts[:-1])]))
        for weight, share, mean in zip(weights, used, parts):
            if share:
                set_grad(weight, Tensor(mean.reshape(weight.shape), weight.dtype))
