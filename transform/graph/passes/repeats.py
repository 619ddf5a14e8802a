"""Find the blocks that a network repeats, from its structure alone."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

SHORTEST, LONGEST = 3, 400
_SHORTEST_PART, _SHORTEST_MODULE = 8, 16
_MAX_COMPARED = 30


@dataclass(frozen=True, slots=True)
class Item:
    """One step of a network. Steps with equal keys may stand for each other."""

    key: Hashable
    inputs: Sequence[Hashable]
    outputs: Sequence[Hashable]
    has_weights: bool = False
    #: The modules around it, outermost first, where the model names them.
    scope: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Repeat:
    """Runs of steps that do not overlap, and that have the same keys and the same wiring."""

    starts: tuple[int, ...]
    length: int


def find_repeats(items: Sequence[Item], outputs: Collection[Hashable], hints: Sequence[int] = ()) -> list[Repeat]:
    """The repeats that shorten the sequence most, without overlaps. Replace them and ask again for those around them.

    `hints` are the places of steps that already stand for a repeat: what lies between two of them may repeat too.
    """
    return _Search(items, outputs, hints).run()


def _is_part(small: Repeat, large: Repeat) -> bool:
    """Whether each copy of the large one has several of the small one, in the same places, and cuts none."""
    if not _SHORTEST_PART <= small.length <= large.length // 2:
        return False
    layouts = {
        tuple(at - start for at in small.starts[bisect(small.starts, start - small.length) : bisect(small.starts, end)])
        for start, end in ((start, start + large.length - 1) for start in large.starts)
    }
    offsets = layouts.pop()
    return not layouts and len(offsets) > 1 and offsets[0] >= 0 and offsets[-1] + small.length <= large.length


class _Search:
    def __init__(self, items: Sequence[Item], outputs: Collection[Hashable], hints: Sequence[int]) -> None:
        self.items, self.hints = items, dict.fromkeys(hints)
        numbers: dict[Hashable, int] = {}
        self.keys = [numbers.setdefault(item.key, len(numbers)) for item in items]
        self.places: dict[int, list[int]] = defaultdict(list)
        self.made = {value: (at, slot) for at, item in enumerate(items) for slot, value in enumerate(item.outputs)}
        self.last_read = {value: at for at, item in enumerate(items) for value in item.inputs}
        self.last_read |= dict.fromkeys(outputs, len(items))
        self.readers = Counter(value for item in items for value in set(item.inputs))
        changes = [0] * (len(items) + 2)
        for value, last in self.last_read.items():
            changes[self.made.get(value, (-1, 0))[0] + 1] += 1
            changes[last + 1] -= 1
        #: How many values are alive just before each step.
        self.alive = list(accumulate(changes))
        for at, key in enumerate(self.keys):
            self.places[key].append(at)
        self.taken = bytearray(len(items))

    def run(self) -> list[Repeat]:
        spans = [*self._modules(), *self._tandem_units(), *((a + 1, b - a - 1) for a, b in pairwise(self.hints))]
        examples = {tuple(self.keys[at : at + length]): at for at, length in spans if SHORTEST <= length <= LONGEST}
        found = [self._occurrences(at, len(keys)) for keys, at in examples.items()]
        ranked = sorted(((self._gain(repeat), repeat) for repeat in found), key=lambda entry: -entry[0])
        useful = [repeat for gain, repeat in ranked if gain > 0]
        best = useful[:_MAX_COMPARED]
        inner = [small for small in best if any(_is_part(small, large) for large in best)]
        chosen = []
        for repeat in (*inner, *useful):
            # One that has lost members waits for the next round, where it may be found around what took them.
            if not any(1 in self.taken[at : at + repeat.length] for at in repeat.starts):
                chosen.append(repeat)
                for at in repeat.starts:
                    self.taken[at : at + repeat.length] = b"\1" * repeat.length
        return chosen

    def _modules(self) -> list[tuple[int, int]]:
        """The stretch of each numbered module, such as `layers.3`. A step without a scope goes with the one before."""
        stretches: dict[tuple[str, ...], list[int]] = {}
        scope: Sequence[str] = ()
        for at, item in enumerate(self.items):
            scope = item.scope or scope
            for depth, name in enumerate(scope, 1):
                if name[-1:].isdigit():
                    stretches.setdefault(tuple(scope[:depth]), [at, at])[1] = at
        return [(first, last - first + 1) for first, last in stretches.values() if last - first >= _SHORTEST_MODULE]

    def _tandem_units(self) -> Iterator[tuple[int, int]]:
        """For each stretch where the keys recur with some period, its best unit."""
        keys = np.array(self.keys)
        covered: set[tuple[int, int]] = set()
        for period in range(1, min(LONGEST, len(keys) // 2) + 1):
            recurs = keys[period:] == keys[:-period]
            if b"\1" * period not in recurs.tobytes():
                continue
            edges = np.flatnonzero(np.diff(recurs, prepend=False, append=False))
            begins, ends = edges[::2], edges[1::2]
            long_enough = ends - begins >= period
            for begin, end in zip(begins[long_enough].tolist(), ends[long_enough].tolist(), strict=True):
                is_multiple = (begin, end + period) in covered
                covered.add((begin, end + period))
                if period >= SHORTEST and not is_multiple:
                    cut = min(range(begin + period, min(begin + 2 * period, end + 1)), key=self._awkwardness)
                    yield cut, period

    def _awkwardness(self, cut: int) -> tuple[int, ...]:
        """Blocks part where few values cross, between modules, before a fork, and before weights."""
        before, after = self.items[cut - 1], self.items[cut]
        shared = sum(accumulate((a == b for a, b in zip(before.scope, after.scope, strict=False)), min))
        forks = any(self.readers[value] > 1 for value in before.outputs)
        return self.alive[cut], shared, not forks, not after.has_weights, before.has_weights

    def _wiring(self, start: int, length: int) -> tuple[Hashable, ...]:
        outside: dict[Hashable, int] = {}
        wiring: list[Hashable] = []
        for item in self.items[start : start + length]:
            for value in item.inputs:
                at, slot = self.made.get(value, (-1, 0))
                wiring.append((at - start, slot) if at >= start else outside.setdefault(value, len(outside)))
        return tuple(wiring)

    def _occurrences(self, example: int, length: int) -> Repeat:
        keys, wiring = self.keys[example : example + length], self._wiring(example, length)
        offset = min(range(length), key=lambda offset: len(self.places[keys[offset]]))
        starts: list[int] = []
        for start in (at - offset for at in self.places[keys[offset]]):
            is_free = start >= (starts[-1] + length if starts else 0)
            is_alike = is_free and self.keys[start : start + length] == keys
            if is_alike and not self._parts_a_run(start, start + length) and self._wiring(start, length) == wiring:
                starts.append(start)
        return Repeat(tuple(starts), length)

    def _parts_a_run(self, *cuts: int) -> bool:
        return any(cut in self.hints and cut - 1 in self.hints and self.keys[cut] == self.keys[cut - 1] for cut in cuts)

    def _gain(self, repeat: Repeat) -> int:
        """The steps that are saved, less what the calls and their operands cost."""
        if len(repeat.starts) < 2:
            return 0
        first, length = repeat.starts[0], repeat.length
        inputs = len({link for link in self._wiring(first, length) if isinstance(link, int)})
        outputs = {
            (offset, slot)
            for start in repeat.starts
            for offset, item in enumerate(self.items[start : start + length])
            for slot, value in enumerate(item.outputs)
            if self.last_read.get(value, 0) >= start + length
        }
        weighted = any(item.has_weights for item in self.items[first : first + length])
        call = (0 if weighted else 2) + max(inputs - 1, 1) + 2 * (len(outputs) - 1)
        return len(repeat.starts) * (length - call) - length - 2
