"""Diffs, diagnostics and progress, as the commands print them."""

import difflib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import click

from transform.project.batch import Progress
from transform.project.report import Report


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
    """One that has been explained takes a single line."""
    explained = set()
    for diagnostic in report.diagnostics:
        text, subject = click.format_filename(str(diagnostic)), (diagnostic.message, diagnostic.advice)
        is_repeat = subject in explained and not diagnostic.is_error
        click.echo(text.partition("\n")[0] if is_repeat else f"{text}\n", err=err)
        explained.add(subject)
