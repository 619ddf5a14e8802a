"""Holds rules against the signature tables and the installed PyTorch and MindSpore, without running an example."""

import ast
import importlib.util
import pkgutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import torch

from transform.rulebook.binding import bind
from transform.rulebook.book import RuleBook
from transform.rulebook.conditions import parameters_in
from transform.rulebook.expressions import BUILTINS, MARKERS, names_in, parse_expression
from transform.rulebook.rules import Rule
from transform.rulebook.signatures import Overload, Parameter
from transform.rulebook.structural import TENSOR
from transform.verify.rules.installed import InstalledNames, header_overloads, overloads_of

#: The converter deals with it before any rule sees the call.
_OUT = "out"
_NOT_FOUND = (ImportError, AttributeError, ValueError)


def drift(rules: Iterable[Rule], book: RuleBook) -> Iterator[tuple[Rule, str]]:
    """Each fault, with its rule."""
    installed = InstalledNames(book)
    for rule in rules:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            faults = dict.fromkeys(_RuleCheck(rule, book, installed).faults())
        yield from ((rule, fault) for fault in faults)


class _RuleCheck:
    def __init__(self, rule: Rule, book: RuleBook, installed: InstalledNames) -> None:
        self.rule, self.book, self.installed = rule, book, installed
        self.overloads = {name: book.overloads(name) for name in rule.names}
        self.parameters = [p for group in self.overloads.values() for overload in group for p in overload.parameters]
        self.names = {parameter.name for parameter in self.parameters}

    def faults(self) -> Iterator[str]:
        rule = self.rule
        # Old code still calls what PyTorch has removed, and deserves advice on it.
        if not (rule.gap and "removed" in rule.gap.lower()):
            yield from (f"{name} does not exist" for name in rule.names if not self._exists(name.removesuffix(".*")))
        yield from self._unknown_parameters()
        for text in rule.expressions:
            yield from self._missing_targets(parse_expression(text))
        if rule.same:
            yield from self._not_the_same()
        if rule.twin:
            yield from self._twin_faults(rule.twin)
        elif rule.all_forms or isinstance(rule.same, str):
            yield from self._forgotten_parameters()

    def _exists(self, name: str) -> bool:
        library = name.partition(".")[0]
        if library == "torch":
            is_added = not set(self.book.policies.library[library].plug_ins).isdisjoint(name.split("."))
            return is_added or _is_in_torch(name)
        # Looking into another library would run its code, so go by its table, if it has one.
        return name in self.book.apis or library not in self.book.apis or self.rule.signature is not None

    def _named(self, rule: Rule) -> set[str]:
        return {
            *(name for text in rule.conditions for name in parameters_in(text)),
            *(name for form in rule.all_forms for name in names_in(form.to)),
            *rule.ignore,
            *rule.refuse,
        }

    def _unknown_parameters(self) -> Iterator[str]:
        rule = self.rule
        # An attribute that no table lists still has its receiver.
        known = self.names or {"input", "self"}
        listed = {*rule.ignore, *rule.refuse, *(name for text in rule.conditions for name in parameters_in(text))}
        for text in rule.expressions:
            tree = parse_expression(text)
            called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
            for node in ast.walk(tree):
                if isinstance(node, ast.Name) and node.id not in MARKERS.union(self.book.form_modules):
                    # `input`, `min` and `max` are builtins too, but a form has no use for them as values.
                    is_builtin = node.id in BUILTINS and (node in called or node.id not in ("input", "min", "max"))
                    if not is_builtin and not (node.id == "value" and text == rule.store):
                        listed.add(node.id)
        yield from (f"no overload has a parameter `{name}`" for name in sorted(listed - known))

    def _forgotten_parameters(self) -> Iterator[str]:
        used = self._named(self.rule) | {_OUT, "self"} | ({"input"} if self.rule.same else set())
        if other := self.book.rules.get(self.rule.out_of_place or ""):
            used |= self.names if other.twin else self._named(other)
        if self.rule.same:
            used |= {p.name for name in self.rule.names for o in self._method(name) for p in o.parameters}
        for name, overloads in self.overloads.items():
            is_member = name in self.book.apis and self.book.apis[name].kind in ("method", "attribute")
            for overload in filter(self._is_served, overloads):
                given = overload.parameters[is_member:]
                if self.rule.same:
                    # Arguments by position stay as they are, and `rules test` is their check.
                    given = tuple(p for p in given if p.passing == "keyword" or p.default is not None)
                yield from (f"`{p.name}` is neither used nor refused" for p in given if p.name not in used)

    def _is_served(self, overload: Overload) -> bool:
        return not any(p.name in self.rule.refuse and p.default is None for p in overload.parameters)

    def _missing_targets(self, node: ast.AST) -> Iterator[str]:
        callee = node.func if isinstance(node, ast.Call) else node
        path = self._target_path(callee)
        if path is None:
            for child in ast.iter_child_nodes(node):
                yield from self._missing_targets(child)
            return
        try:
            target = self.installed.find(path)
        except LookupError as error:
            yield str(error)
            return
        if isinstance(node, ast.Call):
            is_method = not ast.unparse(callee).startswith(tuple(f"{root}." for root in self.book.form_modules))
            yield from _call_faults(node, path, target, is_method)
            for child in (*node.args, *node.keywords):
                yield from self._missing_targets(child)

    def _target_path(self, node: ast.AST) -> str | None:
        """`ops.relu` for itself, and `ms.Tensor.sum` for `input.sum`."""
        if not isinstance(node, ast.Attribute):
            return None
        root, *steps = ast.unparse(node).split(".")
        if root in self.book.form_modules and all(step.isidentifier() for step in steps):
            return ".".join((root, *steps))
        kinds = {p.kinds for p in self.parameters if isinstance(node.value, ast.Name) and p.name == node.value.id}
        return f"ms.Tensor.{node.attr}" if kinds == {("tensor",)} else None

    def _method(self, api: str) -> list[Overload]:
        try:
            return overloads_of(self.installed.find(f"ms.Tensor.{api.rpartition('.')[2]}"))
        except LookupError:
            return []

    def _not_the_same(self) -> Iterator[str]:
        for api in (name for name in self.rule.names if name.rpartition(".")[0] == TENSOR):
            owner = "ms.Parameter" if "is_parameter(input)" in str(self.rule.same) else self.rule.type or "ms.Tensor"
            path = f"{owner}.{api.rpartition('.')[2]}"
            try:
                target = self.installed.find(path)
            except LookupError:
                # An unconditional `same` needs the method; a condition may rule the name out.
                if self.rule.same is True or not any(map(self._method, self.rule.names)):
                    yield f"{path} does not exist"
                continue
            theirs = overloads_of(target) if callable(target) and self.rule.same is True else []
            accepted = {p.name for overload in theirs for p in overload.parameters} | self._named(self.rule)
            if theirs and not self.rule.twin and not any(p.passing == "kwargs" for o in theirs for p in o.parameters):
                ours = (p for overload in filter(self._is_served, self.overloads[api]) for p in overload.parameters[1:])
                missing = (p.name for p in ours if p.passing == "keyword" and p.name not in accepted)
                yield from (f"`{name}` is neither a parameter of {path} nor refused" for name in missing)

    def _twin_faults(self, twin: str) -> Iterator[str]:
        try:
            found = overloads_of(self.installed.find(twin))
        except LookupError:
            return
        if len(found) != 1:
            return
        for api, overloads in self.overloads.items():
            is_member = api in self.book.apis and self.book.apis[api].kind in ("method", "attribute")
            # A class that only passes its arguments on to a base says nothing about them.
            overloads = tuple(o for o in overloads if [p.passing for p in o.parameters] != ["args", "kwargs"])
            served = [
                [p for p in overload.parameters if p.name != _OUT] for overload in filter(self._is_served, overloads)
            ]
            yield from (f"{twin} {fault}" for fault in _signature_faults(found[0], served, is_member, self.rule.refuse))


