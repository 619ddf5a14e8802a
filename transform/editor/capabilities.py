"""What the client has said that it understands, and edits in a form that keeps to that."""

from typing import Any

from lsprotocol import types

from transform.common.errors import MindportError
from transform.editor.edits import Change

#: Settings, and the files that a conversion looks into.
_WATCHED = ("**/pyproject.toml", "**/*.py")


class Client:
    def __init__(self, declared: types.ClientCapabilities) -> None:
        self._declared = declared

    def _has(self, capability: str) -> Any:
        found: Any = self._declared
        for name in capability.split("."):
            found = getattr(found, name, None)
        return found

    @property
    def shows_disabled_actions(self) -> bool:
        return bool(self._has("text_document.code_action.disabled_support"))

    @property
    def reads_markdown(self) -> bool:
        return types.MarkupKind.Markdown in (self._has("text_document.hover.content_format") or ())

    def watcher(self) -> types.RegistrationParams | None:
        if not self._has("workspace.did_change_watched_files.dynamic_registration"):
            return None
        options = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher(one) for one in _WATCHED])
        return types.RegistrationParams(
            [types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)]
        )

    def edit(self, changes: list[Change]) -> types.WorkspaceEdit:
        operations = self._has("workspace.workspace_edit.resource_operations") or ()
        # Operations come only as document changes, so a client that declares any takes those.
        takes_documents = operations or self._has("workspace.workspace_edit.document_changes")
        edits = [change for change in changes if isinstance(change, types.TextDocumentEdit)]
        if len(edits) < len(changes) and types.ResourceOperationKind.Create not in operations:
            raise MindportError("this editor cannot create it; save an empty file of that name in the project first")
        if takes_documents:
            return types.WorkspaceEdit(document_changes=list(changes))
        plain = {
            one.text_document.uri: [edit for edit in one.edits if isinstance(edit, types.TextEdit)] for one in edits
        }
        return types.WorkspaceEdit(changes=plain)
