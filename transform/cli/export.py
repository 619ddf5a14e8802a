"""mindport export"""

import sys
from pathlib import Path

import click


@click.command()
@click.argument("model", type=click.Path(exists=True, allow_dash=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--force", is_flag=True, help="Replace OUT if it exists.")
@click.option("--shape", "shapes", multiple=True, metavar="NAME=SIZE", help="Fix a dimension or an input's shape.")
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
    shapes: tuple[str, ...],
    standard: bool,
    compress_submodels: bool,
    registries: tuple[Path, ...],
) -> None:
    """Write an ONNX or NNEF model in another format.

    OUT's ending chooses: .onnx, .nnef (a folder), .nnef.tar, .nnef.tgz or .json. MODEL may be - for standard input.
    """
    from transform.graph.analysis.fixing import fix_sizes, parse_sizes
    from transform.graph.io.export import check_target, export_model
    from transform.graph.io.reading import read_model

    check_target(out, force)
    sizes = parse_sizes(shapes)
    graph = read_model(sys.stdin.buffer if str(model) == "-" else model, registries=registries)
    if sizes:
        fix_sizes(graph, sizes)
    export_model(graph, out, force=force, standard=standard, compress_submodels=compress_submodels)
    click.echo(f"Wrote {click.format_filename(out)}", err=True)
