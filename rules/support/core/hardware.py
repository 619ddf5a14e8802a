"""The kind of device, which is settled on import. `ms.jit` drops the branches for the other kinds."""

import mindspore as ms

_ON_CPU = ms.get_current_device()[0] == "CPU"
_ON_ASCEND = ms.get_current_device()[0] == "Ascend"
