"""While someone types, a buffer seldom parses. Hiding the broken lines lets the rest be understood."""

from collections.abc import Iterator

from transform.syntax.parsing import native_tree, split_lines

_MAX_ERRORS = 5


def repaired(text: str) -> tuple[str, set[int]] | None:
    """Text that parses and has as many lines, and which of them were hidden, from 1."""
    original = lines = split_lines(text)
    for _ in range(_MAX_ERRORS):
        if (broken := _error_line(lines)) is None:
            break
        block = _block_around(lines, broken)
        for attempt in _attempts(lines, broken, block):
            if (following := _error_line(attempt)) is None or following >= block.stop:
                lines = attempt
                break
        else:
            return None
    if _error_line(lines) is not None:
        return None
    return "".join(lines), {number for number, line in enumerate(lines, 1) if line != original[number - 1]}


def _error_line(lines: list[str]) -> int | None:
    try:
        native_tree("".join(lines))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return min(getattr(error, "lineno", None) or 1, len(lines)) - 1
    return None


def _attempts(lines: list[str], broken: int, block: range) -> Iterator[list[str]]:
    """The parser may only stumble on the line after the broken one. Failing all else, the definition goes whole."""
    earlier = [number for number in range(broken) if lines[number].strip()][-1:]
    for number in (broken, *earlier):
        indent = lines[number][: len(lines[number]) - len(lines[number].lstrip(" \t"))]
        for stand_in in ("...", "if ...:", ""):
            yield [*lines[:number], indent + stand_in + _ending(lines[number]), *lines[number + 1 :]]
    for hidden in (block, *(range(_block_around(lines, number).start, block.stop) for number in earlier)):
        yield [_ending(line) if number in hidden else line for number, line in enumerate(lines)]


def _ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def _block_around(lines: list[str], number: int) -> range:
    """The top-level statement, going by indentation alone."""
    starts = [
        place
        for place, line in enumerate(lines)
        if line[:1] not in " \t\r\n#)]}" and not (place and lines[place - 1].startswith("@"))
    ]
    start = max((place for place in starts if place <= number), default=0)
    return range(start, min((place for place in starts if place > number), default=len(lines)))
