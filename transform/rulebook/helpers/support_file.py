"""Put ms_support.py together, and add to one that is already there."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

from transform.common.errors import FileRefused, MindportError
from transform.rulebook.book import RuleBook
from transform.rulebook.helpers.definitions import Definition, HelperFile, Import, read_helpers
from transform.rulebook.helpers.library import helper_named
from transform.rulebook.helpers.stamps import STAMP_LINE, is_stamp_of
from transform.rulebook.helpers.topics import by_topic, headings
from transform.rulebook.structural import Helper
from transform.syntax.bundling import bundle
from transform.syntax.parsing import split_lines

FORMAT = 1
_FORMAT_LINE = "# mindport: support format "
_HEADER = f'''\
"""What converted code needs where MindSpore differs from PyTorch. Written by mindport, which adds to it as needed.

You may edit a helper: its stamp then no longer matches, and mindport leaves it alone.
"""

{_FORMAT_LINE}{FORMAT}
from __future__ import annotations
'''


@dataclass
class Update:
    text: str
    #: Helpers that the user edited and that have a newer version, and names that no helper has.
    kept: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)


def support_text(helpers: Iterable[str], book: RuleBook) -> str:
    return update_support("", helpers, book).text


def update_support(existing: str, wanted: Iterable[str], book: RuleBook, absorbed: Sequence[str] = ()) -> Update:
    """The file with the wanted helpers too, and all of the absorbed copies. What the user wrote or edited stays."""
    old = merge_support([existing, *absorbed], book)
    present = {name: definition for definition in old.definitions for name in definition.names}
    users = {one for one in old.definitions if not _is_as_written(one, book)}

    @cache
    def chosen(name: str) -> Definition | None:
        before = present.get(name)
        return before if before in users else helper_named(name, book) or before

    def stamp(definition: Definition) -> str | None:
        return definition.written_stamp if definition in users else definition.stamp

    def stock(definition: Definition) -> Definition:
        """It knows its topic, which one that the user has edited does not."""
        is_ours = definition.names and stamp(definition)
        return (helper_named(definition.names[0], book) if is_ours else None) or definition

    asked = sorted({*wanted, *(name for name, definition in present.items() if definition.written_stamp)})
    asked += [Helper.DEVICE_SETUP] if asked else []
    # By all that turns out to be needed, so that the order does not depend on what was asked for first.
    needed = [definition for definition in bundle(asked, chosen) if stamp(definition)]
    ordered = bundle((name for one in by_topic([*dict.fromkeys(map(stock, needed))]) for name in one.names), chosen)
    for definition in old.definitions:  # what the user added goes last, in its own order
        added = bundle(definition.names, chosen) if definition.names and definition in users else []
        ordered += [one for one in added if one not in ordered]
        if not definition.names:
            ordered.append(definition)

    kept = [one.names[0] for one in ordered if one in users and _has_newer_version(one, book)]
    update = Update(existing, kept, [name for name in asked if chosen(name) is None])
    before, after = ({(one.names, stamp(one)) for one in helpers} for helpers in (old.definitions, ordered))
    if absorbed or before != after:
        imports = old.imports.union(*(definition.imports for definition in ordered))
        pieces = [f"{STAMP_LINE}{stamp(one)}\n{one.text}" if stamp(one) else one.text for one in ordered]
        above = headings([*map(stock, ordered)])
        pieces = [heading + piece for heading, piece in zip(above, pieces, strict=True)]
        update.text = "\n\n".join([f"{_HEADER}\n{_import_block(imports)}", *pieces]) + old.tail
    return update


def has_helpers(existing: str, wanted: Iterable[str], book: RuleBook) -> bool:
    """Whether the file has them, and all that they need, as they would be written now. It is not parsed."""
    names = [*wanted, Helper.DEVICE_SETUP]
    if f"\n{_FORMAT_LINE}{FORMAT}\n" not in existing or not all(helper_named(name, book) for name in names):
        return False
    needed = bundle(names, lambda name: helper_named(name, book))
    return all(f"\n{STAMP_LINE}{one.stamp}\n{one.text}" in existing for one in needed)


def merge_support(texts: Sequence[str], book: RuleBook) -> HelperFile:
    """Several copies as one, in which an edited helper goes before a stock one. Raises if edits would be lost."""
    files = [_read(text) for text in texts if text.strip()]
    if files and texts[0].strip() and len(files) == 1:
        return files[0]
    imports = {one for file in files for one in file.imports}
    if any(one.module.startswith(".") for one in imports):
        raise MindportError("a relative import would not work from another folder")
    merged: dict[object, Definition] = {}
    for definition in (definition for file in files for definition in file.definitions):
        other = merged.setdefault(key := definition.names or definition.text, definition)
        if other is definition or _is_as_written(definition, book):
            continue
        if not _is_as_written(other, book) and other.stamp != definition.stamp:
            raise MindportError(f"another copy has other edits to `{definition.names[0]}`")
        merged[key] = definition
    return HelperFile(list(merged.values()), imports, "".join(dict.fromkeys(file.tail for file in files)))


def has_format(text: str) -> bool:
    """Whether mindport wrote it."""
    return f"\n{_FORMAT_LINE}" in f"\n{text}"


def is_edited(text: str, book: RuleBook) -> bool:
    file = merge_support([text], book)
    return bool(file.tail.strip()) or not all(_is_as_written(definition, book) for definition in file.definitions)


def _is_as_written(stored: Definition, book: RuleBook) -> bool:
    current = helper_named(stored.names[0], book) if stored.written_stamp and stored.names else None
    if current and (current.text, current.stamp) == (stored.text, stored.written_stamp):  # spares a second stamp
        return True
    return is_stamp_of(stored.written_stamp, stored.node)


def _has_newer_version(edited: Definition, book: RuleBook) -> bool:
    if not (edited.written_stamp and edited.names):
        return False
    current = helper_named(edited.names[0], book)
    return current is not None and not is_stamp_of(edited.written_stamp, current.node)


def _read(text: str) -> HelperFile:
    file = read_helpers(text, keeps_relative_imports=True)
    formats = [line.removeprefix(_FORMAT_LINE).strip() for line in split_lines(text) if line.startswith(_FORMAT_LINE)]
    if not formats:
        raise FileRefused("mindport did not write it", "Rename it, since the helpers need a module of this name.")
    if formats != [str(FORMAT)]:
        raise FileRefused(f"it has format {formats[0]}, from a newer mindport", "Upgrade mindport.")
    return file


def _import_block(imports: set[Import]) -> str:
    standard = {one for one in imports if one.package in sys.stdlib_module_names}
    return "\n".join(_import_lines(sorted(group)) for group in (standard, imports - standard) if group)


def _import_lines(imports: list[Import]) -> str:
    lines = [f"import {one.imported}\n" for one in imports if not one.module]
    for module in dict.fromkeys(one.module for one in imports if one.module):
        names = [one.imported for one in imports if one.module == module]
        lines.append(f"from {module} import {', '.join(names)}\n")
    return "".join(lines)
