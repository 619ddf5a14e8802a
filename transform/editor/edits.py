"""A conversion as one edit of the workspace: the changed lines, and ms_support.py."""

import difflib
import os
from pathlib import Path

from lsprotocol import types
from pygls.uris import from_fs_path, to_fs_path
from pygls.workspace import PositionCodec, Workspace

from transform.project.converter import Conversion, Converter
from transform.project.exclusion import Exclusion
from transform.project.layout import project_root
from transform.project.runtime import Runtime, support_files
from transform.project.settings import SUPPORT_FILE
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


def support_changes(conversion: Conversion, file: Path, converter: Converter, workspace: Workspace) -> list[Change]:
    """An open ms_support.py counts, not the saved one: it may hold the helpers of the last conversion."""
    settings, book = converter.finder.of_file(file), converter.book_of(file)
    if not conversion.helpers or settings.libraries:
        return []
    opened = {path_of(document.uri): document for document in workspace.text_documents.values()}

    def read(path: Path) -> str | None:
        return opened[path].source if path in opened else decode(path.read_bytes())[0] if path.is_file() else None

    def replace(path: Path, new: str) -> list[Change]:
        document, old = opened.get(path), read(path)
        uri = document.uri if document else from_fs_path(str(path)) or path.as_uri()
        edits = line_edits(old or "", new, workspace.position_codec)
        created = [types.CreateFile(uri, options=types.CreateFileOptions(ignore_if_exists=True))] if old is None else []
        return [*created, document_edit(uri, document.version if document else None, edits)] if edits else []

    place, project = Path(os.path.normpath(file.parent / conversion.support_folder / SUPPORT_FILE)), project_root(file)
    runtime = Runtime(project, book, settings, read, lambda: support_files(project, Exclusion(converter.finder), False))
    changes = []
    for path, home in runtime.homes({place: conversion.helpers}).items():
        if home.helpers or home.absorbed:
            changes += replace(path, home.updated(read(path) or "", book).text)
        changes += [change for other, text in home.forwarders.items() if text for change in replace(other, text)]
    return changes


def path_of(uri: str) -> Path | None:
    name = to_fs_path(uri) if uri.startswith("file:") else None
    return Path(name) if name else None
