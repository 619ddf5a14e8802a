"""Stands in for the workers of `verify --run`. Each run is a fork of a process that has loaded its framework."""

import atexit
import functools
import importlib
import os
import pickle

from benchmarks.without_torch import python_without_torch
from tests.helpers.projects import ROOT
from transform.harness import serving
from transform.harness.worker import ONE_THREAD, Raised, Worker


class ForkingWorker:
    def __init__(self, module, timeout, *, environment, **_):
        self.module, self.timeout = module, timeout
        self.parent = _parent(module, tuple(environment.items()))

    def call(self, function, *arguments):
        if function == "found_so_far":
            return self.found
        failure, self.found = self.parent.call("call_in_fork", self.module, function, arguments)
        if failure:
            raise Raised(*failure)
        return self.found

    def __enter__(self):
        return self

    def close(self, *_):
        pass

    start = __exit__ = close


@functools.cache
def _parent(module, environment):
    python = python_without_torch() if module.endswith("port") else None
    worker = Worker(__name__, 120, python=python, path=[ROOT], environment={**dict(environment), **ONE_THREAD})
    atexit.register(worker.close)
    return worker


def call_in_fork(module, function, arguments):
    """No operator may have run in this process, or MindSpore hangs in the fork."""
    probe = importlib.import_module(module)
    if module.endswith("original"):
        importlib.import_module("torch._dynamo")  # which each optimiser would load
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        with open(reading, "rb") as answer:
            data = answer.read()
        os.waitpid(child, 0)
        return pickle.loads(data)

    def answer_now(result, failure=None):
        with open(writing, "wb") as answer:
            pickle.dump((failure, result), answer)
        os._exit(0)

    serving.answer_now, serving.report_progress = answer_now, lambda: None
    try:
        answer_now(getattr(probe, function)(*arguments))
    except BaseException as error:
        found = probe.found_so_far() if module.endswith("port") else None
        answer_now(found, (type(error).__name__, str(error), serving._stack(error)))
