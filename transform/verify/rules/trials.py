"""What is sent to the workers that run the frameworks, and what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

#: The names that an example may use for tensors. docs/rules.md describes them.
FIXTURES = ("x", "y", "p", "v", "sq", "seq", "img", "vol", "mask", "ints", "labels")
ENTRY_POINT = "example"
#: The environment variable that tells a worker which framework to load.
FRAMEWORK_VARIABLE = "MINDPORT_FRAMEWORK"
#: The part of converted code that runs under `ms.jit`: the whole example, or each layer that it hands to `run`.
Compiled = Literal["example", "layers"] | None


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
    compiles: Compiled = None


@dataclass(frozen=True)
class Job:
    """One call of `example` on one framework."""

    source: str
    #: The text of ms_support, for converted code.
    support: str | None
    inputs: Mapping[str, Array | None]
    constants: frozenset[str]
    gradients: bool = False
    #: These two are what PyTorch's first `Observation` found.
    data: tuple[Array, ...] = ()
    lazy: frozenset[int] = frozenset()
    compiles: Compiled = None
    #: False where the other side is compiled, and so gives plain tuples.
    field_names: bool = True


@dataclass(frozen=True)
class Drawn:
    """A random tensor, which is compared by its statistics."""

    tensor: Any


@dataclass(frozen=True)
class Named:
    """A value that is compared by its sort and name, such as a dtype."""

    sort: str
    name: str


@dataclass(frozen=True)
class Record:
    """A tuple with field names."""

    fields: dict[str, Any]


@dataclass(frozen=True)
class Opaque:
    """A value that cannot be compared."""

    type_name: str


@dataclass(frozen=True)
class Observation:
    """What one call of `example` did on one framework, free of that framework's classes."""

    #: The result, the inputs and layers after the call, and the gradients if they were taken.
    seen: dict[str, Any] = field(default_factory=dict)
    #: The tensors that it asked `data` for.
    data: tuple[Array, ...] = ()
    #: The numbers of the layers that get their weights at their first call.
    lazy: frozenset[int] = frozenset()
    has_float_result: bool = False
    #: What it raised instead.
    error: str = ""
    #: Whether that came from the example or from its backward pass, and so not from our own code around them.
    is_examples_error: bool = False
    #: Whether that is the framework refusing the type or the shape of an argument that the example itself gave it.
    is_refusal: bool = False


#: "rejected" is by PyTorch. "raises" and "crashes" are loud failures on MindSpore, and "differs" is a silent one.
Status = Literal["matches", "rejected", "marked", "raises", "crashes", "differs"]


@dataclass(frozen=True)
class Outcome:
    status: Status
    detail: str = ""
    #: For a match, why its gradients could not be compared.
    without_gradients: str = ""
    #: For "raises", whether MindSpore refused an argument, in a plain call from the converted example.
    is_refusal: bool = False
