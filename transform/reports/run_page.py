"""One self-contained page on a verified run: both loss curves, and the error by step and by layer."""

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from mako.template import Template

from transform.common.errors import MindportError
from transform.common.writing import write_atomically
from transform.verify.runs.verdict import COMPUTED, RunVerdict, Step

#: A chart's plotting area, in the units of its SVG.
_WIDTH, _HEIGHT = 560, 200
#: The powers of ten between which errors are plotted.
_LOWEST, _HIGHEST = -8, 0
_MOST_LOSS_CHARTS = 4

Points = list[tuple[float, float]]


@dataclass
class Chart:
    title: str
    #: Each line by its label, and each tick as its position and text.
    lines: dict[str, Points]
    across: list[tuple[float, str]]
    up: list[tuple[float, str]]
    #: The position of the first difference.
    mark: float | None


def write_run_page(verdict: RunVerdict, command: str, path: Path) -> None:
    # Every value is escaped.
    source = Path(__file__).with_name("run_page.html.mako").read_text(encoding="utf-8")
    text = Template(source, default_filters=["h"], strict_undefined=True).render(
        verdict=verdict,
        command=command,
        charts=[*_loss_charts(verdict), _error_chart(verdict)] if verdict.steps else [],
        columns=sorted({column for row in verdict.layers.values() for column in row}),
        width=_WIDTH,
        height=_HEIGHT,
        shade=lambda error: _power(error) - _LOWEST,
    )
    try:
        write_atomically(path, text.encode(errors="backslashreplace"))
    except OSError as error:
        raise MindportError(f"{path}: the report cannot be written: {error.strerror}") from error


def _loss_charts(verdict: RunVerdict) -> list[Chart]:
    """One for each optimiser, since a GAN's two losses are not one curve."""
    by_optimizer: dict[str | None, list[tuple[int, Step]]] = defaultdict(list)
    for number, step in enumerate(verdict.steps, 1):
        by_optimizer[step.optimizer].append((number, step))
    charts = []
    for name, steps in list(by_optimizer.items())[:_MOST_LOSS_CHARTS]:
        lines = {
            "original": [(float(at), step.original_loss) for at, step in steps if step.original_loss is not None],
            "port": [(float(at), step.converted_loss) for at, step in steps if step.converted_loss is not None],
        }
        if values := [value for line in lines.values() for _, value in line]:
            margin = (max(values) - min(values) or abs(values[0]) or 1) / 20
            low, high = min(values) - margin, max(values) + margin
            ticks = {(value := low + (high - low) * part / 4): f"{value:.4g}" for part in range(5)}
            charts.append(_chart(f"Loss ({name})" if name else "Loss", lines, ticks, verdict))
    return charts


def _error_chart(verdict: RunVerdict) -> Chart:
    lines = {
        what: [(float(at), _power(one.errors[what])) for at, one in enumerate(verdict.steps, 1) if what in one.errors]
        for what in COMPUTED
    }
    ticks = {float(power): f"1e{power}" if power else "1" for power in range(_LOWEST, _HIGHEST + 1, 2)}
    return _chart("Largest relative error", {what: line for what, line in lines.items() if line}, ticks, verdict)


def _power(error: float | None) -> float:
    return _HIGHEST if error is None else min(math.log10(max(error, 10**_LOWEST)), _HIGHEST)


def _chart(title: str, lines: dict[str, Points], ticks: dict[float, str], verdict: RunVerdict) -> Chart:
    first = verdict.culprit and verdict.culprit.step
    last, low, high = max(len(verdict.steps), first or 0), min(ticks), max(ticks)

    def across(step: float) -> float:
        return round((step - 0.5) / last * _WIDTH, 1)

    def up(value: float) -> float:
        return round((high - value) / (high - low) * _HEIGHT, 1)

    return Chart(
        title,
        {label: [(across(step), up(value)) for step, value in line] for label, line in lines.items()},
        [(across(step), str(step)) for step in range(1, last + 1, math.ceil(last / 12))],
        [(up(value), text) for value, text in ticks.items()],
        across(first) if first else None,
    )
