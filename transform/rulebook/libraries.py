"""The policy for each library. rules/libraries.toml explains them."""

from functools import cache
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
    companions: tuple[str, ...] = ()
    drops_binaries: bool = False
    plug_ins: tuple[str, ...] = ()

    @property
    def is_built_on_pytorch(self) -> bool:
        return self.policy == "convert" or (self.policy == "rules" and not self.serves_others)


class Launchers(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    names: tuple[str, ...]
    advice: str


class LibraryFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal[1]
    library: dict[str, Library]
    launchers: Launchers

    def distributions_of(self, package: str) -> tuple[str, ...]:
        """As pip compares them: in lower case, and with hyphens."""
        library = self.library.get(package)
        return (library and library.distributions) or (package.lower().replace("_", "-"),)

    def by_distribution(self) -> dict[str, Library]:
        return {name: library for package, library in self.library.items() for name in self.distributions_of(package)}


@cache
def library_of(name: str) -> str:
    """The top-level package, or only its part for PyTorch: the rest of `safetensors` is no concern of ours."""
    top, _, rest = name.partition(".")
    if top != PYTORCH and rest.partition(".")[0] == PYTORCH:
        return f"{top}.{PYTORCH}"
    return top
