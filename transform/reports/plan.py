"""A batch's findings as a plan: each said once, and what stops the program first."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from transform.common.diagnostics import Diagnostic
from transform.project.reachability import Reach, Stage
from transform.project.report import Report


@dataclass
class Topic:
    name: str
    #: The nearest to the program's start comes first.
    problems: list[Diagnostic]
    entry_point: Path | None = None

    @property
    def advice(self) -> str:
        return " ".join(dict.fromkeys(problem.advice for problem in self.problems))


@dataclass
class Section:
    key: str
    title: str
    topics: list[Topic]
    #: Whether the program is likely to stop there.
    is_urgent: bool


def plan_of(report: Report) -> list[Section]:
    problems = report.diagnostics
    libraries = [problem for problem in problems if problem.code == "MP211"]
    graph = [problem for problem in problems if problem.code == "MP216"]
    warnings = [problem for problem in problems if problem.kind == "warning" and problem.code not in ("MP211", "MP216")]
    gaps = _gaps_by_stage(report)
    unreached = "Gaps that no entry point reaches" if report.entry_points else "Gaps that raise only if they are called"
    sections = [
        Section("errors", "Files that were left as they are", _topics(filter(_is_error, problems), _message), True),
        Section("libraries", "Libraries that need PyTorch, and stop their import", _topics(libraries, _library), True),
        Section("on-import", "Gaps that are reached on import", gaps[Stage.IMPORT], True),
        Section("from-entry", "Gaps that an entry point may reach", gaps[Stage.ENTRY_POINT], True),
        Section("unreached", unreached, gaps[Stage.NEVER], False),
        Section("warnings", "Warnings", _topics(warnings, _subject), False),
        Section("graph", "Not ready for graph mode", _topics(graph, _message), False),
    ]
    return [section for section in sections if section.topics]


def _gaps_by_stage(report: Report) -> dict[Stage, list[Topic]]:
    """An API stands once, at the earliest stage of any of its uses."""
    ranks = {script: rank for rank, script in enumerate(report.entry_points)}

    def nearness(gap: Diagnostic) -> tuple[Stage, int]:
        stage, script = report.reach.get(gap, Reach(Stage.NEVER))
        return stage, ranks[script] if script else len(ranks)

    topics = _topics(sorted((problem for problem in report.diagnostics if problem.is_gap), key=nearness), _subject)
    found = defaultdict(list)
    for topic in sorted(topics, key=lambda topic: nearness(topic.problems[0])):
        stage, topic.entry_point = report.reach.get(topic.problems[0], Reach(Stage.NEVER))
        found[stage].append(topic)
    return found


def _topics(problems: Iterable[Diagnostic], name_of: Callable[[Diagnostic], str]) -> list[Topic]:
    groups = defaultdict(list)
    for problem in problems:
        groups[name_of(problem)].append(problem)
    topics = [Topic(name, found) for name, found in groups.items()]
    return sorted(topics, key=lambda topic: (-len(topic.problems), topic.name))


def _is_error(problem: Diagnostic) -> bool:
    return problem.is_error


def _subject(problem: Diagnostic) -> str:
    return problem.api or problem.code


def _message(problem: Diagnostic) -> str:
    return problem.message


def _library(problem: Diagnostic) -> str:
    return problem.message.split("`")[1]
