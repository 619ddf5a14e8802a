"""mindport support"""

import sys
from pathlib import Path

import click

from transform.cli.options import book_options, chosen_settings, jobs_option, paths_argument, settings_options, start


@click.command()
@paths_argument
@settings_options
@book_options
@jobs_option
def support(
    paths: tuple[Path, ...],
    config: Path | None,
    isolated: bool,
    rules: tuple[Path, ...],
    signatures: tuple[Path, ...],
    jobs: int | None,
) -> None:
    """Write or update ms_support.py for code that is converted already, and merge a project's copies."""
    book = start(rules, signatures)
    from transform.cli.output import print_diagnostics
    from transform.project.batch import write_support

    report = write_support(paths, book, jobs, chosen_settings(config, isolated))
    print_diagnostics(report, err=True)
    for path in report.changes:
        click.echo(f"Wrote {click.format_filename(path)}", err=True)
    if not report.changes and not report.diagnostics:
        click.echo("Nothing to add.", err=True)
    sys.exit(report.exit_code)
