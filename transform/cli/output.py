"""Diffs, diagnostics, summaries and progress, as the commands print them."""

import difflib
import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import click

from transform.project.batch import Progress
from transform.project.report import Report

_MAX_LISTED = 15


@contextmanager
def progress_bar(title: str = "Converting") -> Iterator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    # No refreshing thread, since the workers are forked.
    with progress.Progress(title, *columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total, refresh=True)


@contextmanager
def library_progress(library: str) -> Iterator[Progress | None]:
    """A library can take minutes, so a log gets a line for every few hundred files."""

    def log(done: int, total: int) -> None:
        if done % 250 == 0:
            click.echo(f"  {done} of {total} files", err=True)

    click.echo(f"Converting {library}", err=True)
    with progress_bar(" ") as bar:
        yield bar or log


def print_wheels(folder: Path, states: Mapping[str, str]) -> None:
    for file, state in states.items():
        click.echo(f"{state.capitalize()}: {click.format_filename(folder / file)}", err=True)
    if "replaced" in states.values():
        click.echo("Where an earlier wheel is installed, pip needs --force-reinstall.", err=True)


def print_diff(path: Path, old: bytes, new: bytes) -> None:
    name = os.fsencode(path.as_posix())
    before, after = ([line + b"\n" for line in data.split(b"\n")] for data in (old, new))
    for lines in (before, after):
        last = lines.pop()
        lines += [last + b"\\ No newline at end of file\n"] if last != b"\n" else []
    click.echo(
        b"".join(difflib.diff_bytes(difflib.unified_diff, before, after, name if old else b"/dev/null", name)), nl=False
    )


def print_diagnostics(report: Report, err: bool) -> None:
    for diagnostic in report.diagnostics:
        click.echo(f"{click.format_filename(str(diagnostic))}\n", err=err)


def print_summary(report: Report, verb: str) -> None:
    problems = report.diagnostics
    gaps = Counter(problem.api for problem in problems if problem.is_gap)
    failed = {problem.path for problem in problems if problem.is_error}
    warnings = sum(not (problem.is_gap or problem.is_error) for problem in problems)
    changed = sum(path in report.changes for path in report.files)
    files = f"{_count(len(report.files), 'file')}: {changed} {verb}" + (f", {len(failed)} failed" if failed else "")
    counts = [
        _count(report.uses.total(), "use") + " converted",
        _count(gaps.total(), "gap"),
        _count(warnings, "warning"),
    ]
    click.echo(f"{files}. {', '.join(counts)}.", err=True)
    for api, count in gaps.most_common(_MAX_LISTED):
        click.echo(f"{count:6}  {api}", err=True)
    if len(gaps) > _MAX_LISTED:
        click.echo(f"        and {len(gaps) - _MAX_LISTED} more", err=True)
    if report.dependents:
        names = ", ".join(map(click.format_filename, report.dependents))
        click.echo(f"Taken along, since they get PyTorch through the other files: {names}", err=True)
    places = [f"{click.format_filename(path)}:{line}" for path, lines in report.taped.items() for line in lines]
    if places:
        click.echo(f"Gradients come from MindSpore's private eager tape at {', '.join(places)}.", err=True)
    if report.mentions:
        click.echo("PyTorch is still named in these files:", err=True)
    for path, line, name, advice in report.mentions:
        click.echo(f"  {click.format_filename(path)}:{line}: {name}: {advice}", err=True)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
