"""What is sent to the worker that runs both frameworks, and what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

#: The names that an example may use for tensors. docs/rules.md describes them.
FIXTURES = ("x", "y", "p", "v", "sq", "seq", "img", "vol", "mask", "ints", "labels")
ENTRY_POINT = "example"


@dataclass(frozen=True)
class Array:
    """A tensor of either framework."""

    dtype: str
    #: A NumPy array, which is float32 where the dtype is bfloat16.
    values: Any


@dataclass(frozen=True)
class Trial:
    """Two modules that each define `example`, and the text of the ms_support that the second imports."""

    original: str
    converted: str
    support: str
    #: The arguments of `example`: arrays, or None for the fixture of that name.
    inputs: Mapping[str, Array | None] = field(default_factory=dict)
    #: The float inputs that get no gradient.
    constants: frozenset[str] = frozenset()
    gradients: bool = True
    #: False where only shapes and dtypes can agree.
    values: bool = True


#: "rejected" is by PyTorch. "raises" and "crashes" are loud failures on MindSpore, and "differs" is a silent one.
Status = Literal["matches", "rejected", "marked", "raises", "crashes", "differs"]


@dataclass(frozen=True)
class Outcome:
    status: Status
    detail: str = ""
