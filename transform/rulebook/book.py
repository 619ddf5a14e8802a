"""The rules and signature tables in force, looked up by qualified name."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

import msgspec
import rtoml

from transform.common.errors import MindportError
from transform.common.paths import RULES
from transform.rulebook.conditions import parameters_in
from transform.rulebook.expressions import BUILTINS, MARKERS, NAMESPACES, names_in
from transform.rulebook.rules import Rule, RuleFile, load_rules
from transform.rulebook.signatures import Api, Overload, Table, load_table, parse_signature
from transform.rulebook.vocabulary import load_vocabulary

TENSOR = "torch.Tensor"
MODULE = "torch.nn.Module"


def library_of(name: str) -> str:
    """The top-level package, or only its part for PyTorch: the rest of `safetensors` is no concern of ours."""
    top, _, rest = name.partition(".")
    return f"{top}.torch" if top != "torch" and (rest == "torch" or rest.startswith("torch.")) else top


class RuleBook:
    def __init__(self, rules: dict[str, Rule], tables: Iterable[Table]) -> None:
        self.apis: dict[str, Api] = {}
        self.aliases: dict[str, str] = {}
        for table in tables:
            self.apis |= table.apis
            self.aliases |= table.aliases
        self.rules = rules
        #: The users' files that lie over the shipped ones.
        self.added_rules: Sequence[Path] = ()
        self.added_signatures: Sequence[Path] = ()
        #: The packages that are being converted away from.
        self.libraries = frozenset(map(library_of, rules)) | {"torch"}
        self.vocabulary = load_vocabulary(RULES / "vocabulary.toml")

    @cached_property
    def namespaces(self) -> frozenset[str]:
        """The modules that APIs live in, including those that only a rule's name implies."""
        owners = {
            ".".join(parts[:end]) for name in self.rules if (parts := name.split(".")) for end in range(len(parts))
        }
        listed = {name for name, api in self.apis.items() if api.kind == "namespace"}
        return frozenset(listed | {owner for owner in owners if owner and not self.knows(owner)})

    @cached_property
    def layer_members(self) -> dict[str, list[str]]:
        """The rules for members of particular layers, such as `in_features`, by the member's name."""
        found: dict[str, list[str]] = {}
        for api, rule in self.rules.items():
            owner, _, name = api.rpartition(".")
            is_particular = self.is_layer(owner) and owner not in self.vocabulary.containers
            if is_particular and (rule.twin or rule.store) and not self.is_static(owner, api):
                found.setdefault(name, []).append(api)
        return found

    @cached_property
    def changing_names(self) -> frozenset[str]:
        """The names that a module's member cannot keep."""
        renamed = (api for api, rule in self.rules.items() if rule.rename and api.startswith(f"{MODULE}."))
        return self.vocabulary.reserved | {api.rpartition(".")[2] for api in renamed}

    def member(self, owner: str, name: str) -> str:
        """The usual name of `owner.name`, where `owner` is a usual name itself."""
        path = f"{owner}.{name}"
        if path in self.rules:
            return path
        path = self.aliases.get(path, path)
        if path not in self.apis and owner in self.apis:
            inherited = (f"{base}.{name}" for base in self.lineage(owner))
            return next((found for found in inherited if found in self.rules or found in self.apis), path)
        return path

    def canonical(self, path: str) -> str:
        found, *steps = path.split(".")
        for step in steps:
            found = self.member(found, step)
        return found

    def lineage(self, name: str) -> list[str]:
        """A class and its bases, nearest first."""
        api = self.apis.get(name)
        found = [name, *(ancestor for base in (api.bases if api else ()) for ancestor in self.lineage(base))]
        return [*found, MODULE] if api and api.kind == "layer" and MODULE not in found else found

    def is_layer(self, name: str) -> bool:
        return name == MODULE or (name in self.apis and self.apis[name].kind == "layer")

    def is_namespace(self, name: str) -> bool:
        return name in self.namespaces

    def is_attribute(self, name: str) -> bool:
        """Whether a member is read rather than called."""
        if name in self.apis:
            return self.apis[name].kind == "attribute"
        return name in self.rules and self.rules[name].attribute

    def is_static(self, owner: str, member: str) -> bool:
        """Whether `owner.member` has a meaning of its own, apart from what the class becomes."""
        if owner == TENSOR:
            return self.knows(member) and not member.endswith("__")
        rule = self.rules.get(member)
        if rule is None or rule.rename or rule.attribute:
            return False
        return not any(
            overload.parameters[:1] and overload.parameters[0].name == "self" for overload in self.overloads(member)
        )

    def returns(self, name: str) -> str:
        rule, overloads = self.rules.get(name), self.overloads(name)
        return (rule and rule.returns) or (overloads[0].returns if overloads else "any")

    def knows(self, name: str) -> bool:
        return name in self.rules or name in self.apis

    def overloads(self, name: str) -> tuple[Overload, ...]:
        rule = self.rules.get(name)
        if rule and rule.signature is not None:
            return (_written_signature(rule.signature),)
        if rule and rule.attribute and name not in self.apis:
            return (_written_signature("input" if name.startswith(f"{TENSOR}.") else "self"),)
        return self.apis[name].overloads if name in self.apis else ()

    def advice(self, name: str) -> str | None:
        """What the nearest gap rule says about a name."""
        parts = name.split(".")
        patterns = [name, *(".".join([*parts[:end], "*"]) for end in range(len(parts), 0, -1))]
        return next((self.rules[p].gap for p in patterns if p in self.rules and self.rules[p].gap), None)


