"""Where a project names PyTorch outside its Python code: requirements, project files and launch scripts."""

from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

_FILES = (
    "*requirements*.txt", "*requirements*.in", "pyproject.toml", "setup.py", "setup.cfg",
    "Pipfile", "environment*.y*ml", "Dockerfile*", "Makefile", "*.sh", "*.slurm", "*.sbatch", "*.bat", "*.ps1",
)  # fmt: skip
_FRAMEWORK = "put mindspore==2.10.0 and numpy<2 in its place"
_LAUNCHER = "start the workers with msrun --worker_num=N --local_worker_num=N --join=True"
_ADVICE = {
    "torch": _FRAMEWORK,
    "pytorch": _FRAMEWORK,
    "torchvision": "put pillow in its place",
    "torchaudio": "remove it; mindspore.dataset.audio has the transforms",
    "torchtext": "remove it; mindspore.dataset.text has the transforms",
    "torchrun": _LAUNCHER,
    "torch.distributed.launch": _LAUNCHER,
    "torch.distributed.run": _LAUNCHER,
}
_MOST_BYTES = 1_000_000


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


def mentions_in(path: Path) -> list[Mention]:
    if not may_mention(path) or not path.is_file():
        return []
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = file.read(_MOST_BYTES).splitlines()
    except OSError:
        return []
    found = []
    for number, line in enumerate(lines, 1):
        words = (
            "".join(run) for _, run in groupby(line.partition("#")[0].lower(), lambda c: c.isalnum() or c in "._-")
        )
        found += [Mention(path, number, word, _ADVICE[word]) for word in dict.fromkeys(words) if word in _ADVICE]
    return found
