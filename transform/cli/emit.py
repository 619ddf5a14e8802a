"""mindport emit"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from transform.cli.model_options import input_options, read_arrays, read_sizes
from transform.common.collector import collector_paused
from transform.common.errors import MindportError

if TYPE_CHECKING:
    from transform.graph.emit.checking import Difference
    from transform.graph.emit.models import Emission


_MAX_LISTED = 8


@click.command(short_help="Write ONNX or NNEF models as Python classes.")
@click.argument("models", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--to",
    "target",
    type=click.Choice(["mindspore", "torch", "keras", "caffe"]),
    default="mindspore",
    show_default=True,
)
@click.option("-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="A folder.")
@click.option("--force", is_flag=True, help="Replace files that are there already with other content.")
@input_options
@click.option("--dequantize", is_flag=True, help="Write a quantised model as a float network, which can be trained.")
@click.option("--train", multiple=True, metavar="PATTERN", help="Train these weights, whatever they seem to be.")
@click.option(
    "--freeze", multiple=True, metavar="PATTERN", help="Do not train these weights, unless --train names them."
)
@click.option("--ties/--no-ties", default=True, help="Whether a matrix and its transposed copy are one weight.")
@click.option("--list-weights", is_flag=True, help="Print a line for each weight, with what becomes of it.")
@click.option(
    "--weights",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Take the weights from a .safetensors file of another class for this model.",
)
@click.option("--verify", is_flag=True, help="Check the class's outputs against onnxruntime, and its gradients.")
@click.option("--save", is_flag=True, help="Also write the target's own saved model.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    callback=read_arrays,
    metavar="NAME=VALUE",
    help="An input for --verify and --save, written as for --value. Those left out are made up.",
)
@click.option(
    "--size",
    "sizes",
    multiple=True,
    callback=read_sizes,
    metavar="NAME=SIZE",
    help="An open size in the inputs that are made up, written as for --shape. It does not change the class.",
)
@click.option("--seed", type=click.IntRange(0, 2**30), default=0, help="Seeds those inputs.")
def emit(models: tuple[Path, ...], list_weights: bool, **options: Any) -> None:
    """Write each model as NAME.py, with its weights beside it. `NAME.load()` returns the network.

    Exit code: 0 done, 1 operators are left to write or the outputs differ, 2 a model could not be handled.
    """
    # The modules stay to the end. Searching them for garbage, again and again, takes as long as a large model does.
    with collector_paused(freezes=True):
        from transform.graph.emit.models import emit_model, emitted_name

    worst, sources = 0, dict[str, Path]()
    for model in dict.fromkeys(models):
        name = emitted_name(model)
        try:
            if other := sources.get(name.casefold()):
                raise MindportError(f"{model}: {name}.py is taken by {other}: rename one, or use another folder")
            emission = emit_model(model, **options)
        except MindportError as error:
            click.echo(f"error: {click.format_filename(str(error))}", err=True)
            worst = 2
            continue
        except Exception as error:
            click.echo(f"error: {click.format_filename(model)}: MP009 a fault in mindport: {error!r}", err=True)
            worst = 2
            continue
        sources[name.casefold()] = model
        _report(click.format_filename(model), emission, options["verify"] or options["save"])
        _report_weights(click.format_filename(model), emission, list_weights)
        worst = max(worst, emission.exit_code)
    sys.exit(worst)


def _report(model: str, emission: "Emission", was_to_run: bool) -> None:
    click.echo(f"{model}: wrote {', '.join(map(click.format_filename, emission.files))}", err=True)
    if emission.gaps:
        click.echo(f"{model}: MP101 these operators are left to write, each under a TODO(mindport) mark:")
        for what, count in sorted(emission.gaps.items()):
            click.echo(f"{count:6}  {what}")
        if was_to_run:
            click.echo(f"{model}: the class cannot run yet, so it was neither verified nor saved", err=True)
    for one in emission.differences:
        click.echo(f"{model}: {one.output!r} {'matches' if one.same else 'DIFFERS from'} onnxruntime ({_error(one)})")
    for one in emission.gradients:
        verdict = "DIFFER from" if not one.same else "could not be held to" if one.relative_error is None else "match"
        click.echo(f"{model}: the gradients by the {one.output} {verdict} finite differences ({_error(one)})")
    if emission.differences:
        from transform.graph.emit.checking import RULE

        click.echo(f"{model}: {RULE}", err=True)
    for note in emission.notes:
        click.echo(f"{model}: note: {note}", err=True)
    for problem in emission.problems:
        click.echo(f"error: {model}: {problem}", err=True)


def _error(one: "Difference") -> str:
    error = "" if one.relative_error is None else f"relative error {one.relative_error:.1e}"
    return ", ".join(filter(None, [error, one.detail]))


def _report_weights(model: str, emission: "Emission", lists_all: bool) -> None:
    """Unless all are asked for, only what the user may want to overrule is named."""
    from transform.graph.analysis.roles import STATISTIC

    for role in ("trainable", "frozen", "inlined"):
        weights = [weight for weight in emission.weights if weight.role == role]
        if not weights and (role != "trainable" or not emission.weights):
            continue
        click.echo(f"{model}: {role}: {len(weights):,} tensors, {sum(x.size for x in weights):,} numbers", err=True)
        lines = [f"  {role:9}  {x.key or '-'}  from {x.name!r}{f'  ({x.reason})' * bool(x.reason)}" for x in weights]
        doubtful = [line for line, x in zip(lines, weights, strict=True) if role == "frozen" and x.reason != STATISTIC]
        for line in lines if lists_all else doubtful[:_MAX_LISTED]:
            click.echo(line, err=not lists_all)
        if not lists_all and len(doubtful) > _MAX_LISTED:
            click.echo(f"  and {len(doubtful) - _MAX_LISTED} more, which --list-weights shows", err=True)
