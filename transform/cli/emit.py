"""mindport emit"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from transform.common.errors import MindportError

if TYPE_CHECKING:
    from transform.graph.emit.models import Emission


def _sizes(context: click.Context, parameter: click.Parameter, entries: tuple[str, ...]) -> dict[str, int]:
    pairs = [entry.rpartition("=") for entry in entries]
    if not all(name and size.isdecimal() for name, _, size in pairs):
        raise click.BadParameter("write each as NAME=SIZE, such as batch_size=4")
    return {name: int(size) for name, _, size in pairs}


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
@click.option("--verify", is_flag=True, help="Run the class against onnxruntime on seeded inputs.")
@click.option("--save", is_flag=True, help="Also write the target's own saved model.")
@click.option(
    "--size",
    "sizes",
    multiple=True,
    callback=_sizes,
    metavar="NAME=SIZE",
    help="The size of an open dimension, in the inputs that --verify and --save make up.",
)
@click.option("--seed", type=click.IntRange(0, 2**30), default=0, help="Seeds those inputs.")
def emit(models: tuple[Path, ...], **options: Any) -> None:
    """Write each model as NAME.py, with its weights beside it. `NAME.load()` returns the network.

    Exit code: 0 done, 1 operators are left to write or the outputs differ, 2 a model could not be handled.
    """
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
        error = [] if one.relative_error is None else [f"relative error {one.relative_error:.1e}"]
        verdict = "matches" if one.same else "DIFFERS from"
        click.echo(f"{model}: {one.output!r} {verdict} onnxruntime ({', '.join(filter(None, [*error, one.detail]))})")
    for problem in emission.problems:
        click.echo(f"error: {model}: {problem}", err=True)
