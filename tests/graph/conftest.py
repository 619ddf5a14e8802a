from transform.harness.frameworks.for_mindspore import use_one_thread

use_one_thread()
