"""The kind of device, which is settled on import. `ms.jit` drops the branches for the other kinds."""

import mindspore as ms

_ON_CPU = ms.get_current_device()[0] == "CPU"
_ON_ASCEND = ms.get_current_device()[0] == "Ascend"


def _leave_accelerator() -> None:
    """MindSpore runs a forked process on the CPU."""
    global _ON_CPU, _ON_ASCEND
    _ON_CPU, _ON_ASCEND = True, False
