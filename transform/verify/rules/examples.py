"""Proves rules by running their examples: as written on PyTorch, and converted on MindSpore."""

import ast
import importlib.metadata
import importlib.util
import os
import textwrap
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Self

from transform.common.errors import MindportError
from transform.project.converter import convert_source
from transform.rulebook.book import RuleBook
from transform.rulebook.helpers.support_file import support_text
from transform.rulebook.rules import Rule
from transform.verify.rules.judging import Judge
from transform.verify.rules.respelling import HIDDEN, respellings
from transform.verify.rules.trials import ENTRY_POINT, FIXTURES, Compiled, Outcome, Trial

AS_WRITTEN = "as written"
UNANNOTATED = "with unannotated inputs"

_UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError)
_IMPORTS = "import numpy as np\nimport torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
_TYPED_DATA = "\n\ndef data(*shape) -> torch.Tensor:\n    return seeded(*shape)\n"
_ANNOTATIONS = {"mask": "torch.BoolTensor", "ints": "torch.LongTensor", "labels": "torch.LongTensor"}
_support_text = lru_cache(maxsize=256)(support_text)


@dataclass(frozen=True)
class Result:
    rule: Rule
    #: The example, as it was run.
    example: str
    spelling: str
    converted: str
    outcome: Outcome
    failed: bool

    def __str__(self) -> str:
        verbs = {"rejected": "fails on PyTorch", "marked": "is not converted"}
        parts = {"example": self.example, "converted": self.converted}
        shown = "".join(f"  {name}:\n{textwrap.indent(text, '    ')}\n" for name, text in parts.items() if text)
        verb = verbs.get(self.outcome.status, self.outcome.status)
        return f"{self.rule.names[0]}, {self.spelling}\n{shown}  It {verb}: {self.outcome.detail}"


@dataclass(frozen=True)
class Converted:
    code: str = ""
    support: str = ""
    apis: frozenset[str] = frozenset()
    #: Whether the converter voiced a doubt.
    warned: bool = False
    #: Why it cannot be run.
    outcome: Outcome | None = None


def convert_program(source: str, book: RuleBook) -> Converted:
    try:
        conversion = convert_source(source, book=book)
        support = _support_text(conversion.helpers, book)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        return Converted(outcome=Outcome("crashes", f"in the converter at {place}, {repr(error)[:200]}"))
    blocking = [found for found in conversion.diagnostics if found.is_error or found.is_gap]
    reasons = "; ".join(f"{found.code} {found.message}" for found in blocking)
    outcome = Outcome("marked" if blocking[0].is_gap else "crashes", reasons) if blocking else None
    return Converted(conversion.code, support, frozenset(conversion.uses), bool(conversion.diagnostics), outcome)


def module_source(body: str, parameters: Mapping[str, str], head: str = "") -> str:
    """A module with `body` in a function. `parameters` gives each name's annotation, or ""."""
    names = ", ".join(f"{name}: {annotation}" if annotation else name for name, annotation in parameters.items())
    function = ast.parse(f"def {ENTRY_POINT}({names}): ...").body[0]
    assert isinstance(function, ast.FunctionDef)
    function.body = ast.parse(body).body
    return f"{_IMPORTS}{head}\n\n{ast.unparse(function)}\n"


def program(example: ast.Module, annotated: bool = True) -> tuple[str, list[str]]:
    """A module that holds the example in a function, and that function's parameters."""
    names = {node.id for node in ast.walk(example) if isinstance(node, ast.Name)}
    inputs = {name: _ANNOTATIONS.get(name, "torch.Tensor") if annotated else "" for name in FIXTURES if name in names}
    *statements, last = example.body
    assert isinstance(last, ast.Expr)
    imports = [node for node in statements if isinstance(node, ast.Import | ast.ImportFrom)]
    body = [*(node for node in statements if node not in imports), ast.Return(last.value)]
    head = "".join(f"{ast.unparse(node)}\n" for node in imports)
    if annotated and "data" in names:
        head += _TYPED_DATA
    return module_source("\n".join(map(ast.unparse, body)), inputs, head), list(inputs)


def parse_example(text: str) -> ast.Module:
    tree = ast.parse(textwrap.dedent(text).strip())
    if not tree.body or not isinstance(tree.body[-1], ast.Expr):
        raise SyntaxError("an example ends in an expression")
    return tree


def converted_body(code: str) -> str:
    """The example's part of a converted program."""
    _, found, rest = code.rpartition(f"def {ENTRY_POINT}(")
    return textwrap.dedent(rest.partition("\n")[2]).strip() if found else code


def converted_example(text: str, book: RuleBook) -> str:
    try:
        source, _ = program(parse_example(text))
    except _UNREADABLE as error:
        raise MindportError(f"the example {text!r} cannot be read: {error}") from error
    *statements, last = converted_body(convert_source(source, book=book).code).splitlines()
    return "\n".join([*statements, last.removeprefix("return ")])


