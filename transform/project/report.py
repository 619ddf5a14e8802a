"""What a batch has found and done."""

import errno
from collections import Counter
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from transform.common.diagnostics import ADVICE, Diagnostic
from transform.common.errors import FileRefused, MindportError
from transform.project.mentions import Mention
from transform.project.reachability import Reach


@dataclass
class Report:
    #: The Python files that were read.
    files: list[Path] = field(default_factory=list)
    #: The new bytes of each file that the conversion changes or adds, by its path in the input.
    changes: MutableMapping[Path, bytes] = field(default_factory=dict, repr=False)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    #: How often each API was converted.
    uses: Counter[str] = field(default_factory=Counter)
    #: The lines whose gradients come from MindSpore's private eager tape.
    taped: dict[Path, tuple[int, ...]] = field(default_factory=dict)
    #: Where requirements, project files and launch scripts name PyTorch.
    mentions: list[Mention] = field(default_factory=list)
    #: The files that were not asked for, but could not have been converted rightly after those that were.
    dependents: list[Path] = field(default_factory=list)
    #: How many uses were converted in each file.
    converted: dict[Path, int] = field(default_factory=dict, repr=False)
    #: With `keep_originals`, the old bytes of the files that were written over.
    originals: dict[Path, bytes] = field(default_factory=dict, repr=False)
    #: How near the program comes to each gap.
    reach: dict[Diagnostic, Reach] = field(default_factory=dict, repr=False)
    #: The scripts that can be run, the likeliest first.
    entry_points: list[Path] = field(default_factory=list, repr=False)

    @contextmanager
    def noting_failure(self, path: Path) -> Iterator[None]:
        """One file's failure never stops the others."""
        try:
            yield
        except (OSError, MindportError) as error:
            self.note_failure(path, error)

    def note_failure(self, path: Path, error: Exception) -> None:
        cause = error.strerror if isinstance(error, OSError) else error
        self.diagnostics.append(Diagnostic("MP004", f"cannot be handled: {cause}", _advice(error), path))

    @property
    def exit_code(self) -> int:
        """0 if nothing is left to do, 1 if there are gaps or warnings, 2 if a file could not be handled."""
        return max((2 if diagnostic.is_error else 1 for diagnostic in self.diagnostics), default=0)


def _advice(error: Exception) -> str:
    if isinstance(error, FileRefused):
        return error.advice
    if isinstance(error, OSError):
        return "Free some space." if error.errno in (errno.ENOSPC, errno.EDQUOT) else ADVICE["MP004"]
    return "Mend that, then convert again."
