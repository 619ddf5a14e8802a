"""Run programs in forked children of one interpreter, which has its framework loaded. It may lack mindport."""

import contextlib
import io
import json
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.yardstick.forking import run_each

_SECONDS = 120


def _printed(folder: str) -> Iterator[dict[str, str]]:
    sys.path.insert(0, folder)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path(f"{folder}/main.py", run_name="__main__")
    Path(folder, "printed.txt").write_text(output.getvalue())
    yield {}


def _load(framework: str) -> None:
    if framework == "torch":
        import torch

        torch.set_num_threads(1)
        torch.optim.SGD([torch.nn.Parameter(torch.ones(1))])  # the first optimiser imports much more
    else:
        import mindspore

        mindspore.runtime.dispatch_threads_num(1)
        mindspore.device_context.cpu.op_tuning.threads_num(1)


if __name__ == "__main__":
    # Each line of the input is a list of folders. The answer has the error of each that has failed.
    _load(sys.argv[1])
    for line in sys.stdin:
        results = run_each(_printed, json.loads(line), int(sys.argv[2]), _SECONDS)
        print(json.dumps({folder: found[-1] for folder, found in results if found[-1]}), flush=True)
