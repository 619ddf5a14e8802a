"""Holds the port's batches, draws and calls of layers against the original's."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mindspore as ms
import numpy as np

from transform.verify.draws import kinds
from transform.verify.draws.port import with_values
from transform.verify.runs.probe import errors
from transform.verify.runs.probe.findings import Difference, Findings
from transform.verify.runs.probe.pairing import squeezed
from transform.verify.runs.probe.port_state import overwrite
from transform.verify.runs.probe.script import Place
from transform.verify.runs.probe.storage import Array, Event, Reader, Stored, is_whole, sample
from transform.verify.runs.probe.upcoming import Upcoming
from transform.verify.runs.probe.watcher import Watcher

_MOST_DOUBTFUL = 1000
#: The relative error of a pixel that is off by one level in 255, at most.
_GREY_LEVEL = 0.05
_PIXELS = "A few pixels of a batch were off by about one grey level, which was taken for rounding."


@dataclass
class _Running:
    layer: Event
    #: The original's call.
    call: Event
    place: Place | None
    is_training: bool


class PortCalls:
    def __init__(self, watcher: Watcher, reader: Reader, upcoming: Upcoming, findings: Findings, tolerance: float):
        self.watcher, self.reader, self.upcoming, self.findings = watcher, reader, upcoming, findings
        self.tolerance = tolerance
        self.running: list[_Running] = []
        #: The original's calls within the model's call that is running, by layer and last first.
        self._inner: dict[str, list[Event]] = {}
        self._limit = tolerance
        #: The port's draws without a partner, as long as they may turn out to be for initial weights. Each is
        #: described with the original's next draw, and by itself.
        self._doubtful: list[tuple[Difference, Difference]] = []

    def find_draw(self, kind: str, count: int, settings: Array) -> Array | None:
        if not self.watcher.is_watching:
            return None

        def is_due(draw: Event) -> bool:
            return not self.running or bool(draw["number"] < self.running[0].call["draws"])

        def fits(draw: Event) -> bool:
            is_alike = draw["kind"] == kind and draw["values"]["kept"] == count and is_due(draw)
            return is_alike and kinds.same_settings(kind, self.reader.values(draw["settings"]), settings)

        if draw := self.upcoming.take("draw", fits):
            self.findings.agrees("draws", None, 0.0, 1.0)
            return self.reader.values(draw["values"])
        within = "call" if self.running else "batch" if self.watcher.is_loading else None
        rival = self.upcoming.peek("draw", fits=lambda draw: draw["within"] == within and is_due(draw))
        ours = kinds.describe(kind, count, settings)
        if within:
            self._report_draw(self._unpaired(rival, ours))
        elif len(self._doubtful) < _MOST_DOUBTFUL:
            self._doubtful.append((self._unpaired(rival, ours), self._unpaired(None, ours)))
        return None

    def _unpaired(self, theirs: Event | None, ours: str | None) -> Difference:
        drawn = "nothing"
        place = self.running[-1].call["place"] if self.running else None
        if theirs:
            drawn = kinds.describe(theirs["kind"], theirs["values"]["kept"], self.reader.values(theirs["settings"]))
            place = theirs["place"]
        what = "draws" if not theirs or theirs["kind"] in kinds.REPLAYED else "unknown draws"
        detail = f"the original draws {drawn}, and the port {ours or 'nothing'}"
        name = self.running[-1].layer["name"] if self.running else (theirs and theirs["by"]) or ""
        difference = self.findings.describe(what, name, detail, (place, self.watcher.script.here()))
        return {**difference, "is_one_sided": not (theirs and ours)}

    def _list(self, draw: Difference, matters: bool) -> None:
        file, line = draw["original"] or draw["converted"] or ("", 0)
        reason = draw["detail"] if matters else f"{draw['detail']}, before the port is given the initial weights"
        self.findings.lacks_partner(f"a draw at {file}:{line}", reason, matters)

    def _report_draw(self, difference: Difference) -> None:
        self.findings.agrees("draws", None, math.inf, 1.0)
        self._list(difference, True)
        self.findings.differ(self._other_mode(is_draw=difference["is_one_sided"]) or difference)

    def settle_draws(self, event: Event, are_for_weights: bool) -> None:
        """No draw before this event will find a partner now. One for initial weights needs none."""
        doubtful, self._doubtful = self._doubtful, []
        if are_for_weights:
            earlier = [draw for draw in self.upcoming.waiting if draw["position"] < event["position"]]
            for draw in (draw for draw in earlier if draw["event"] == "draw" and not draw["within"]):
                self.upcoming.drop(draw)
                self._list(self._unpaired(draw, None), False)
            for _, difference in doubtful:
                self._list(difference, False)
            return
        for difference in (
            *(beside for beside, _ in doubtful),
            *(self._unpaired(draw, None) for draw in self.upcoming.take_before("draw", event)),
        ):
            self._report_draw(difference)

    def _differ(self, difference: Difference, draws: int) -> None:
        """A draw that found no partner is the likelier cause. The original had made `draws` by then."""
        missed = (one for one in self.upcoming.waiting if one["event"] == "draw" and one["number"] < draws)
        if self._doubtful or (draw := next(missed, None)):
            self.findings.suspect = None
            self._report_draw(self._doubtful[0][0] if self._doubtful else self._unpaired(draw, None))
        self.findings.differ(self._other_mode(is_draw=False) or difference)

    def _other_mode(self, is_draw: bool) -> Difference | None:
        """Many of MindSpore's layers are never put in train mode, so it counts only where it can be the cause."""
        differing = [one for one in self.running if one.is_training != one.call["training"]]
        if not differing or differing[-1] is not self.running[-1]:
            return None
        if not (is_draw or "Drop" in differing[-1].layer["kind"] or "Norm" in differing[-1].layer["kind"]):
            return None
        outer = next(one for one in differing if one.is_training == differing[-1].is_training)
        modes = ("eval", "train") if outer.is_training else ("train", "eval")
        detail = "it is called in {} mode in the original, and in {} mode in the port".format(*modes)
        self.findings.suspect = None
        return self.findings.describe("mode", outer.layer["name"], detail, (outer.call["place"], outer.place))

    def _measure(self, recorded: list[Stored | None], value: Any, rounding: float = 0.0) -> tuple[float, str]:
        """The error, and what does not fit if there is none to give."""
        tensors = self.watcher.framework.tensors_in(value)
        if len(tensors) != len(recorded):
            return math.inf, f"{len(recorded)} tensors in the original, {len(tensors)} in the port"
        worst = 0.0
        for stored, tensor in zip(recorded, tensors):
            if stored is None or (got := self.watcher.framework.view(tensor)) is None:
                continue
            if squeezed(stored["shape"]) != squeezed(got.shape):
                return math.inf, f"{stored['shape']} in the original, {list(got.shape)} in the port"
            worst = max(worst, errors.of_values(self.reader.values(stored), sample(got, stored["kept"]), rounding))
        return worst, ""

    def fetched(self, batch: Any, place: Place | None) -> None:
        if not (event := self.upcoming.take("batch")):
            return
        error, misfit = self._measure(event["arrays"], batch)
        difference = self.findings.describe("batches", "", misfit, (event["place"], place), error)
        if misfit:
            self.findings.suspect = self.findings.suspect or difference
        elif self.tolerance < error <= _GREY_LEVEL and self._mend_pixels(event["arrays"], batch):
            self.findings.agrees("batches", None, error, _GREY_LEVEL)
            self.findings.notes[_PIXELS] = None
        elif not self.findings.agrees("batches", None, error, self.tolerance):
            self._differ(difference, event["draws"])

    def _mend_pixels(self, recorded: list[Stored | None], batch: Any) -> bool:
        """Whether only a few values of images are off, as when rounding tips a pixel. The port then gets the others."""
        pairs = []
        for stored, tensor in zip(recorded, self.watcher.framework.tensors_in(batch)):
            if stored and self._measure([stored], tensor)[0] > self.tolerance:
                want, got = self.reader.values(stored), self.watcher.framework.plain_array(tensor).reshape(-1)
                if tensor.ndim < 3 or not is_whole(stored) or np.isclose(want, got, atol=1e-5).mean() < 0.998:
                    return False
                pairs.append((tensor, want))
        for tensor, want in pairs:
            overwrite(tensor, want)
        return True

    def call_model(self, run: Callable[[], Any], cell: Any, layer: Event, event: Event, inputs: Any) -> Any:
        self._inner = {}
        for call in event["calls"][::-1]:
            self._inner.setdefault(call["layer"], []).append(call)
        self._limit = self.tolerance * (1 if event["is_exact"] else 10)
        return self.call_layer(run, cell, layer, inputs)

    def call_layer(self, run: Callable[[], Any], cell: Any, layer: Event, inputs: Any) -> Any:
        if not self._inner.get(layer["name"]):
            return run()
        running = _Running(layer, self._inner[layer["name"]].pop(), self.watcher.script.here(), bool(cell.training))
        error, misfit = self._measure(running.call["inputs"], inputs)
        if error > self._limit and not misfit and not self.findings.suspect:
            detail = "the code before this call is the cause"
            places = running.call["place"], running.place
            self.findings.suspect = self.findings.describe("inputs", layer["name"], detail, places, error)
        self.running.append(running)
        try:
            result = run()
            return result if running.call["outputs"] is None else self._returned(running, cell, error, result)
        finally:
            self.running.pop()

    def _returned(self, running: _Running, cell: Any, input_error: float, result: Any) -> Any:
        layer, recorded, findings = running.layer, running.call["outputs"], self.findings
        is_model = len(self.running) == 1
        error, misfit = self._measure(recorded, result, running.call.get("rounding", 0.0))
        # Another port may use a name for another job. The model's own result must agree, and so must the result of
        # a layer without children that is given the same.
        is_simple = layer["is_leaf"] and not misfit and input_error <= 100 * self._limit
        limit = self._limit if is_simple or not is_model else self.tolerance * 10
        if is_model or is_simple or error <= limit:
            findings.agrees("outputs", layer["name"], error, limit)
        elif not misfit:
            findings.note_layer(layer["name"], error)
        if error <= limit:
            if is_model and any(recorded):
                findings.suspect = None
            elif is_model and findings.suspect:  # no result shows that it is harmless
                self._differ(findings.suspect, running.call["draws"])
            return self._original_values(result, list(recorded)) if error and (is_model or layer["own"]) else result
        places = layer["place"], self.watcher.place_of(cell)
        difference = findings.describe("outputs", layer["name"], misfit, places, error)
        if is_model or is_simple:
            self._differ(difference, running.call["draws"])
        elif not misfit:
            findings.suspect = findings.suspect or difference
        return result

    def _original_values(self, result: Any, recorded: list[Stored | None]) -> Any:
        """The result with the original's values and its own gradient, so that rounding cannot flip a later ReLU."""
        if type(result) in (tuple, list):
            return type(result)(self._original_values(part, recorded) for part in result)
        own = [recorded.pop(0) for _ in self.watcher.framework.tensors_in(result)]
        if not isinstance(result, ms.Tensor) or not own[0] or not is_whole(own[0]) or not result.is_floating_point():
            return result
        want = self.reader.values(own[0]).reshape(result.shape)
        if not np.isfinite(want).all() or np.array_equal(want, self.watcher.framework.view(result)):
            return result
        return with_values(result, want)
