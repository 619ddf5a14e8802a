"""What an API does besides giving a result. rules/effects.toml explains each effect."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Literal

Effect = Literal[
    "stops_gradients",
    "switches_gradients",
    "cuts_gradient",
    "asks_for_gradients",
    "starts_afresh",
    "differentiates",
    "reads_gradients",
    "clips",
    "optimizes",
    "schedules",
    "steers_gradients",
    "initializes",
    "casts",
    "changes_dtypes",
    "may_copy",
    "detaches",
    "permutes",
    "copies_if_permuted",
    "holds_tensor",
    "shares_with_weights",
    "takes_sizes_or_data",
    "tests_for_tensor",
    "sets_default_dtype",
    "reads_default_dtype",
    "makes_default_dtype",
    "is_compiled",
    "stays_eager",
    "adds_buffer",
    "convolves",
    "asks_machine",
    "is_version",
    "scripts",
    "holds_layers",
    "gives_tuple",
    "passes_input",
    "may_pass_input",
    "differentiates_twice",
    "makes_bfloat16",
    "concerns_nan",
    "pickles",
    "probes",
    "opens_safetensors",
    "is_often_replaced",
    "seeds_numpy",
    "gives_floats",
    "keeps_floats",
    "takes_floats",
    "multiplies",
    "fills",
    "asserts",
]
#: Qualified names, or patterns for them as in a shell.
EffectTable = dict[Effect, tuple[str, ...]]


class Effects:
    def __init__(self, tables: Iterable[EffectTable]) -> None:
        self.entries = [(effect, name) for table in tables for effect, names in table.items() for name in names]
        self._by_start: dict[str, list[tuple[Effect, str]]] = {}
        for effect, pattern in self.entries:
            start = "".join(takewhile(lambda sign: sign not in "*?[", pattern))
            self._by_start.setdefault(start, []).append((effect, pattern))
        self._by_api: dict[str, frozenset[Effect]] = {}

    def of(self, api: object) -> frozenset[Effect]:
        """Whatever is no API's name has none."""
        if not isinstance(api, str):
            return frozenset()
        if api not in self._by_api:
            fitting = (entry for end in range(len(api) + 1) for entry in self._by_start.get(api[:end], ()))
            self._by_api[api] = frozenset(effect for effect, pattern in fitting if fnmatchcase(api, pattern))
        return self._by_api[api]
