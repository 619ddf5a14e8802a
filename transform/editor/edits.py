"""A conversion as one edit of the workspace: the changed lines, and ms_support.py."""

import difflib
import os
from pathlib import Path

from lsprotocol import types
from pygls.uris import from_fs_path, to_fs_path
from pygls.workspace import PositionCodec, Workspace

from transform.project.converter import Conversion
from transform.project.settings import SUPPORT_FILE
from transform.rulebook.book import RuleBook
from transform.rulebook.helpers.support_file import update_support
from transform.syntax.parsing import decode, split_lines

Change = types.TextDocumentEdit | types.CreateFile


def position(lines: list[str], line: int, column: int, codec: PositionCodec) -> types.Position:
    """From 1 and in characters, to from 0 and in the client's units. Past the end is at the end."""
    if line > len(lines):
        if not lines or lines[-1].endswith(("\n", "\r")):
            return types.Position(len(lines), 0)
        line, column = len(lines), len(lines[-1]) + 1
    return types.Position(line - 1, codec.client_num_units(lines[line - 1].rstrip("\r\n")[: column - 1]))


def column_of(line: str, character: int, codec: PositionCodec) -> int:
    units = 0
    for column, letter in enumerate(line, 1):
        units += codec.client_num_units(letter)
        if units > character:
            return column
    return len(line) + 1


def line_edits(before: str, after: str, codec: PositionCodec) -> list[types.TextEdit]:
    """Only the lines that differ, so that the editor keeps its cursor, folds and marks."""
    old, new = split_lines(before), split_lines(after)
    return [
        types.TextEdit(
            types.Range(position(old, start + 1, 1, codec), position(old, end + 1, 1, codec)), "".join(new[first:last])
        )
        for tag, start, end, first, last in difflib.SequenceMatcher(None, old, new).get_opcodes()
        if tag != "equal"
    ]


def document_edit(uri: str, version: int | None, edits: list[types.TextEdit]) -> types.TextDocumentEdit:
    return types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(uri, version), edits)


def support_changes(conversion: Conversion, folder: Path, book: RuleBook, workspace: Workspace) -> list[Change]:
    """An open ms_support.py counts, not the saved one: it may hold the helpers of the last conversion."""
    if not conversion.helpers:
        return []
    path = Path(os.path.normpath(folder / conversion.support_folder / SUPPORT_FILE))
    opened = next((found for found in workspace.text_documents.values() if path_of(found.uri) == path), None)
    uri = opened.uri if opened else from_fs_path(str(path)) or path.as_uri()
    exists = opened is not None or path.is_file()
    old = opened.source if opened else decode(path.read_bytes())[0] if exists else ""
    edits = line_edits(old, update_support(old, conversion.helpers, book).text, workspace.position_codec)
    created = [] if exists else [types.CreateFile(uri, options=types.CreateFileOptions(ignore_if_exists=True))]
    return [*created, document_edit(uri, opened.version if opened else None, edits)] if edits else []


def path_of(uri: str) -> Path | None:
    name = to_fs_path(uri) if uri.startswith("file:") else None
    return Path(name) if name else None
