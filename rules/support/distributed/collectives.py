"""The collectives of torch.distributed. They write to their arguments, and finish before they return."""

from __future__ import annotations

import enum
import pickle
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.hardware import _ON_CPU
from ..core.writes import assign
from ..training.autograd import _GradMode
from .groups import ProcessGroup, _Group


class ReduceOp(enum.Enum):
    """MindSpore's has no mean."""

    SUM = "sum"
    AVG = "mean"
    PRODUCT = "prod"
    MIN = "min"
    MAX = "max"


class _Finished:
    """What `async_op=True` gives."""

    def wait(self, timeout: Any = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True


def _to_send(tensor: Tensor) -> Any:
    return (tensor.astype(ms.float32) if tensor.dtype == ms.bfloat16 else tensor).asnumpy()


def _summed_bytes(array: Any, group: ProcessGroup) -> Any:
    """Each byte is zero on all workers but one. The CPU only sums float32, which holds 16 bits exactly."""
    words = np.frombuffer(array.tobytes() + bytes(array.nbytes % 2), np.uint16).astype(np.float32)
    total = ops.AllReduce(group=group.name)(Tensor(words)).asnumpy().astype(np.uint16)
    return np.frombuffer(total.tobytes()[: array.nbytes], array.dtype).reshape(array.shape).copy()


@_GradMode(False)
def _from_all(tensor: Tensor, group: ProcessGroup) -> Tensor:
    """The tensors of all members, stacked."""
    if group.size() == 1 or not tensor.size:
        return ops.stack([tensor] * group.size())
    if not _ON_CPU:
        return ops.AllGather(group.name)(tensor.unsqueeze(0).contiguous())
    own = _to_send(tensor)
    rows = np.zeros((group.size(), *tensor.shape), own.dtype)
    rows[group.rank()] = own
    return Tensor(_summed_bytes(rows, group), tensor.dtype)


@_GradMode(False)
def _from_one(tensor: Tensor, source: int, group: ProcessGroup) -> Tensor:
    """`source` is a rank within the group."""
    if group.size() == 1 or not tensor.size:
        return tensor
    if not _ON_CPU:
        return ops.Broadcast(source, group.name)((tensor.contiguous(),))[0]
    own = _to_send(tensor)
    return Tensor(_summed_bytes(own if group.rank() == source else np.zeros_like(own), group), tensor.dtype)


@_GradMode(False)
def _reduced(tensor: Tensor, op: ReduceOp, group: ProcessGroup) -> Tensor:
    if group.size() == 1 or not tensor.size:
        return tensor
    if op in (ReduceOp.SUM, ReduceOp.AVG) and (tensor.dtype == ms.float32 or not _ON_CPU):
        total = ops.AllReduce(group=group.name)(tensor.reshape(-1) * 1).reshape(tensor.shape)
        return total / group.size() if op is ReduceOp.AVG else total
    if not _ON_CPU:
        return ops.AllReduce(op.value, group.name)(tensor.reshape(-1) * 1).reshape(tensor.shape)
    return Tensor(np.asarray(getattr(_to_send(_from_all(tensor, group)), op.value)(axis=0)), tensor.dtype)


@_GradMode(False)
def _receive(places: Any, values: Any, async_op: bool = False) -> Any:
    for place, value in zip(places, values):
        # A needless write would spoil a backward pass that is still to come.
        if value is not place and not (_ON_CPU and _to_send(value).tobytes() == _to_send(place).tobytes()):
            assign(place, value.reshape(place.shape))
    return _Finished() if async_op else None


def _member(group: ProcessGroup, rank: int | None, rank_in_group: int | None) -> int:
    """The rank within the group of a worker that is named in either way."""
    if rank is None and 0 <= (rank_in_group or 0) < len(group.ranks):
        return rank_in_group or 0
    if rank not in group.ranks:
        raise ValueError(f"the group has the ranks {group.ranks}, and not {rank_in_group if rank is None else rank}")
    return group.ranks.index(rank)


def _collective(function: Any) -> Any:
    """The function gets a real group, and a worker that is not in that group does nothing."""
    place = function.__code__.co_varnames.index("group")

    def run(*args: Any, **kwargs: Any) -> Any:
        group = _Group.check(args[place] if len(args) > place else kwargs.pop("group", None))
        if group.rank() < 0:
            return None
        if len(args) > place:
            return function(*args[:place], group, *args[place + 1 :], **kwargs)
        return function(*args, group=group, **kwargs)

    run.__wrapped__, run.__name__ = function, function.__name__  # type: ignore[attr-defined]
    return run


@_collective
def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False) -> Any:
    """MindSpore's operator gives a new tensor."""
    return _receive([tensor], [_reduced(tensor, op, group)], async_op)


