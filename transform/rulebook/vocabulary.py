"""The name lists of rules/vocabulary.toml, which explains each."""

import tomllib
from pathlib import Path
from typing import Literal

import msgspec


class Vocabulary(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal[1]
    telltale: frozenset[str]
    keywords: frozenset[str]
    cues: frozenset[str]
    shared: frozenset[str]
    left_unless_certain: frozenset[str]
    tuple_layers: frozenset[str]
    passing_layers: frozenset[str]
    casts: frozenset[str]
    detaching: frozenset[str]
    containers: frozenset[str]
    reserved: frozenset[str]


def load_vocabulary(path: Path) -> Vocabulary:
    return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8")), Vocabulary)
