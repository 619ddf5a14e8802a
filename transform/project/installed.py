"""What an environment has installed. Its metadata and files are read, and none of its packages is imported."""

import csv
import json
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from importlib.metadata import Distribution, distributions
from pathlib import Path, PurePosixPath

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from transform.common.errors import MindportError
from transform.project.undeclared import imports_pytorch
from transform.rulebook.libraries import Library, LibraryFile
from transform.rulebook.structural import PYTORCH

#: `-c` puts the working folder on the path, where a project's own json.py may lie.
_QUESTION = """
import sys
sys.path = [folder for folder in sys.path if folder]
import json
print(json.dumps([sys.path, "%d.%d.%d" % sys.version_info[:3]]))
"""


class Installed:
    """One distribution, which is what pip installs."""

    def __init__(self, distribution: Distribution) -> None:
        self.distribution, metadata = distribution, distribution.metadata
        self.name: str = canonicalize_name(metadata.get_all("Name", [""])[0])
        self.version: str = metadata.get_all("Version", ["0"])[0]

    @cached_property
    def requirements(self) -> list[Requirement]:
        found = []
        for text in self.distribution.requires or ():
            with suppress(InvalidRequirement):
                found.append(Requirement(text))
        return found

    @cached_property
    def _record(self) -> list[str]:
        return (self.distribution.read_text("RECORD") or "").splitlines()

    @cached_property
    def files(self) -> list[PurePosixPath]:
        """From the folder that it is installed in."""
        paths = (PurePosixPath(row[0]) for row in csv.reader(self._record) if row)
        return [path for path in paths if path.parts and path.suffix != ".pyc" and not path.is_absolute()]

    @cached_property
    def packages(self) -> list[str]:
        """By these it is imported."""
        sources = (file for file in self.files if file.suffix == ".py" and file.parts[0] != "..")
        return sorted({file.parts[0].removesuffix(".py") for file in sources})

    @cached_property
    def folder(self) -> Path:
        return Path(str(self.distribution.locate_file(""))).absolute()

    def locate(self, file: PurePosixPath) -> Path:
        return self.folder / file

    def provides(self, *names: str) -> bool:
        """Whether it has files of the module, whose dotted name is given in parts."""
        path = "/".join(names)
        starts = (f"{path}/", f"{path}.py,", f"{path}.cpython-", f"{path}.abi3.")
        if any(line.startswith(starts) for line in self._record):
            return True
        return path in (self.distribution.read_text("top_level.txt") or "").split()


class Environment:
    def __init__(self, path: Iterable[str], policies: LibraryFile, markers: Mapping[str, str] | None = None) -> None:
        self._path, self._markers = list(path), dict(markers or {})
        self._policies = policies.by_distribution()
        self._by_name: dict[str, Installed | None] = {}

    @classmethod
    def of(cls, python: str, policies: LibraryFile) -> "Environment":
        try:
            answer = subprocess.run([python, "-B", "-c", _QUESTION], capture_output=True, timeout=60, input=b"")
            path, version = json.loads(answer.stdout.splitlines()[-1])
        except OSError as error:
            raise MindportError(f"{python} cannot be run: {error.strerror}") from error
        except (IndexError, TypeError, ValueError, subprocess.TimeoutExpired) as error:
            raise MindportError(f"{python} is no Python interpreter") from error
        return cls(path, policies, {"python_full_version": version, "python_version": version.rpartition(".")[0]})

    def named(self, name: str) -> Installed | None:
        name = canonicalize_name(name)
        if name not in self._by_name:
            self._by_name[name] = next(_readable(distributions(name=name, path=self._path)), None) if name else None
        return self._by_name[name]

    def providing(self, module: str) -> list[Installed]:
        package, *rest = module.split(".")
        likely = self.named(package)
        if likely and (likely.provides(package) or likely.distribution.read_text("direct_url.json")):
            return [likely]
        if not any(Path(folder, name).exists() for folder in self._path for name in (package, f"{package}.py")):
            return []
        # Several may share a package, as those under `google` do.
        found = [installed for installed in self._all if installed.provides(package)]
        return [installed for installed in found if installed.provides(package, *rest[:1])] or found

    @cached_property
    def _all(self) -> list[Installed]:
        """Of two with one name, that which comes first on the path."""
        found = reversed(list(_readable(distributions(path=self._path))))
        return list({installed.name: installed for installed in found}.values())

    def policy(self, name: str) -> Library | None:
        return self._policies.get(canonicalize_name(name))

    def is_pytorch(self, name: str) -> bool:
        return self.policy(name) is self._policies[PYTORCH]

    def required_by(self, installed: Installed, extras: Collection[str] = ()) -> Iterator[Requirement]:
        settings = [self._markers | {"extra": extra} for extra in ("", *extras)]
        for requirement in installed.requirements:
            if not requirement.marker or any(map(requirement.marker.evaluate, settings)):
                yield requirement

    def uses_pytorch(self, name: str, modules: Iterable[str]) -> bool:
        """Whether the library needs PyTorch, or has no policy and imports it in one of these modules."""
        if self.needs_pytorch(name):
            return True
        if self.policy(name) or not (library := self.named(name)):
            return False
        return any(imports_pytorch(module, library.folder, library.files) for module in modules)

    def needs_pytorch(self, name: str, extras: Collection[str] = ()) -> bool:
        """By its policy, or because installing it would bring PyTorch along."""
        waiting: list[tuple[str, frozenset[str]]] = [(canonicalize_name(name), frozenset(extras))]
        seen = set(waiting)
        while waiting:
            name, extras = waiting.pop()
            policy, installed = self.policy(name), self.named(name)
            if self.is_pytorch(name) or (policy and policy.is_built_on_pytorch):
                return True
            for requirement in self.required_by(installed, extras) if installed else ():
                step = (canonicalize_name(requirement.name), frozenset(requirement.extras))
                if step not in seen:
                    seen.add(step)
                    waiting.append(step)
        return False


def _readable(found: Iterable[Distribution]) -> Iterator[Installed]:
    for distribution in found:
        with suppress(OSError, TypeError, ValueError):  # what is left of a failed installation
            if (installed := Installed(distribution)).name:
                yield installed
