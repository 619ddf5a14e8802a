"""Runs a script on PyTorch and its port on MindSpore, each in a copy of its tree."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from transform.common.errors import MindportError
from transform.common.writing import replacing
from transform.harness.worker import Raised, TimedOut, Worker, WorkerError
from transform.verify.models.comparing import TIMEOUT, TOLERANCE
from transform.verify.models.processes import ModelFailure, SourceLine, advice_for
from transform.verify.runs.probe.script import is_programs
from transform.verify.runs.recordings import check_recording
from transform.verify.runs.scratch import copy_tree, in_copy, parse_command
from transform.verify.runs.verdict import RunVerdict, read_verdict

STEPS = 10
#: Sets have one order on both sides, and nothing is compiled, since compiled code cannot be watched.
_ENVIRONMENT = {"PYTHONHASHSEED": "0", "TORCHDYNAMO_DISABLE": "1", "MS_JIT": "0"}
_LOG_TAIL = 4096


@dataclass(frozen=True)
class RunOptions:
    command: str
    command_converted: str | None = None
    #: The folder in each tree from which the script runs.
    cwd: str = "."
    steps: int = STEPS
    tolerance: float = TOLERANCE
    seed: int = 0
    timeout: float = TIMEOUT
    torch_python: str = sys.executable
    mindspore_python: str = sys.executable
    #: Whether the port goes on after the first difference, for a report.
    goes_on: bool = False


def record_run(original: Path, recording: Path, options: RunOptions) -> dict[str, Any]:
    """Gives the numbers of `steps` and `calls`."""
    with _side("original", original, [original], options) as side:
        try:
            with replacing(recording) as scratch:
                return _record(side, scratch.absolute(), options)
        except OSError as error:
            raise MindportError(f"{recording} cannot be written: {error.strerror}") from error


def replay_run(original: Path | None, converted: Path, recording: Path, options: RunOptions) -> RunVerdict:
    """`original` only serves to show its lines."""
    totals = check_recording(recording)
    _require_work(totals)
    with _side("port", converted, [converted, original or converted], options) as side:
        return _follow(side, original and original.resolve(), recording.absolute(), totals, options, is_local=False)


def verify_run(original: Path, converted: Path, options: RunOptions) -> RunVerdict:
    """Raises MindportError if the comparison could not be made."""
    trees = [original, converted]
    with _side("original", original, trees, options) as first, _side("port", converted, trees, options) as second:
        recording = first.copy.parent / "recording"
        totals = _record(first, recording, options)
        first.worker.close()
        return _follow(second, first.tree, recording, totals, options, is_local=True)


@dataclass
class _Side:
    name: str
    tree: Path
    copy: Path
    worker: Worker
    job: dict[str, Any]

    def failure(self, error: WorkerError) -> ModelFailure:
        lines = [SourceLine(self._in_tree(file), line) for file, line in error.stack if is_programs(file)]
        own = (line for line in lines if Path(line.file).is_relative_to(self.tree))
        place = next(own, lines[0] if lines else None)
        if isinstance(error, TimedOut):
            return ModelFailure(
                self.name, f"took no step and did not end in {self.worker.timeout:g} s (see --timeout)", place
            )
        text = f"stopped: {error}" if isinstance(error, Raised) else str(error)
        if not isinstance(error, Raised) or error.type_name == "SystemExit":
            text += self._last_words()
        return ModelFailure(self.name, text.replace(str(self.copy), str(self.tree)), place)

    def _in_tree(self, file: str) -> str:
        return str(self.tree / Path(file).relative_to(self.copy)) if Path(file).is_relative_to(self.copy) else file

    def _last_words(self) -> str:
        with open(self.job["log"], "ab+") as log:
            log.seek(max(log.tell() - _LOG_TAIL, 0))
            lines = log.read().decode(errors="replace").strip().splitlines()
        return f"\n  its last message: {lines[-1]}" if lines else ""


@contextmanager
def _side(name: Literal["original", "port"], tree: Path, trees: list[Path], options: RunOptions) -> Iterator[_Side]:
    tree, trees = tree.resolve(), [one.resolve() for one in trees]
    is_port = name == "port"
    command = parse_command((is_port and options.command_converted) or options.command, tree, options.cwd)
    python = options.mindspore_python if is_port else options.torch_python
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mindport-run-", ignore_cleanup_errors=True))
        copy = Path(scratch).resolve() / "tree"
        module, advice = f"{__package__}.probe.{name}", advice_for(name, python)
        worker = Worker(module, options.timeout, python=python, environment=_ENVIRONMENT, advice=advice)
        cleanup.enter_context(worker).start()  # both frameworks load at once
        copy_tree(tree, copy, trees)
        job = {
            "named": command,
            "command": [in_copy(word, tree, copy) for word in command],
            "tree": str(tree),
            "trees": list(map(str, trees)),
            "copy": str(copy),
            "cwd": str(copy / (tree / options.cwd).resolve().relative_to(tree)),
            "log": str(copy.parent / "log"),
        }
        yield _Side(name, tree, copy, worker, job)


def _record(side: _Side, recording: Path, options: RunOptions) -> dict[str, Any]:
    job = {**side.job, "recording": str(recording), "steps": options.steps, "seed": options.seed}
    recording.touch()
    try:
        totals: dict[str, Any] = side.worker.call("record", job)
    except WorkerError as error:
        raise side.failure(error) from error
    _require_work(totals)
    return {**totals, "seed": options.seed}


def _require_work(totals: dict[str, Any]) -> None:
    if totals["optimizers"] and not totals["steps"]:
        raise MindportError("the original built an optimiser, but ended without taking a step")
    if not totals["steps"] and not totals["calls"]:
        raise MindportError(
            "the original ended without taking a step or calling a model, so there is nothing to compare"
        )


def _follow(
    side: _Side, original: Path | None, recording: Path, totals: dict[str, Any], options: RunOptions, is_local: bool
) -> RunVerdict:
    job = {**side.job, "recording": str(recording), "totals": totals, "seed": totals["seed"]}
    try:
        found = side.worker.call("follow", {**job, "tolerance": options.tolerance, "goes_on": options.goes_on})
    except WorkerError as error:
        found = side.worker.call("found_so_far") if isinstance(error, Raised) else None
        if not found or not found["first"]:
            raise side.failure(error) from error
        found["notes"].append(f"After that, {side.failure(error)}")
    verdict = read_verdict(found, original, side.tree, is_local)
    if verdict.culprit and verdict.culprit.what == "unknown draws":
        raise ModelFailure(
            "original", f"makes a draw that cannot be replayed: {verdict.culprit.detail}", verdict.culprit.original
        )
    if verdict.same and totals["steps"] and not verdict.steps:
        raise MindportError("the port ended without taking a step")
    return verdict
