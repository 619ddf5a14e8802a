"""mindport convert"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from transform.cli.options import assume_torch_option, book_options, jobs_option, paths_argument

if TYPE_CHECKING:
    from transform.rulebook.book import RuleBook


@click.command()
@paths_argument
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="DIR", help="Write the result into DIR.")
@click.option("--in-place", is_flag=True, help="Rewrite the files themselves.")
@click.option("--diff", is_flag=True, help="Print the changes, and write nothing.")
@click.option("--force", is_flag=True, help="With -o, overwrite files that differ.")
@click.option("--stdin-filename", type=click.Path(path_type=Path), help="With -, where in its project the code lives.")
@assume_torch_option
@book_options
@jobs_option
def convert(
    paths: tuple[Path, ...],
    output: Path | None,
    in_place: bool,
    diff: bool,
    force: bool,
    stdin_filename: Path | None,
    assume_torch: bool,
    rules: tuple[Path, ...],
    signatures: tuple[Path, ...],
    jobs: int | None,
) -> None:
    """Convert files or folders, or standard input (-), to MindSpore."""
    from transform.cli.output import print_diagnostics, print_diff, print_summary, progress_bar
    from transform.rulebook.book import load_book
    from transform.source.batch import convert_tree

    if Path("-") in paths:
        if len(paths) > 1 or output or in_place:
            raise click.UsageError("- stands alone, and its result goes to standard output.")
        sys.exit(_filter(stdin_filename, load_book(rules, signatures), assume_torch, diff))
    if (output is not None) + in_place + diff != 1:
        raise click.UsageError("Choose one of -o DIR, --in-place and --diff.")
    book = load_book(rules, signatures)
    with progress_bar() as progress:
        report = convert_tree(
            paths,
            output,
            in_place=in_place,
            force=force,
            book=book,
            assume_torch=assume_torch,
            jobs=jobs,
            progress=progress,
        )
    for path, data in report.changes.items() if diff else ():
        print_diff(path, path.read_bytes() if path.exists() else b"", data)
    print_diagnostics(report, err=True)
    print_summary(report, "would change" if diff else "changed")
    sys.exit(max(report.exit_code, int(bool(report.changes) and output is None)))


def _filter(path: Path | None, book: "RuleBook", assume_torch: bool, diff: bool) -> int:
    from transform.cli.output import print_diagnostics, print_diff
    from transform.source.batch import Report
    from transform.source.convert import convert_source
    from transform.source.parsing import SourceError

    # On an error the input is handed back, since an editor replaces its text with our output.
    source = data = sys.stdin.buffer.read()
    report, needs_support = Report(), False
    try:
        result = convert_source(source, path, book=book, assume_torch=assume_torch)
        data, report.diagnostics = result.data, list(result.diagnostics)
        needs_support = result.changed and bool(result.helpers)
    except SourceError as error:
        report.diagnostics = [error.diagnostic(path)]
    if diff:
        print_diff(path or Path("-"), source, data)
    else:
        click.echo(data, nl=False)
    print_diagnostics(report, err=True)
    if needs_support:
        click.echo("The result uses ms_support.py: save it, then run `mindport support FILE`.", err=True)
    return max(report.exit_code, int(diff and data != source))
