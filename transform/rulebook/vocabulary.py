"""The name lists of rules/vocabulary.toml, which explains each."""

from typing import Literal

import msgspec

from transform.rulebook.rules import Returns


class Vocabulary(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal[1]
    telltale: frozenset[str]
    keywords: frozenset[str]
    cues: frozenset[str]
    shared: frozenset[str]
    left_unless_certain: frozenset[str]
    module_casts: frozenset[str]
    shape_takers: frozenset[str]
    number_givers: frozenset[str]
    result_fields: frozenset[str]
    layer_adders: frozenset[str]
    fillers: frozenset[str]
    container_changers: frozenset[str]
    infinities: frozenset[str]
    single_precision: frozenset[str]
    double_precision: frozenset[str]
    main_scripts: frozenset[str]
    tool_scripts: frozenset[str]
    setting_readers: frozenset[str]
    numpy_counts: frozenset[str]
    reserved: frozenset[str]
    annotations: dict[str, Returns]
    short_names: dict[str, str]
