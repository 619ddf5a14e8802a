"""Layers with their repeated blocks folded, for drawing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from transform.graph.inspection.figures import Analysis, Layer
from transform.graph.passes.repeats import Item, find_repeats

#: Folding a network that is small already would only hide it.
_SMALL = 24
_FEWEST_IN_A_CHAIN = 4


@dataclass(eq=False)
class Block:
    """What several runs of layers have in common. `parts` are those of the first run."""

    parts: Sequence["Box"]


@dataclass(frozen=True, eq=False)
class Box:
    """One layer, or one or more runs of a block in a row."""

    layers: tuple[Layer, ...]
    block: Block | None = None
    times: int = 1
    #: The tensors that it reads from outside, and those that it makes.
    inputs: tuple[str, ...] = field(init=False)
    outputs: tuple[str, ...] = field(init=False)

    def __post_init__(self) -> None:
        made = dict.fromkeys(tensor.name for layer in self.layers for tensor in layer.outputs)
        read = dict.fromkeys(name for layer in self.layers for name in layer.inputs if name not in made)
        object.__setattr__(self, "inputs", tuple(read))
        object.__setattr__(self, "outputs", tuple(made))


def _joined(boxes: Sequence[Box], block: Block | None, times: int = 1) -> Box:
    return Box(tuple(layer for box in boxes for layer in box.layers), block, times)


def _item(box: Box) -> Item:
    first = box.layers[0]
    has_weights = any(layer.weights for layer in box.layers)
    return Item(box.block or first.operator, box.inputs, box.outputs, has_weights, first.name.split("/")[:-1])


def stacked(boxes: Sequence[Box]) -> list[Box]:
    """With each chain of runs of one block as one box."""
    chains: list[list[Box]] = []
    for block, group in groupby(boxes, lambda box: box.block):
        for index, box in enumerate(group):
            if block and index and not set(box.inputs).isdisjoint(chains[-1][-1].outputs):
                chains[-1].append(box)
            else:
                chains.append([box])
    return [chain[0] if len(chain) == 1 else _joined(chain, chain[0].block, len(chain)) for chain in chains]


def _short_runs(boxes: Sequence[Box]) -> dict[int, Block]:
    """Chains that repeat one or two layers, as a perceptron does. `find_repeats` looks for longer blocks."""
    keys = [box.block or box.layers[0].operator for box in boxes]
    follows = [False, *(bool(box.inputs) and set(box.inputs) <= set(before.outputs) for before, box in pairwise(boxes))]
    runs: dict[int, Block] = {}
    start = 0
    while start < len(boxes) - 1:
        period, end = 1 if keys[start] == keys[start + 1] else 2, start + 1
        while end < len(boxes) and follows[end] and keys[end] == keys[start + (end - start) % period]:
            end += 1
        end -= (end - start) % period
        is_run = end - start >= _FEWEST_IN_A_CHAIN * period and not (period == 1 and boxes[start].block)
        runs |= dict.fromkeys(range(start, end, period), Block(boxes[start : start + period])) if is_run else {}
        start = end if is_run else start + 1
    return runs


def fold(analysis: Analysis) -> list[Box]:
    boxes = [Box((layer,)) for layer in analysis.layers]
    outputs = [tensor.name for tensor in analysis.outputs]
    while len(stacked(boxes)) > _SMALL:
        hints = [index for index, box in enumerate(boxes) if box.block]
        runs: dict[int, Block] = {}
        for repeat in find_repeats([_item(box) for box in boxes], outputs, hints):
            parts = boxes[repeat.starts[0] :][: repeat.length]
            # A block of one block, several times, says less than a count does.
            if len(stacked(parts)) > 1:
                runs |= dict.fromkeys(repeat.starts, Block(parts))
        if not (runs := runs or _short_runs(boxes)):
            break
        for start in sorted(runs, reverse=True):
            span = slice(start, start + len(runs[start].parts))
            boxes[span] = [_joined(boxes[span], runs[start])]
    return stacked(boxes)
