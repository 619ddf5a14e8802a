"""The helpers that differ where the layers are mint's."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import mindspore as ms
from mindspore import Tensor, mint, nn

from ...support.core._mindspore_private import _buffer_table
from ...support.nn.cells import named_modules
from ...support.nn.embeddings import _reset_table
from ...support.nn.initializers import init_constant_
from ...support.nn.linear_layers import _reset_weight_and_bias
from ...support.nn.native_layers import _is_native


def _set_up_device() -> bool:
    if ms.get_current_device()[0] == "CPU" and not hasattr(mint, "has_stand_ins"):
        raise RuntimeError(
            "this code was converted with `--target mint`, whose operators only run on Ascend, and this process runs "
            "on the CPU. For the CPU, convert the original with `--target portable`"
        )
    return True


def reset_parameters(self: nn.Cell) -> None:
    """Draw a layer's weights anew. Of mint's layers, only the batch norms have a method for it."""
    if hasattr(self, "reset_parameters") or not _is_native(self, nn.Cell):
        self.reset_parameters()
    elif isinstance(self, mint.nn.Embedding):
        _reset_table(self)
    elif isinstance(self, mint.nn.PReLU):
        init_constant_(self.weight, 0.25)
    elif isinstance(self, (mint.nn.LayerNorm, mint.nn.GroupNorm)):
        for weight, value in ((self.weight, 1), (self.bias, 0)):
            if weight is not None:
                init_constant_(weight, value)
    else:
        _reset_weight_and_bias(self)


def _is_statistic(cell: nn.Cell, name: str) -> bool:
    is_norm = isinstance(cell, (mint.nn.BatchNorm1d, mint.nn.BatchNorm2d, mint.nn.BatchNorm3d))
    return is_norm and name in ("running_mean", "running_var", "num_batches_tracked")


def named_buffers(
    self: nn.Cell, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
) -> Iterator[tuple[str, Tensor]]:
    """With the statistics of mint's batch norms, which MindSpore counts as parameters."""
    seen: set[Any] = set()
    for path, cell in named_modules(self, None, prefix, remove_duplicate) if recurse else [(prefix, self)]:
        statistics = {name: one for name, one in cell.parameters_and_names(expand=False) if _is_statistic(cell, name)}
        for name, buffer in {**_buffer_table(cell), **statistics}.items():
            if buffer is not None and not (remove_duplicate and id(buffer) in seen):
                seen.add(id(buffer))
                yield f"{path}.{name}" if path else name, buffer
