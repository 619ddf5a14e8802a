"""mindport check"""

import sys
from pathlib import Path

import click

from transform.cli.options import assume_torch_option, book_options, jobs_option, paths_argument


@click.command()
@paths_argument
@assume_torch_option
@book_options
@jobs_option
def check(
    paths: tuple[Path, ...], assume_torch: bool, rules: tuple[Path, ...], signatures: tuple[Path, ...], jobs: int | None
) -> None:
    """List the files that would change, and the gaps. Writes nothing."""
    from transform.cli.output import print_diagnostics, print_summary, progress_bar
    from transform.rulebook.book import load_book
    from transform.source.batch import convert_tree

    book = load_book(rules, signatures)
    with progress_bar() as progress:
        report = convert_tree(paths, book=book, assume_torch=assume_torch, jobs=jobs, progress=progress)
    print_diagnostics(report, err=False)
    for path in report.changes:
        click.echo(f"Would {'change' if path.exists() else 'create'}: {click.format_filename(path)}")
    print_summary(report, "would change")
    sys.exit(max(report.exit_code, int(bool(report.changes))))
