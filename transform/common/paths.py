"""Where the shipped data is, and what a path tells of its file."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
#: Inside the package in a wheel, and beside it in a checkout.
RULES = _PACKAGE / "rules" if (_PACKAGE / "rules").is_dir() else _PACKAGE.parent / "rules"


def is_notebook(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".ipynb"
