"""What the installed MindSpore and ms_support offer to rules, and which arguments each name takes."""

import importlib
import inspect
import sys
import sysconfig
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import mindspore

from transform.common.errors import MindportError
from transform.headers.walker import read_header
from transform.rulebook.book import RuleBook
from transform.rulebook.helpers.generated import generated_text
from transform.rulebook.helpers.library import library_for
from transform.rulebook.helpers.support_file import support_text
from transform.rulebook.signatures import Overload, Parameter, parse_signature

_PASSING: dict[Any, Any] = {
    inspect.Parameter.KEYWORD_ONLY: "keyword",
    inspect.Parameter.VAR_POSITIONAL: "args",
    inspect.Parameter.VAR_KEYWORD: "kwargs",
}
_OPERATORS = "mindspore/ccsrc/include/pynative/utils/pyboost/functions/auto_generate/functions.h"
_INCLUDES = """. mindspore mindspore/core/include mindspore/core/mindrt/include mindspore/ccsrc mindspore/ccsrc/include
    mindspore/ops mindspore/ops/include third_party third_party/include"""


class InstalledNames:
    def __init__(self, book: RuleBook) -> None:
        self.book = book
        self.roots = {name: importlib.import_module(module) for name, module in book.target.modules_of_forms.items()}

    def find(self, path: str) -> Any:
        """The object behind a name such as `ops.relu`. Raises LookupError."""
        root, *steps = path.split(".")
        if root == "ms_support" and not hasattr(self._support, steps[0]) and generated_text(steps[0], self.book):
            return None  # it follows from the rules, which are checked themselves
        value = self._support if root == "ms_support" else self.roots.get(root)
        for step in steps:
            if not hasattr(value, step):
                raise LookupError(f"{path} does not exist")
            value = getattr(value, step)
        return value

    @cached_property
    def _support(self) -> ModuleType:
        module = sys.modules["ms_support"] = ModuleType("ms_support")  # dataclasses look their module up
        text = support_text(library_for(self.book).all_written(), self.book)
        try:
            exec(compile(text, "ms_support.py", "exec"), vars(module))
        except Exception as error:
            raise MindportError(f"ms_support does not load on the installed MindSpore: {error!r}") from error
        return module


def overloads_of(target: Any) -> list[Overload]:
    """Empty where nothing is known. A method's receiver comes first."""
    own = _python_signature(target)
    if own and not _only_forwards(own):
        return [own]
    home = getattr(target, "__module__", None) or "mindspore"
    if not inspect.isroutine(target) or not home.startswith("mindspore"):
        return []
    receiver = (Parameter("input"),) if inspect.ismethoddescriptor(target) else ()
    documented = [Overload(receiver + overload.parameters) for overload in _documented(target)]
    return documented or _declared().get(target.__name__, [])


def header_overloads(target: Any) -> list[Overload]:
    """What MindSpore's C++ operators declare for a function whose Python signature says nothing."""
    own = _python_signature(target)
    return [] if own and not _only_forwards(own) else _declared().get(getattr(target, "__name__", ""), [])


def _python_signature(target: Any) -> Overload | None:
    is_class = isinstance(target, type) and inspect.isfunction(target.__init__)  # type: ignore[misc]
    try:
        signature = inspect.signature(target.__init__ if is_class else target)
    except (TypeError, ValueError):
        return None
    found = list(signature.parameters.values())
    if is_class:
        found = found[1:]
    return Overload(
        tuple(
            Parameter(
                p.name,
                default=None if p.default is p.empty else repr(p.default),
                passing=_PASSING.get(p.kind, "either"),
            )
            for p in found
        )
    )


def _only_forwards(overload: Overload) -> bool:
    return [parameter.passing for parameter in overload.parameters] == ["args", "kwargs"]


def _documented(target: Any) -> list[Overload]:
    """MindSpore's built-in overloads start their docstrings with lines such as `sum(dim=None) -> Tensor`."""
    found = []
    for line in (target.__doc__ or "").splitlines():
        text = line.strip().removeprefix(".. function:: ").removeprefix(".. method:: ").removeprefix("Tensor.")
        call = text.partition("->")[0].strip()
        if call.startswith(f"{target.__name__}(") and call.endswith(")"):
            try:
                found.append(parse_signature(call[len(target.__name__) + 1 : -1]))
            except (SyntaxError, ValueError):
                return []
    return found


@cache
def _declared() -> dict[str, list[Overload]]:
    """The operators in MindSpore's headers. These have no defaults, so every parameter counts as optional."""
    include = Path(mindspore.__file__).parent / "include"
    flags = [
        f"-I{folder}" for folder in (*(include / name for name in _INCLUDES.split()), sysconfig.get_path("include"))
    ]
    found = defaultdict(list)
    for declaration in read_header(include / _OPERATORS, flags):
        names = (parameter.name.removesuffix("_tensor") for parameter in declaration.parameters)
        found[declaration.name.removesuffix("_ext")].append(Overload(tuple(Parameter(n, default="...") for n in names)))
    return found
