"""One library's source, patched and converted."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from transform.common.diagnostics import Diagnostic
from transform.common.errors import MindportError
from transform.libraries.contents import Contents
from transform.libraries.patches import apply_patch, patches_for
from transform.project.batch import Progress
from transform.project.converter import Converter
from transform.project.files import Entry
from transform.project.settings import Settings, SettingsFinder
from transform.project.workers import convert_entries
from transform.rulebook.book import RuleBook


@dataclass
class Converted:
    sources: dict[PurePosixPath, bytes]
    diagnostics: list[Diagnostic] = field(default_factory=list)
    #: The code and the message of each diagnostic that concerns the library as a whole.
    problems: list[tuple[str, str]] = field(default_factory=list)


def convert_library(
    contents: Contents, book: RuleBook, others: Mapping[str, Path], jobs: int | None, progress: Progress | None
) -> Converted:
    """`others` are the converted libraries that it stands on, with the folders of their originals."""
    library = contents.library
    result = Converted({file: library.locate(file).read_bytes() for file in contents.sources})
    for patch in patches_for(library.name, library.version):
        try:
            apply_patch(patch, result.sources)
        except MindportError as error:
            message = f"the patch for `{patch.name}` does not apply, as {error}. Its reason: {patch.reason}"
            result.problems.append(("MP213", message))

    # In a folder of its own, the library is a project like any other, and the analysis sees nothing else.
    with tempfile.TemporaryDirectory(prefix="mindport-") as scratch:
        root = Path(scratch).resolve()
        for file, source in result.sources.items():
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            (root / file).write_bytes(source)
        settings = Settings(respect_gitignore=False, libraries=(library.name, *others))
        finder = SettingsFinder(settings)
        converter = Converter(book, finder=finder, whole_folders=[root], is_library=True, library_folders=others)
        entries = [Entry(root / file, root, root) for file in result.sources]
        for done, outcome in enumerate(convert_entries(entries, converter, True, jobs), 1):
            path = outcome.entry.path.relative_to(root)
            if outcome.data is not None:
                result.sources[PurePosixPath(path)] = outcome.data
            result.diagnostics += [replace(diagnostic, path=path) for diagnostic in outcome.diagnostics]
            if progress:
                progress(done, len(entries))

    result.diagnostics.sort(key=lambda diagnostic: (diagnostic.path, diagnostic.line, diagnostic.column))
    for diagnostic in result.diagnostics:
        if diagnostic.is_error and diagnostic.code != "MP001":  # what does not parse is a template, and never runs
            result.problems.append((diagnostic.code, f"{diagnostic.path} was left as it is: {diagnostic.message}"))
    return result
