"""Two settings without which MindSpore is many times slower on a CPU."""

import os

import mindspore as ms


def _set_up_device() -> bool:
    if os.environ.get("MS_SUPPORT_CPU_DEFAULTS") == "0" or ms.get_current_device()[0] != "CPU":
        return False
    os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")  # with AVX-512, convolutions fall to a reference kernel
    ms.runtime.launch_blocking()  # the threads that hand operators on spin, and starve those that compute
    return True


#: MindSpore's own defaults are many times slower on a CPU.
device_setup = _set_up_device()