def _signature_faults(
    twin: Overload, overloads: list[list[Parameter]], has_receiver: bool, refused: tuple[str, ...]
) -> Iterator[str]:
    named = {p.name: p for p in twin.parameters if p.passing in ("either", "keyword")}
    ways = {p.passing for p in twin.parameters}
    slots = [p.name for p in twin.parameters if p.passing == "either" and p.name != _OUT][has_receiver:]
    theirs = {p.name for parameters in overloads for p in parameters}

    def is_in_order(parameters: list[Parameter]) -> bool:
        positional = [p for p in parameters[has_receiver:] if p.passing not in ("keyword", "kwargs")]
        while positional and positional[-1].name in refused:
            positional.pop()
        if "args" not in ways and (len(positional) > len(slots) or any(p.passing != "either" for p in positional)):
            return False
        # A slot under a name of its own serves several overloads, and `lacks` covers its keywords.
        pairs = zip(positional, slots, strict=False)
        return all(p.name == slot or slot not in theirs or p.passing != "either" for p, slot in pairs)

    for parameter in (p for parameters in overloads for p in parameters[has_receiver:] if p.name not in refused):
        if parameter.passing not in ("args", "kwargs") and parameter.name not in named and "kwargs" not in ways:
            yield f"lacks the parameter `{parameter.name}`"
        elif len(overloads) == 1 and parameter.name in named:
            found, wanted = _scalar(named[parameter.name].default), _scalar(parameter.default)
            if None not in (found, wanted) and found != wanted:
                yield f"has {parameter.name}={found!r}, and PyTorch {wanted!r}"
    # One Python signature can follow only one overload's order; the twin tells the others apart by type.
    taking = [parameters for parameters in overloads if any(p.passing != "keyword" for p in parameters[has_receiver:])]
    if taking and not any(map(is_in_order, taking)):
        order = ", ".join(
            "*" * (p.passing != "either") + p.name for p in taking[0] if p.passing not in ("keyword", "kwargs")
        )
        yield f"does not take PyTorch's arguments in their order ({order})"


