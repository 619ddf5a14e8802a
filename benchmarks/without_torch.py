"""An environment that really has no PyTorch, for running converted code: `python -m benchmarks.without_torch FOLDER`.

Blocking the import is no substitute. That fools libraries' probes, breaks SciPy, and makes ms.jit run eagerly.
"""

import atexit
import sysconfig
import tempfile
import venv
from collections.abc import Iterable
from functools import cache
from importlib.metadata import Distribution, distributions
from pathlib import Path

import click
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

#: Converted code may need neither of these.
ABSENT = ("torch", "mindport")


def make_environment(folder: Path, absent: Iterable[str] = ABSENT) -> Path:
    """Link to this environment's packages, except the absent ones and those that require them. Gives its Python."""
    venv.create(folder, symlinks=True)
    ours = Path(sysconfig.get_path("purelib"))
    theirs = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    hidden = {file.parts[0] for package in _needing(set(absent), ours) for file in package.files or ()}
    for entry in ours.iterdir():
        if entry.name not in hidden:
            (theirs / entry.name).symlink_to(entry)
    return folder / "bin" / "python"


@cache
def python_without_torch() -> Path:
    """The interpreter of such an environment, which is made once and goes when this process ends."""
    folder = tempfile.TemporaryDirectory(prefix="without-torch-")
    atexit.register(folder.cleanup)
    return make_environment(Path(folder.name))


def _needing(names: set[str], folder: Path) -> list[Distribution]:
    """The named packages in the folder, and all that cannot do without them."""
    packages = {canonicalize_name(package.name): package for package in distributions(path=[str(folder)])}
    needs = {name: _requirements(package) for name, package in packages.items()}
    while more := {name for name in packages.keys() - names if needs[name] & names}:
        names = names | more
    return [package for name, package in packages.items() if name in names]


def _requirements(package: Distribution) -> set[str]:
    requirements = map(Requirement, package.requires or ())
    applying = (one for one in requirements if not one.marker or one.marker.evaluate({"extra": ""}))
    return {canonicalize_name(one.name) for one in applying}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(resolve_path=True, path_type=Path))
def main(folder: Path) -> None:
    if folder.exists():
        raise click.UsageError(f"{folder} exists")
    click.echo(make_environment(folder))


if __name__ == "__main__":
    main()