_written_signature = cache(parse_signature)


def index_rules(paths: Iterable[Path], load: Callable[[Path], list[Rule]] = load_rules) -> dict[str, Rule]:
    rules: dict[str, Rule] = {}
    homes: dict[str, Path] = {}
    for path in paths:
        for rule in load(path):
            for name in rule.names:
                if name in rules:
                    raise MindportError(f"{path}: {name} already has a rule in {homes[name].name}")
                rules[name], homes[name] = rule, path
    return rules


def shipped_rule_files() -> list[Path]:
    return sorted(RULES.glob("torch*/**/*.toml"))


def _load_shipped(path: Path) -> list[Rule]:
    """Without the checks of `load_rules`, which the tests make, and with a parser that is ten times as fast."""
    return msgspec.convert(rtoml.loads(path.read_text(encoding="utf-8")), RuleFile).rule


@cache
def shipped_book() -> RuleBook:
    rules = index_rules(shipped_rule_files(), _load_shipped)
    return RuleBook(rules, map(load_table, sorted(RULES.glob("signatures/*.json"))))


def load_book(rules: Sequence[Path] = (), signatures: Sequence[Path] = ()) -> RuleBook:
    """The shipped book, with users' rule files and signature tables over it. Of two files, the later one wins."""
    if not rules and not signatures:
        return shipped_book()
    merged = dict(shipped_book().rules)
    for path in rules:
        merged |= index_rules([path])
    book = RuleBook(merged, map(load_table, [*sorted(RULES.glob("signatures/*.json")), *signatures]))
    book.added_rules, book.added_signatures = tuple(rules), tuple(signatures)
    for path in rules:
        check_names(path, load_rules(path), book)
    return book


def check_names(path: Path, rules: Sequence[Rule], book: RuleBook) -> None:
    """Refuse a rule that could never apply, because its forms name something that is no parameter."""
    for number, rule in enumerate(rules, 1):
        place = f"{path}: rule {number} ({rule.names[0]})"
        overloads = [overload for name in rule.names for overload in book.overloads(name)]
        if rule.all_forms and not overloads:
            raise MindportError(f"{place}: no table has this API; give the rule a `signature`, or pass --signatures")
        parameters = {parameter.name for overload in overloads for parameter in overload.parameters}
        named = {*rule.ignore, *rule.refuse}.union(*map(parameters_in, rule.conditions))
        named = named.union(*(names_in(form.to) - NAMESPACES - MARKERS - BUILTINS for form in rule.all_forms))
        if unknown := sorted(named - parameters):
            raise MindportError(
                f"{place}: `{unknown[0]}` is not one of its parameters ({', '.join(sorted(parameters))})"
            )
