"""A picture of a model, by Graphviz. Each repeated block is one box, and is opened once beside the graph."""

import html
import os.path
from collections.abc import Sequence
from pathlib import Path

import graphviz
from mako.template import Template

from transform.common.errors import MindportError
from transform.graph.inspection import tables
from transform.graph.inspection.figures import Analysis, Layer, TensorInfo, total
from transform.graph.inspection.folding import Block, Box, fold, stacked
from transform.graph.inspection.rendering import TEMPLATES

ENDINGS = (".svg", ".png", ".html", ".dot")
MAX_BOXES = 3000
_TIMES, _DOT = "\N{MULTIPLICATION SIGN}", " \N{MIDDLE DOT} "
_BLOCK_COLOURS = ("#ffe2a8", "#c9ebc4", "#e3d2f4", "#ffd0cc", "#bfe8e6", "#f3eda0")
_WEIGHTED, _PLAIN, _END = "#d3e4fa", "#f4f5f7", "#ffffff"
_GET_GRAPHVIZ = (
    "drawing needs Graphviz's program `dot`, which is not on the PATH. Install it with `apt install graphviz`, "
    "`brew install graphviz` or `winget install graphviz`, or from https://graphviz.org/download/"
)


def _text(text: str, longest: int = 40) -> str:
    """For a label. Graphviz reads entities in it, and also expands \\N and the like."""
    return html.escape(tables.printable(text, longest)).replace("\\", "\\\\")


def _label(title: str, *details: str) -> str:
    lines = (f'<BR/><FONT POINT-SIZE="10" COLOR="#3d4754">{each}</FONT>' for each in details if each.strip())
    return f"<<B>{title.strip() or '?'}</B>{''.join(lines)}>"


