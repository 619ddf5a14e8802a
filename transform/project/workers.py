"""Convert many files on all cores. Nothing that one file does stops the others."""

import gc
import os
import textwrap
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from transform.common.collector import collector_paused
from transform.common.diagnostics import Diagnostic, file_error
from transform.common.paths import is_notebook
from transform.project.converter import Converter
from transform.project.files import Entry, absolute
from transform.project.journal import digest
from transform.syntax.parsing import MAX_BYTES, MAX_NOTEBOOK_BYTES, SourceError

#: Below this, starting workers takes longer than the work.
_MIN_SHARED_BYTES = 40_000

_converter: Converter


@dataclass
class Outcome:
    entry: Entry
    #: The new bytes. None if the file stays as it is.
    data: bytes | None = None
    diagnostics: tuple[Diagnostic, ...] = ()
    helpers: frozenset[str] = frozenset()
    support_folder: Path = field(default_factory=Path)
    uses: Counter[str] = field(default_factory=Counter)
    taped: tuple[int, ...] = ()
    #: Of the file as it was read.
    digest: bytes = b""


def convert_entries(
    entries: Sequence[Entry], converter: Converter, copies: bool, jobs: int | None
) -> Iterator[Outcome]:
    """In any order. With `copies`, the files are going elsewhere, so ms_support.py stays below each one's base."""
    sizes = {entry: _size(entry.path) for entry in entries}
    jobs = min(jobs or _cores(), len(entries))
    if jobs < 2 or sum(sizes.values()) < _MIN_SHARED_BYTES:
        with collector_paused():
            yield from (_convert(converter, entry, copies) for entry in entries)
        return
    crashed = []
    # Neighbours stay together, as they look into the same files; but no large file may be left for the end.
    share = sum(sizes.values()) // (50 * jobs)
    for entry, outcome in _in_pool(
        sorted(entries, key=lambda entry: -max(sizes[entry], share)), converter, copies, jobs
    ):
        if outcome:
            yield outcome
        else:
            crashed.append(entry)
    for entry in crashed:  # one by one, to find the file that did it
        [(_, outcome)] = _in_pool([entry], converter, copies, 1)
        yield outcome or Outcome(entry, diagnostics=(file_error("MP009", "the conversion crashed", entry.path),))


def _in_pool(
    entries: Sequence[Entry], converter: Converter, copies: bool, jobs: int
) -> Iterator[tuple[Entry, Outcome | None]]:
    from concurrent.futures import as_completed
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(jobs, initializer=_start_worker, initargs=(converter,))
    try:
        waiting = {pool.submit(_work, entry, copies): entry for entry in entries}
        for future in as_completed(waiting):
            yield waiting[future], None if isinstance(future.exception(), BrokenProcessPool) else future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(converter: Converter) -> None:
    global _converter
    _converter = converter
    gc.freeze()
    gc.disable()  # the converter collects when it forgets
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """The workers of a run that is killed would wait for ever, and hold its lock."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _work(entry: Entry, copies: bool) -> Outcome:
    return _convert(_converter, entry, copies)


def _convert(converter: Converter, entry: Entry, copies: bool) -> Outcome:
    path = entry.path
    try:
        with path.open("rb") as file:
            present = file.read((MAX_NOTEBOOK_BYTES if is_notebook(path) else MAX_BYTES) + 1)
        source = converter.overlay.get(absolute(path), present)
        result = converter.convert(source, path, entry.root, absolute(entry.base) if copies else entry.root)
    except SourceError as error:
        return Outcome(entry, diagnostics=(error.diagnostic(path),))
    except OSError as error:
        return Outcome(entry, diagnostics=(file_error("MP004", f"cannot be read: {error.strerror}", path),))
    except Exception as error:
        message = f"the conversion failed: {type(error).__name__}: {textwrap.shorten(str(error), 120)}"
        return Outcome(entry, diagnostics=(file_error("MP009", message, path),))
    data = result.data if result.changed else None
    return Outcome(
        entry,
        data,
        result.diagnostics,
        result.helpers,
        result.support_folder,
        result.uses,
        result.taped,
        digest(present),
    )


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
