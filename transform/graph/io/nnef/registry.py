"""The operations in force: those of rules/nnef/, and those of the user's own registries."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from transform.common.errors import MindportError
from transform.common.paths import RULES
from transform.graph.io.nnef.lowering import layout, products, windows  # noqa: F401 (they register their primitives)
from transform.graph.io.nnef.lowering.builder import PRIMITIVES
from transform.graph.io.nnef.lowering.model import SPECIALS
from transform.graph.io.nnef.parser import parse_fragments
from transform.graph.io.nnef.syntax import Fragment

FOLDER = RULES / "nnef"


def _read(path: Path) -> dict[str, Fragment]:
    try:
        fragments = parse_fragments(path.read_bytes(), str(path))
    except OSError as error:
        raise MindportError(f"{path}: {error.strerror}") from None
    for name, fragment in fragments.items():
        if fragment.body is None and name not in PRIMITIVES and name not in SPECIALS:
            raise MindportError(f"{path}: the fragment {name!r} needs a body")
    return fragments


@cache
def _shipped() -> dict[str, Fragment]:
    return {name: fragment for path in sorted(FOLDER.glob("*.nnef")) for name, fragment in _read(path).items()}


def load_registry(files: Sequence[Path | str] = ()) -> dict[str, Fragment]:
    """The shipped operations, with those of the files added. A later definition replaces an earlier one."""
    return _shipped() | {name: fragment for file in files for name, fragment in _read(Path(file)).items()}
