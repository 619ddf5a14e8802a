"""Run converted cases on MindSpore, where PyTorch is absent, against what PyTorch computed.

CASES is the folder that `collect` wrote, and CONVERTED the conversion of CASES/source. This runs the cases' code, so
cut it off from the network.
"""

import ast
import collections
import json
import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path

import click

from benchmarks.without_torch import python_without_torch
from benchmarks.yardstick.criteria import STAGES
from benchmarks.yardstick.slicing import digest
from transform.common.diagnostics import MARK
from transform.common.writing import write_atomically
from transform.harness.worker import ONE_THREAD, Worker

ROOT = Path(__file__).parents[2]
# With AVX-512, MindSpore's convolutions fall to oneDNN's reference kernel, which is 100 times slower.
ENVIRONMENT = {**ONE_THREAD, "ONEDNN_MAX_CPU_ISA": "AVX2"}
MAX_SECONDS = 24 * 3600
MAX_CAUSES = 25
FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


@dataclass(frozen=True)
class Score:
    #: How many of the stages the case passed, and what stopped it.
    passed: int
    problem: str | None
    marked: bool


def imported(tree: ast.AST) -> dict[str, str]:
    """Each imported name, and the top-level package that it comes from."""
    return {
        alias.asname or alias.name.partition(".")[0]: (getattr(node, "module", None) or alias.name).partition(".")[0]
        for node in ast.walk(tree)
        if isinstance(node, (ast.Import, ast.ImportFrom))
        for alias in node.names
    }


def defined(tree: ast.Module) -> set[str]:
    return {node.name for node in tree.body if isinstance(node, (ast.ClassDef, ast.FunctionDef))}


def native_share(names: list[str], source: Path, converted: Path) -> float:
    """Of the uses of MindSpore and of whatever else the conversion brought in, the share that is MindSpore."""
    native = support = 0
    for name in names:
        try:
            before, after = (ast.parse((folder / f"{name}.py").read_bytes()) for folder in (source, converted))
        except (SyntaxError, FileNotFoundError):
            continue
        origin = imported(after)
        known = {"mindspore", *imported(before).values()}
        added = {name for name, package in origin.items() if package not in known}
        added |= defined(after) - defined(before)
        for use in (node.id for node in ast.walk(after) if isinstance(node, ast.Name)):
            is_mindspore = origin.get(use) == "mindspore"
            if use in added or (is_mindspore and "*" in added):  # a star import may hide any name
                support += 1
            elif is_mindspore:
                native += 1
    return native / max(1, native + support)


def score(answers: list[Path], converted: Path, jobs: int) -> dict[str, Score]:
    python = python_without_torch()
    with Worker(f"{__package__}.stages", MAX_SECONDS, python=python, path=[ROOT], environment=ENVIRONMENT) as worker:
        results = worker.call("check_all", converted, answers, jobs)
    scores = {}
    for name, (passed, problem) in results.items():
        file = converted / f"{name}.py"
        scores[name] = Score(passed, problem, file.exists() and MARK.encode() in file.read_bytes())
    return scores


def commonest_causes(scores: dict[str, Score]) -> list[str]:
    causes = collections.defaultdict(list)
    for name, one in scores.items():
        if one.problem:
            without_numbers = re.sub(r"\b\d+", "N", one.problem)[:110]
            causes[f"not '{STAGES[one.passed]}': {without_numbers}"].append(name)
    ranked = sorted(causes.items(), key=lambda cause: -len(cause[1]))
    return [f"{len(names):5}  {cause}  (e.g. {names[0]})" for cause, names in ranked[:MAX_CAUSES]]


def shares(scores: list[Score]) -> dict[str, float]:
    unmarked = [one.problem for one in scores if one.problem and not one.marked]
    counts = {stage: sum(one.passed > place for one in scores) for place, stage in enumerate(STAGES)}
    counts["silent"] = sum(problem.startswith("Differs") for problem in unmarked)
    counts["unmarked"] = len(unmarked)
    counts["marked"] = sum(one.marked for one in scores)
    return {name: count / len(scores) for name, count in counts.items()}


@click.command(help=__doc__)
@click.argument("cases", type=FOLDER)
@click.argument("converted", type=FOLDER)
@click.option("--sample", type=click.IntRange(1), help="Only this many cases, always the same ones.")
@click.option("--only", default="", metavar="TEXT", help="Only the cases with TEXT in their name.")
@click.option("--json", "report", type=click.Path(dir_okay=False, path_type=Path), help="Write all results here.")
@click.option("--jobs", type=click.IntRange(1), default=os.cpu_count())
def main(cases: Path, converted: Path, sample: int | None, only: str, report: Path | None, jobs: int) -> None:
    answers = [path for path in cases.glob("expected/*.pickle") if only in path.stem]
    if not answers:
        raise click.UsageError(f"{cases} holds no such cases")
    answers.sort(key=lambda path: digest(path.name))
    scores = score(answers[:sample], converted, jobs)
    if report:
        write_atomically(report, json.dumps({name: asdict(one) for name, one in scores.items()}, indent=1).encode())
    figures = shares(list(scores.values()))
    figures["native"] = native_share(list(scores), cases / "source", converted)
    summary = " ".join(f"{name} {share:.1%}" for name, share in figures.items())
    click.echo("\n".join([*commonest_causes(scores), f"cases {len(scores)} {summary}"]))


if __name__ == "__main__":
    main()
