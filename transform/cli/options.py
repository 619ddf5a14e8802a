"""Options that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_FILE = click.Path(dir_okay=False, path_type=Path)

paths_argument = click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
jobs_option = click.option("-j", "--jobs", type=click.IntRange(1), help="Worker processes. All cores by default.")
assume_torch_option = click.option(
    "--assume-torch", is_flag=True, help="Take files that import no framework for PyTorch code."
)


def book_options(command: F) -> F:
    """Adds the parameters `rules` and `signatures`, for `load_book`."""
    rules = click.option("--rules", multiple=True, type=_FILE, help="A rule file to add. May be repeated.")
    tables = click.option("--signatures", multiple=True, type=_FILE, help="A signature table for those rules.")
    return rules(tables(command))
