"""mindport weights"""

from pathlib import Path

import click


@click.command()
@click.argument("checkpoint", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write: safetensors if its name ends so, and otherwise a checkpoint with the same nesting.",
)
@click.option("--key", "keys", multiple=True, help="Take only this entry, such as 'model'. Repeat it to go deeper.")
@click.option("--force", is_flag=True, help="Replace the output if it exists.")
def weights(checkpoint: Path, output: Path, keys: tuple[str, ...], force: bool) -> None:
    """Rewrite a .pt, .pth, .bin or .safetensors file for the converted model, running no code from it."""
    from transform.weights import convert_weights

    count = convert_weights(checkpoint, output, keys, force)
    click.echo(f"Wrote {count} tensor{'' if count == 1 else 's'} to {click.format_filename(output)}", err=True)
