"""mindport verify"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from transform.verify.models.verdict import Check, Verdict
    from transform.verify.runs.verdict import RunVerdict

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_NEW_FILE = click.Path(dir_okay=False, path_type=Path)
_PATH = click.Path(exists=True, path_type=Path)
_POSITIVE = click.FloatRange(0, 1e6, min_open=True)
_FOR_MODELS = ("build", "build_converted", "inputs", "more_inputs", "checkpoint")
_FOR_RUNS = ("command", "command_converted", "cwd", "steps", "report", "record", "replay")


@click.command(short_help="Run a model or a script and its port, and name the first thing that differs.")
@click.argument("original", type=_PATH)
@click.argument("converted", type=_PATH, required=False)
@click.argument("more_inputs", nargs=-1, metavar="")
@click.option("--build", metavar="EXPR", help='What builds the model in each file, such as "Net(10)".')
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
    "--run", "command", metavar="COMMAND", help='A script to run in each folder, such as "train.py --epochs 1".'
)
@click.option("--run-converted", "command_converted", metavar="COMMAND", help="The port's, if that is another.")
@click.option("--cwd", default=".", metavar="FOLDER", help="Where in each folder the script runs.")
@click.option("--steps", type=click.IntRange(1), default=10, show_default=True, help="Optimiser steps to compare.")
@click.option(
    "--report", type=_NEW_FILE, metavar="FILE.html", help="Plot the losses, and the errors by step and layer."
)
@click.option("--record", type=_NEW_FILE, help="Run only the original, and keep its run in this file.")
@click.option("--replay", type=_FILE, help="Run only the port, against a recorded run. ORIGINAL may be left out.")
@click.option(
    "--tolerance",
    type=_POSITIVE,
    default=1e-4,
    show_default=True,
    help="The relative error allowed to one layer. The model's outputs and gradients are allowed ten times as much.",
)
@click.option("--seed", type=click.IntRange(0, 2**30), default=0, help="Seeds the inputs, the weights and the draws.")
@click.option("--timeout", type=_POSITIVE, default=120, show_default=True, help="Seconds allowed to each step.")
@click.option("--torch-python", default=sys.executable, metavar="PATH", help="The interpreter that has PyTorch.")
@click.option("--mindspore-python", default=sys.executable, metavar="PATH", help="The interpreter that has MindSpore.")
@click.option("--output-format", "--format", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.pass_context
def verify(context: click.Context, /, output_format: str, **options: Any) -> None:
    """With --build, ORIGINAL and CONVERTED are files. The model in each gets the same weights and inputs, and their
    outputs, gradients and running statistics are compared.

    With --run, they are folders. The script runs in a copy of each with the same initial weights, batch order and
    random draws, and every step is compared.

    This command runs your code.

    Exit code: 0 same, 1 differs, 2 could not run.
    """
    import dataclasses
    import json

    is_run = options["command"] is not None
    if not is_run and options["build"] is None:
        raise click.UsageError("give --build to compare two models, or --run to compare two runs of a script")
    unused = _FOR_MODELS if is_run else _FOR_RUNS
    for parameter in context.command.params:
        is_given = context.get_parameter_source(parameter.name or "") is click.core.ParameterSource.COMMANDLINE
        if parameter.name in unused and is_given and options[parameter.name]:
            name = "a third path" if parameter.name == "more_inputs" else parameter.opts[0]
            raise click.UsageError(f"{name} does not go with {'--run' if is_run else '--build'}")
        if parameter.name in ("steps", "seed") and is_given and options["replay"]:
            raise click.UsageError(f"--{parameter.name} does not go with --replay, since the recording fixes it")
    options = {name: value for name, value in options.items() if name not in unused}
    if options.get("record"):
        totals = _record(**options)
        text = f"Recorded {totals['steps']} steps and {totals['calls']} calls of models in {options['record']}."
        click.echo(json.dumps({"format": 1, **totals}, indent=2) if output_format == "json" else text)
        return
    verdict = _verify_run(**options) if is_run else _verify_models(**options)
    if output_format == "json":
        click.echo(json.dumps({"format": 1, "same": verdict.same, **dataclasses.asdict(verdict)}, indent=2))
    else:
        click.echo("\n".join(_run_lines(verdict) if is_run else _lines(verdict)))  # type: ignore[arg-type]
    sys.exit(0 if verdict.same else 1)


def _require_folders(*paths: Path | None) -> None:
    if file := next((path for path in paths if path and not path.is_dir()), None):
        raise click.UsageError(f"--run needs folders, and {file} is a file")


def _record(
    original: Path, converted: Path | None, record: Path, replay: Path | None, report: Path | None, **options: Any
) -> dict[str, int]:
    from transform.verify.runs.comparing import RunOptions, record_run

    if replay or report:
        raise click.UsageError("--record runs only the original, so it does not go with --replay or --report")
    _require_folders(original, converted)
    totals = record_run(original, record, RunOptions(**options))
    return {"steps": totals["steps"], "calls": totals["calls"]}


def _verify_run(
    original: Path, converted: Path | None, record: None, replay: Path | None, report: Path | None, **options: Any
) -> "RunVerdict":
    from transform.verify.runs.comparing import RunOptions, replay_run, verify_run

    _require_folders(original, converted)
    settings = RunOptions(**options, goes_on=report is not None)
    if replay:
        verdict = replay_run(original if converted else None, converted or original, replay, settings)
    elif converted:
        verdict = verify_run(original, converted, settings)
    else:
        raise click.UsageError("give the original's folder and the port's, or use --record or --replay")
    if report:
        from transform.reports.run_page import write_run_page

        write_run_page(verdict, settings.command, report)
    return verdict


def _run_lines(verdict: "RunVerdict") -> list[str]:
    lines = [f"{'Compared':19}{'Count':>7}  {'Error':10}Result"] if verdict.checks else []
    for check in verdict.checks:
        result = "same" if check.same else "DIFFERS"
        lines.append(f"{check.what:19}{check.count:7}  {_number(check.relative_error):10}{result}")
    if verdict.unpaired:
        lines += ["", "Without a partner:", *(f"  {one.name}: {one.reason}" for one in verdict.unpaired)]
    lines += ["", verdict.summary]
    if culprit := verdict.culprit:
        places = {"original": culprit.original, "converted": culprit.converted}
        lines += [f"  {side:10}{place}: {place.code}" for side, place in places.items() if place]
    return [*lines, *verdict.notes]


def _verify_models(inputs: tuple[str, ...], more_inputs: tuple[str, ...], **options: Any) -> "Verdict":
    from transform.verify.models import verify_models

    if options["converted"] is None:
        raise click.UsageError("give the original's file and the port's")
    if more_inputs and len(inputs) != 1:
        raise click.UsageError("list all inputs after one --input, or give each its own")
    return verify_models(inputs=[*inputs, *more_inputs], **options)


def _lines(verdict: "Verdict") -> list[str]:
    lines = [f"{'Compared':21}{'Mode':7}{'Error':10}{'Relative':10}Result"] if verdict.checks else []
    for check in verdict.checks:
        result = ("same" if check.same else "DIFFERS") + (f" ({check.detail})" if check.detail else "")
        lines.append(
            f"{check.what:21}{check.mode:7}{_number(check.error):10}{_number(check.relative_error):10}{result}"
        )
    if verdict.unpaired:
        lines += ["", "Without a partner:", *(f"  {one.name}: {one.reason}" for one in verdict.unpaired)]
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
