"""Runs PyTorch's own test samples through the converter. op_db.py and module_db.py supply the samples."""

import math
import random
import sys
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partialmethod
from typing import Any
from unittest import mock

import click
import numpy as np
import torch

from benchmarks.without_torch import python_without_torch
from transform.rulebook.book import RuleBook, shipped_book
from transform.verify.rules.examples import Prover, convert_program, module_source
from transform.verify.rules.trials import Array, Outcome, Trial

STATUSES = {
    "matches": "match",
    "raises": "raise",
    "crashes": "crash",
    "marked": "marked",
    "differs": "silently wrong",
    "rejected": "not run",
}


class Unwritable(Exception):
    """An argument that has no spelling in source, such as a lambda."""


@dataclass
class Sample:
    """A call as source. Its tensors are inputs, and its other arguments are literals."""

    body: str = ""
    tensors: dict[str, Any] = field(default_factory=dict)
    gradients: bool = True
    values: bool = True

    def arguments(self, args: Iterable[Any], kwargs: Mapping[str, Any]) -> str:
        return ", ".join([*map(self.write, args), *(f"{name}={self.write(value)}" for name, value in kwargs.items())])

    def write(self, value: Any) -> str:
        match value:
            case torch.Tensor():
                name = next((name for name, known in self.tensors.items() if known is value), f"t{len(self.tensors)}")
                self.tensors[name] = value
                return name
            case np.generic():
                return f"np.{value.dtype.name.replace('bool', 'bool_')}({self.write(value.item())})"
            case np.ndarray():
                return f"np.array({self.write(value.tolist())}, dtype={value.dtype.name!r})"
            case float() if not math.isfinite(value):
                return f"float('{value}')"
            case None | bool() | int() | float() | complex() | str() | range():
                return repr(value)
            case torch.dtype() | torch.layout() | torch.memory_format():
                return repr(value)
            case torch.device():
                return f"torch.device({str(value)!r})"
            case slice():
                return f"slice({self.arguments((value.start, value.stop, value.step), {})})"
            case list():
                return f"[{self.arguments(value, {})}]"
            case torch.nn.utils.rnn.PackedSequence():
                return f"nn.utils.rnn.PackedSequence({self.arguments(value, {})})"
            case tuple():
                return f"({self.arguments(value, {})}{',' * (len(value) == 1)})"
            case torch.nn.Module() if hasattr(value, "built_from"):
                return f"nn.{type(value).__name__}({self.arguments(*value.built_from)})"
        if value is Ellipsis:
            return "..."
        name = getattr(value, "__name__", "")
        for prefix, module in (("F", torch.nn.functional), ("torch", torch)):
            if getattr(module, name, None) is value:
                return f"{prefix}.{name}"
        raise Unwritable(f"an argument of type {type(value).__name__} cannot be written as source")


@contextmanager
def noting_constructors() -> Iterator[None]:
    """Makes layers remember their arguments, since a layer that is itself an argument must be written as source."""

    def construct(layer: Any, original: Any, /, *args: Any, **kwargs: Any) -> None:
        vars(layer).setdefault("built_from", (args, kwargs))
        original(layer, *args, **kwargs)

    classes = {value for value in vars(torch.nn).values() if isinstance(value, type) and "__init__" in vars(value)}
    with ExitStack() as patches:
        for cls in (cls for cls in classes if issubclass(cls, torch.nn.Module)):
            patches.enter_context(mock.patch.object(cls, "__init__", partialmethod(construct, vars(cls)["__init__"])))
        yield


def draws(call: Callable[[], object]) -> bool:
    """Whether a call uses PyTorch's random generator."""
    before = torch.get_rng_state()
    try:
        call()
    except Exception:
        return False
    return not torch.equal(before, torch.get_rng_state())


