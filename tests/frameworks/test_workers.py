"""Two converted workers under msrun end as the originals do under torchrun."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from benchmarks.without_torch import python_without_torch
from tests.helpers.converting import converted
from tests.helpers.isolation import without_torch
from tests.helpers.programs import loaded
from tests.helpers.projects import FIXTURES, ROOT, tree
from transform import convert_tree, load_book


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launch(python, launcher, options, script, folder):
    address = ["--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    return results_of(python, [Path(sys.executable).with_name(launcher), *options.split(), *address, script], folder)


def results_of(python, arguments, folder):
    command = [python, *arguments]
    # msrun starts the first `python` that it finds.
    settings = {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}", "GLOO_SOCKET_IFNAME": "lo"}
    settings |= {"OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    folder.mkdir()
    with (folder / "launcher.log").open("w") as log:
        process = psutil.Popen(command, cwd=folder, env=os.environ | settings, stdout=log, stderr=subprocess.STDOUT)
        try:
            code = process.wait(240)
        except BaseException:
            for started in [*process.children(recursive=True), process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    started.kill()
            raise
    assert code == 0, (folder / "launcher.log").read_text()[-5000:]
    return [json.loads(file.read_text()) for file in sorted(folder.glob("rank?.json"))]


@pytest.mark.parametrize("name", ["train.py", "clipping.py", "mixed_precision.py"])
def test_two_workers_end_with_pytorchs_weights(tmp_path, name):
    report = convert_tree(FIXTURES / "workers", tmp_path / "out")
    assert report.exit_code == 0, report.diagnostics
    script = tmp_path / "out" / name
    assert {path.stem for path in report.taped} == {"clipping", "mixed_precision"}
    options = "--worker_num=2 --local_worker_num=2 --join=True --cluster_time_out=120"
    got = launch(python_without_torch(), "msrun", options, script, tmp_path / "mindspore")
    original = FIXTURES / "workers" / name
    want = launch(Path(sys.executable), "torchrun", "--nproc_per_node=2", original, tmp_path / "torch")
    assert len(want) == 2
    for ours, theirs in zip(got, want, strict=True):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            np.testing.assert_allclose(*(np.array(side[key], float) for side in (ours, theirs)), 1e-4, 1e-5, True, key)


def test_spawned_workers_exchange_what_pytorchs_do(tmp_path):
    assert convert_tree(FIXTURES / "workers", tmp_path / "out").exit_code == 0
    sides = [(python_without_torch(), tmp_path / "out"), (Path(sys.executable), FIXTURES / "workers")]
    got, want = (
        results_of(python, [folder / "spawning.py", str(free_port())], tmp_path / f"{folder.name} run")
        for python, folder in sides
    )
    assert got == want and len(want) == 3


ASKING = """
import json, pathlib
import torch.distributed as dist

try:
    early = dist.get_world_size()
except ValueError:
    early = None
dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
found = [early, dist.is_available(), size, dist.get_rank(dist.new_group([size - 1]))]
pathlib.Path(f"rank{rank}.json").write_text(json.dumps(found))
dist.barrier()
dist.destroy_process_group()
"""


def test_mint_tells_ranks_as_pytorch_does(tmp_path, monkeypatch):
    original, script = tree(tmp_path / "original", {"a.py": ASKING}) / "a.py", tmp_path / "out/a.py"
    assert convert_tree(original.parent, script.parent, book=load_book(target="mint")).exit_code == 0
    assert script.read_text().count("mint.distributed.") == 3
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "benchmarks/ascend/stand_ins"))
    options = "--worker_num=2 --local_worker_num=2 --join=True --cluster_time_out=120"
    got = launch(python_without_torch(), "msrun", options, script, tmp_path / "mindspore")
    assert got == launch(Path(sys.executable), "torchrun", "--nproc_per_node=2", original, tmp_path / "torch")
    assert len(got) == 2
    monkeypatch.setenv("WORLD_SIZE", "1")
    assert results_of(python_without_torch(), [script], tmp_path / "alone") == [[None, True, 1, 0]]


CRASHING = """
import atexit, os, signal, sys
import torch.multiprocessing as mp

def work(rank, when):
    os.environ["MS_ROLE"] = "MS_WORKER"  # as joining a group does
    crash = os.kill, os.getpid(), signal.SIGSEGV
    atexit.register(*crash) if when == "at exit" else crash[0](*crash[1:])

if __name__ == "__main__":
    mp.spawn(work, (sys.argv[1],))
"""


@pytest.mark.parametrize(("when", "status"), [("at exit", 0), ("at work", 1)])
def test_a_crash_only_counts_before_a_spawned_worker_has_finished(tmp_path, when, status):
    (tmp_path / "a.py").write_text(CRASHING)
    convert_tree(tmp_path, in_place=True)
    done = subprocess.run([python_without_torch(), "a.py", when], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "terminated with status -11" in done.stderr) == (status, bool(status))


@without_torch
def test_several_workers_need_msrun():
    result = converted("join, rank = torch.distributed.init_process_group, torch.distributed.get_rank")
    with loaded(result.code, result.support) as module:
        with pytest.raises(RuntimeError, match="msrun"):
            module.join("gloo", rank=0, world_size=2)
        with pytest.raises(ValueError, match="init_process_group"):
            module.rank()
