"""Holds the port's weights and buffers against the original's. Where they agree, the port goes on from the latter."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np

from transform.verify.draws.port import tensor as new_tensor
from transform.verify.runs.probe import errors
from transform.verify.runs.probe.copies import collections_of
from transform.verify.runs.probe.findings import Findings
from transform.verify.runs.probe.pairing import Pairs, cells_by_path, own_weights, squeezed
from transform.verify.runs.probe.script import Place
from transform.verify.runs.probe.storage import Array, Event, Reader, Stored, checksum, sample
from transform.verify.runs.probe.watcher import Watcher

_WHAT = {"weight": "weights", "buffer": "buffers", "attribute": "buffers", "copy": "copies of weights"}
#: Computing a new value may round it by this many units in the last place, however little it changes.
_ROUNDINGS = {"weight": 2, "copy": 2, "buffer": 16}


class PortState:
    def __init__(self, watcher: Watcher, reader: Reader, findings: Findings, tolerance: float) -> None:
        self.watcher, self.reader, self.findings, self.tolerance = watcher, reader, findings, tolerance
        self.pairs = Pairs()
        self._last: dict[str, Stored] = {}
        self._their_place: Place | None = None

    def places(self, key: str) -> tuple[Place | None, Place | None]:
        """Where the layer that has this tensor was built."""
        name = key.rpartition(".")[0]
        return self.pairs.layers.get(name, {}).get("built"), self.watcher.built.get(self.pairs.cell(name))

    def check(self, state: Event, step: tuple[set[str], Any] | None = None, roots: Any = None) -> None:
        """`step` has the weights that an optimiser has just changed, and the places of that optimiser."""
        self._their_place = state["place"]
        if state["models"]:
            self._pair(roots or self.pairs.find_roots(state["models"], self.watcher.layers))
        entries = state["tensors"]
        copies = {}
        if any(entry["role"] == "copy" for entry in entries.values()):
            copies = {f"{name}[{at}]": one for name, held in collections_of(ms.Tensor) for at, one in enumerate(held)}
        tensors = {
            key: copies.get(key) if one["role"] == "copy" else self.pairs.tensor(key) for key, one in entries.items()
        }
        self._check_twins(entries, tensors)
        for key, entry in entries.items():
            stored, tensor = entry["array"], tensors[key]
            if tensor is None or squeezed(tensor.shape) != squeezed(stored["shape"]):
                self._missing(key, entry, tensor)
            elif (got := self.watcher.framework.view(tensor)) is not None:
                self._compare(key, entries, tensor, got, step if step and key in step[0] else None)
        self._last.update({key: entry["array"] for key, entry in entries.items()})

    def _differ(self, what: str, key: str, detail: str, error: float = math.inf, places: Any = None) -> None:
        places = places or self.places(key)
        if not any(places):
            places = self._their_place, self.watcher.script.here()
        self.findings.differ(self.findings.describe(what, key, detail, places, error))

    def _pair(self, roots: list[tuple[Event, Any]]) -> None:
        for model, root in roots:
            self.pairs.pair(model, root)
            for layer in model["layers"]:  # so that the report has them in order
                self.findings.layers.setdefault(layer["name"], {})
            name = model["layers"][0]["name"]
            if root is None:
                self.findings.lacks_partner(name, "a model only in the original", False)
                continue
            keys = [f"{layer['name']}.{own}" for layer in model["layers"] for own in layer["own"]]
            tensors = {key: self.pairs.tensor(key) for key in keys}
            for key in (key for key in keys if tensors[key] is None):
                self._differ("weights", key, "it is only in the original", places=self._nearest(key, root))
            taken = set(map(id, tensors.values()))
            for path, cell in cells_by_path(root).items():
                for own, weight in own_weights(cell).items():
                    if weight.requires_grad and id(weight) not in taken:
                        key = ".".join(filter(None, (name, path, own)))
                        places = self.places(key)[0], self.watcher.built.get(cell)
                        self._differ("weights", key, "it is only in the port", places=places)

    def _nearest(self, key: str, root: Any) -> tuple[Place | None, Place | None]:
        theirs, ours = self.places(key)
        return theirs, ours or self.watcher.place_of(root)

    def _missing(self, key: str, entry: Event, tensor: Any) -> None:
        role, stored = entry["role"], entry["array"]
        has_changed = key in self._last and self._last[key] != stored
        if role == "attribute":
            return
        if tensor is not None and role != "copy":
            self._differ(_WHAT[role], key, f"{stored['shape']} in the original, {list(tensor.shape)} in the port")
        elif has_changed and role != "copy":
            self._differ(_WHAT[role], key, "it changes in the original, and has no partner in the port")
        elif role == "copy":
            self.findings.lacks_partner(key.rpartition("[")[0], "a copy of weights that is only in the original", False)
        elif self.pairs.cell(key.rpartition(".")[0]) is not None:
            self.findings.lacks_partner(key, "only in the original", False)

    def _check_twins(self, entries: dict[str, Event], tensors: dict[str, Any]) -> None:
        """Random weights that are equal are tied or copied. Giving them to the port would hide that its are not."""
        firsts: dict[int, tuple[str, int]] = {}
        for key, entry in entries.items():
            if entry["start"] != "random" or tensors[key] is None:
                continue
            got = self.watcher.framework.view(tensors[key])
            if got is not None and got.dtype.kind == "f" and got.size >= 4 and got.std():
                first, own = firsts.setdefault(entry["array"]["checksum"], (key, checksum(got)))
                if own != checksum(got):
                    self._differ("initial weights", key, f"it starts equal to {first} only in the original")

    def _compare(self, key: str, entries: dict[str, Event], tensor: Any, got: Array, step: Any) -> None:
        entry = entries[key]
        stored, role, start = entry["array"], entry["role"], entry["start"]
        what = "initial weights" if start and role != "attribute" else _WHAT[role]
        layer = key.rpartition(".")[0] if role != "copy" else None
        if role == "attribute" and (start == "unset" or (not start and self._last[key] == stored)):
            return
        got = sample(got, stored["kept"])
        if got.dtype.name == stored["dtype"] and checksum(got) == stored["checksum"]:
            self.findings.agrees(what, layer, 0.0, 1.0)
            return
        want = self.reader.values(stored)
        limit = self.tolerance * (1 if step else 10)
        if start in ("random", "unset"):
            shaped = [array.reshape(stored["shape"]) for array in (want, got)]
            if not self.findings.agrees(
                what, None, 0 if start == "unset" or errors.are_drawn_alike(*shaped) else math.inf, 1
            ):
                spreads = [f"{array.mean():.3g} ± {array.std():.3g}" for array in (want, got)]
                self._differ(what, key, "drawn as {} in the original, and as {} in the port".format(*spreads))
            overwrite(tensor, want)
            return
        if start or role == "attribute" or self._last[key]["shape"] != stored["shape"]:
            error = errors.of_values(want, got)
        else:
            error = self._error_of_change(key, entries, want, got, limit, bool(step))
        if not self.findings.agrees(what, layer, error, limit):
            self._report(what, key, entry, got, error, step)
        elif role != "attribute":
            overwrite(tensor, want)

    def _error_of_change(
        self, key: str, entries: dict[str, Event], want: Array, got: Array, limit: float, is_step: bool
    ) -> float:
        """Both sides started from the same values, so the error is measured against what has changed since."""
        if want.dtype.kind not in "fc":
            return errors.of_values(want, got)
        change, typical = errors.size(want - self.reader.values(self._last[key])), errors.size(want)
        rounding = _ROUNDINGS[entries[key]["role"]] * errors.precision(want, got) / limit
        error = errors.of_whole(want, got, change + typical * rounding)
        if error <= limit / 100 or is_step:
            return error
        # What cancels to nothing, such as the mean after a norm, is rounded like the layer's other tensors.
        layer = key.rpartition(".")[0]
        others = (one["array"] for name, one in entries.items() if layer and name.rpartition(".")[0] == layer)
        sizes = (errors.size(self.reader.values(other)) for other in others if other["dtype"] == want.dtype.name)
        return errors.of_whole(want, got, change + max(sizes, default=typical) * rounding)

    def _report(self, what: str, key: str, entry: Event, got: Array, error: float, step: Any) -> None:
        detail = "after the optimiser's update, though its gradients agree" if step else ""
        if not entry["start"] and self._last[key]["checksum"] == checksum(got):
            detail = "it changes only in the original"
        elif not entry["start"] and self._last[key] == entry["array"]:
            detail = "it changes only in the port"
        self._differ(what, key, detail, error, step and step[1])


def overwrite(tensor: Any, values: Array) -> None:
    """In its own memory where that can be reached, so that no view of it is left behind."""
    values = values.reshape(tensor.shape)
    if tensor.device == "CPU" and tensor.dtype != ms.bfloat16:
        memory = tensor.asnumpy()
        if memory.flags.writeable and np.may_share_memory(memory, tensor.asnumpy()):
            memory[...] = values
            return
    with ms._no_grad():
        tensor.data.copy_(new_tensor(values, tensor.dtype))
