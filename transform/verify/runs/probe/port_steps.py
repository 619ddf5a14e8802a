"""Holds the port's losses, gradients and learning rates against the original's."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from transform.verify.draws.port import tensor as new_tensor
from transform.verify.runs.probe import errors
from transform.verify.runs.probe.findings import Findings
from transform.verify.runs.probe.port_state import PortState
from transform.verify.runs.probe.script import Place
from transform.verify.runs.probe.storage import Array, Event, Reader

#: A gradient may cancel to nothing, as a bias's does before a norm, and all do once a batch is learnt. So each is also
#: measured against these shares of all gradients together, of the largest in its layer, and of its own largest so far.
_SHARE_OF_ALL, _SHARE_OF_LAYER, _SHARE_OF_EARLIER = 0.01, 0.1, 0.05
#: How much further off gradients may be where rounding can have flipped ReLUs.
_FLIPS = 30
_INEXACT = (
    "Some layers' results were too large to record whole, so gradients were allowed 30 times the usual error. "
    "A smaller batch gives a closer check."
)
_NO_WEIGHTS = "The weights are in no module and no optimiser, so only the losses were compared."


class PortSteps:
    def __init__(self, state: PortState, reader: Reader, findings: Findings, tolerance: float) -> None:
        self.state, self.reader, self.findings, self.tolerance = state, reader, findings, tolerance
        #: The port's losses since its last step, each with its place.
        self.losses: list[tuple[float, Place | None]] = []
        #: What the original and the port last had as the loss of a step.
        self.totals: list[float | None] = [None, None]
        #: The terms of a loss may cancel, so it is also measured against a tenth of the largest so far, or of 1.
        self._loss_floor = 0.1
        self._largest: dict[str, float] = {}

    def check_losses(self, recorded: list[Event], is_exact: bool) -> None:
        theirs = [(float(self.reader.values(event["value"])[0].real), event["place"]) for event in recorded]
        ours, self.losses = self.losses, []
        self.totals = [sum(value for value, _ in side) if side else None for side in (theirs, ours)]
        if not (theirs and ours):
            if theirs:
                self.findings.notes["The port's loss was not seen. Its gradients were compared."] = None
            return
        if len(theirs) != len(ours):  # one pass may do the work of two
            theirs, ours = ([(sum(value for value, _ in side), side[-1][1])] for side in (theirs, ours))
        for (want, their_place), (got, our_place) in zip(theirs, ours):
            error = errors.of_whole(np.array([want]), np.array([got]), abs(want) + self._loss_floor)
            self._loss_floor = max(self._loss_floor, abs(want) / 10 if math.isfinite(want) else 0)
            if not self.findings.agrees("losses", None, error, self.tolerance * (1 if is_exact else 10)):
                detail = f"{want:.7g} in the original, {got:.7g} in the port"
                self.findings.differ(self.findings.describe("losses", "", detail, (their_place, our_place), error))

    def check_rates(self, event: Event, rates: dict[int, float | None], place: Place | None) -> None:
        for key, entry in event["weights"].items():
            want, got = entry["rate"], rates.get(id(self.state.pairs.tensor(key)))
            if want is None or got is None or not entry["gradient"]:
                continue
            error = abs(got - want) / (max(abs(want), abs(got)) or 1)
            if not self.findings.agrees("learning rates", None, error, self.tolerance / 10):
                detail = f"{want:.7g} in the original, {got:.7g} in the port"
                self.findings.differ(
                    self.findings.describe("learning rates", key, detail, (event["place"], place), error)
                )

    def check_gradients(self, event: Event, given: list[tuple[Any, Any]], place: Place | None) -> list[Any]:
        """`given` has weights and their gradients. Gives the original's gradients in place of those that agree.

        The optimiser then gets exactly what the original's got, so that its update can be held to a close limit.
        """
        ours = {id(weight): gradient for weight, gradient in given}
        stored = {key: entry["gradient"] for key, entry in event["weights"].items()}
        sizes = {key: errors.size(self.reader.values(one)) if one else 0.0 for key, one in stored.items()}
        floors = _floors(sizes, {key: one["kept"] for key, one in stored.items() if one})
        self._largest.update({key: max(size, self._largest.get(key, 0.0)) for key, size in sizes.items()})
        floors = {key: max(floor, _SHARE_OF_EARLIER * self._largest[key]) for key, floor in floors.items()}
        limit = self.tolerance * (10 if event["is_exact"] else 10 * _FLIPS)
        if not event["is_exact"]:
            self.findings.notes[_INEXACT] = None
        if not stored:
            self.findings.notes[_NO_WEIGHTS] = None
        wrong, paired = {}, set()
        for key in stored:
            weight = self.state.pairs.tensor(key)
            paired.add(id(weight))
            gradient = ours.get(id(weight))
            if stored[key] is None and gradient is None:
                continue
            want, got = self._both(stored[key], gradient)
            error = errors.of_whole(want, got, sizes[key] + floors[key]) if want.size == got.size else math.inf
            if not self.findings.agrees("gradients", key.rpartition(".")[0] or key, error, limit):
                wrong[key] = error, errors.size(got)
            elif error and gradient is not None:
                ours[id(weight)] = new_tensor(want.reshape(gradient.shape), gradient.dtype)
        if wrong:
            self._report(wrong, sizes, (event["place"], place))
        for weight, gradient in given:
            if id(weight) not in paired and gradient is not None and self._both(None, gradient)[1].any():
                detail = "only the port's optimiser trains it"
                name = str(getattr(weight, "name", ""))
                self.findings.differ(self.findings.describe("gradients", name, detail, (event["place"], place)))
        return [ours[id(weight)] for weight, _ in given]

    def _both(self, stored: Event | None, gradient: Any) -> tuple[Array, Array]:
        """One that is absent counts as zeros."""
        if gradient is None:
            want = self.reader.values(stored)  # type: ignore[arg-type]
            return want, np.zeros_like(want)
        got = self.state.watcher.framework.plain_array(gradient).reshape(-1)
        return self.reader.values(stored) if stored else np.zeros_like(got), got

    def _report(self, wrong: dict[str, tuple[float, float]], sizes: dict[str, float], at_step: Any) -> None:
        """Gradients flow backwards, so the last that differs is nearest to the cause."""
        key = next(reversed(wrong))
        error, size = wrong[key]
        count = sum(one > 0 or name in wrong for name, one in sizes.items())
        detail = (
            f"its size is {sizes[key]:.4g} in the original and {size:.4g} in the port; {len(wrong)} of {count} differ"
        )
        places = self.state.places(key)
        if len(wrong) > 0.7 * count > 1 or not any(places):
            places = at_step
        self.findings.differ(self.findings.describe("gradients", key, detail, places, error))


def _floors(sizes: dict[str, float], counts: dict[str, int]) -> dict[str, float]:
    overall = math.sqrt(sum(sizes[key] ** 2 * count for key, count in counts.items()) / (sum(counts.values()) or 1))
    layers = {key: key.rpartition(".")[0] or key for key in sizes}
    largest: dict[str, float] = {}
    for key, size in sizes.items():
        largest[layers[key]] = max(largest.get(layers[key], 0.0), size)
    floors = {}
    for key, size in sizes.items():
        beside = largest[layers[key]]
        is_noise = size < beside / 1000  # and then the port's need only be as small
        floors[key] = max(_SHARE_OF_ALL * overall, beside if is_noise else _SHARE_OF_LAYER * beside)
    return floors
