"""Find the file that an import means. Nothing is imported or run."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path


def module_file(importer: Path, name: str, roots: list[Path]) -> Path | None:
    """By Python's own rules: a file, a package's `__init__.py`, or the folder of a package that has none."""
    relative = name.lstrip(".")
    level = len(name) - len(relative)
    starts = importer.parents[level - 1 : level] if level else (importer.parent, *roots)
    places = [start.joinpath(*relative.split(".")) for start in starts]
    files = (file for place in places for file in (place / "__init__.py", place.parent / f"{place.name}.py"))
    found = next((file for file in files if file.is_file() and (level or file != importer)), None)
    return found or next((place for place in places if place.is_dir()), None)


def child_names(folder: Path) -> frozenset[str]:
    with suppress(OSError):
        return frozenset(name.removesuffix(".py") for name in os.listdir(folder))
    return frozenset()


def definition_by_jedi(code: str, path: Path, name: str, roots: list[Path]) -> tuple[Path, str] | None:
    """The file that defines a top-level name of the code, and what it is called there.

    jedi follows what plain lookup cannot, such as changes to `sys.path`. It takes seconds, so it is asked last.
    """
    import jedi

    jedi.settings.auto_import_modules = []  # or jedi would run a project's own gi.py
    # With only the project on the path, the answer cannot depend on what is installed.
    project = jedi.Project(roots[0], sys_path=[str(root) for root in roots], smart_sys_path=False)
    try:
        script = jedi.Script(f"{code}\n{name}", path=path, project=project, environment=jedi.InterpreterEnvironment())
        answers = [answer for answer in script.goto(follow_imports=True) if answer.type in ("class", "statement")]
    except Exception:  # jedi fails in many ways on odd files; the name then stays unknown
        return None
    return next(((a.module_path.resolve(), a.name) for a in answers if a.module_path not in (None, path)), None)


@cache
def module_names(root: Path) -> frozenset[str]:
    """What the modules and packages near the top of a project are called."""
    files = (file for depth in range(4) for file in root.glob("*/" * depth + "*.py"))
    return frozenset(name for file in files for name in (file.stem, file.parent.name))


def only_module_below(root: Path, name: str) -> Path | None:
    """For a file that changes `sys.path`: the one module of that name near the top of the project."""
    stem = name.replace(".", "/")
    patterns = ["*/" * depth + stem + ending for depth in range(1, 4) for ending in (".py", "/__init__.py")]
    found = [file for pattern in patterns for file in root.glob(pattern)]
    return found[0] if len(found) == 1 else None
