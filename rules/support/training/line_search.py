"""A line search for the strong Wolfe conditions, with the constants and safeguards that make its steps PyTorch's."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

_ENOUGH_DECREASE, _ENOUGH_FLATTENING = 1e-4, 0.9


class _LinePoint(NamedTuple):
    length: float
    loss: float
    slope: float
    gradient: Any


def _cubic_minimum(a: _LinePoint, b: _LinePoint, least: float, most: float) -> float:
    """Of the cubic that has the losses and slopes of both points."""
    a, b = (a, b) if a.length <= b.length else (b, a)
    width = b.length - a.length
    bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width if width else math.nan
    square = bend * bend - a.slope * b.slope
    root = math.sqrt(square) if square >= 0 else math.nan
    divisor = b.slope - a.slope + 2 * root
    if math.isnan(divisor):
        return (least + most) / 2
    shift = width * (b.slope + root - bend)
    return min(max(b.length - (shift / divisor if divisor else shift * math.inf), least), most)


class _WolfeSearch:
    def __init__(self, evaluate: Callable[[float], _LinePoint], start: _LinePoint, retries: int) -> None:
        self._evaluate, self.start, self.retries = evaluate, start, retries
        self.evaluations = 0

    def _at(self, length: float) -> _LinePoint:
        self.evaluations += 1
        return self._evaluate(length)

    def _is_too_high(self, point: _LinePoint) -> bool:
        return point.loss > self.start.loss + _ENOUGH_DECREASE * point.length * self.start.slope

    def _is_flat(self, point: _LinePoint) -> bool:
        return abs(point.slope) <= -_ENOUGH_FLATTENING * self.start.slope

    def run(self, length: float, narrowest: float) -> _LinePoint:
        """Goes further and further, until a point will do or two have one between them."""
        previous, point = self.start, self._at(length)
        while self.evaluations <= self.retries:
            if self._is_too_high(point) or (self.evaluations > 2 and point.loss >= previous.loss):
                return self._narrow(previous, point, narrowest)
            if self._is_flat(point):
                return point
            if point.slope >= 0:
                return self._narrow(previous, point, narrowest)
            least = point.length + 0.01 * (point.length - previous.length)
            previous, point = point, self._at(_cubic_minimum(previous, point, least, 10 * point.length))
        return self.start if self.start.loss <= point.loss else point

    def _narrow(self, first: _LinePoint, second: _LinePoint, narrowest: float) -> _LinePoint:
        low, high = (first, second) if first.loss <= second.loss else (second, first)
        was_at_edge = False
        while self.evaluations <= self.retries and abs(high.length - low.length) >= narrowest:
            least, most = sorted((low.length, high.length))
            length, margin = _cubic_minimum(low, high, least, most), (most - least) / 10
            is_at_edge = min(most - length, length - least) < margin
            if is_at_edge and (was_at_edge or length in (least, most)):  # the interval would hardly shrink
                length, is_at_edge = most - margin if most - length < length - least else least + margin, False
            point, was_at_edge = self._at(length), is_at_edge
            if self._is_too_high(point) or point.loss >= low.loss:
                low, high = (low, point) if low.loss <= point.loss else (point, low)
            elif self._is_flat(point):
                return point
            else:
                low, high = point, low if point.slope * (high.length - low.length) >= 0 else high
        return low
