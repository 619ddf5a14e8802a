"""mindport inspect"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from transform.cli.model_options import input_options, own_entries
from transform.common.errors import MindportError

if TYPE_CHECKING:
    from transform.graph.inspection.loaded import LoadedModel

_EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)
_NEW = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("models", nargs=-1, required=True, type=click.Path(allow_dash=True, path_type=Path))
@input_options
@click.option("--format", "style", type=click.Choice(["text", "csv", "json"]), default="text", show_default=True)
@click.option("--latency", is_flag=True, help="Time each model with onnxruntime on this machine.")
@click.option(
    "--board", type=_EXISTING, help="JSON or TOML with name, series, ram and flash. Exit 1 if a model does not fit."
)
@click.option("--template", metavar="FILE", help="Render this Mako template, or the shipped 'c-header'.")
@click.option("-o", "--output", type=_NEW, help="Write the rendered template, or else the report, to this file.")
@click.option("--draw", type=_NEW, help="Draw the model as .svg, .png, .html or .dot.")
@click.option("--registry", "registries", multiple=True, type=_EXISTING, help="A file of further NNEF operations.")
def inspect(
    models: tuple[Path, ...],
    shapes: dict[str, Any],
    values: dict[str, Any],
    style: str,
    latency: bool,
    board: Path | None,
    template: str | None,
    output: Path | None,
    draw: Path | None,
    registries: tuple[Path, ...],
) -> None:
    """Show what models cost: parameters, weights, MACC and activation memory.

    A MODEL is ONNX, NNEF, a JSON report of ST's compiler, or - for standard input.
    """
    from transform.graph.inspection import tables
    from transform.graph.inspection.boards import read_board
    from transform.graph.inspection.loaded import load_model, write_output

    _check_usage(models, style, template, board, output, draw)
    target = board and read_board(board)
    entries: list[Any] = []
    unused, status = {*shapes, *values}, 0
    for path in models:
        try:
            model = load_model(sys.stdin.buffer if str(path) == "-" else path, registries=registries)
            unused -= _set_inputs(model, shapes, values, is_alone=len(models) == 1)
            if latency and not model.is_report:
                model.measure_latency()
            fit = model.fit(target) if target else None
            is_summary = style == "text" and not template
            verdict = [tables.fit_text(model.name, fit)] if fit else []
            if template:
                entries.append(model.render(template))
            elif is_summary:
                entries.append("\n\n".join([model.summary(), *verdict]))
            else:
                entries.append(
                    (model.row() if style == "csv" else model.details()) | ({"fits": fit.fits} if fit else {})
                )
            for line in (
                [] if is_summary else [tables.printable(f"{model.name}: {each}") for each in model.notes] + verdict
            ):
                click.echo(line, err=True)
            if draw:
                model.draw(draw)
                click.echo(f"Wrote {click.format_filename(draw)}", err=True)
            if fit and fit.fits is None:
                raise MindportError(" ".join(["it is not known whether the model fits.", *model.notes]))
            status = max(status, int(fit is not None and not fit.fits))
        except MindportError as error:
            place = "" if str(path) in str(error) or len(models) == 1 else f"{path}: "
            click.echo(click.format_filename(f"error: {place}{error}"), err=True)
            status = 2
    if unused and not status:
        raise MindportError(f"no model has an input or a dimension {min(unused)!r}")
    if latency and entries and (style != "text" or template):
        click.echo(f"Latency is in milliseconds, {tables.LATENCY_NOTE}.", err=True)
    if entries:
        formats: dict[str, Any] = {"csv": tables.csv_text, "json": lambda rows: json.dumps(rows, indent=2) + "\n"}
        text = entries[0] if template else formats.get(style, lambda parts: "\n\n\n".join(parts) + "\n")(entries)
        if output:
            write_output(output, text.encode())
            click.echo(f"Wrote {click.format_filename(output)}", err=True)
        else:
            click.echo(text, nl=False)
    sys.exit(status)


def _check_usage(
    models: tuple[Path, ...],
    style: str,
    template: str | None,
    board: Path | None,
    output: Path | None,
    draw: Path | None,
) -> None:
    if len(models) > 1 and (template or draw):
        raise click.UsageError("--template and --draw take one model.")
    if template and style != "text":
        raise click.UsageError("Give --template or --format, not both.")
    read = {Path(each).resolve() for each in (*models, template, board) if each}
    for path in filter(None, (output, draw)):
        if path.resolve() in read:
            raise click.UsageError(f"{click.format_filename(path)} is in use already, and would be overwritten.")
        read.add(path.resolve())
    if draw:
        from transform.graph.inspection.drawing import check_ending

        check_ending(draw)


def _set_inputs(model: "LoadedModel", shapes: dict[str, Any], values: dict[str, Any], is_alone: bool) -> set[str]:
    """Gives the names that the model took."""
    from transform.graph.io.reading import clear_errors
    from transform.graph.passes.inputs import set_inputs

    if model.is_report:
        return set()
    shapes, values = (given if is_alone else own_entries(model.onnx, given) for given in (shapes, values))
    with clear_errors(model.onnx):
        set_inputs(model.onnx, shapes, values)
    return {*shapes, *values}
