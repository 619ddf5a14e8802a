"""Python runs this before a converted script. MindSpore's threads spin while they wait, and ignore OMP_NUM_THREADS."""

import mindspore

mindspore.runtime.dispatch_threads_num(1)
mindspore.device_context.cpu.op_tuning.threads_num(1)
