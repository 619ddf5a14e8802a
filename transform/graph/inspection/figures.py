"""What is found out about a model. None always means that a figure cannot be known."""

import math
from collections.abc import Iterable
from dataclasses import dataclass


def total(figures: Iterable[int | None]) -> int | None:
    """The sum, if every figure is known."""
    items = list(figures)
    return None if None in items else sum(filter(None, items))


@dataclass(frozen=True)
class TensorInfo:
    name: str
    #: A string is the name of a symbolic dimension.
    shape: tuple[int | str, ...] | None
    #: As NumPy spells it: float32, int8, bool.
    dtype: str
    nbytes: int | None
    #: Empty unless the tensor is quantised.
    scales: tuple[float, ...] = ()
    zero_points: tuple[int, ...] = ()
    #: The activation buffer that holds an input or an output, where a compiler has placed it in one.
    pool: str = ""

    @property
    def size(self) -> int | None:
        sizes = [dim for dim in self.shape or () if isinstance(dim, int)]
        return math.prod(sizes) if self.shape is not None and len(sizes) == len(self.shape) else None


@dataclass(frozen=True)
class Layer:
    name: str
    operator: str
    #: The names of the activations that it reads.
    inputs: tuple[str, ...]
    outputs: tuple[TensorInfo, ...]
    parameters: int | None
    weights: int | None
    macc: int | None
    #: The bytes of the activation buffer that are in use while it runs.
    live: int | None = None


@dataclass(frozen=True)
class Buffer:
    """A place in the activation buffer. Several tensors share one where they are views of each other."""

    tensors: tuple[str, ...]
    offset: int
    size: int
    #: The indices of the layer that writes it, and of the last that reads it.
    first: int
    last: int


@dataclass(frozen=True)
class Metrics:
    """The fields up to `latency` have the names and the meanings that ST's tools give them. Sizes are in bytes."""

    #: The activation buffer, without the inputs and the outputs.
    ram: int | None
    #: The inputs, and the outputs.
    io: tuple[int, int] | None
    weights: int | None
    macc: int | None
    #: What a compiled runtime itself takes. Only a compiler's report has these.
    rt_ram: int | None = None
    rt_flash: int | None = None
    #: Milliseconds, with onnxruntime on the machine that measured it.
    latency: float | None = None
    parameters: int | None = None

    @property
    def total_ram(self) -> int | None:
        return total([self.ram, *(self.io or [None]), self.rt_ram or 0])

    @property
    def total_flash(self) -> int | None:
        return total([self.weights, self.rt_flash or 0])


@dataclass(frozen=True)
class Analysis:
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    layers: tuple[Layer, ...]
    metrics: Metrics
    plan: tuple[Buffer, ...] = ()
    #: The name and the size of each activation buffer.
    pools: tuple[tuple[int | str, int], ...] = ()
    #: Why some figures are not known, or where they come from.
    notes: tuple[str, ...] = ()
    #: The name that a compiler gave the model in C.
    c_name: str = ""
