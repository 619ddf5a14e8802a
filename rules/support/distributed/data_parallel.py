"""DistributedDataParallel and SyncBatchNorm."""

from __future__ import annotations

import collections
import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops

from ..core.twins import _start
from ..nn.cells import all_buffers, all_parameters
from ..nn.layer_bases import _per_channel
from ..nn.normalization import _scale_channels, _track, _update
from ..nn.normalization_layers import _BatchNorm
from ..training.autograd import Function, _GradMode, is_grad_enabled
from ..training.tape import _Tape, grad_of, set_grad
from .collectives import ReduceOp, _from_one, _receive, _reduced
from .groups import _Group


@_GradMode(False)
def _in_buckets(exchange: Callable[[Tensor], Tensor], tensors: list[Tensor], limit: float) -> list[Tensor]:
    """What `exchange` makes of each tensor. Those of one dtype go together, about `limit` bytes at a time."""
    buckets, filled = collections.defaultdict(list), collections.Counter[Any]()
    for place, tensor in enumerate(tensors):
        if tensor.size:
            buckets[tensor.dtype, filled[tensor.dtype] // limit].append(place)
            filled[tensor.dtype] += tensor.nbytes
    results = list(tensors)
    for places in buckets.values():
        joined, start = exchange(ops.cat([tensors[place].reshape(-1) for place in places])), 0
        for place in places:
            results[place] = joined[start : start + tensors[place].size].reshape(tensors[place].shape)
            start += tensors[place].size
    return results


class DistributedDataParallel(nn.Cell):
    """Starts every worker from the first one's weights, and averages the gradients after the backward pass."""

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
        megabytes = next(iter(tuning), more_tuning.get("bucket_cap_mb")) or 25
        self.process_group, self.bucket_bytes_cap = _Group.check(process_group), megabytes * 2**20
        with_buffers = broadcast_buffers is None or broadcast_buffers
        self.module, self.device_ids, self.dim = module, None, dim
        self.broadcast_buffers = with_buffers if forward_sync_buffers is None else forward_sync_buffers
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        self._awaits_gradients = False
        if init_sync:
            self._share([*all_parameters(module), *(all_buffers(module) if with_buffers else ())])
        wrapper = weakref.ref(self)

        def average(reached: Callable[[Tensor], bool]) -> None:
            if (alive := wrapper()) is not None:
                alive._average(reached)

        _Tape.after_backward += (average,)

    def construct(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.broadcast_buffers and self.require_forward_param_sync:
            self._share(list(all_buffers(self.module)))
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

    def _share(self, tensors: list[Tensor]) -> None:
        group = self.process_group
        if group.size() > 1:
            _receive(tensors, _in_buckets(lambda part: _from_one(part, 0, group), tensors, self.bucket_bytes_cap))

    def _average(self, reached: Callable[[Tensor], bool]) -> None:
        group, weights = self.process_group, self.module.trainable_params() if self._awaits_gradients else []
        if not any(map(reached, weights)):
            return
        self._awaits_gradients = False
        if group.size() == 1:
            return
        # A weight that only some workers used counts as zero on the others.
        own = [grad_of(weight) for weight in weights]
        parts = [ops.zeros(weight.shape, weight.dtype) if one is None else one for weight, one in zip(weights, own)]
        parts.append(Tensor([one is not None for one in own], ms.float32))
        *means, used = _in_buckets(lambda part: _reduced(part, ReduceOp.AVG, group), parts, self.bucket_bytes_cap)
        shares = used.asnumpy() if any(one is None for one in own) else [1] * len(own)
        with _GradMode(False):
            for weight, share, mean in zip(weights, shares, means):
                if share:
                    set_grad(weight, mean * 1)


class _SumOverWorkers(Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, group: Any) -> Tensor:
        ctx.group = group
        return _reduced(input, ReduceOp.SUM, group)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return _reduced(gradient, ReduceOp.SUM, ctx.group), None


class SyncBatchNorm(_BatchNorm):
    """Batch norm over the batches of all workers. MindSpore's own only runs on Ascend, and has other names."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self.process_group = process_group

    def construct(self, input: Tensor) -> Tensor:
        if self.training and _Group.joined and _Group.check(self.process_group).size() > 1:
            return self._over_workers(input, _Group.check(self.process_group))
        return super().construct(input)

    def _over_workers(self, input: Tensor, group: Any) -> Tensor:
        wide, axes = input.astype(ms.float32), (0, *range(2, input.ndim))
        count = _reduced(Tensor([input.size / input.shape[1]], ms.float32), ReduceOp.SUM, group)
        mean = _SumOverWorkers.apply(wide.sum(axes), group) / count
        centered = wide - _per_channel(mean, input.ndim)
        variance = _SumOverWorkers.apply(ops.square(centered).sum(axes), group) / count
        if self.track_running_stats:
            _update(self.num_batches_tracked, self.num_batches_tracked + 1)
            momentum = 1 / int(self.num_batches_tracked) if self.momentum is None else self.momentum
            _track(self.running_mean, mean, momentum)
            _track(self.running_var, variance * count / (count - 1), momentum)
        output = centered / ops.sqrt(_per_channel(variance, input.ndim) + self.eps)
        return _scale_channels(output.astype(input.dtype), self.weight, self.bias)

    @classmethod
    def convert_sync_batchnorm(cls, module: nn.Cell, process_group: Any = None) -> nn.Cell:
        """Make every batch norm in `module` a SyncBatchNorm, keeping its weights."""
        for _, cell in module.cells_and_names():
            if isinstance(cell, _BatchNorm):
                cell.__class__ = cls
                cell.process_group = process_group
        return module
