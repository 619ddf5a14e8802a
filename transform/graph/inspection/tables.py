"""A model's figures as text: the summary, and rows of CSV."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from transform.graph.inspection.boards import Fit
from transform.graph.inspection.figures import Analysis, TensorInfo, total

COLUMNS = ("session", "ram", "io", "weights", "macc", "rt_ram", "rt_flash", "latency")
LATENCY_NOTE = "measured with onnxruntime on one thread of this machine, not on a board"
_LONGEST_NAME = 48


def printable(text: str, longest: int | None = None) -> str:
    """With no character that could move a terminal's cursor or end a line. A long name keeps its end."""
    text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text.replace("\xa0", " "))
    return text if longest is None or len(text) <= longest else "..." + text[3 - longest :]


def figure(number: int | None) -> str:
    return "-" if number is None else f"{number:,}"


def shape_text(tensor: TensorInfo) -> str:
    return "?" if tensor.shape is None else f"[{', '.join(printable(str(dim), 24) for dim in tensor.shape)}]"


def _bytes(number: int | None) -> str:
    if number is None or number < 1024:
        return figure(number) + " B" * (number is not None)
    power = min((number.bit_length() - 1) // 10, 3)
    return f"{number:,} B ({number / 1024**power:,.2f} {'KMG'[power - 1]}iB)"


def _few(numbers: Sequence[float]) -> str:
    return ", ".join(f"{each:.9g}" for each in numbers[:3]) + (f", ... ({len(numbers)})" if len(numbers) > 3 else "")


def tensor_rows(analysis: Analysis) -> list[list[str]]:
    rows = [["", "Name", "Shape", "Type", "Bytes", "Scale", "Zero point"]]
    for side, tensors in (("Input", analysis.inputs), ("Output", analysis.outputs)):
        for each in tensors:
            known = [printable(each.name), shape_text(each), printable(each.dtype), figure(each.nbytes)]
            rows.append([side, *known, _few(each.scales) or "-", _few(each.zero_points) or "-"])
    return rows


def layer_rows(analysis: Analysis) -> list[list[str]]:
    rows = [["Layer", "Operator", "Output", "Parameters", "Weight bytes", "MACC", "Output bytes", "Live bytes"]]
    for layer in analysis.layers:
        made = total(each.nbytes for each in layer.outputs) if layer.outputs else None
        names = [printable(layer.name, _LONGEST_NAME), printable(layer.operator, _LONGEST_NAME)]
        shapes = " ".join(map(shape_text, layer.outputs[:2])) + " ..." * (len(layer.outputs) > 2)
        rows.append([*names, shapes, *map(figure, (layer.parameters, layer.weights, layer.macc, made, layer.live))])
    return rows


def total_rows(analysis: Analysis) -> list[list[str]]:
    metrics = analysis.metrics
    given, made = metrics.io or (None, None)
    rows = [
        ["Parameters", figure(metrics.parameters)],
        ["MACC", figure(metrics.macc)],
        ["Weights", _bytes(metrics.weights)],
        ["Activations", _bytes(metrics.ram)],
        ["Inputs", _bytes(given)],
        ["Outputs", _bytes(made)],
    ]
    runtime = (("Runtime RAM", metrics.rt_ram), ("Runtime flash", metrics.rt_flash))
    rows += [[name, _bytes(size)] for name, size in runtime if size is not None]
    rows.append(["RAM in all", _bytes(metrics.total_ram)])
    return rows + ([] if metrics.latency is None else [["Latency", f"{metrics.latency:g} ms, {LATENCY_NOTE}"]])


def _aligned(rows: list[list[str]], numbers_from: int) -> str:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [cell + gaps[i] if i < numbers_from else gaps[i] + cell for i, cell in enumerate(row)]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def fit_text(name: str, fit: Fit) -> str:
    board = fit.board
    verdict = {True: "fits", False: "does not fit", None: "may or may not fit"}[fit.fits]
    lines = [printable(f"{name} {verdict} {board.name}{f' ({board.series})' if board.series else ''}:")]
    for memory, need, room in (("RAM", fit.ram, board.ram), ("Flash", fit.flash, board.flash)):
        over = f", {need - room:,} B too many" if need is not None and need > room else ""
        lines.append(f"  {memory:<5}  {'an unknown part' if need is None else _bytes(need)} of {_bytes(room)}{over}")
    return "\n".join(lines)


def summary_text(name: str, analysis: Analysis) -> str:
    parts = [printable(name), _aligned(tensor_rows(analysis), 4), _aligned(layer_rows(analysis), 3)]
    parts += [_aligned(total_rows(analysis), 2), "\n".join(map(printable, analysis.notes))]
    return "\n\n".join(filter(None, parts))


def _cell(value: Any) -> Any:
    # A spreadsheet would run a name that starts like a formula.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + printable(value)
    return printable(value) if isinstance(value, str) else str(value).lower() if isinstance(value, bool) else value


def csv_text(rows: Sequence[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0] if rows else COLUMNS), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
    return text.getvalue()
