"""What `mindport verify --run` found."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from transform.verify.models.processes import SourceLine
from transform.verify.models.verdict import Unpaired

_ORDER = (
    "initial weights", "draws", "batches", "outputs", "losses", "gradients", "learning rates", "weights", "buffers",
    "copies of weights",
)  # fmt: skip
#: What each side works out for itself, and so rounds.
COMPUTED = ("outputs", "losses", "gradients", "weights", "buffers")


@dataclass(frozen=True)
class RunCheck:
    what: str
    count: int
    same: bool
    #: The largest. None where values were not near enough to have one.
    relative_error: float | None


@dataclass(frozen=True)
class Difference:
    #: The step that was under way, from 1, or None in a run without steps; and how many calls of models had begun.
    step: int | None
    call: int
    what: str
    #: The layer or weight, if it is about one.
    name: str
    detail: str
    relative_error: float | None
    original: SourceLine | None
    converted: SourceLine | None

    @property
    def when(self) -> str:
        return f"step {self.step}" if self.step else f"call {self.call}" if self.call else "the start"

    @property
    def text(self) -> str:
        subject = f"{self.what} of {self.name}" if self.name else self.what
        size = f" (relative error {self.relative_error:.1e})" if self.relative_error else ""
        return f"{subject}{size}{': ' if self.detail else ''}{self.detail}"


@dataclass(frozen=True)
class Step:
    #: None where the program updates its weights itself.
    optimizer: str | None
    original_loss: float | None
    converted_loss: float | None
    #: The largest relative error of each thing that was compared.
    errors: dict[str, float | None]


@dataclass(frozen=True)
class RunVerdict:
    checks: list[RunCheck]
    culprit: Difference | None
    steps: list[Step]
    calls: int
    unpaired: list[Unpaired]
    notes: list[str]
    #: For each layer, its largest error in each stretch of the run, by the stretch's first step or call.
    layers: dict[str, dict[int, float | None]] = field(repr=False)

    @property
    def same(self) -> bool:
        return self.culprit is None

    @property
    def summary(self) -> str:
        if self.culprit:
            return f"First difference, at {self.culprit.when}: {self.culprit.text}."
        count, unit = (len(self.steps), "step") if self.steps else (self.calls, "call")
        return f"The runs agree over {count} {unit}{'s' * (count != 1)}{'' if self.steps else ' of their models'}."


def read_verdict(found: dict[str, Any], original: Path | None, converted: Path, is_local: bool) -> RunVerdict:
    """From the plain data that the port's side gives."""
    checks = [(what, found["checks"][what]) for what in _ORDER if what in found["checks"]]
    return RunVerdict(
        [RunCheck(what, check["count"], check["same"], _finite(check["error"])) for what, check in checks],
        found["first"] and _difference(found["first"], original, converted, is_local),
        list(map(_step, found["steps"])),
        found["calls"],
        [Unpaired(*entry) for entry in found["unpaired"]],
        found["notes"],
        {name: _all_finite(row) for name, row in found["layers"].items()},
    )


def _difference(found: dict[str, Any], original: Path | None, converted: Path, is_local: bool) -> Difference:
    lines = _line(found["original"], original, is_local), _line(found["converted"], converted)
    return Difference(
        found["step"], found["call"], found["what"], found["name"], found["detail"], found["error"], *lines
    )


def _step(found: dict[str, Any]) -> Step:
    theirs, ours = map(_finite, found["losses"])
    return Step(found["optimizer"], theirs, ours, _all_finite(found["errors"]))


def _finite(value: float | None) -> float | None:
    """JSON has no other numbers."""
    return value if value is not None and math.isfinite(value) else None


def _all_finite(values: dict[Any, float]) -> dict[Any, float | None]:
    return {key: _finite(value) for key, value in values.items()}


def _line(place: tuple[str, int] | None, tree: Path | None, is_local: bool = True) -> SourceLine | None:
    if not place:
        return None
    file, line = place
    # A recording from elsewhere must not have this machine's other files read.
    is_foreign = not is_local and (Path(file).is_absolute() or ".." in Path(file).parts)
    return SourceLine(f"<recorded> {file}" if is_foreign or not tree else str(tree / file), line)
