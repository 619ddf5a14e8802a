"""mindport export"""

import sys
from pathlib import Path
from typing import Any

import click

from transform.cli.model_options import input_options


@click.command()
@click.argument("model", type=click.Path(exists=True, allow_dash=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--force", is_flag=True, help="Replace OUT if it exists.")
@input_options
@click.option("--standard", is_flag=True, help="Write only Khronos's NNEF, even where tract then cannot run it.")
@click.option("--compress-submodels", is_flag=True, help="Nest submodels as .nnef.tgz, not .nnef.tar.")
@click.option(
    "--registry",
    "registries",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file of further NNEF operations.",
)
def export(
    model: Path,
    out: Path,
    force: bool,
    shapes: dict[str, Any],
    values: dict[str, Any],
    standard: bool,
    compress_submodels: bool,
    registries: tuple[Path, ...],
) -> None:
    """Write an ONNX or NNEF model in another format.

    OUT's ending chooses: .onnx, .nnef (a folder), .nnef.tar, .nnef.tgz or .json. MODEL may be - for standard input.
    """
    from transform.graph.io.export import check_target, export_model
    from transform.graph.io.reading import clear_errors, read_model
    from transform.graph.passes.inputs import set_inputs

    check_target(out, force)
    graph = read_model(sys.stdin.buffer if str(model) == "-" else model, registries=registries)
    with clear_errors(graph):
        set_inputs(graph, shapes, values)
    export_model(graph, out, force=force, standard=standard, compress_submodels=compress_submodels)
    click.echo(f"Wrote {click.format_filename(out)}", err=True)
