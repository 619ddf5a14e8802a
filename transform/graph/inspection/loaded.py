"""One object for a loaded model: its figures, and everything that can be made from them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import onnx_ir as ir

from transform.common.errors import MindportError
from transform.common.writing import write_atomically
from transform.graph.inspection import tables
from transform.graph.inspection.analysis import analyse
from transform.graph.inspection.boards import Board, Fit, fit_of, read_board
from transform.graph.inspection.figures import Analysis, Buffer, Layer, Metrics, TensorInfo
from transform.graph.inspection.latency import measure_latency
from transform.graph.inspection.st_reports import read_st_report
from transform.graph.io.export import export_model
from transform.graph.io.nnef.containers import Loader
from transform.graph.io.other_files import refuse_other_files
from transform.graph.io.reading import Source, clear_errors, is_json, model_name, read_model
from transform.graph.passes.inputs import Sizes, set_inputs


class LoadedModel:
    """Made by `load_model`. Nothing is written unless a method is given a path."""

    def __init__(self, name: str, content: ir.Model | Analysis) -> None:
        self.name, self._content = name, content

    @property
    def is_report(self) -> bool:
        """Whether this is a compiler's report, which has figures and no graph."""
        return isinstance(self._content, Analysis)

    @property
    def onnx(self) -> ir.Model:
        if isinstance(self._content, Analysis):
            raise MindportError(f"{self.name} is a compiler's report, which holds no model to run or to write")
        return self._content

    @cached_property
    def _analysis(self) -> Analysis:
        if isinstance(self._content, Analysis):
            return self._content
        with clear_errors(self._content):
            return analyse(self._content)

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._analysis.inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._analysis.outputs

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self._analysis.layers

    @property
    def metrics(self) -> Metrics:
        return self._analysis.metrics

    @property
    def memory_plan(self) -> tuple[Buffer, ...]:
        return self._analysis.plan

    @property
    def notes(self) -> tuple[str, ...]:
        """Why some figures are not known, or where they come from."""
        return self._analysis.notes

    def summary(self) -> str:
        return tables.summary_text(self.name, self._analysis)

    def row(self) -> dict[str, Any]:
        """The model's row of the CSV."""
        figures = asdict(self.metrics) | {"session": self.name}
        return {column: figures[column] for column in tables.COLUMNS}

    def rows(self) -> list[dict[str, Any]]:
        """A row for each layer."""
        return [asdict(layer) for layer in self.layers]

    def details(self) -> dict[str, Any]:
        """The model's entry in the JSON: its row, and then all else that is known."""
        return self.row() | {
            "parameters": self.metrics.parameters,
            "notes": list(self.notes),
            "inputs": [asdict(tensor) for tensor in self.inputs],
            "outputs": [asdict(tensor) for tensor in self.outputs],
            "layers": self.rows(),
        }

    def fit(self, board: Board | Path | str) -> Fit:
        return fit_of(self.metrics, board if isinstance(board, Board) else read_board(board))

    def measure_latency(self) -> float:
        """Milliseconds for one run with onnxruntime on this machine. The figure then shows in `metrics`."""
        latency = measure_latency(self.onnx, self.inputs)
        self._analysis = replace(self._analysis, metrics=replace(self.metrics, latency=latency))
        return latency

    def render(self, template: Path | str, output: Path | str | None = None) -> str:
        """The text of a Mako template, which is a file or "c-header"."""
        from transform.graph.inspection.rendering import render_template, template_variables

        text = render_template(template, template_variables(self.name, self._analysis))
        if output is not None:
            write_output(Path(output), text.encode())
        return text

    def draw(self, output: Path | str) -> None:
        """Write an .svg, .png, .html or .dot file."""
        from transform.graph.inspection.drawing import draw

        write_output(Path(output), draw(self.name, self._analysis, Path(output)))

    def export(
        self, output: Path | str, *, force: bool = False, standard: bool = False, compress_submodels: bool = False
    ) -> None:
        export_model(self.onnx, output, force=force, standard=standard, compress_submodels=compress_submodels)


def write_output(path: Path, content: bytes) -> None:
    try:
        write_atomically(path, content, like=path)
    except OSError as error:
        raise MindportError(f"{path}: {error.strerror}") from error


def _report(path: Path) -> Analysis | None:
    try:
        with path.open("rb") as file:
            start = file.read(512)
            refuse_other_files(start, path)
            return read_st_report(start + file.read(), str(path)) if is_json(start) else None
    except OSError as error:
        raise MindportError(f"{path}: {error.strerror}") from error


def load_model(
    source: Source,
    *,
    shapes: Sizes | None = None,
    values: Mapping[str, Any] | None = None,
    name: str | None = None,
    registries: Sequence[Path | str] = (),
    loaders: Mapping[str, Loader] | None = None,
) -> LoadedModel:
    """An ONNX or NNEF model from a path or a binary stream, or a report of ST's compiler from a path.

    `shapes` fixes or opens sizes, as in `{"batch": 1}` or `{"image": ("?", 3, 224, 224)}`. `values` fixes inputs.
    """
    if isinstance(source, Path | str):
        stem = model_name(source).removesuffix("_c_graph").removesuffix("_c_info")
        if Path(source).is_file() and (report := _report(Path(source))):
            return LoadedModel(name or stem.removesuffix("_report") or "network", report)
        name = name or stem or "network"
    model = read_model(source, registries=registries, loaders=loaders)
    with clear_errors(model):
        set_inputs(model, shapes, values)
    return LoadedModel(name or model.graph.name or "network", model)
