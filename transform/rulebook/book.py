"""The rules and signature tables in force, looked up by qualified name."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from functools import cache, cached_property
from pathlib import Path

from msgspec.structs import replace

from transform.common.errors import MindportError
from transform.common.paths import RULES
from transform.rulebook.conditions import parameters_in
from transform.rulebook.effects import Effect, Effects, EffectTable
from transform.rulebook.expressions import BUILTINS, MARKERS, names_in
from transform.rulebook.libraries import LibraryFile, Policy, library_of
from transform.rulebook.rules import Rule, RuleFile, load_rule_file, load_shipped_rule_file
from transform.rulebook.signatures import Api, Overload, Table, load_table, parse_signature
from transform.rulebook.spellings import Spellings
from transform.rulebook.structural import MODULE, PYTORCH, SUPPORT, TENSOR
from transform.rulebook.tables import load_toml
from transform.rulebook.targets import DEFAULT_TARGET, load_target
from transform.rulebook.vocabulary import Vocabulary


class RuleBook:
    def __init__(
        self,
        rules: dict[str, Rule],
        tables: Iterable[Table],
        *,
        target: str = DEFAULT_TARGET,
        effects: Iterable[EffectTable] = (),
        helpers: Sequence[Path] = (),
    ) -> None:
        """`effects` and `helpers` are those that rule packs bring, beside the shipped ones."""
        self.apis: dict[str, Api] = {}
        self.aliases: dict[str, str] = {}
        for table in tables:
            self.apis |= table.apis
            self.aliases |= table.aliases
        self.target_name, self.target = target, load_target(target)
        #: Whether the target goes before that of a project's settings.
        self.is_target_chosen = False
        self.rules = {name: _for_target(rule, target) for name, rule in rules.items()}
        #: The users' files that lie over the shipped ones.
        self.added_rules: Sequence[Path] = ()
        self.added_signatures: Sequence[Path] = ()
        self._added_helpers = helpers
        self._members: dict[tuple[str, str], str] = {}
        self.vocabulary = load_toml(RULES / "vocabulary.toml", Vocabulary)
        self.effects = Effects([load_toml(RULES / "effects.toml", RuleFile).effects, *effects])
        self.spellings = Spellings(self.rules, self.effects)
        self.policies = load_toml(RULES / "libraries.toml", LibraryFile)
        listed = {name for name, library in self.policies.library.items() if library.policy == "rules"}
        #: The packages that are being converted away from.
        self.libraries = frozenset(listed.union(map(library_of, rules)))
        #: Those of them that other frameworks use too.
        self.shared_libraries = frozenset(name for name in listed if self.policies.library[name].serves_others)
        #: The packages whose own source is converted, whether or not they have rules.
        self.converted: frozenset[str] = frozenset()
        #: The module behind each name that a form may use.
        self.form_modules = self.target.modules_of_forms | {SUPPORT: SUPPORT}

    def with_converted(self, packages: Collection[str]) -> "RuleBook":
        """The book for a program that has its own, converted copy of the packages."""
        converted = frozenset(packages) - {PYTORCH, SUPPORT}
        if not converted:
            return self
        book = copy(self)
        book.libraries, book.shared_libraries = self.libraries - converted, self.shared_libraries - converted
        book.converted = self.converted | converted
        return book

    def has(self, api: object, *effects: Effect) -> bool:
        """Whether the API has one of the effects."""
        return api is not None and not self.effects.of(api).isdisjoint(effects)

    def serves_others(self, name: str) -> bool:
        """Whether code that uses the API need not be PyTorch's."""
        return library_of(name) in self.shared_libraries and PYTORCH not in name.split(".")

    def policy(self, name: str) -> Policy | None:
        """That of the library which a qualified name belongs to."""
        library = library_of(name)
        if library in self.libraries:
            return "rules"
        if library in self.converted:
            return "convert"
        listed = self.policies.library.get(library)
        return listed.policy if listed else None

    @cached_property
    def helper_files(self) -> list[Path]:
        """Of two helpers with one name, that in the earlier file counts."""
        folders = [*self.target.helper_folders, RULES / "support"]
        return [*self._added_helpers, *(path for folder in folders for path in sorted(folder.rglob("*.py")))]

    @cached_property
    def namespaces(self) -> frozenset[str]:
        """The modules that APIs live in, including those that only a rule's name implies."""
        owners = {
            ".".join(parts[:end]) for name in self.rules if (parts := name.split(".")) for end in range(len(parts))
        }
        listed = {name for name, api in self.apis.items() if api.kind == "namespace"}
        return frozenset(listed | {owner for owner in owners if owner and not self.knows(owner)})

    @cached_property
    def members_by_owner(self) -> dict[str, set[str]]:
        """The last names of the rules and the aliases, under what comes before."""
        found: dict[str, set[str]] = {}
        for path in (*self.rules, *self.aliases):
            owner, _, member = path.rpartition(".")
            found.setdefault(owner, set()).add(member)
        return found

    @cached_property
    def layer_members(self) -> dict[str, list[str]]:
        """The rules for members of particular layers, such as `in_features`, by the member's name."""
        found: dict[str, list[str]] = {}
        for api, rule in self.rules.items():
            owner, _, name = api.rpartition(".")
            is_particular = self.is_layer(owner) and not self.has(owner, "holds_layers")
            if is_particular and (rule.twin or rule.store) and not self.is_static(owner, api):
                found.setdefault(name, []).append(api)
        return found

    @cached_property
    def changing_names(self) -> frozenset[str]:
        """The names that a module's member cannot keep."""
        renamed = (api for api, rule in self.rules.items() if rule.rename and api.startswith(f"{MODULE}."))
        return self.vocabulary.reserved | {api.rpartition(".")[2] for api in renamed}

    @cached_property
    def tensor_members(self) -> frozenset[str]:
        owners = (name.rpartition(".") for name in (*self.apis, *self.rules, *self.aliases))
        return frozenset(member for owner, _, member in owners if owner == TENSOR)

    @cached_property
    def differing_members(self) -> frozenset[str]:
        """The members of tensors and modules that have a mapping, and cannot simply stay."""
        found = set(self.layer_members)
        for api, rule in self.rules.items():
            owner, _, member = api.rpartition(".")
            has_reading = rule.twin or (rule.to and not rule.when and self.is_attribute(api))
            if owner in (TENSOR, MODULE) and (rule.rename or rule.store or (has_reading and rule.same is not True)):
                found.add(member)
        return frozenset(found)

    @cached_property
    def unmapped_members(self) -> frozenset[str]:
        """Those that have no mapping, without the names that far more often belong to something else."""
        apis = (api for api in self.apis if api.rpartition(".")[0] in (TENSOR, MODULE))
        found = {api.rpartition(".")[2] for api in apis if api not in self.rules or self.rules[api].gap}
        return frozenset(found - self.vocabulary.left_unless_certain - self.vocabulary.shared - self.differing_members)

    @cached_property
    def changing_members(self) -> frozenset[str]:
        return self.differing_members | self.unmapped_members

    def member(self, owner: str, name: str) -> str:
        """The usual name of `owner.name`, where `owner` is a usual name itself."""
        if (owner, name) not in self._members:
            self._members[owner, name] = self._find_member(owner, name)
        return self._members[owner, name]

    def _find_member(self, owner: str, name: str) -> str:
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


