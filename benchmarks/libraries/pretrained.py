"""transformers with real weights: `python -m benchmarks.libraries.pretrained ORIGINAL PORT WORK [JOB...]`.

ORIGINAL is a Python with PyTorch, transformers and accelerate. PORT is one with what `mindport libraries` makes of
those, and no PyTorch. The models come from Hugging Face. PyTorch's results are kept in WORK.
"""

import json
import sys
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.libraries.sides import FOLDER, PYTHON, converted, run

PROGRAM = Path(__file__).with_name("pretrained_program.py")
JOBS = ("distilgpt2", "smollm2", "sst2", "t5", "vit", "whisper", "pipeline", "trainer")
TOLERANCE = 1e-3


def verdict(want: dict[str, Any], got: dict[str, Any]) -> tuple[bool, str]:
    exact = [key for key in got if key in ("text", "labels")]
    error = max(np.abs(np.subtract(want[key], got[key])).max() for key in got if key not in exact)
    wrong = [f"; {got[key]} for {want[key]}" for key in exact if got[key] != want[key]]
    return error <= TOLERANCE and not wrong, f"largest error {error:.1e}{''.join(wrong)}"


@click.command(help=__doc__)
@click.argument("original", type=PYTHON)
@click.argument("port", type=PYTHON)
@click.argument("work", type=FOLDER)
@click.argument("jobs", nargs=-1, type=click.Choice(JOBS))
def main(original: Path, port: Path, work: Path, jobs: tuple[str, ...]) -> None:
    jobs = jobs or JOBS
    pairs = {job: (work / "original" / f"{job}.json", work / "port" / f"{job}.json") for job in jobs}
    if missing := [job for job in jobs if not pairs[job][0].exists()]:
        run(original, PROGRAM, work / "original", *missing)
    for stale in work.glob("port/*.json"):
        stale.unlink()
    run(port, converted(PROGRAM, work), work / "port", *jobs, is_port=True)
    if (work / "port" / "trainer.json").exists():
        run(original, PROGRAM, work / "port", "read_back")
        pairs["read_back"] = work / "port" / "trainer.json", work / "port" / "read_back.json"
    failures = 0
    for job, files in pairs.items():
        found = [json.loads(file.read_text()) for file in files if file.exists()]
        is_same, detail = verdict(*found) if len(found) == 2 else (False, "it raised")
        failures += not is_same
        click.echo(f"{job:12}{'matches' if is_same else 'FAILS':9}{detail}")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
