"""Which weights of a class are trained, and how the user overrules that."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.passes.flow import Value

#: What layers hold and never train.
STATISTICS = frozenset({"moving_mean", "moving_variance", "running_mean", "running_var", "num_batches_tracked"})


@dataclass(frozen=True)
class Weight:
    """One of a model's float constants."""

    #: In the model's file.
    name: str
    #: In the class and its file of weights. Empty for a number that is written in the code.
    key: str
    role: Literal["trainable", "frozen", "inlined"]
    size: int
    #: Why it is not trained.
    reason: str = ""


@dataclass
class Held:
    """A tensor that the class holds."""

    key: str
    value: Value
    #: Whether it is trained unless the class freezes it.
    is_parameter: bool
    why_frozen: str = ""

    def is_chosen(self, patterns: Sequence[str]) -> bool:
        return self.value.is_float and matches(patterns, self.key, self.value.name)


def matches(patterns: Sequence[str], *names: str) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns for name in names if name)


def settle_frozen(held: list[Held], train: Sequence[str], freeze: Sequence[str], is_quantised: bool) -> None:
    for each in held:
        value = each.value
        if not value.is_learned:
            each.why_frozen = value.why_frozen or ("it follows from constants" if value.name else "the model lacks it")
        elif not each.is_chosen(train):
            each.why_frozen = "the model is quantised" if is_quantised else value.why_frozen
            each.why_frozen = each.why_frozen or "--freeze names it" * each.is_chosen(freeze)


def frozen_parts(held: list[Held]) -> list[str]:
    """The fewest paths that cover the frozen parameters, and no others. The empty path is the whole network."""

    def paths_to(key: str) -> list[str]:
        parts = key.split(".")
        return [".".join(parts[:depth]) for depth in range(len(parts) + 1)]

    frozen = [each.key for each in held if each.is_parameter and each.why_frozen]
    trained = Counter(path for each in held if frozen and not each.why_frozen for path in paths_to(each.key))
    return list(dict.fromkeys(next(path for path in paths_to(key) if not trained[path]) for key in frozen))


def weight_roles(held: list[Held], fixed: Mapping[ir.Value, str]) -> list[Weight]:
    found = [
        Weight(x.value.name, x.key, "frozen" if x.why_frozen else "trainable", x.value.count or 0, x.why_frozen)
        for x in held
        if x.value.is_float
    ]
    stored = {weight.name for weight in found}
    for value, reason in fixed.items():
        if value.name not in stored and (tensor := value.const_value) is not None:
            shown = f": {float(tensor.numpy().reshape(())):.7g}" if tensor.size == 1 else ""
            found.append(Weight(value.name or "", "", "inlined", tensor.size, reason + shown))
    return found


def check_patterns(roles: list[Weight], train: Sequence[str], freeze: Sequence[str]) -> None:
    for pattern in (*train, *freeze):
        named = [each for each in roles if matches([pattern], each.name, each.key)]
        if not named:
            raise MindportError(f"{pattern!r} matches no weight: --list-weights shows their names")
        if pattern in train and all(each.role != "trainable" for each in named):
            raise MindportError(f"{pattern!r} matches nothing that can be trained: {named[0].reason}")
