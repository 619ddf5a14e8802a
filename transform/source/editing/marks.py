"""The `TODO(mindport)` comments. One that is too long for its line goes on in the next."""

import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence

import libcst as cst

from transform.common.diagnostics import MARK

_GOES_ON = "#   ... "


def mark_lines(mark: str, width: int) -> list[str]:
    """The code and the API always stand in the first, where a later run looks for them."""
    start = len(" ".join(mark.split()[:4]))
    return textwrap.wrap(
        mark, max(width, start), subsequent_indent=_GOES_ON, break_long_words=False, break_on_hyphens=False
    )


def whole_marks(comments: Iterable[str]) -> list[str]:
    """The comments, with each mark as one."""
    found: list[str] = []
    for comment in comments:
        if comment.startswith(_GOES_ON) and found and found[-1].startswith(MARK):
            found[-1] += f" {comment.removeprefix(_GOES_ON)}"
        else:
            found.append(comment)
    return found


def authors_comments(comments: Iterable[str]) -> list[str]:
    return [comment for comment in whole_marks(comments) if not comment.startswith(MARK)]


def without_marks_of(apis: Collection[str], lines: Sequence[cst.EmptyLine]) -> Iterator[cst.EmptyLine]:
    """Without the marks of gaps that are filled now."""
    is_stale = False
    for line in lines:
        comment = line.comment.value if line.comment else ""
        if not comment.startswith(_GOES_ON):
            words = comment.removeprefix(MARK).split() if comment.startswith(MARK) else []
            is_stale = len(words) > 1 and words[0].startswith("MP1") and words[1] in apis
        if not is_stale:
            yield line
