"""The closing summary of `convert` and `check`: the plan, in at most 40 lines of 120 columns."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from transform.common.diagnostics import Diagnostic
from transform.common.paths import is_notebook
from transform.project.report import Report
from transform.reports.plan import Section, Topic, plan_of

WIDTH, HEIGHT = 120, 40
_MAX_MENTIONS = 4


def summary_lines(report: Report, verb: str, paths: Sequence[Path], output: Path | None) -> list[str]:
    """`paths` and `output` are those of the command."""
    sections = plan_of(report)
    urgent = [section for section in sections if section.is_urgent]
    rest = [line for section in sections if not section.is_urgent for line in _in_brief(section)]
    rest += _notes(report)
    commands = list(_next_commands(report, sections, verb == "changed", paths, output))
    rest += ["Next:", *(f"  {command}" for command in commands)] if commands else []
    lines, room = [_headline(report, verb)], HEIGHT - 1 - len(rest)
    for number, section in enumerate(urgent, 1):
        later = sum(min(2 + 2 * len(other.topics), 6) for other in urgent[number:])
        own = _in_full(section, room - later)
        lines, room = [*lines, *own], room - len(own)
    return [_cut(line) for line in (*lines, *rest)]


def _headline(report: Report, verb: str) -> str:
    problems = report.diagnostics
    failed = {problem.path for problem in problems if problem.is_error}
    changed = sum(path in report.changes for path in report.files)
    files = f"{_count(len(report.files), 'file')}: {changed} {verb}" + (f", {len(failed)} failed" if failed else "")
    gaps = sum(problem.is_gap for problem in problems)
    warnings = sum(not (problem.is_gap or problem.is_error) for problem in problems)
    uses = _count(report.uses.total(), "use")
    return f"{files}. {uses} converted, {_count(gaps, 'gap')}, {_count(warnings, 'warning')}."


def _in_full(section: Section, room: int) -> list[str]:
    lines, said = [f"{section.title}:"], set()
    for number, topic in enumerate(section.topics):
        start = f", from {_short(topic.entry_point)}" if topic.entry_point not in (None, topic.problems[0].path) else ""
        line = f"{len(topic.problems):6}  {topic.name}  at {_place(topic.problems[0])}"
        own = [line + start if len(line + start) <= WIDTH else line]
        own += [] if topic.advice in said else [f"        {topic.advice}"]
        if len(lines) + len(own) + (topic is not section.topics[-1]) > room:
            return [*lines, _listed("        and ", list(map(_counted, section.topics[number:])))]
        lines += own
        said.add(topic.advice)
    return lines


def _in_brief(section: Section) -> list[str]:
    return [f"{section.title}:", _listed("  ", list(map(_counted, section.topics)))]


def _notes(report: Report) -> Iterator[str]:
    if report.dependents:
        yield _listed(
            "Taken along, since they get PyTorch through the other files: ", list(map(_name, report.dependents))
        )
    if places := [f"{_short(path)}:{line}" for path, lines in report.taped.items() for line in lines]:
        yield _listed("Gradients come from MindSpore's private eager tape at ", places)
    firsts = {mention.name: mention for mention in reversed(report.mentions)}
    mentions = [mention for mention in report.mentions if firsts[mention.name] is mention]
    if mentions:
        yield "PyTorch is still named in these files:"
    for path, line, name, advice in mentions[:_MAX_MENTIONS]:
        yield f"  {_short(path)}:{line}: {name}: {advice}"
    if mentions[_MAX_MENTIONS:]:
        yield _listed("  and ", [mention.name for mention in mentions[_MAX_MENTIONS:]])


def _next_commands(
    report: Report, sections: Sequence[Section], is_written: bool, paths: Sequence[Path], output: Path | None
) -> Iterator[str]:
    if Path("-") in paths:
        return
    source = _argument(paths[0], "SRC") if len(paths) == 1 else "SRC"
    out = _argument(output, "OUT") if output else "OUT"
    if any(section.key == "libraries" for section in sections):
        place = "--in-place" if is_written and not output else f"-o {out}"
        yield f"mindport convert {source} {place} --libraries PYTHON"
        return
    if not is_written and report.changes:
        yield f"mindport convert {source} -o OUT"
    if sum(len(section.topics) for section in sections) > 10:
        yield f"mindport check {source} --report plan.html"
    scripts = [script for script in report.entry_points if not is_notebook(script)]
    if output and scripts and len(paths) == 1 and paths[0].is_dir() and report.changes:
        script = shlex.quote(_argument(scripts[0].relative_to(paths[0]), "SCRIPT"))
        yield f"mindport verify {source} {out} --run {script}"


def _argument(path: Path, stand_in: str) -> str:
    """A command cannot be cut short, so a long path gives way to a word."""
    quoted = shlex.quote(_name(path))
    return quoted if len(quoted) <= 30 else stand_in


def _listed(start: str, items: Sequence[str]) -> str:
    """As many as fit one line."""
    line = start + items[0]
    for number, item in enumerate(items[1:], 1):
        if len(f"{line}, {item}, and {len(items)} more") > WIDTH:
            return f"{line}, and {len(items) - number} more"
        line += f", {item}"
    return line


def _cut(line: str) -> str:
    line = "".join(character if character.isprintable() else " " for character in line)
    return line if len(line) <= WIDTH else f"{line[: WIDTH - 3]}..."


def _counted(topic: Topic) -> str:
    return topic.name + (f" ({len(topic.problems)})" if topic.problems[1:] else "")


def _place(problem: Diagnostic) -> str:
    return f"{_short(problem.path)}{f':cell {problem.cell}' if problem.cell else ''}:{problem.line}"


def _short(path: Path | None) -> str:
    """A long path keeps its end, which says the most."""
    name = _name(path)
    return name if len(name) <= 48 else f"...{name[-45:]}"


def _name(path: Path | None) -> str:
    return click.format_filename(path or "-")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
