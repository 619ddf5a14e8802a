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
        self.distribution, self.metadata = distribution, distribution.metadata
        self.name: str = canonicalize_name(self.metadata.get("Name") or "")
        self.version: str = self.metadata.get("Version") or "0"

    @cached_property
    def requirements(self) -> list[Requirement]:
        found = []
        for text in self.distribution.requires or ():
            with suppress(InvalidRequirement):
                found.append(Requirement(text))
        return found

    @cached_property
    def files(self) -> list[PurePosixPath]:
        """From the folder that it is installed in."""
        rows = csv.reader((self.distribution.read_text("RECORD") or "").splitlines())
        paths = (PurePosixPath(row[0]) for row in rows if row)
        return [path for path in paths if path.parts and path.suffix != ".pyc" and not path.is_absolute()]

    def locate(self, file: PurePosixPath) -> Path:
        return Path(str(self.distribution.locate_file(str(file))))

    @cached_property
    def packages(self) -> set[str]:
        """The names by which it is imported."""
        tops = {file.parts[0].partition(".")[0] for file in self.files if file.suffix in (".py", ".so", ".pyd")}
        listed = (self.distribution.read_text("top_level.txt") or "").split()
        return {name for name in (*tops, *listed) if name.isidentifier()}


class Environment:
    def __init__(self, path: Iterable[str], policies: LibraryFile, markers: Mapping[str, str] | None = None) -> None:
        self._path, self._markers = list(path), dict(markers or {})
        self._policies = policies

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

    @cached_property
    def _by_name(self) -> dict[str, Installed]:
        found: dict[str, Installed] = {}
        for distribution in distributions(path=self._path):
            with suppress(OSError, TypeError, ValueError):  # what is left of a failed installation
                installed = Installed(distribution)
                found.setdefault(installed.name, installed)
        return found

    def named(self, name: str) -> Installed | None:
        return self._by_name.get(canonicalize_name(name))

    def providing(self, package: str) -> list[Installed]:
        """Several distributions may share a package's name, as those under `google` do."""
        likely = self.named(package)
        if likely and package in likely.packages:
            return [likely]
        return [installed for installed in self._by_name.values() if package in installed.packages]

    def policy(self, name: str) -> Library | None:
        return self._policies.by_distribution().get(canonicalize_name(name))

    def is_pytorch(self, name: str) -> bool:
        return canonicalize_name(name) in self._policies.library[PYTORCH].distributions

    def required_by(self, installed: Installed, extras: Collection[str] = ()) -> Iterator[Requirement]:
        settings = [self._markers | {"extra": extra} for extra in ("", *extras)]
        for requirement in installed.requirements:
            if not requirement.marker or any(map(requirement.marker.evaluate, settings)):
                yield requirement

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