@_collective
def reduce_to(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: Any = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Any:
    """All members get the result, and one keeps it."""
    return _receive(
        [tensor] * (group.rank() == _member(group, dst, group_dst)), [_reduced(tensor, op, group)], async_op
    )


@_collective
def broadcast_from(
    tensor: Tensor, src: int | None = None, group: Any = None, async_op: bool = False, group_src: int | None = None
) -> Any:
    """MindSpore's operator gives a new tensor."""
    return _receive([tensor], [_from_one(tensor, _member(group, src, group_src), group)], async_op)


@_collective
def all_gather(tensor_list: list[Tensor], tensor: Tensor, group: Any = None, async_op: bool = False) -> Any:
    """The tensors of all members must have one shape."""
    if [place.shape for place in tensor_list] != [tensor.shape] * group.size():
        raise ValueError(f"all_gather needs a list of {group.size()} tensors of shape {tensor.shape}")
    return _receive(tensor_list, _from_all(tensor, group), async_op)


@_collective
def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Any = None, async_op: bool = False
) -> Any:
    """MindSpore's operator gives a new tensor."""
    return _receive([output_tensor], [_from_all(input_tensor, group)], async_op)


@_collective
def gather_to(
    tensor: Tensor,
    gather_list: Any = None,
    dst: int | None = None,
    group: Any = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Any:
    """All members get the tensors, and one keeps them."""
    is_ours = group.rank() == _member(group, dst, group_dst)
    return _receive(gather_list if is_ours else [], _from_all(tensor, group), async_op)


@_collective
def scatter_from(
    tensor: Tensor,
    scatter_list: Any = None,
    src: int | None = None,
    group: Any = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Any:
    """All members get the whole list, and keep their part."""
    source = _member(group, src, group_src)
    parts = ops.stack(list(scatter_list) if group.rank() == source else [tensor] * group.size())
    return _receive([tensor], [_from_one(parts, source, group)[group.rank()]], async_op)


@_collective
def reduce_scatter_tensor(
    output: Tensor, input: Tensor, op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False
) -> Any:
    """All members get the whole result, and keep their part."""
    return _receive([output], [_reduced(input, op, group).reshape(group.size(), -1)[group.rank()]], async_op)


def reduce_scatter(
    output: Tensor, input_list: list[Tensor], op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False
) -> Any:
    """The same for a list, whose tensors must have one shape."""
    return reduce_scatter_tensor(output, ops.stack(list(input_list)), op, group, async_op)


@_collective
def all_to_all(output_tensor_list: Any, input_tensor_list: Any, group: Any = None, async_op: bool = False) -> Any:
    """All of the tensors must have one shape."""
    parts = _from_all(ops.stack(list(input_tensor_list)), group)
    return _receive(output_tensor_list, parts[:, group.rank()], async_op)


@_collective
def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Any = None,
    input_split_sizes: Any = None,
    group: Any = None,
    async_op: bool = False,
) -> Any:
    """The parts must be equal."""
    if len({*(output_split_sizes or ()), *(input_split_sizes or ())}) > 1:
        raise NotImplementedError("all_to_all_single is only converted for parts of one size")
    return _receive([output], [_from_all(input.reshape(group.size(), -1), group)[:, group.rank()]], async_op)


@_collective
def send(tensor: Tensor, dst: int | None = None, group: Any = None, tag: int = 0, group_dst: int | None = None) -> None:
    """It waits for the `recv`. Messages arrive in their order, whatever their tags."""
    pair = ProcessGroup([_Group.rank, group.ranks[_member(group, dst, group_dst)]])
    _from_one(tensor, pair.rank(), pair)


@_collective
def recv(tensor: Tensor, src: int | None = None, group: Any = None, tag: int = 0, group_src: int | None = None) -> int:
    """It needs the sender's rank."""
    if src is None and group_src is None:
        raise NotImplementedError("recv is only converted with the rank of its sender")
    sender = group.ranks[_member(group, src, group_src)]
    pair = ProcessGroup([_Group.rank, sender])
    _receive([tensor], [_from_one(tensor, pair.ranks.index(sender), pair)])
    return sender


def _gathered_objects(value: Any, group: ProcessGroup) -> list[Any]:
    data = pickle.dumps(value)
    longest = int(_from_all(Tensor([len(data)], ms.int32), group).asnumpy().max())
    rows = _from_all(Tensor(np.frombuffer(data.ljust(longest), np.int8).copy()), group).asnumpy()
    return [pickle.loads(row.tobytes()) for row in rows]


@_collective
def all_gather_object(object_list: list[Any], obj: Any, group: Any = None) -> None:
    """The objects are pickled, as in PyTorch."""
    object_list[:] = _gathered_objects(obj, group)


@_collective
def gather_object(
    obj: Any, object_gather_list: Any = None, dst: int | None = None, group: Any = None, group_dst: int | None = None
) -> None:
    """All members get the objects, and one keeps them."""
    found = _gathered_objects(obj, group)
    if group.rank() == _member(group, dst, group_dst):
        object_gather_list[:] = found


@_collective
def broadcast_object_list(
    object_list: list[Any], src: int | None = None, group: Any = None, device: Any = None, group_src: int | None = None
) -> None:
    """The objects are pickled, as in PyTorch."""
    source = _member(group, src, group_src)
    found = _gathered_objects(object_list if group.rank() == source else None, group)[source]
    if group.rank() != source:
        object_list[:] = found


@_collective
def barrier(group: Any = None, async_op: bool = False, device_ids: Any = None, timeout: Any = None) -> Any:
    """MindSpore's own has no CPU kernel."""
    _reduced(ops.zeros((1,)), ReduceOp.SUM, group).asnumpy()
    return _Finished() if async_op else None
