"""How many of the rules' examples pass compiled, and on Ascend's backend with no card."""

import os
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import click

from benchmarks.ascend import dry_run
from benchmarks.without_torch import python_without_torch
from transform import load_book
from transform.rulebook.book import RuleBook
from transform.rulebook.rules import Rule
from transform.verify.rules.examples import Prover, Result, missing_kernels, missing_libraries

HERE = Path(__file__).parent
#: By the number of ParityBench's projects that use them.
MOST_USED = (HERE / "most_used.txt").read_text().split()
#: For each limit of the dry run, the APIs that have an example which meets it.
ARTEFACTS: dict[str, list[str]] = tomllib.loads((HERE / "artefacts.toml").read_text())


def most_used_rules(book: RuleBook) -> list[Rule]:
    found = (book.rules.get(book.canonical(name)) for name in MOST_USED)
    return list(dict.fromkeys(rule for rule in found if rule))


def results(prover: Prover, rules: Iterable[Rule]) -> Iterator[Result]:
    for rule in rules:
        if not (missing_libraries(rule) or missing_kernels(rule, prover.book)):
            for text in rule.examples:
                yield from islice(prover.prove(rule, [text]), 1)  # as written, and in no other spelling


def end_under_jit(result: Result) -> str:
    """A rule's own word that it does not compile is no excuse here."""
    if not result.failed:
        return "pass"
    return "differ" if result.outcome.status == "differs" else "raise"


def end_under_dry_run(result: Result) -> str:
    if not result.failed:
        return "pass"
    if result.rule.not_on_ascend:
        return "marked"
    return "artefacts" if any(result.rule.names[0] in names for names in ARTEFACTS.values()) else "fail"


def tally(ends: Iterable[tuple[Result, str]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for result, end in ends:
        counts[end] += 1
        if end != "pass":
            example, detail = (" ".join(text.split()) for text in (result.example, result.outcome.detail))
            click.echo(f"{end:10}{result.rule.names[0]} | {example[:160]} | {detail[:200]}")
    click.echo(f"{counts.total()} examples: " + ", ".join(f"{count} {end}" for end, count in counts.most_common()))
    return counts


@click.group(help=__doc__)
def main() -> None:
    pass


every = click.option("--every", type=click.IntRange(1), default=1, help="Only every Nth rule.")


@main.command()
@every
def jit(every: int) -> None:
    """Those of the 300 most used APIs under ms.jit. Fails if one differs in silence."""
    book = load_book()
    with Prover(book, mindspore_python=python_without_torch(), jit=True) as prover:
        counts = tally((one, end_under_jit(one)) for one in results(prover, most_used_rules(book)[::every]))
    sys.exit(1 if counts["differ"] else 0)


@main.command("dry-run")
@every
def dry(every: int) -> None:
    """All under the dry run. Fails if one is neither marked for Ascend nor listed in artefacts.toml."""
    book = load_book()
    rules = list(dict.fromkeys(book.rules.values()))[::every]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(dry_run.environment(Path(scratch)))
        with Prover(book, mindspore_python=python_without_torch(), device="Ascend") as prover:
            counts = tally((one, end_under_dry_run(one)) for one in results(prover, rules))
    sys.exit(1 if counts["fail"] else 0)


if __name__ == "__main__":
    main()
