"""Run converted cases under `ms.jit`, against what PyTorch computed, and see which failures `check --graph` foretells.

CASES and CONVERTED are as for `score`. This runs the cases' code, so cut it off from the network.
"""

import collections
import os
import re
from pathlib import Path

import click

from benchmarks.without_torch import python_without_torch
from benchmarks.yardstick.score import ENVIRONMENT, FOLDER, MAX_SECONDS, ROOT
from benchmarks.yardstick.slicing import digest
from transform import convert_tree
from transform.harness.worker import Worker


def is_foretold(source: Path) -> bool:
    return any(problem.code == "MP216" or problem.is_gap for problem in convert_tree(source, graph=True).diagnostics)


@click.command(help=__doc__)
@click.argument("cases", type=FOLDER)
@click.argument("converted", type=FOLDER)
@click.option("--sample", type=click.IntRange(1), help="Only this many cases, always the same ones.")
@click.option("--only", multiple=True, metavar="TEXT", help="Only the cases with TEXT in their name.")
@click.option("--jobs", type=click.IntRange(1), default=os.cpu_count())
def main(cases: Path, converted: Path, sample: int | None, only: tuple[str, ...], jobs: int) -> None:
    answers = sorted(cases.glob("expected/*.pickle"), key=lambda path: digest(path.name))[:sample]
    answers = [path for path in answers if any(text in path.stem for text in only or [""])]
    python = python_without_torch()
    with Worker(f"{__package__}.stages", MAX_SECONDS, python=python, path=[ROOT], environment=ENVIRONMENT) as worker:
        problems = worker.call("compile_all", converted, answers, jobs)
    counts: collections.Counter[str] = collections.Counter()
    for name, problem in sorted(problems.items(), key=lambda entry: re.sub(r"\d+", "", entry[1] or "")):
        foretold = is_foretold(cases / "source" / f"{name}.py")
        if problem is None:
            counts.update(["match", *["false alarms"] * foretold])
        else:
            counts.update(["differ" if problem.startswith("Differs") else "fail", *["foretold"] * foretold])
            click.echo(f"{'foretold' if foretold else 'unseen':9}{name}: {problem}")
    click.echo(f"cases {len(problems)}: " + ", ".join(f"{count} {end}" for end, count in counts.most_common()))


if __name__ == "__main__":
    main()
