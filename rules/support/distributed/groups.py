"""The process groups of torch.distributed, on MindSpore's communication."""

from __future__ import annotations

import atexit
import os
import subprocess
import sys
from typing import Any
from urllib.parse import urlparse

from mindspore import communication

from ..core.hardware import _ON_CPU


def _adopt_msrun() -> bool:
    """Set the variables that torchrun would, since programs read them before they join the group."""
    role = os.environ.get("MS_ROLE")
    if role == "MS_SCHED":  # msrun runs the program once more as its scheduler, which must not act as a worker
        communication.init()
        raise SystemExit
    names = {
        "RANK": "RANK_ID",
        "LOCAL_RANK": "DEVICE_ID",
        "WORLD_SIZE": "MS_WORKER_NUM",
        "MASTER_ADDR": "MS_SCHED_HOST",
        "MASTER_PORT": "MS_SCHED_PORT",
    }
    # With --sim_level, msrun starts no scheduler and gives out no roles.
    is_worker = role == "MS_WORKER" or {"MS_SIMULATION_LEVEL", "MS_WORKER_NUM"} <= os.environ.keys()
    if is_worker:
        os.environ.update({name: os.environ[own] for name, own in names.items() if own in os.environ})
    return is_worker


_UNDER_MSRUN = _adopt_msrun()


class _Group:
    """This process's place among all workers."""

    rank, size, joined, connected = 0, 1, False, False

    @classmethod
    def check(cls, group: Any = None) -> ProcessGroup:
        if not cls.joined:
            raise ValueError("there is no process group yet: call init_process_group first")
        return group or ProcessGroup(range(cls.size))


class ProcessGroup:
    """MindSpore knows a group by a name."""

    WORLD = None

    def __init__(self, ranks: Any) -> None:
        self.ranks = sorted(map(int, ranks))
        if not self.ranks or self.ranks[0] < 0 or self.ranks[-1] >= _Group.size:
            raise ValueError(f"a group needs ranks from 0 to {_Group.size - 1}, not {self.ranks}")

    def rank(self) -> int:
        return self.ranks.index(_Group.rank) if _Group.rank in self.ranks else -1

    def size(self) -> int:
        return len(self.ranks) if _Group.rank in self.ranks else -1

    @property
    def name(self) -> str:
        if len(self.ranks) == _Group.size:
            return communication.GlobalComm.WORLD_COMM_GROUP
        name = f"ranks_{sum(1 << rank for rank in self.ranks):x}"
        if name not in _MADE_GROUPS:
            communication.create_group(name, self.ranks)
            _MADE_GROUPS.add(name)
        return name


_MADE_GROUPS: set[str] = set()


def _end_if_failed(scheduler: Any) -> None:
    """Otherwise it ends once all workers have."""
    if hasattr(sys, "last_value"):
        scheduler.kill()


def _act_as_msrun(init_method: str | None, rank: int, size: int) -> None:
    """For workers that the program has started itself. The first one starts MindSpore's scheduler."""
    address = urlparse(init_method or "")
    host, port = address.hostname or os.environ.get("MASTER_ADDR"), address.port or os.environ.get("MASTER_PORT")
    if not (host and port and 0 <= rank < size):
        raise RuntimeError(
            "give a rank and a tcp:// address or MASTER_ADDR and MASTER_PORT, "
            "or start the workers with: msrun --worker_num N --local_worker_num N --join True PROGRAM"
        )
    host = "127.0.0.1" if host == "localhost" else host
    os.environ.update(MS_WORKER_NUM=str(size), MS_SCHED_HOST=host, MS_SCHED_PORT=str(port))
    if rank == 0:
        command = [sys.executable, "-c", "from mindspore import communication; communication.init()"]
        scheduler = subprocess.Popen(command, env={**os.environ, "MS_ROLE": "MS_SCHED"}, stdin=subprocess.DEVNULL)
        atexit.register(_end_if_failed, scheduler)
    os.environ.update(MS_ROLE="MS_WORKER", MS_NODE_ID=str(rank))


def init_process_group(
    backend: Any = None,
    init_method: str | None = None,
    timeout: Any = None,
    world_size: int = -1,
    rank: int = -1,
    store: Any = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: Any = None,
    _ranks: Any = None,
) -> None:
    """MindSpore picks the backend for the device. Under msrun, its options replace the address."""
    if _Group.joined:
        raise ValueError("the process group is initialized already")
    size = int(os.environ.get("WORLD_SIZE", 0) if world_size == -1 else world_size)
    if (_UNDER_MSRUN or size != 1) and not _Group.connected:
        if not _UNDER_MSRUN:
            _act_as_msrun(init_method, int(os.environ.get("RANK", -1) if rank == -1 else rank), size)
        communication.init()
        _Group.rank, _Group.size, _Group.connected = communication.get_rank(), communication.get_group_size(), True
        os.environ["RANK"] = str(_Group.rank)
    if size != _Group.size or rank not in (-1, _Group.rank):
        raise ValueError(f"MindSpore made this worker {_Group.rank} of {_Group.size}, not {rank} of {size}")
    _Group.joined = True


def destroy_process_group(group: Any = None) -> None:
    """MindSpore cannot connect twice, so the connection itself lasts until the process ends."""
    _Group.check(group)
    _Group.joined = group is not None


def new_group(ranks: Any = None, *options: Any, **more_options: Any) -> ProcessGroup:
    """Its members connect at its first collective."""
    return ProcessGroup(_Group.check().ranks if ranks is None else ranks)


def workers_available() -> bool:
    """MindSpore always has its communication."""
    return True


def workers_initialized() -> bool:
    """Whether `init_process_group` has been called."""
    return _Group.joined


def get_rank(group: Any = None) -> int:
    """It is -1 outside the group."""
    return _Group.check(group).rank()


def get_world_size(group: Any = None) -> int:
    """It is -1 outside the group."""
    return _Group.check(group).size()


def get_group_ranks(group: Any = None) -> list[int]:
    """Among all workers."""
    return list(_Group.check(group).ranks)


def get_backend(group: Any = None) -> str:
    """The name of PyTorch's that programs would test for."""
    return "gloo" if _ON_CPU else "nccl"
