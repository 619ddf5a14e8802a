"""Diagnostics as JSON, as SARIF 2.1.0, and as GitHub's workflow commands."""

import json
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from transform.common.diagnostics import ADVICE, Diagnostic
from transform.project.report import Report

JSON_FORMAT = 1
_LEVELS = {"error": "error", "gap": "error", "warning": "warning", "note": "note"}


def as_json(report: Report, is_pending: bool) -> str:
    diagnostics = [
        {
            "code": found.code,
            "kind": found.kind,
            "message": found.message,
            "advice": found.advice,
            "api": found.api,
            "path": _name(found.path),
            "cell": found.cell,
            "line": found.line,
            "column": found.column,
            "end_column": found.end_column,
            "excerpt": found.excerpt,
        }
        for found in report.diagnostics
    ]
    gaps = Counter(found.api for found in report.diagnostics if found.is_gap)
    document = {
        "format": JSON_FORMAT,
        "files": list(map(_name, report.files)),
        "changes": list(map(_name, report.changes)),
        "written": not is_pending,
        "converted": dict(report.uses.most_common()),
        "gaps": dict(gaps.most_common()),
        "diagnostics": diagnostics,
    }
    return json.dumps(document, indent=2) + "\n"


def as_sarif(report: Report, is_pending: bool) -> str:
    from importlib.metadata import version

    problems = _with_notes(report, is_pending)
    kinds = {found.code: found.kind for found in problems}
    codes = sorted(kinds)
    rules = [
        {"id": code, "help": {"text": ADVICE[code]}, "defaultConfiguration": {"level": _LEVELS[kinds[code]]}}
        for code in codes
    ]
    results = [
        {
            "ruleId": found.code,
            "ruleIndex": codes.index(found.code),
            "level": _LEVELS[found.kind],
            # SARIF reads braces as placeholders, and square brackets as links.
            "message": {"text": _replaced(_sentence(found), {"{": "{{", "}": "}}", "[": "\\[", "]": "\\]"})},
            "locations": [{"physicalLocation": _location(found)}],
        }
        for found in problems
    ]
    run = {
        "tool": {"driver": {"name": "mindport", "version": version("mindport"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _location(found: Diagnostic) -> dict[str, Any]:
    path = _from_here(found.path)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    region = {"startLine": 1} if found.cell else {"startLine": found.line, "startColumn": found.column}
    if found.end_column and not found.cell:
        region["endColumn"] = found.end_column
    return {"artifactLocation": {"uri": uri}, "region": region}


def as_github(report: Report, is_pending: bool) -> str:
    in_message = {"%": "%25", "\r": "%0D", "\n": "%0A"}
    lines = []
    for found in _with_notes(report, is_pending):
        properties: dict[str, object] = {"title": f"mindport ({found.code})", "file": _name(_from_here(found.path))}
        if not found.cell:
            properties |= {"line": found.line, "col": found.column, "endColumn": found.end_column or found.column}
        escapes = in_message | {":": "%3A", ",": "%2C"}
        listed = ",".join(f"{key}={_replaced(str(value), escapes)}" for key, value in properties.items())
        command = "notice" if found.kind == "note" else _LEVELS[found.kind]
        lines.append(f"::{command} {listed}::{_replaced(_sentence(found), in_message)}\n")
    return "".join(lines)


def _with_notes(report: Report, is_pending: bool) -> list[Diagnostic]:
    """A check that fails only because a file would change should still say where."""
    notes = [Diagnostic("MP301", "mindport would change this file", ADVICE["MP301"], path) for path in report.changes]
    return [*report.diagnostics, *(note for note in notes if is_pending and note.path and note.path.exists())]


def _sentence(found: Diagnostic) -> str:
    """A notebook's cells have no lines of the file to point at, so the message says where."""
    place = f"Cell {found.cell}, line {found.line}: " if found.cell else ""
    return f"{place}{found.message.rstrip('.')}. {found.advice}"


def _replaced(text: str, escapes: dict[str, str]) -> str:
    return "".join(escapes.get(character, character) for character in text)


def _from_here(path: Path | None) -> Path:
    path = path or Path("-")
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _name(path: Path | None) -> str:
    return path.as_posix() if path else "-"


#: Each takes a report, and whether its changes are yet to be made.
FORMATS: dict[str, Callable[[Report, bool], str]] = {"json": as_json, "sarif": as_sarif, "github": as_github}
