"""The events of the step that the port is in, read only as far as they are needed."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from transform.verify.runs.probe.storage import Event

_LAST_OF_A_STEP = ("step", "end")


class Upcoming:
    def __init__(self, events: Iterator[Event]) -> None:
        self._events = enumerate(events)
        #: Those that have been read and not taken. Each has gained its `position`.
        self.waiting: list[Event] = []

    def _of_this_step(self) -> Iterator[Event]:
        yield from list(self.waiting)
        while not self.waiting or self.waiting[-1]["event"] not in _LAST_OF_A_STEP:
            position, event = next(self._events)
            self.waiting.append({**event, "position": position})
            yield self.waiting[-1]

    def peek(self, *kinds: str, fits: Callable[[Event], bool] = bool) -> Event | None:
        return next((event for event in self._of_this_step() if event["event"] in kinds and fits(event)), None)

    def take(self, kind: str, fits: Callable[[Event], bool] = bool) -> Event | None:
        event = self.peek(kind, fits=fits)
        if event:
            self.drop(event)
        return event

    def drop(self, event: Event) -> None:
        self.waiting = [other for other in self.waiting if other is not event]

    def take_before(self, kind: str, later: Event) -> list[Event]:
        found = [event for event in self.waiting if event["event"] == kind and event["position"] < later["position"]]
        taken = {event["position"] for event in found}
        self.waiting = [event for event in self.waiting if event["position"] not in taken]
        return found
