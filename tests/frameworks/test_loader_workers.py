"""A DataLoader's workers are real processes."""

import os
import time

import psutil
import pytest

from tests.helpers.converting import converted
from tests.helpers.isolation import without_torch
from tests.helpers.programs import loaded


@pytest.fixture(scope="module")
def port():
    result = converted("DataLoader, ones = torch.utils.data.DataLoader, torch.ones")
    return result.code, result.support


def left_over(before):
    return set(psutil.Process().children()) - before


@without_torch
def test_workers_compute_in_their_own_processes_after_the_program_has(port):
    with loaded(*port) as module:
        assert float((module.ones(3) * 2).sum()) == 6
        loader = module.DataLoader(range(4), num_workers=2, collate_fn=lambda n: (os.getpid(), module.ones(2) * n[0]))
        pids, tensors = zip(*loader, strict=True)
        assert len({*pids, os.getpid()}) == 3 and [one.tolist() for one in tensors] == [[n, n] for n in range(4)]


@without_torch
@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("os._exit(7)", RuntimeError, "worker 1 died with status 7"),
        ("time.sleep(600)", RuntimeError, "worker 1 timed out"),
        ("{}[5]", KeyError, "Caught KeyError in DataLoader worker 1"),
    ],
)
def test_a_failing_worker_is_named_and_none_is_left(port, fault, error, message):
    def collate(items):
        return eval(fault, {"os": os, "time": time}) if items == [3] else items

    before = set(psutil.Process().children())
    with loaded(*port) as module:
        batches = iter(module.DataLoader(range(8), num_workers=2, timeout=5, collate_fn=collate))
        assert next(batches) == [0]
        with pytest.raises(error, match=message):
            list(batches)
        del batches
        assert not left_over(before)


@without_torch
def test_a_loop_that_is_broken_off_leaves_no_worker(port):
    before = set(psutil.Process().children())
    with loaded(*port) as module:
        for _ in module.DataLoader(range(100), num_workers=2):
            assert len(left_over(before)) == 2
            break
        assert not left_over(before)