def _for_target(rule: Rule, target: str) -> Rule:
    if not any(form.target for form in rule.forms):
        return rule
    return replace(rule, forms=tuple(form for form in rule.forms if form.target in (None, target)))


@cache
def target_rules(target: str) -> dict[str, Rule]:
    return index_rules({path: load_shipped_rule_file(path) for path in load_target(target).rule_files})


def _amended(rule: Rule, amendment: Rule) -> Rule:
    """The usual forms are kept behind a target's own, unless it has none or they would build another class."""
    is_replaced = not amendment.all_forms
    forms = (*amendment.all_forms, *(() if is_replaced or amendment.type else rule.all_forms))
    amendable = ("twin", "type", "same_call", "value")
    fields = {field: getattr(amendment, field) or getattr(rule, field) for field in amendable}
    same = amendment.same if is_replaced else rule.same
    ignore = tuple(dict.fromkeys((*rule.ignore, *amendment.ignore)))
    return replace(rule, to=None, when=None, forms=forms, same=same, ignore=ignore, **fields)


def index_rules(files: Mapping[Path, RuleFile]) -> dict[str, Rule]:
    rules: dict[str, Rule] = {}
    homes: dict[str, Path] = {}
    for path, file in files.items():
        for rule in file.rule:
            for name in rule.names:
                if name in rules:
                    raise MindportError(f"{path}: {name} already has a rule in {homes[name].name}")
                rules[name], homes[name] = rule, path
    return rules