def judge(sample: Sample | Unwritable, prover: Prover) -> Outcome:
    if isinstance(sample, Unwritable):
        return Outcome("rejected", str(sample))
    annotations = {
        name: "torch.Tensor" if tensor.is_floating_point() or tensor.is_complex() else "torch.LongTensor"
        for name, tensor in sample.tensors.items()
    }
    source = module_source(sample.body, annotations)
    converted = convert_program(source, prover.book)
    if converted.outcome:
        return converted.outcome
    try:
        inputs = {name: _array(tensor) for name, tensor in sample.tensors.items()}
    except (TypeError, RuntimeError):
        return Outcome("rejected", "an input has no NumPy form")
    constants = frozenset(name for name, tensor in sample.tensors.items() if not tensor.requires_grad)
    trial = Trial(source, converted.code, converted.support, inputs, constants, sample.gradients, sample.values)
    outcome = prover.run(trial)
    return Outcome("marked", outcome.detail) if outcome.status == "differs" and converted.warned else outcome


def _array(tensor: Any) -> Array:
    return Array(str(tensor.dtype).removeprefix("torch."), tensor.numpy(force=True))


#: For each name, a function that makes its samples.
Sources = Mapping[str, Callable[[], Sequence[Sample | Unwritable]]]
Findings = list[tuple[Sample | Unwritable, Outcome]]


def run(sources: Sources, limit: int | None, book: RuleBook) -> Iterator[tuple[str, Findings]]:
    with Prover(book, 30, python_without_torch()) as prover:
        for name, make in sources.items():
            torch.manual_seed(0)
            random.seed(0)
            np.random.seed(0)
            samples = make()
            if limit and len(samples) > limit:
                samples = random.Random(name).sample(samples, limit)
            yield name, [(sample, judge(sample, prover)) for sample in samples]


def verdict(findings: Findings) -> str:
    """The worst status among the samples that PyTorch ran."""
    statuses = {outcome.status for _, outcome in findings}
    return next((s for s in ("differs", "crashes", "raises", "marked", "matches") if s in statuses), "rejected")


def _counts(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[status]} {words}" for status, words in STATUSES.items() if counts[status])


def command(sources: Callable[[], Sources], noun: str) -> click.Command:
    @click.command(help=f"Run the samples of the {noun} whose names match one of NAMES, such as 'linalg.*', or of all.")
    @click.argument("names", nargs=-1)
    @click.option("--limit", type=click.IntRange(1), help="Run a seeded choice of this many samples of each.")
    @click.option("--show", default=1, help="Print this many samples of each kind of failure.", show_default=True)
    def main(names: tuple[str, ...], limit: int | None, show: int) -> None:
        chosen = {n: make for n, make in sources().items() if not names or any(fnmatchcase(n, p) for p in names)}
        if not chosen:
            raise click.UsageError(f"none of the {noun} has such a name")
        by_sample: Counter[str] = Counter()
        by_name: Counter[str] = Counter()
        for name, findings in run(chosen, limit, shipped_book()):
            counts: Counter[str] = Counter(outcome.status for _, outcome in findings)
            by_sample += counts
            by_name[verdict(findings)] += 1
            click.echo(f"{name}: {_counts(counts) or 'no samples'}")
            for status in ("differs", "crashes", "raises", "marked"):
                for sample, outcome in [pair for pair in findings if pair[1].status == status][:show]:
                    assert isinstance(sample, Sample)
                    shapes = " ".join(f"{key}={str(t.dtype)[6:]}{list(t.shape)}" for key, t in sample.tensors.items())
                    text = f"{STATUSES[status]}: {'; '.join(sample.body.splitlines())}  # {shapes}\n  {outcome.detail}"
                    click.echo(textwrap.indent(text, "    "))
        click.echo(f"{by_sample.total()} samples: {_counts(by_sample)}")
        click.echo(f"{by_name.total()} {noun}, by their worst sample: {_counts(by_name)}")
        sys.exit(1 if by_sample["differs"] else 0)

    return main
