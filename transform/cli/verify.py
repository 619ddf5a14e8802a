"""mindport verify"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from transform.verify.models.verdict import Check, Verdict

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_POSITIVE = click.FloatRange(0, 1e6, min_open=True)


@click.command(short_help="Run a model and its port, and name the first layer that differs.")
@click.argument("original", type=_FILE)
@click.argument("converted", type=_FILE)
@click.argument("more_inputs", nargs=-1, metavar="")
@click.option("--build", required=True, metavar="EXPR", help='What builds the model in each file, such as "Net(10)".')
@click.option("--build-converted", metavar="EXPR", help="What builds the port, if that is spelled otherwise.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="SHAPE...",
    help="An input: 2x3x32x32 (normal floats), 2x8:int:100 (integers below 100), 2x8:bool, FILE.npy or value:LITERAL. "
    "NAME= before it makes it a keyword.",
)
@click.option("--checkpoint", type=_FILE, help="PyTorch weights for both models. No code in the file is run.")
@click.option(
    "--tolerance",
    type=_POSITIVE,
    default=1e-4,
    show_default=True,
    help="The relative error allowed to one layer. The model's outputs and gradients are allowed ten times as much.",
)
@click.option("--seed", type=click.IntRange(0, 2**30), default=0, help="Seeds the inputs and the weights.")
@click.option("--timeout", type=_POSITIVE, default=120, show_default=True, help="Seconds allowed to each step.")
@click.option("--torch-python", default=sys.executable, metavar="PATH", help="The interpreter that has PyTorch.")
@click.option("--mindspore-python", default=sys.executable, metavar="PATH", help="The interpreter that has MindSpore.")
@click.option("--output-format", "--format", type=click.Choice(["text", "json"]), default="text", show_default=True)
def verify(inputs: tuple[str, ...], more_inputs: tuple[str, ...], output_format: str, **options: Any) -> None:
    """Build the PyTorch model in ORIGINAL and the MindSpore one in CONVERTED, give them the same weights and inputs,
    and compare outputs, gradients and running statistics.

    This command runs your code: both files are imported, and EXPR is evaluated in each.

    Exit code: 0 same, 1 differs, 2 could not run.
    """
    import dataclasses
    import json

    from transform.verify.models import verify_models

    if more_inputs and len(inputs) != 1:
        raise click.UsageError("list all inputs after one --input, or give each its own")
    verdict = verify_models(inputs=[*inputs, *more_inputs], **options)
    if output_format == "json":
        click.echo(json.dumps({"format": 1, "same": verdict.same, **dataclasses.asdict(verdict)}, indent=2))
    else:
        click.echo("\n".join(_lines(verdict)))
    sys.exit(0 if verdict.same else 1)


def _lines(verdict: "Verdict") -> list[str]:
    lines = [f"{'Compared':21}{'Mode':7}{'Error':10}{'Relative':10}Result"] if verdict.checks else []
    for check in verdict.checks:
        result = ("same" if check.same else "DIFFERS") + (f" ({check.detail})" if check.detail else "")
        lines.append(
            f"{check.what:21}{check.mode:7}{_number(check.error):10}{_number(check.relative_error):10}{result}"
        )
    if verdict.unpaired:
        lines += ["", "Weights without a partner:", *(f"  {one.name}: {one.reason}" for one in verdict.unpaired)]
    lines.append("")
    if culprit := verdict.culprit:
        lines.append(f"First layer that differs: {culprit.layer or 'the model itself'} ({culprit.kind})")
        lines.append(f"  {_how(culprit.check)}")
        places = {"original": culprit.original, "converted": culprit.converted}
        lines += [f"  {side:10}{place}: {place.code}" for side, place in places.items() if place]
    else:
        lines.append("The models agree." if verdict.same else "The models differ, though no single layer does.")
    return [*lines, *verdict.notes]


def _how(check: "Check") -> str:
    mode = f" in {check.mode} mode" if check.mode else ""
    size = f" by {_number(check.error)} (relative {_number(check.relative_error)})" if check.error is not None else ""
    cause = "; the cause lies in this layer or after it" if check.what == "gradients" else ""
    return f"Its {check.what} differ{mode}{size}{': ' if check.detail else ''}{check.detail}{cause}."


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.1e}"
