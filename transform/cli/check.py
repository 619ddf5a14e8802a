"""mindport check"""

import sys
from pathlib import Path
from typing import Any

import click

from transform.cli.options import batch_options, start


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option("--graph", is_flag=True, help="Also list what in the modules will not compile under ms.jit.")
@batch_options
def check(paths: tuple[Path, ...], rules: tuple[Path, ...], signatures: tuple[Path, ...], **options: Any) -> None:
    """List the files that would change, and the gaps. Writes nothing.

    PATHS are files or folders, or - for standard input. The default is the working folder.
    """
    book = start(rules, signatures)
    from transform.cli.runs import Run

    run = Run(book, **options)
    report = run.standard_input(paths)[0] if Path("-") in paths else run.batch(paths or (Path(),))
    run.print_diagnostics(report, is_pending=True, err=False)
    for path in report.changes if run.output_format == "text" else ():
        verb = "change" if path.exists() or path in report.files else "create"
        click.echo(f"Would {verb}: {click.format_filename(path)}")
    run.finish(report, "would change", paths or [Path()])
    sys.exit(max(report.exit_code, int(bool(report.changes))))