def _rounded(number: int) -> str:
    power = min((len(str(number)) - 1) // 3, 4)
    return f"{number / 1000**power:.3g}{' kMGT'[power].strip()}" if number >= 1000 else str(number)


def _shape(tensor: TensorInfo) -> str:
    return "" if tensor.shape is None else _TIMES.join(_text(str(dim), 18) for dim in tensor.shape) or "scalar"


def _costs(box: Box) -> str:
    figures = (total(layer.parameters for layer in box.layers), total(layer.macc for layer in box.layers))
    return _DOT.join(
        f"{_rounded(number)} {unit}" for number, unit in zip(figures, ("params", "MACC"), strict=True) if number
    )


def _scope(layers: Sequence[Layer]) -> str:
    """The module that all the layers are in, where their names show one."""
    shared = os.path.commonprefix([layer.name for layer in layers])  # noqa: RUF071 (names, not paths)
    return shared[: max(map(shared.rfind, "/._")) + 1]


class _Sketch:
    def __init__(self, analysis: Analysis) -> None:
        self._tensors = {each.name: each for layer in analysis.layers for each in layer.outputs}
        self._tensors |= {each.name: each for each in analysis.inputs}
        self._readers: dict[str, list[int]] = {each.name: [0] for each in analysis.outputs}
        for layer in analysis.layers:
            for name in layer.inputs:
                self._readers.setdefault(name, []).append(id(layer))
        self._blocks: list[Block] = []
        self._count = 0
        self.graph = graphviz.Digraph(
            "model",
            graph_attr={"fontname": "Helvetica", "ranksep": "0.22", "nodesep": "0.25", "pad": "0.2", "labeljust": "l"},
            node_attr={
                "fontname": "Helvetica",
                "fontsize": "12",
                "shape": "box",
                "style": "rounded,filled",
                "height": "0.3",
            },
            edge_attr={"color": "#5b6673", "arrowsize": "0.6"},
        )
        self.graph.attr("node", color="#8a94a1", margin="0.12,0.06")
        with self.graph.subgraph(name="cluster_model") as top:
            top.attr(peripheries="0")
            self._panel(top, fold(analysis), analysis.inputs, analysis.outputs, True)
        for index, block in enumerate(self._blocks):  # Opening a block may add those inside it.
            self._open(index, block)

    def _open(self, index: int, block: Block) -> None:
        whole = Box(tuple(layer for part in block.parts for layer in part.layers))
        inside = set(map(id, whole.layers))
        leaving = [name for name in whole.outputs if not inside.issuperset(self._readers.get(name, ()))]
        ends = [[self._tensors[name] for name in names if name in self._tensors] for names in (whole.inputs, leaving)]
        with self.graph.subgraph(name=f"cluster_{index}") as panel:
            label = _label(self._title(block), "with the sizes of its first use")
            panel.attr(label=label, style="rounded", color=self._colour(block), penwidth="3")
            self._panel(panel, stacked(block.parts), ends[0], ends[1], False)

    def _title(self, block: Block) -> str:
        if block not in self._blocks:
            self._blocks.append(block)
        return f"Block {self._blocks.index(block) + 1}"

    def _colour(self, block: Block) -> str:
        return _BLOCK_COLOURS[self._blocks.index(block) % len(_BLOCK_COLOURS)]

    def _node(self, panel: graphviz.Digraph, label: str, colour: str, **style: str) -> str:
        self._count += 1
        if self._count > MAX_BOXES:
            raise MindportError(f"even folded, the drawing has more than the limit of {MAX_BOXES} boxes")
        panel.node(f"n{self._count}", label, fillcolor=colour, **style)
        return f"n{self._count}"

    def _box(self, panel: graphviz.Digraph, box: Box, around: str) -> str:
        last = box.layers[-1]
        shape = _shape(last.outputs[0]) if last.outputs else ""
        if box.block:
            title = self._title(box.block) + (f"  {_TIMES} {box.times}" if box.times > 1 else "")
            label = _label(title, _text(_scope(box.layers).removeprefix(around).strip("/._")), shape, _costs(box))
            return self._node(panel, label, self._colour(box.block), shape="box3d", style="filled")
        if last.weights:
            return self._node(
                panel,
                _label(_text(last.operator), _text(last.name.removeprefix(around)), shape, _costs(box)),
                _WEIGHTED,
            )
        return self._node(panel, _label(_text(last.operator), shape if self._reshapes(box) else ""), _PLAIN)

    def _reshapes(self, box: Box) -> bool:
        before = {self._tensors[name].shape for name in box.inputs if name in self._tensors}
        return before != {each.shape for each in box.layers[0].outputs}

    def _panel(
        self,
        panel: graphviz.Digraph,
        boxes: Sequence[Box],
        inputs: Sequence[TensorInfo],
        outputs: Sequence[TensorInfo],
        is_named: bool,
    ) -> None:
        def end(tensor: TensorInfo, side: str) -> str:
            details = _DOT.join(filter(None, [_shape(tensor), _text(tensor.dtype) * is_named]))
            return self._node(
                panel, _label(_text(tensor.name) if is_named else side, details), _END, style="filled,dashed"
            )

        makers = {tensor.name: end(tensor, "in") for tensor in inputs}
        around = _scope([layer for box in boxes for layer in box.layers])
        for box in boxes:
            node = self._box(panel, box, around)
            panel.edges((source, node) for source in dict.fromkeys(makers[x] for x in box.inputs if x in makers))
            makers |= dict.fromkeys(box.outputs, node)
        for tensor in outputs:
            node = end(tensor, "out")
            panel.edges([(makers[tensor.name], node)] if tensor.name in makers else [])


def check_ending(path: Path) -> None:
    if path.suffix.lower() not in ENDINGS:
        raise MindportError(f"{path}: a drawing's name must end in {', '.join(ENDINGS[:-1])} or {ENDINGS[-1]}")


def draw(name: str, analysis: Analysis, path: Path) -> bytes:
    """The drawing, in the format that the path's ending names."""
    check_ending(path)
    graph, ending = _Sketch(analysis).graph, path.suffix.lower()
    if ending == ".dot":
        return str(graph.source).encode()
    try:
        picture: bytes = graph.pipe(format="png" if ending == ".png" else "svg", quiet=True)
    except graphviz.ExecutableNotFound:
        raise MindportError(_GET_GRAPHVIZ) from None
    except graphviz.CalledProcessError as error:
        raise MindportError(f"Graphviz failed: {error.stderr.decode(errors='replace').strip()[:300]}") from None
    if ending != ".html":
        return picture
    page = Template(filename=str(TEMPLATES / "page.html.mako"), default_filters=["h"]).render(
        name=tables.printable(name),
        totals=tables.total_rows(analysis),
        notes=map(tables.printable, analysis.notes),
        tensors=tables.tensor_rows(analysis),
        layers=tables.layer_rows(analysis),
        drawing=picture[picture.index(b"<svg") :].decode(),
    )
    return str(page).encode()
