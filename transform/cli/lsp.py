"""mindport lsp"""

from pathlib import Path

import click

from transform.cli.options import assume_torch_option, book_options, chosen_settings, settings_options, start


@click.command()
@assume_torch_option
@settings_options
@book_options
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some clients always pass it
def lsp(
    assume_torch: bool, config: Path | None, isolated: bool, rules: tuple[Path, ...], signatures: tuple[Path, ...]
) -> None:
    """Serve an editor on standard input and output: diagnostics, conversions and hover."""
    book = start(rules, signatures)
    from transform.editor.server import serve

    serve(book, assume_torch, chosen_settings(config, isolated))