def _scalar(source: str | None) -> object:
    try:
        value = ast.literal_eval(source or "None")
    except (ValueError, SyntaxError):
        return None
    return value if isinstance(value, int | float | str) else None


def _call_faults(call: ast.Call, path: str, target: Any, is_method: bool) -> Iterator[str]:
    overloads = overloads_of(target)
    if not overloads or any(isinstance(a, ast.Starred) for a in call.args) or not all(k.arg for k in call.keywords):
        return
    positional = [None] * (is_method + len(call.args))
    keywords = dict.fromkeys(str(keyword.arg) for keyword in call.keywords)

    def accepts(overload: Overload) -> bool:
        # The binder also knows NumPy's names for parameters, which MindSpore does not.
        names = {p.name for p in overload.parameters}
        is_open = any(p.passing == "kwargs" for p in overload.parameters)
        return bool(bind([overload], positional, keywords)) and (is_open or keywords.keys() <= names)

    fitting = list(filter(accepts, overloads)) or list(filter(accepts, header_overloads(target)))
    if not fitting:
        takes = " or ".join(f"({', '.join(p.name for p in overload.parameters)})" for overload in overloads)
        yield f"{path} takes {takes}, which `{ast.unparse(call)}` does not fit"
        return
    movable = [str(keyword.arg) for keyword in call.keywords if ast.unparse(keyword.value).startswith("same(")]
    slots = ([p.name for p in overload.parameters if p.passing == "either"][len(positional) :] for overload in fitting)
    if movable and not any(names[: len(movable)] == movable for names in slots):
        yield f"{path} does not take {', '.join(movable)} next by position, as same() needs"


def _is_in_torch(name: str) -> bool:
    with suppress(*_NOT_FOUND):
        pkgutil.resolve_name(name)
        return True
    owner_name, _, member = name.rpartition(".")
    # A module may need a package that is not installed.
    with suppress(*_NOT_FOUND):
        if importlib.util.find_spec(name):
            return True
    # A function may hide the module of its name, as nn.utils.weight_norm does.
    with suppress(*_NOT_FOUND):
        return hasattr(importlib.import_module(owner_name), member)
    try:
        owner = pkgutil.resolve_name(owner_name)
    except _NOT_FOUND:
        return False
    return isinstance(owner, type) and any(_sets(cls, member) for cls in (*owner.__mro__, *_layers_below(owner)))


def _layers_below(owner: type) -> list[type]:
    return [value for value in vars(torch.nn).values() if isinstance(value, type) and issubclass(value, owner)]


def _sets(cls: type, name: str) -> bool:
    """Whether instances have an attribute that their class lacks."""
    code = getattr(vars(cls).get("__init__"), "__code__", None)
    return name in (
        *vars(cls),
        *vars(cls).get("__annotations__", ()),
        *(code.co_names + code.co_consts if code else ()),
    )
