"""The policy for each library. rules/libraries.toml explains them."""

from typing import Literal

import msgspec

from transform.rulebook.structural import PYTORCH

Policy = Literal["rules", "convert", "neutral", "foreign"]


class Library(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    policy: Policy
    distributions: tuple[str, ...] = ()
    advice: str = ""
    plain_classes: bool = False
    serves_others: bool = False


class Launchers(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    names: tuple[str, ...]
    advice: str


class LibraryFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal[1]
    library: dict[str, Library]
    launchers: Launchers


def library_of(name: str) -> str:
    """The top-level package, or only its part for PyTorch: the rest of `safetensors` is no concern of ours."""
    top, _, rest = name.partition(".")
    if top != PYTORCH and rest.partition(".")[0] == PYTORCH:
        return f"{top}.{PYTORCH}"
    return top