def missing_libraries(rule: Rule) -> set[str]:
    """The libraries that a rule maps and its examples import, but that are not installed."""
    imported = set()
    for text in rule.examples:
        with suppress(*_UNREADABLE):
            for node in ast.walk(parse_example(text)):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    modules = [node.module or ""] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
                    imported |= {module.partition(".")[0] for module in modules}
    mapped = {name.partition(".")[0] for name in rule.names} - {"torch"}
    return {library for library in mapped & imported if not importlib.util.find_spec(library)}


def missing_kernels(rule: Rule, book: RuleBook) -> set[str]:
    """The library whose compiled operator the rule maps, if that was built for another PyTorch than is installed."""
    library = rule.names[0].removeprefix("torch.ops.").partition(".")[0]
    with suppress(importlib.metadata.PackageNotFoundError):
        builds = {importlib.metadata.version(name).partition("+")[2] for name in (library, "torch")}
        if len(builds) > 1 and book.has(rule.names[0], "is_compiled"):
            return {f"{library} built for this PyTorch"}
    return set()


def compiled_part(example: ast.Module, apis: Iterable[str], book: RuleBook) -> Compiled:
    """What a `construct` could hold. Building, initialising, loading and differentiating happen outside one."""
    names = {node.id for node in ast.walk(example) if isinstance(node, ast.Name)}
    if "run" in names:
        return "layers"
    if "drawn" in names or any(isinstance(node, ast.ClassDef) for node in ast.walk(example)):
        return None
    return None if any(book.has(api, "stays_eager") or book.is_layer(api) for api in apis) else "example"


class Prover:
    """With `jit`, converted code runs under `ms.jit`, and an example that has nothing to compile is passed over."""

    def __init__(
        self,
        book: RuleBook,
        timeout: float = 60,
        mindspore_python: str | Path | None = None,
        jit: bool = False,
        device: str = "CPU",
    ) -> None:
        self.book, self.jit, self.device = book, jit, device
        self.judge = Judge(timeout, mindspore_python, device)

    def is_foretold(self, rule: Rule) -> bool:
        """Whether the rule says that it may fail here."""
        return bool((self.jit and rule.eager) or (self.device == "Ascend" and rule.not_on_ascend))

    def prove(
        self, rule: Rule, examples: Iterable[str], respell: Callable[[], bool] = lambda: True
    ) -> Iterator[Result]:
        """A result for each spelling that converts differently. `respell` is asked before each respelling."""
        for text in examples:
            try:
                example = parse_example(text)
            except _UNREADABLE as error:
                yield Result(rule, text, AS_WRITTEN, "", Outcome("rejected", f"{type(error).__name__}: {error}"), True)
                continue
            done: set[str] = set()
            first = self._try(rule, example, AS_WRITTEN, done)
            if first is None:
                continue
            yield first
            if not first.failed:
                others = (pair for pair in respellings(example, rule.names, self.book) if respell())
                for spelling, tree in ((UNANNOTATED, example), *others):
                    if result := self._try(rule, tree, spelling, done):
                        yield result

    def _try(self, rule: Rule, example: ast.Module, spelling: str, done: set[str]) -> Result | None:
        is_opaque = spelling in (UNANNOTATED, HIDDEN)
        source, inputs = program(example, annotated=not is_opaque)
        converted = convert_program(source, self.book)
        body = converted_body(converted.code)
        result = partial(Result, rule, ast.unparse(example), spelling, body)
        if converted.outcome:
            return result(converted.outcome, spelling == AS_WRITTEN or converted.outcome.status != "marked")
        if spelling == AS_WRITTEN and converted.apis.isdisjoint(rule.names):
            return result(Outcome("marked", "it never reaches this rule"), True)
        # The same code must still match another API, so only respellings of the same call may be skipped.
        if body in done and not spelling.startswith("as "):
            return None

        attributes = {node.attr for node in ast.walk(example) if isinstance(node, ast.Attribute)}
        gradients = attributes.isdisjoint({"backward", "grad"})
        trial = Trial(source, converted.code, converted.support, dict.fromkeys(inputs), gradients=gradients)
        if self.device != "CPU" and os.environ.get("MS_SIMULATION_LEVEL"):  # a dry run computes nothing
            trial = replace(trial, values=False)
        if self.jit:
            trial = replace(trial, compiles=compiled_part(example, converted.apis, self.book), gradients=False)
            if not trial.compiles:
                return None
        outcome = self.run(trial)
        if outcome.status == "rejected":
            return result(outcome, True) if spelling == AS_WRITTEN else None
        done.add(body)
        if is_opaque and outcome.status != "matches":
            if converted.warned and not rule.warn:
                return result(Outcome("marked", outcome.detail), False)
            # A `maybe_*` guard accepts that MindSpore refuses a value that analysis cannot see.
            if outcome.is_refusal and any("maybe_" in condition for condition in rule.conditions):
                return result(outcome, False)
        return result(outcome, outcome.status != "matches")

    def run(self, trial: Trial) -> Outcome:
        return self.judge.run(trial)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.judge.close()
