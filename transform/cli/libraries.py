"""mindport libraries"""

import sys
from pathlib import Path

import click

from transform.cli.options import book_options, jobs_option, start


@click.command()
@click.argument("names", nargs=-1, required=True)
@click.option("--python", default=sys.executable, metavar="PYTHON", help="The interpreter that has them installed.")
@click.option("-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), metavar="DIR")
@book_options
@jobs_option
def libraries(
    names: tuple[str, ...],
    python: str,
    output: Path,
    rules: tuple[Path, ...],
    signatures: tuple[Path, ...],
    jobs: int | None,
) -> None:
    """Convert installed libraries, and those that they need, into wheels in DIR."""
    book = start(rules, signatures)
    from transform.cli.output import library_progress, print_diagnostics, print_wheels
    from transform.libraries.building import WheelBuilder
    from transform.project.installed import Environment
    from transform.project.report import Report

    environment, report = Environment.of(python, book.policies), Report()
    builder = WheelBuilder(environment, book, output, report, jobs, library_progress)
    for name in names:  # pip's name, or the one that is imported
        providers = [] if environment.named(name) else environment.providing(name)
        builder.choose([library.name for library in providers] or [name])
    builder.build()
    print_diagnostics(report, err=True)
    print_wheels(output, {name.file: state for name, state in builder.wheels.items()})
    sys.exit(report.exit_code)
