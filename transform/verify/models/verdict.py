"""What `mindport verify` found, and which layer is to blame."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from transform.verify.models.probe.arrays import Gap, agrees, worst
from transform.verify.models.processes import SourceLine

Call = dict[str, Any]
#: For each path, a layer's `kind`, `place` and dropout `rate`.
Layers = dict[str, dict[str, Any]]
#: What passes through many layers may be this many times further off than one layer's result.
END_TO_END = 10


@dataclass(frozen=True)
class Check:
    what: str
    mode: str
    same: bool
    #: The largest absolute and relative errors. None where shapes or dtypes differ, which `detail` then tells.
    error: float | None
    relative_error: float | None
    detail: str = ""


@dataclass(frozen=True)
class Culprit:
    #: The layer's path in the model, which is "" for the model itself, and its class.
    layer: str
    kind: str
    #: How it differs.
    check: Check
    original: SourceLine | None
    converted: SourceLine | None


@dataclass(frozen=True)
class Unpaired:
    name: str
    reason: str
    #: False for what is not trained, such as a mask that one side keeps as a plain attribute.
    matters: bool


@dataclass
class Verdict:
    checks: list[Check] = field(default_factory=list)
    culprit: Culprit | None = None
    unpaired: list[Unpaired] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def same(self) -> bool:
        fails = (*(not check.same for check in self.checks), *(weight.matters for weight in self.unpaired))
        return not (self.culprit or any(fails))


def check(what: str, mode: str, gap: Gap, tolerance: float, detail: str = "") -> Check:
    detail = "; ".join(filter(None, (detail, gap.get("mismatch"))))
    return Check(what, mode, agrees(gap, tolerance), gap.get("largest"), gap.get("relative"), detail)


def summary(what: str, mode: str, gaps: dict[str, Gap], tolerance: float) -> Check:
    failing = [name for name, gap in gaps.items() if not agrees(gap, tolerance)]
    detail = f"{len(failing)} of {len(gaps)} differ" if failing else f"{len(gaps)} compared"
    return check(what, mode, worst(list(gaps.values())), tolerance, detail)


@dataclass
class Blame:
    """Reads one watched run of both models."""

    original: Layers
    port: Layers
    tolerance: float
    mode: str
    #: The original's calls by key, and the port's in the order in which they started.
    recorded: dict[str, Call]
    calls: list[Call]

    def first_wrong_layer(self, results_differ: bool) -> Culprit | None:
        """A port may use a name for another job, so a layer of another kind only counts if the results differ."""
        ended = sorted((call for call in self.calls if "outputs" in call), key=lambda call: call["ended"])
        wrong = [call for call in ended if self._agrees(call, "inputs") and not self._agrees(call, "outputs")]
        culprit = next((call for call in wrong if results_differ or self._is_alike(call)), None)
        if culprit:
            # Its own code may have gone wrong before a child did.
            return self._at_wrong_input(culprit["key"]) or self._culprit(culprit["path"], "outputs", culprit["outputs"])
        unfinished = [call["key"] for call in self.calls if "ended" not in call and self._agrees(call, "inputs")]
        return self._at_wrong_input(unfinished[-1]) if unfinished else None

    def first_wrong_statistics(self, gaps: dict[str, Gap]) -> Culprit | None:
        return next(self._owners(gaps, self.tolerance, "running statistics", self.calls), None)

    def last_wrong_gradient(self, gaps: dict[str, Gap]) -> Culprit | None:
        """Gradients flow backwards, so the cause lies in this layer or after it."""
        return next(self._owners(gaps, self.tolerance * END_TO_END, "gradients", self.calls[::-1]), None)

    def _owners(self, gaps: dict[str, Gap], tolerance: float, what: str, calls: list[Call]) -> Iterator[Culprit]:
        failing = {key: gap for key, gap in gaps.items() if not agrees(gap, tolerance)}
        for path in dict.fromkeys([*(call["path"] for call in calls), *self.original]):
            for key in (key for key in failing if key.rpartition(".")[0] == path):
                yield self._culprit(path, what, failing[key], key, tolerance)

    def _agrees(self, call: Call, part: str) -> bool:
        return part in call and agrees(call[part], self.tolerance)

    def _is_alike(self, call: Call) -> bool:
        kinds = [side[call["path"]]["kind"].replace("Dense", "Linear").lower() for side in (self.original, self.port)]
        return kinds[0] == kinds[1] and "mismatch" not in call["outputs"]

    def _at_wrong_input(self, key: str) -> Culprit | None:
        """The layer whose own code hands a child something else, placed at that call."""
        children = [call for call in self.calls if call["parent"] == key and "inputs" in call]
        child = next((call for call in children if not self._agrees(call, "inputs")), None)
        if not child:
            return None
        parent = next(call for call in self.calls if call["key"] == key)
        found = self._culprit(
            parent["path"],
            "outputs",
            parent.get("outputs") or child["inputs"],
            f"its own code is the cause, at or before its call of {child['path']}",
        )
        places = (_place(call["from"]) for call in (self.recorded[child["key"]], child))
        return Culprit(found.layer, found.kind, found.check, *places)

    def _culprit(self, path: str, what: str, gap: Gap, detail: str = "", tolerance: float | None = None) -> Culprit:
        return culprit(path, check(what, self.mode, gap, tolerance or self.tolerance, detail), self.original, self.port)


def culprit(path: str, how: Check, original: Layers, port: Layers) -> Culprit:
    kind = (original.get(path) or port.get(path, {})).get("kind", "")
    return Culprit(path, kind, how, *(_nearest_place(path, side) for side in (original, port)))


def _nearest_place(path: str, layers: Layers) -> SourceLine | None:
    place = _place(layers.get(path, {}).get("place"))
    return place or (_nearest_place(path.rpartition(".")[0], layers) if path else None)


def _place(pair: tuple[str, int] | None) -> SourceLine | None:
    return SourceLine(*pair) if pair else None
