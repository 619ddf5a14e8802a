"""The options that emit, export and inspect share."""

import json
import zipfile
from collections.abc import Callable
from typing import Any, TypeVar

import click

from transform.common.errors import MindportError

_Command = TypeVar("_Command", bound=Callable[..., Any])


def read_sizes(context: click.Context, parameter: click.Parameter, entries: tuple[str, ...]) -> dict[str, Any]:
    from transform.graph.passes.inputs import parse_sizes

    return parse_sizes(entries)


def read_arrays(context: click.Context, parameter: click.Parameter, entries: tuple[str, ...]) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for entry in entries:
        try:
            arrays |= _arrays(entry)
        except OSError as error:
            raise MindportError(f"{error.filename or entry}: {error.strerror or error}") from None
        except (ValueError, EOFError, MemoryError, RecursionError, zipfile.BadZipFile):
            examples = "rate=16000, scales=0.6,1,0.8, image=image.npy or inputs.npz"
            raise MindportError(f"cannot read {entry!r} as numbers: write it as in {examples}") from None
    return arrays


def _arrays(entry: str) -> dict[str, Any]:
    import numpy as np

    name, _, text = ("", "", entry) if entry.endswith(".npz") else entry.partition("=")
    if not text.endswith((".npy", ".npz")):
        is_list = "," in text and not text.lstrip().startswith("[")
        return {name: np.array(json.loads(f"[{text.lower()}]" if is_list else text.lower()))}
    content = np.load(text, allow_pickle=False)
    if isinstance(content, np.ndarray):
        return {name: content}
    with content:
        return dict(content)


def input_options(command: _Command) -> _Command:
    shape = click.option(
        "--shape",
        "shapes",
        multiple=True,
        callback=read_sizes,
        metavar="NAME=SIZE",
        help="Fix a size, as in batch=1, image:2=320 or image=1x3x224x224. ? in the place of a size opens it.",
    )
    value = click.option(
        "--value",
        "values",
        multiple=True,
        callback=read_arrays,
        metavar="NAME=VALUE",
        help="Make an input a constant, as in rate=16000, scales=0.6,1,0.8, mask=mask.npy or several.npz.",
    )
    return shape(value(command))


def own_entries(model: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Among several models, each takes the names that it has."""
    from transform.graph.passes.inputs import size_names

    return {name: entry for name, entry in given.items() if name in size_names(model)}
