"""The rules and signature tables in force, looked up by qualified name."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from transform.errors import MindportError
from transform.rulebook.rules import Rule, load_rules
from transform.rulebook.signatures import Api, Overload, Table, load_table, parse_signature

_PACKAGE = Path(__file__).parent.parent
#: Inside the package in a wheel, and beside it in a checkout.
SHIPPED = _PACKAGE / "rules" if (_PACKAGE / "rules").is_dir() else _PACKAGE.parent / "rules"

TENSOR = "torch.Tensor"
MODULE = "torch.nn.Module"


class RuleBook:
    def __init__(self, rules: dict[str, Rule], tables: Iterable[Table]) -> None:
        self.apis: dict[str, Api] = {}
        self.aliases: dict[str, str] = {}
        for table in tables:
            self.apis |= table.apis
            self.aliases |= table.aliases
        self.rules = rules
        #: The top-level packages that are being converted away from.
        self.libraries = frozenset(name.partition(".")[0] for name in rules)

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

    def knows(self, name: str) -> bool:
        return name in self.rules or name in self.apis

    def overloads(self, name: str) -> tuple[Overload, ...]:
        rule = self.rules.get(name)
        if rule and rule.signature is not None:
            return (_written_signature(rule.signature),)
        return self.apis[name].overloads if name in self.apis else ()

    def advice(self, name: str) -> str | None:
        """What the nearest gap rule says about a name."""
        parts = name.split(".")
        patterns = [name, *(".".join([*parts[:end], "*"]) for end in range(len(parts), 0, -1))]
        return next((self.rules[p].gap for p in patterns if p in self.rules and self.rules[p].gap), None)


_written_signature = cache(parse_signature)


def index_rules(paths: Iterable[Path]) -> dict[str, Rule]:
    rules: dict[str, Rule] = {}
    homes: dict[str, Path] = {}
    for path in paths:
        for rule in load_rules(path):
            for name in rule.names:
                if name in rules:
                    raise MindportError(f"{path}: {name} already has a rule in {homes[name].name}")
                rules[name], homes[name] = rule, path
    return rules


def shipped_rule_files() -> list[Path]:
    return sorted(SHIPPED.glob("torch*/*.toml"))


@cache
def shipped_book() -> RuleBook:
    return RuleBook(index_rules(shipped_rule_files()), map(load_table, sorted(SHIPPED.glob("signatures/*.json"))))