def shipped_rule_files() -> list[Path]:
    """Each library that rules cover has a folder of its name."""
    libraries = load_toml(RULES / "libraries.toml", LibraryFile).library
    folders = (RULES / name for name, library in libraries.items() if library.policy == "rules")
    return sorted(path for folder in folders for path in folder.rglob("*.toml"))


@cache
def _shipped_files() -> dict[Path, RuleFile]:
    return {path: load_shipped_rule_file(path) for path in shipped_rule_files()}


@cache
def shipped_book() -> RuleBook:
    return _book({}, (), DEFAULT_TARGET)


def load_book(rules: Sequence[Path] = (), signatures: Sequence[Path] = (), target: str | None = None) -> RuleBook:
    """The shipped book, with users' rule files and signature tables over it. Of two files, the later one wins."""
    if not rules and not signatures and target is None:
        return shipped_book()
    added = {path: load_rule_file(path) for path in reversed(rules)}
    book = _book(dict(reversed(added.items())), signatures, target or DEFAULT_TARGET)
    book.is_target_chosen = target is not None
    book.added_rules, book.added_signatures = tuple(rules), tuple(signatures)
    for path, file in added.items():
        book.shared_libraries -= {library_of(name) for rule in file.rule for name in rule.names}  # they were asked for
        check_names(path, [_for_target(rule, book.target_name) for rule in file.rule], book)
        for helpers in file.helpers:
            if not (path.parent / helpers).is_file():
                raise MindportError(f"{path}: its helpers, {helpers}, are not there")
    return book


def _book(added: Mapping[Path, RuleFile], signatures: Sequence[Path], target: str) -> RuleBook:
    rules = index_rules(_shipped_files())
    for name, amendment in target_rules(target).items():
        rules[name] = _amended(rules[name], amendment)
    for path, file in added.items():
        rules |= index_rules({path: file})
    files = [*_shipped_files().items(), *added.items()]
    return RuleBook(
        rules,
        map(load_table, [*sorted(RULES.glob("signatures/*.json")), *signatures]),
        target=target,
        effects=[file.effects for _, file in files],
        helpers=[path.parent / name for path, file in reversed(files) for name in file.helpers],
    )


def check_names(path: Path, rules: Sequence[Rule], book: RuleBook) -> None:
    """Refuse a rule that could never apply, because its forms name something that is no parameter."""
    for number, rule in enumerate(rules, 1):
        place = f"{path}: rule {number} ({rule.names[0]})"
        overloads = [overload for name in rule.names for overload in book.overloads(name)]
        if rule.all_forms and not overloads:
            raise MindportError(f"{place}: no table has this API; give the rule a `signature`, or pass --signatures")
        parameters = {parameter.name for overload in overloads for parameter in overload.parameters}
        named = {*rule.ignore, *rule.refuse}.union(*map(parameters_in, rule.conditions))
        known = MARKERS | BUILTINS | set(book.form_modules)
        named = named.union(*(names_in(form.to) - known for form in rule.all_forms))
        if unknown := sorted(named - parameters):
            raise MindportError(
                f"{place}: `{unknown[0]}` is not one of its parameters ({', '.join(sorted(parameters))})"
            )
