"""Finds the port's cell for each layer of the original, and its tensor for each weight."""

from __future__ import annotations

import gc
import weakref
from collections import Counter
from collections.abc import Iterable
from typing import Any

import mindspore as ms

from transform.harness.frameworks.base import NATIVE_NAMES
from transform.verify.runs.probe.storage import Event
from transform.verify.runs.probe.watcher import Notes

NATIVE_OPTIMIZERS = (ms.nn.Optimizer, ms.experimental.optim.Optimizer)


def squeezed(shape: Iterable[int]) -> tuple[int, ...]:
    """MindSpore's 1-d convolutions keep 2-d kernels."""
    return tuple(size for size in shape if size != 1)


def own_weights(cell: Any) -> dict[str, Any]:
    return {name: weight for name, weight in cell._params.items() if weight is not None}


def cells_by_path(root: Any) -> dict[str, Any]:
    """One that is shared has its first path."""
    found, seen = {}, set()

    def walk(cell: Any, path: str) -> None:
        if cell is None or id(cell) in seen:
            return
        seen.add(id(cell))
        found[path] = cell
        is_native = type(cell).__module__.startswith("mindspore.")
        for name, child in cell._cells.items():
            walk(child, f"{path}.{(is_native and NATIVE_NAMES.get(name)) or name}".lstrip("."))

    walk(root, "")
    return found


def weights_in(root: Any) -> list[Any]:
    weights = (weight for cell in cells_by_path(root).values() for weight in own_weights(cell).values())
    return list({id(weight): weight for weight in weights}.values())


def _fits(shapes: Iterable[list[int]], weights: Iterable[Any]) -> bool:
    """A port may keep buffers as weights that are not trained."""
    wanted, weights = Counter(map(squeezed, shapes)), list(weights)
    trained = Counter(squeezed(weight.shape) for weight in weights if weight.requires_grad)
    return not wanted - Counter(squeezed(weight.shape) for weight in weights) and not trained - wanted


def _kind(name: str) -> str:
    return name.replace("Dense", "Linear").replace("Cell", "").replace("Module", "").lower()


class Pairs:
    def __init__(self) -> None:
        #: What the recording says of each layer, by its name and for each cell that is paired with one.
        self.layers: dict[str, Event] = {}
        self.described = Notes()
        self.loose: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._cells: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()

    def cell(self, name: str) -> Any:
        return self._cells.get(name)

    def find_roots(self, models: list[Event], live: Any) -> list[tuple[Event, Any]]:
        """For each model its cell, or None. `live` lists the cells in the order in which they were built."""
        gc.collect()
        cells = [(cell, weights_in(cell)) for cell in live() if not isinstance(cell, NATIVE_OPTIMIZERS)]
        free = [(cell, weights) for cell, weights in cells if weights and cell not in self.described]
        found = []
        for model in sorted(models, key=lambda model: -len(model["layers"])):  # a small one may fit inside a large one
            root = self.cell(model["layers"][0]["name"])
            if root is None:
                scores = [self._score(model, cell, weights) for cell, weights in free]
                root = free[scores.index(max(scores))][0] if any(scores) else None
            if root is not None:
                inside = {id(cell) for cell in cells_by_path(root).values()}
                free = [(cell, weights) for cell, weights in free if id(cell) not in inside]
            found.append((model, root))
        return found

    def _score(self, model: Event, cell: Any, weights: list[Any]) -> int:
        fits, is_alike = (
            _fits(model["shapes"], weights),
            _kind(model["layers"][0]["kind"]) == _kind(type(cell).__name__),
        )
        if not (fits or is_alike):
            return 0
        return 1 + 4 * fits + 2 * _has_same_paths(model, cells_by_path(cell)) + is_alike

    def pair(self, model: Event, root: Any) -> None:
        """By path. If the layers with weights have other paths, those are paired in order, by their shapes."""
        self.layers.update({layer["name"]: layer for layer in model["layers"]})
        cells = {} if root is None else cells_by_path(root)
        has_same_paths = _has_same_paths(model, cells)
        for layer in (layer for layer in model["layers"] if self.cell(layer["name"]) is None):
            cell = cells.get(layer["path"])
            if layer["path"] and not has_same_paths:
                if layer["own"]:
                    free = (one for one in cells.values() if one not in self.described)
                    cell = next((one for one in free if _fits(layer["own"].values(), own_weights(one).values())), None)
                elif cell is not None and _kind(type(cell).__name__) != _kind(layer["kind"]):
                    cell = None
            if cell is not None and cell not in self.described:
                self._cells[layer["name"]], self.described[cell] = cell, layer

    def tensor(self, key: str) -> Any:
        layer, _, name = key.rpartition(".")
        cell = self.cell(layer)
        if cell is None:
            return self.loose.get(key)
        weights = own_weights(cell)
        renamed = {NATIVE_NAMES.get(own, own): weight for own, weight in weights.items()}
        for table in (weights, cell._buffers, renamed, vars(cell)):
            if isinstance(table.get(name), ms.Tensor):
                return table[name]
        wanted = self.layers[layer]["own"]
        if name not in wanted:
            return None
        # It has another name, so take the same in order of those with its shape.
        shape = squeezed(wanted[name])
        theirs = [one for one in wanted if one not in weights and one not in renamed and squeezed(wanted[one]) == shape]
        ours = (weight for own, weight in weights.items() if own not in wanted and NATIVE_NAMES.get(own) not in wanted)
        return dict(zip(theirs, (weight for weight in ours if squeezed(weight.shape) == shape))).get(name)


def _has_same_paths(model: Event, cells: dict[str, Any]) -> bool:
    paths = [layer["path"] for layer in model["layers"] if layer["own"]]
    return all(path in cells and own_weights(cells[path]) for path in paths)
