"""One self-contained page for planning a migration: the share converted, the plan, and each file side by side."""

import difflib
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from mako.template import Template

from transform.common.diagnostics import Diagnostic
from transform.common.errors import MindportError
from transform.common.paths import is_notebook
from transform.common.writing import write_atomically
from transform.project.files import absolute
from transform.project.mentions import Mention
from transform.project.notebooks import Notebook
from transform.project.report import Report
from transform.reports.plan import plan_of
from transform.syntax.parsing import decode, split_lines

#: Unchanged lines that are shown around a change; longer stretches are folded.
_CONTEXT = 3


@dataclass
class Row:
    old_number: int | None
    old: str
    new_number: int | None
    new: str
    is_changed: bool
    problems: list[Diagnostic]


@dataclass
class File:
    name: str
    anchor: str
    converted: int
    problems: list[Diagnostic]
    is_changed: bool
    #: Runs of rows, each with whether it is folded.
    stretches: list[tuple[bool, list[Row]]] = field(default_factory=list)
    #: The line of the listing that each problem is shown at.
    lines: dict[Diagnostic, int] = field(default_factory=dict)

    def count(self, kind: str) -> int:
        return sum(problem.kind == kind for problem in self.problems)

    def link(self, problem: Diagnostic) -> str:
        return f"{self.anchor}-{self.lines[problem]}" if problem in self.lines else self.anchor


def write_page(report: Report, path: Path | str) -> None:
    """For a batch that ran in place, the report must come from `convert_tree(..., keep_originals=True)`."""
    try:
        write_atomically(Path(path), page_text(report).encode(errors="backslashreplace"))
    except OSError as error:
        raise MindportError(f"{path}: the report cannot be written: {error.strerror}") from error


def page_text(report: Report) -> str:
    problems: dict[Path, list[Diagnostic]] = defaultdict(list)
    for problem in report.diagnostics:
        problems[problem.path or Path("-")].append(problem)
    paths = dict.fromkeys([*report.files, *problems])
    folder = Path(os.path.commonpath([absolute(path).parent for path in paths] or [Path.cwd()]))
    files = [_file(report, path, folder, f"f{number}", problems[path]) for number, path in enumerate(paths)]
    by_path = dict(zip(paths, files, strict=True))
    shown = [file for file in files if file.is_changed or file.problems]
    shown.sort(key=lambda file: (-file.count("error"), -file.count("gap"), -file.count("warning"), file.name))
    # Every value is escaped, unless the template asks otherwise.
    source = Path(__file__).with_name("page.html.mako").read_text(encoding="utf-8")
    template = Template(source, default_filters=["h"], strict_undefined=True)
    return str(
        template.render(
            project=folder.name,
            files=shown,
            untouched=len(files) - len(shown),
            converted=report.uses.total(),
            counts=Counter(problem.kind for problem in report.diagnostics),
            sections=plan_of(report),
            by_path=by_path,
            standard_input=Path("-"),
            apis=len({problem.api for problem in report.diagnostics if problem.is_gap}),
            mentions=_by_name(report.mentions),
            share=_share,
        )
    )


def _by_name(mentions: list[Mention]) -> list[list[Mention]]:
    groups = defaultdict(list)
    for mention in mentions:
        groups[mention.name].append(mention)
    return list(groups.values())


def _share(converted: int, gaps: int) -> str:
    """Rounded down, so that 100% means that no gap is left."""
    return f"{converted * 1000 // (converted + gaps) / 10:g}%" if converted + gaps else "n/a"


def _file(report: Report, path: Path, folder: Path, anchor: str, problems: list[Diagnostic]) -> File:
    name = absolute(path).relative_to(folder).as_posix()
    file = File(name, anchor, report.converted.get(path, 0), problems, path in report.changes)
    if not (file.is_changed or problems) or file.count("error"):
        return file
    try:
        data = report.originals.get(path) or path.read_bytes()
        (old, starts), (new, _) = _listing(path, data), _listing(path, report.changes.get(path, data))
    except (OSError, MindportError):
        return file
    file.lines = {problem: problem.line + starts.get(problem.cell, 0) for problem in problems}
    at_line = defaultdict(list)
    for problem, line in file.lines.items():
        at_line[line].append(problem)
    file.stretches = list(_stretches(list(_rows(old, new, at_line))))
    return file


def _listing(path: Path, data: bytes) -> tuple[list[str], dict[int | None, int]]:
    """A file's lines, and for a notebook the number of lines ahead of each cell."""
    lines: list[str] = []
    starts: dict[int | None, int] = {}
    for number, text in Notebook(data).sources if is_notebook(path) else [(None, decode(data)[0])]:
        lines += [f"# Cell {number}"] if number else []
        starts[number] = len(lines)
        lines += [line.rstrip("\r\n") for line in split_lines(text)]
    return lines, starts


def _rows(old: list[str], new: list[str], problems: dict[int, list[Diagnostic]]) -> Iterator[Row]:
    for tag, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        lefts: list[int | None] = list(range(old_start + 1, old_end + 1))
        rights = range(new_start + 1, new_end + 1)
        for place, right in enumerate(rights if tag == "replace" else ()):  # a new comment has no line opposite it
            if new[right - 1].lstrip().startswith("#") and len(lefts) < len(rights):
                lefts.insert(place, None)
        for left, right_number in zip_longest(lefts, rights):
            before, after = old[left - 1] if left else "", new[right_number - 1] if right_number else ""
            yield Row(left, before, right_number, after, tag != "equal", problems.get(left or 0, []))


def _stretches(rows: list[Row]) -> Iterator[tuple[bool, list[Row]]]:
    notable = (place for place, row in enumerate(rows) if row.is_changed or row.problems)
    shown = {near for place in notable for near in range(place - _CONTEXT, place + _CONTEXT + 1)}
    start = 0
    for end in range(1, len(rows) + 1):
        if end == len(rows) or (end in shown) != (start in shown):
            yield start not in shown and end - start > _CONTEXT, rows[start:end]
            start = end
