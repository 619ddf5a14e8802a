"""What code that was written for TorchScript, or for a choice of kernels, still needs when it runs eagerly."""

from __future__ import annotations

import collections
import enum
import types
import typing
from typing import Any, NoReturn

from mindspore import nn

from ..core.gaps import NotPorted


class ScriptModule(nn.Cell):
    """A plain cell. One that is read from an archive has its weights, attributes and children, and not its code."""

    def construct(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotPorted(
            "the code in a TorchScript archive cannot run on MindSpore: "
            "build the converted model, and load this module's state_dict() into it"
        )


def has_type(obj: Any, target_type: Any) -> bool:
    """`isinstance` that looks inside containers, as for `list[Tensor]`."""
    origin, arguments = typing.get_origin(target_type), typing.get_args(target_type)
    if isinstance(target_type, tuple):
        return any(has_type(obj, one) for one in target_type)
    if origin in (typing.Union, getattr(types, "UnionType", typing.Union)):
        return has_type(obj, arguments)
    if origin is None or not arguments:
        return isinstance(obj, origin or target_type)
    if not isinstance(obj, origin):
        return False
    if origin is dict:
        return all(has_type(key, arguments[0]) and has_type(value, arguments[1]) for key, value in obj.items())
    if origin is tuple:
        return len(obj) == len(arguments) and all(map(has_type, obj, arguments))
    return all(has_type(item, arguments[0]) for item in obj)


class SDPBackend(enum.Enum):
    """The attention kernels that PyTorch chooses among. They all give the same results."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


#: What a program has assigned to settings such as `cudnn.benchmark`, and reads back. They have no effect.
backend_settings: dict[str, Any] = collections.defaultdict(bool)
