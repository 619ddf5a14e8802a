"""What the port's side has found so far."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from transform.verify.runs.probe.script import Place

Difference = dict[str, Any]

#: The errors by layer are kept for this many stretches of the run, so that they take no more room in a long one.
_COLUMNS = 60
_MOST_UNPAIRED = 200


class Findings:
    def __init__(self, totals: dict[str, Any], on_difference: Callable[[], None]) -> None:
        self._totals, self._on_difference = totals, on_difference
        #: The step that is under way, and how many calls of models have begun.
        self.step, self.call = 1, 0
        self.first: Difference | None = None
        #: What differs but need not, since a port may divide its work otherwise. It is blamed if more differs.
        self.suspect: Difference | None = None
        self.checks: dict[str, dict[str, Any]] = {}
        self.steps: list[dict[str, Any]] = []
        self.errors: dict[str, float] = {}
        self.layers: dict[str, dict[int, float]] = {}
        self.unpaired: dict[tuple[str, str], bool] = {}
        self.notes: dict[str, None] = {}

    def agrees(self, what: str, layer: str | None, error: float, limit: float) -> bool:
        """Keeps the error for the report."""
        check = self.checks.setdefault(what, {"count": 0, "error": 0.0, "same": True})
        check.update(count=check["count"] + 1, error=max(check["error"], error), same=check["same"] and error <= limit)
        self.errors[what] = max(self.errors.get(what, 0.0), error)
        if layer:
            self.note_layer(layer, error)
        return error <= limit

    def note_layer(self, layer: str, error: float) -> None:
        row, column = self.layers.setdefault(layer, {}), self._column()
        row[column] = max(row.get(column, 0.0), error)

    def _column(self) -> int:
        """The first step, or without steps the first call, of the stretch that is under way."""
        now, total = (self.step, self._totals["steps"]) if self._totals["steps"] else (self.call, self._totals["calls"])
        width = math.ceil(total / _COLUMNS) or 1
        return (min(max(now, 1), total) - 1) // width * width + 1

    def describe(
        self, what: str, name: str, detail: str, places: tuple[Place | None, Place | None], error: float = math.inf
    ) -> Difference:
        return {
            "step": self.step if self._totals["steps"] else None,
            "call": self.call,
            "what": what,
            "name": name,
            "detail": detail,
            "error": error if math.isfinite(error) else None,
            "original": places[0],
            "converted": places[1],
        }

    def differ(self, difference: Difference) -> None:
        if self.first is None:
            self.first = self.suspect or difference
            self._on_difference()

    def lacks_partner(self, name: str, reason: str, matters: bool) -> None:
        if not self.first and (matters or len(self.unpaired) < _MOST_UNPAIRED):
            self.unpaired[name, reason] = matters

    def end_step(self, optimizer: str | None, losses: list[float | None]) -> None:
        self.steps.append({"optimizer": optimizer, "losses": losses, "errors": self.errors})
        self.step += 1
        self.errors, self.suspect = {}, None

    def result(self) -> dict[str, Any]:
        unpaired = [(*key, matters) for key, matters in self.unpaired.items()]
        layers = {name: row for name, row in self.layers.items() if row}
        found = {"first": self.first, "checks": self.checks, "steps": self.steps, "layers": layers}
        return {**found, "calls": self.call, "unpaired": unpaired, "notes": list(self.notes)}
