import os

os.environ.setdefault("GLOG_v", "3")

import mindspore as ms

# MindSpore's threads spin while they wait, which starves the tests that run beside them.
ms.runtime.dispatch_threads_num(1)
ms.device_context.cpu.op_tuning.threads_num(1)
