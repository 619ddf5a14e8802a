"""One job for each of the other libraries: `python -m benchmarks.libraries.jobs ORIGINAL PORT WORK [JOB...]`.

ORIGINAL is a Python with PyTorch and the libraries. PORT is one with what `mindport libraries` makes of them, and no
PyTorch. The `vision` job needs a torchvision whose compiled operators load. PyTorch's results are kept in WORK.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import CalledProcessError

import click
import numpy as np

from benchmarks.libraries.sides import FOLDER, PYTHON, run
from transform import Report, convert_tree, load_book
from transform.libraries.building import WheelBuilder
from transform.project.installed import Environment

PROGRAMS = Path(__file__).with_name("job_programs")
#: The library that each program is about.
JOBS = {
    "accumulation": "accelerate",
    "diffusion": "diffusers",
    "embeddings": "sentence-transformers",
    "fit": "lightning",
    "lora": "peft",
    "metrics": "torchmetrics",
    "vision": "torchvision",
}
#: As a share of the largest value of a result.
TOLERANCE = 1e-3


def error(want: list[float], got: list[float]) -> float:
    if np.shape(want) != np.shape(got):
        return np.inf
    return float(np.abs(np.subtract(want, got)).max() / max(np.abs(want).max(), 1e-6))


@click.command(help=__doc__)
@click.argument("original", type=PYTHON)
@click.argument("port", type=PYTHON)
@click.argument("work", type=FOLDER)
@click.argument("jobs", nargs=-1, type=click.Choice(list(JOBS)))
def main(original: Path, port: Path, work: Path, jobs: tuple[str, ...]) -> None:
    book = load_book()
    builder = WheelBuilder(Environment.of(str(original), book.policies), book, work, Report())
    builder.choose(JOBS.values())
    report = convert_tree(PROGRAMS, work / "programs", force=True, libraries=builder.chosen)
    failures = 0
    for diagnostic in report.diagnostics:
        click.echo(diagnostic)
    for job in jobs or JOBS:
        wanted, found = work / f"{job}.original.json", work / f"{job}.port.json"
        if not wanted.exists():
            run(original, PROGRAMS / f"{job}.py", wanted)
        found.unlink(missing_ok=True)
        with suppress(CalledProcessError):
            run(port, work / "programs" / f"{job}.py", found, is_port=True)
        got = json.loads(found.read_text()) if found.exists() else {}
        for name, want in json.loads(wanted.read_text()).items():
            off = error(want, got.get(name, []))
            is_same = off <= TOLERANCE
            failures += not is_same
            click.echo(f"{JOBS[job]:23}{name:34}{'matches' if is_same else 'FAILS':9}{off:.1e}")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
