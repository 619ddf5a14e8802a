"""Finding a helper by its name: among a rule pack's, the target's, the shipped ones, or those made from the rules."""

import ast
import string
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

from transform.common.errors import MindportError
from transform.rulebook.book import RuleBook, target_rules
from transform.rulebook.helpers.definitions import Definition, Import, read_helpers
from transform.rulebook.helpers.generated import generated_names, generated_text
from transform.rulebook.helpers.naming import apis_by_twin, computes, standing_for, with_layers
from transform.syntax.parsing import decode

_WORDS_ONLY = str.maketrans(dict.fromkeys(string.punctuation.replace("_", ""), " "))


class _File:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.text = decode(path.read_bytes())[0]
        except (OSError, MindportError) as error:
            raise MindportError(f"{path}: the helpers cannot be read: {error}") from error

    @cached_property
    def likely_names(self) -> set[str]:
        """Words among which are the names that it defines, found without parsing it."""
        heads = []
        for line in self.text.splitlines():
            if line.startswith(("def ", "async def ", "class ")):
                heads.append(line.partition("(")[0])
            elif line.startswith(("if ", "try:", "for ", "while ", "with ", "match ")):
                heads.append(self.text)
            elif line[:1].strip():
                heads.append(line.rpartition("=")[0])
        return set(" ".join(heads).translate(_WORDS_ONLY).split())

    @cached_property
    def by_name(self) -> dict[str, Definition]:
        name = f"{self.path.parent.name}/{self.path.name}"
        try:
            definitions = read_helpers(self.text, keeps_relative_imports=False, name=name).definitions
        except MindportError as error:
            raise MindportError(f"{self.path}: {error}") from error
        return {name: definition for definition in definitions for name in definition.names}


class HelperLibrary:
    def __init__(self, book: RuleBook) -> None:
        self._files = [_File(path) for path in book.helper_files]
        self._found: dict[str, Definition | None] = {}
        #: The API that each twin stands for, and the twins that have been told so.
        self.api_of = apis_by_twin(book)
        self.named: dict[Definition, Definition] = {}
        #: The target's own class for each layer that has one.
        self.layers = {api: rule.type for api, rule in target_rules(book.target_name).items() if rule.type}

    @cached_property
    def _likely_files(self) -> dict[str, list[_File]]:
        found: dict[str, list[_File]] = {}
        for file in self._files:
            for name in file.likely_names:
                found.setdefault(name, []).append(file)
        return found

    def written(self, name: str) -> Definition | None:
        """Only the files that may define it are parsed, which spares a small conversion most of them."""
        if name not in self._found:
            files = (file for file in self._likely_files.get(name, ()) if name in file.by_name)
            self._found[name] = next((file.by_name[name] for file in files), None)
        return self._found[name]

    def all_written(self) -> dict[str, Definition]:
        return {name: helper for file in reversed(self._files) for name, helper in file.by_name.items()}


_LIBRARIES: WeakKeyDictionary[RuleBook, HelperLibrary] = WeakKeyDictionary()


def library_for(book: RuleBook) -> HelperLibrary:
    if book not in _LIBRARIES:
        _LIBRARIES[book] = HelperLibrary(book)
    return _LIBRARIES[book]


def all_helper_names(book: RuleBook) -> list[str]:
    return [*library_for(book).all_written(), *generated_names(book)]


def helper_named(name: str, book: RuleBook) -> Definition | None:
    if written := library_for(book).written(name):
        return _with_api(written, book)
    text = generated_text(name, book)
    if text is None:
        return None
    return Definition(ast.parse(text).body[0], text, _namespace_imports(book))


def _with_api(helper: Definition, book: RuleBook) -> Definition:
    """A twin that is a function is told which API it stands for, so that its failures can name that."""
    named = library_for(book).named
    if helper not in named:
        api = library_for(book).api_of.get(helper.names[0]) if len(helper.names) == 1 else None
        text = standing_for(api, helper) if api and computes(api, book) else None
        available = helper.available
        if api and (layers := library_for(book).layers) and book.is_layer(api):
            derived = [own for layer, own in layers.items() if api in book.lineage(layer)[1:]]
            text = with_layers(layers.get(api), derived, helper) or text
            available = _namespace_imports(book) | available
        named[helper] = helper
        if text:
            named[helper] = replace(helper, node=ast.parse(text).body[0], text=text, available=available)
    return named[helper]


def _namespace_imports(book: RuleBook) -> dict[str, Import]:
    imports = {}
    for name, module in book.target.modules_of_forms.items():
        package, _, last = module.rpartition(".")
        imports[name] = Import(package, last if last == name else f"{last} as {name}")
    return imports
