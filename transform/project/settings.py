"""`[tool.mindport]` in pyproject.toml."""

import os
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from transform.common.diagnostics import ADVICE
from transform.common.errors import MindportError
from transform.rulebook.book import RuleBook, load_book
from transform.rulebook.structural import SUPPORT
from transform.rulebook.targets import DEFAULT_TARGET, load_target

SUPPORT_FILE = f"{SUPPORT}.py"
REQUIREMENTS_FILE = "requirements-mindspore.txt"
#: Ends the version of each converted wheel. No index takes such a version, so pip cannot mix it up with the original.
LOCAL_VERSION = "+mindspore"


@dataclass(frozen=True)
class Settings:
    """Paths are absolute."""

    #: Where the patterns start from.
    folder: Path | None = None
    #: Patterns as in .gitignore.
    exclude: tuple[str, ...] = ()
    respect_gitignore: bool = True
    rules: tuple[Path, ...] = ()
    signatures: tuple[Path, ...] = ()
    #: The folder for ms_support.py.
    support: Path | None = None
    #: Codes, or their beginnings.
    ignore: tuple[str, ...] = ()
    assume_torch: bool = False
    #: Whether converted code may have `ms_support` adjust the operators and indexing of tensors.
    adjust_operators: bool = True
    #: The project's converted wheels, by pip's names or their packages'. With any, `ms_support` is installed too.
    libraries: tuple[str, ...] = ()
    #: Lines that the conversion makes longer than this are wrapped.
    line_length: int = 120
    #: The dialect of MindSpore to write, unless the rule book has been loaded for one.
    target: str = DEFAULT_TARGET

    def ignores(self, code: str) -> bool:
        return code.startswith(self.ignore) and code >= "MP100"

    def has_library(self, *distributions: str) -> bool:
        return any(name.lower().replace("_", "-").replace(".", "-") in distributions for name in self.libraries)

    def book_under(self, book: RuleBook) -> RuleBook:
        """The project's rules, with those that were added to `book` over them."""
        target = book.target_name if book.is_target_chosen else self.target
        if not self.rules and not self.signatures and target == book.target_name:
            return book
        return load_book([*self.rules, *book.added_rules], [*self.signatures, *book.added_signatures], target)


class _Table(msgspec.Struct, rename="kebab"):
    exclude: tuple[str, ...] = ()
    respect_gitignore: bool = True
    rules: tuple[str, ...] = ()
    signatures: tuple[str, ...] = ()
    support: str | None = None
    ignore: tuple[str, ...] = ()
    assume_torch: bool = False
    adjust_operators: bool = True
    libraries: tuple[str, ...] = ()
    line_length: Annotated[int, msgspec.Meta(ge=40)] | None = None
    target: str = DEFAULT_TARGET


class SettingsFinder:
    """Each file follows the nearest pyproject.toml above it that has the table, unless `fixed` is given."""

    def __init__(self, fixed: Settings | None = None, libraries: Sequence[str] = ()) -> None:
        """`libraries` are those that are being converted along with the files."""
        self._libraries = tuple(libraries)
        self._fixed = fixed and replace(fixed, libraries=self._libraries or fixed.libraries)
        self._found: dict[Path, Settings] = {}

    def of_file(self, path: Path | None) -> Settings:
        return self.of_folder(Path(os.path.abspath(path)).parent) if path else self._fixed or Settings()

    def of_folder(self, folder: Path) -> Settings:
        if self._fixed:
            return self._fixed
        if folder not in self._found:
            file = folder / "pyproject.toml"
            own = _read(file, is_named=False) if os.path.isfile(file) else None
            found = own or (Settings() if folder == folder.parent else self.of_folder(folder.parent))
            if not own and (limit := _formatters_limit(file)):
                found = replace(found, line_length=limit)
            libraries = self._libraries or _converted_wheels(folder / REQUIREMENTS_FILE)
            self._found[folder] = replace(found, libraries=libraries) if libraries else found
        return self._found[folder]


def _formatters_limit(file: Path) -> int | None:
    """The line length that ruff or black has there. Another tool's broken file is not our concern."""
    with suppress(OSError, ValueError, RecursionError, AttributeError):
        tools = tomllib.loads(file.read_text("utf-8-sig")).get("tool", {})
        limits = (tools.get(name, {}).get("line-length") for name in ("ruff", "black"))
        return next((limit for limit in limits if type(limit) is int and limit >= 40), None)
    return None


def _converted_wheels(requirements: Path) -> tuple[str, ...]:
    """The names of those that `convert --libraries` has listed."""
    try:
        with requirements.open(encoding="utf-8", errors="replace") as file:
            lines = file.read(100_000).splitlines()
    except OSError:
        return ()
    return tuple(line.partition("==")[0] for line in lines if line.endswith(LOCAL_VERSION) and line[0] != "#")


def load_settings(path: Path | str) -> Settings:
    """The `[tool.mindport]` table of a TOML file."""
    found = _read(Path(os.path.abspath(path)), is_named=True)
    if found is None:
        raise MindportError(f"{path} has no [tool.mindport] table")
    return found


def _read(file: Path, is_named: bool) -> Settings | None:
    try:
        data = file.read_bytes()
        if b"mindport" not in data and not is_named:
            return None  # another tool's broken file is not our concern
        tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    except OSError as error:
        raise MindportError(f"{file}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise MindportError(f"{file}: not valid TOML: {error}") from error
    if not isinstance(tools, dict) or "mindport" not in tools:
        return None
    try:
        return _settings(tools["mindport"], file.parent)
    except (ValueError, msgspec.ValidationError) as error:
        raise MindportError(f"{file}: [tool.mindport]: {str(error).replace('`$.', '`')}") from error


def _settings(entries: Any, folder: Path) -> Settings:
    keys = _Table.__struct_encode_fields__
    for key in entries if isinstance(entries, dict) else ():
        if key not in keys:
            raise ValueError(
                f"unknown key `{key}`; did you mean `{_nearest(key, keys)}`? The keys are {', '.join(keys)}"
            )
    table = msgspec.convert(entries, _Table)
    codes = tuple(code for code in ADVICE if "MP100" <= code < "MP300")
    for code in table.ignore:
        if not (len(code) > 2 and any(known.startswith(code) for known in codes)):
            cause = "cannot be ignored" if code in ADVICE else "is no code"
            raise ValueError(f"ignore: `{code}` {cause}. The codes are {', '.join(codes)}")

    def located(name: str) -> Path:
        return Path(os.path.normpath(folder / name))

    rules, signatures = (tuple(map(located, names)) for names in (table.rules, table.signatures))
    settings = Settings(
        folder, table.exclude, table.respect_gitignore, rules, signatures, None, table.ignore, table.assume_torch
    )
    settings = replace(settings, adjust_operators=table.adjust_operators, libraries=table.libraries)
    limit = table.line_length or _formatters_limit(folder / "pyproject.toml") or settings.line_length
    settings = replace(settings, line_length=limit, target=table.target)
    try:
        load_target(table.target)
    except MindportError as error:
        raise ValueError(f"target: {error}") from error
    if table.support is None:
        return settings
    support = located(table.support)
    if support.suffix == ".py" and support.name != SUPPORT_FILE:
        raise ValueError(f"support: the module is always called {SUPPORT_FILE}; give its folder")
    support = support.parent if support.name == SUPPORT_FILE else support
    if not support.is_relative_to(folder):
        raise ValueError(f"support: {support} is outside the project")
    return replace(settings, support=support)


def _nearest(word: str, choices: tuple[str, ...]) -> str:
    import difflib

    return difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0)[0]
