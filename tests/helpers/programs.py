"""Run a small program as it is on PyTorch, and converted on MindSpore."""

import contextlib
import os
import subprocess
import sys
import textwrap
import types

import numpy as np

from tests.helpers.converting import IMPORTS, converted

X = np.array([[-1.5, 0.5, 2.0, -0.25], [1.0, -2.0, 0.75, 3.0], [0.1, -0.6, -1.2, 0.9]], np.float32)


@contextlib.contextmanager
def loaded(result):
    """The converted module's names."""
    support = types.ModuleType("ms_support")
    exec(result.support, vars(support))
    outer, sys.modules["ms_support"] = sys.modules.get("ms_support"), support
    try:
        names = {"__name__": "converted"}
        exec(result.code, names)
        yield names
    finally:
        sys.modules.pop("ms_support")
        if outer:
            sys.modules["ms_support"] = outer


def assert_same(source, imports=IMPORTS, gradient=False):
    """The program's `main(x)` gives the same in both frameworks, with no mark. Gives the converted code."""
    import mindspore as ms
    import torch

    original = {"__name__": "original"}
    exec(imports + textwrap.dedent(source), original)
    result = converted(source, imports)
    assert not result.diagnostics
    with loaded(result) as names:
        _compare(names["main"](ms.Tensor(X.copy())), original["main"](torch.tensor(X)))
        if gradient:
            root = torch.tensor(X, requires_grad=True)
            total = (original["main"](root * 1) * torch.tensor(X + 3)).sum()
            total.backward()
            got = ms.value_and_grad(lambda x: (names["main"](x * 1) * ms.Tensor(X + 3)).sum())(ms.Tensor(X.copy()))
            _compare(got, (total, root.grad))
    return result.code


def _compare(got, want):
    if hasattr(want, "detach"):
        got, want = got.asnumpy(), want.detach().numpy()
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if isinstance(want, np.ndarray):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)
    elif isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            _compare(*pair)
    else:
        assert got == want


def run_script(*arguments, cwd, without_torch=False):
    """What a Python program prints."""
    block = "import sys; sys.modules['torch'] = None; " if without_torch else "import sys; "
    if without_torch:  # as in conftest.py
        block += "import mindspore; mindspore.runtime.dispatch_threads_num(1); "
    script, *rest = map(str, arguments)
    start = f"{block}import runpy, os; sys.argv = {[script, *rest]!r}; sys.path[0] = os.path.dirname(sys.argv[0]); "
    command = [sys.executable, "-B", "-c", start + "runpy.run_path(sys.argv[0], run_name='__main__')"]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, env=os.environ | {"GLOG_v": "3"})
    assert done.returncode == 0, done.stderr
    return done.stdout
