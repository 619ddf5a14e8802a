"""mindport convert"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from transform.cli.options import batch_options, paths_argument, start

if TYPE_CHECKING:
    from transform.cli.runs import Run


@click.command()
@paths_argument
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="DIR", help="Write the result into DIR.")
@click.option("--in-place", is_flag=True, help="Rewrite the files themselves.")
@click.option("--diff", is_flag=True, help="Print the changes, and write nothing.")
@click.option("--force", is_flag=True, help="With -o, overwrite files that differ.")
@click.option("--libraries", metavar="PYTHON", help="Also make wheels of the libraries that this interpreter has.")
@batch_options
def convert(
    paths: tuple[Path, ...],
    output: Path | None,
    in_place: bool,
    diff: bool,
    force: bool,
    libraries: str | None,
    rules: tuple[Path, ...],
    signatures: tuple[Path, ...],
    **options: Any,
) -> None:
    """Convert files, notebooks or folders, or standard input (-), to MindSpore."""
    book = start(rules, signatures)
    from transform.cli.output import print_diff
    from transform.cli.runs import Run

    run = Run(book, **options)
    if libraries is not None and (diff or Path("-") in paths):
        raise click.UsageError("--libraries writes wheels, so it needs -o DIR or --in-place.")
    if Path("-") in paths:
        if output or in_place:
            raise click.UsageError("- stands alone, and its result goes to standard output.")
        sys.exit(_filter(run, paths, diff))
    if (output is not None) + in_place + diff != 1:
        raise click.UsageError("Choose one of -o DIR, --in-place and --diff.")
    if libraries is None:
        report = run.batch(paths, output, in_place, force)
    else:
        report = run.batch_with_libraries(paths, output, force, libraries)
    for path, data in report.changes.items() if diff else ():
        print_diff(path, path.read_bytes() if path.exists() else b"", data)
    run.print_diagnostics(report, is_pending=diff, err=diff or run.output_format == "text")
    run.finish(report, "would change" if diff else "changed", paths, output)
    sys.exit(max(report.exit_code, int(bool(report.changes) and output is None)))


def _filter(run: "Run", paths: tuple[Path, ...], diff: bool) -> int:
    from transform.cli.output import print_diff

    # On an error the input is handed back, since an editor replaces its text with our output.
    report, needs_support = run.standard_input(paths)
    [(path, source)] = report.originals.items()
    if diff:
        print_diff(path, source, report.changes.get(path, source))
    else:
        click.echo(report.changes.get(path, source), nl=False)
    run.print_diagnostics(report, is_pending=diff, err=True)
    run.finish(report, None)
    if needs_support and run.output_format == "text":
        click.echo("The result uses ms_support.py: save it, then run `mindport support FILE`.", err=True)
    return max(report.exit_code, int(diff and bool(report.changes)))
