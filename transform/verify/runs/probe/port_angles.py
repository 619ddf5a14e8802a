"""Gives the port the original's large angles where its own agree with them.

A sine turns the last digit of an angle of 5,000 into an error of 5e-4, and tables of positions are made of such angles.
"""

from __future__ import annotations

from typing import Any

import mindspore as ms

from transform.verify.draws.port import with_values
from transform.verify.runs.probe import errors
from transform.verify.runs.probe.storage import Event, Reader
from transform.verify.runs.probe.upcoming import Upcoming
from transform.verify.runs.probe.watcher import Watcher, wrap

#: Frequencies come from `exp`, which on CPU is off by up to 6e-6 in MindSpore.
_ROUNDING = 1e-5


class PortAngles:
    def __init__(self, watcher: Watcher, reader: Reader, upcoming: Upcoming) -> None:
        self.watcher, self.reader, self.upcoming = watcher, reader, upcoming
        #: Angles that serve a sine and then a cosine are recorded once.
        self._last: Event | None = None

    def watch(self) -> None:
        for owner in (ms.ops, ms.mint, ms.Tensor):
            wrap(owner, "sin", self._turn)
            wrap(owner, "cos", self._turn)
        wrap(ms.ops, "polar", lambda real, abs, angle: real(abs, self._originals(angle)))

    def _turn(self, real: Any, /, input: Any) -> Any:
        return real(self._originals(input))

    def _originals(self, angles: Any) -> Any:
        if not self.watcher.is_watching or not isinstance(angles, ms.Tensor) or angles.dtype != ms.float32:
            return angles
        due = self.upcoming.peek("angles", fits=lambda event: event["values"]["kept"] == angles.size)
        for event in filter(None, (due, self._last)):
            got = self.watcher.framework.view(angles)
            if got is None or got.size != event["values"]["kept"]:
                continue
            want = self.reader.values(event["values"])
            if errors.of_values(want, got.reshape(-1)) <= _ROUNDING:
                self.upcoming.drop(event)
                self._last = event
                return with_values(angles, want.reshape(angles.shape))
        return angles
