"""How many converted cases get through the dry run of Ascend's backend, forwards and backwards, with the right shapes.

mindport convert CASES/source -o OUT --target mint
python -m benchmarks.ascend.dry_run python -m benchmarks.yardstick.on_ascend CASES OUT --sample 500
"""

import os
from pathlib import Path

import click

from benchmarks.without_torch import python_without_torch
from benchmarks.yardstick.score import ENVIRONMENT, FOLDER, MAX_SECONDS, ROOT, Score, commonest_causes
from benchmarks.yardstick.slicing import digest
from transform.harness.worker import Worker


@click.command(help=__doc__)
@click.argument("cases", type=FOLDER)
@click.argument("converted", type=FOLDER)
@click.option("--sample", type=click.IntRange(1), help="Only this many cases, always the same ones.")
@click.option("--jobs", type=click.IntRange(1), default=os.cpu_count())
def main(cases: Path, converted: Path, sample: int | None, jobs: int) -> None:
    answers = sorted(cases.glob("expected/*.pickle"), key=lambda path: digest(path.name))[:sample]
    python, stages = python_without_torch(), f"{__package__}.dry_stages"
    with Worker(stages, MAX_SECONDS, python=python, path=[ROOT], environment=ENVIRONMENT) as worker:
        problems = worker.call("check_all", converted, answers, jobs)
    scores = {name: Score(3, problem, marked=False) for name, problem in problems.items()}
    passed = sum(problem is None for problem in problems.values())
    click.echo("\n".join([*commonest_causes(scores), f"{passed} of {len(problems)} get through"]))


if __name__ == "__main__":
    main()
