"""`python -m benchmarks.runs faults`, `right` or `cost`."""

import sys
import tempfile
from pathlib import Path

import click

import transform
from benchmarks.runs import cost as costs
from benchmarks.runs.faults import FAULTS, ORIGINAL
from benchmarks.runs.programs import write_program
from benchmarks.without_torch import python_without_torch
from transform.verify.runs.comparing import RunOptions, record_run, replay_run, verify_run


@click.group()
def main() -> None:
    pass


def _options(steps: int = 10) -> RunOptions:
    return RunOptions("train.py", steps=steps, timeout=600, mindspore_python=str(python_without_torch()))


@main.command()
def faults() -> None:
    """Each planted fault must be found at its step and its lines."""
    found = 0
    with tempfile.TemporaryDirectory() as scratch:
        recording = Path(scratch, "recording")
        record_run(ORIGINAL, recording, _options())
        for name, fault in FAULTS.items():
            verdict = replay_run(ORIGINAL, fault.plant(Path(scratch, name)), recording, _options())
            found += fault.is_found(verdict)
            click.echo(f"{'found ' if fault.is_found(verdict) else 'MISSED'} {name}: {verdict.summary}")
    click.echo(f"{found} of {len(FAULTS)} found")
    sys.exit(found < len(FAULTS))


@main.command()
@click.option("--first", default=0, help="The first seed.")
@click.option("--count", default=20)
@click.option("--steps", default=10)
def right(first: int, count: int, steps: int) -> None:
    """Conversions of random training programs must pass."""
    passed = 0
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                verdict = verify_run(*write_program(seed, Path(scratch)), _options(steps))
            except transform.MindportError as error:
                click.echo(f"{seed}: {error}")
                continue
            passed += verdict.same
            click.echo(f"{seed}: {verdict.summary}")
    click.echo(f"{passed} of {count} pass")
    sys.exit(passed < count)


@main.command()
@click.argument("names", nargs=-1, type=click.Choice(list(costs.MODELS)))
def cost(names: tuple[str, ...]) -> None:
    """Processor time against the two plain runs together, and the peak memory of the largest process."""
    click.echo(f"{'Model':13}{'Steps':>6}{'Plain':>8}{'Verify':>8}{'Ratio':>7}{'Plain MB':>10}{'Verify MB':>11}")
    for name in names or costs.MODELS:
        for steps, plain, verified in costs.measure(name):
            times = f"{plain.seconds:7.1f}s{verified.seconds:7.1f}s{verified.seconds / plain.seconds:7.2f}"
            click.echo(f"{name:13}{steps:6}{times}{plain.megabytes:10.0f}{verified.megabytes:11.0f}")


main()
