"""Run a function, or a whole test, in an interpreter that has no PyTorch."""

import atexit
import functools
import importlib.util
import traceback

import pytest

from benchmarks.without_torch import python_without_torch
from tests.helpers.projects import ROOT
from transform.harness.frameworks import adapter_for
from transform.harness.worker import ONE_THREAD, Worker

HAS_TORCH = importlib.util.find_spec("torch") is not None


def without_torch(function):
    """Decorates a top-level function of a module that does not import torch. Arguments and results must pickle."""
    if not HAS_TORCH:
        return function

    @functools.wraps(function)
    def call_in_worker(*args, **kwargs):
        failure, result = _worker().call("call", function.__module__, function.__name__, args, kwargs)
        if failure:
            pytest.fail(f"Without PyTorch:\n{failure}", pytrace=False)
        return result

    return call_in_worker


@functools.cache
def _worker():
    """One for the whole run, since MindSpore takes seconds to load."""
    worker = Worker(__name__, 300, python=python_without_torch(), path=[ROOT], environment=ONE_THREAD)
    atexit.register(worker.close)
    return worker


def call(module, name, args, kwargs):
    """The worker's side. Gives the traceback, or else the result."""
    from transform.harness.frameworks.for_mindspore import use_one_thread

    use_one_thread()
    adapter_for("mindspore").reset()
    try:
        return None, getattr(importlib.import_module(module), name)(*args, **kwargs)
    except BaseException:
        return traceback.format_exc(), None
