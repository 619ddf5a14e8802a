"""Where a project names PyTorch outside its Python code: requirements, project files and launch scripts."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from transform.rulebook.book import RuleBook

_FILES = (
    "*requirements*.txt", "*requirements*.in", "pyproject.toml", "setup.py", "setup.cfg",
    "Pipfile", "environment*.y*ml", "Dockerfile*", "Makefile", "*.sh", "*.slurm", "*.sbatch", "*.bat", "*.ps1",
)  # fmt: skip
_MAX_BYTES = 1_000_000
_CONVERT_IT = "it needs PyTorch; use the wheel from `convert --libraries`"


class Mention(NamedTuple):
    path: Path
    line: int
    name: str
    advice: str


def may_mention(path: Path) -> bool:
    name = path.name
    if path.suffix == ".txt" and path.parent.name == "requirements":
        return True
    return any(fnmatchcase(name, pattern) for pattern in _FILES)


def _advice(book: RuleBook) -> dict[str, str]:
    requirements = " and ".join(book.target.requirements)
    advice = dict.fromkeys(book.policies.launchers.names, book.policies.launchers.advice)
    for name, library in book.policies.by_distribution().items():
        if library.is_built_on_pytorch:
            text = library.advice.format(requirements=requirements) or _CONVERT_IT
            advice |= dict.fromkeys((name, name.replace("-", "_")), text)
    return advice


def _is_in_name(character: str) -> bool:
    return character.isalnum() or character in "._-"


def _words(line: str) -> Iterator[str]:
    """Without web addresses, which lead to data or to a home page. One that pip installs from, `git+https`, stays."""
    for part in line.partition("#")[0].lower().split():
        if "git+" not in part:
            part = part.partition("://")[0]
        yield from ("".join(run) for _, run in groupby(part, _is_in_name))


def mentions_in(path: Path, book: RuleBook) -> list[Mention]:
    if not may_mention(path) or not path.is_file():
        return []
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = file.read(_MAX_BYTES).splitlines()
    except OSError:
        return []
    found, advice = [], _advice(book)
    for number, line in enumerate(lines, 1):
        found += [Mention(path, number, word, advice[word]) for word in dict.fromkeys(_words(line)) if word in advice]
    return found
