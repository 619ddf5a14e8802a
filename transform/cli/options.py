"""Options that several commands take."""

import gc
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from transform.project.settings import Settings
    from transform.rulebook.book import RuleBook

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
    target = click.option(
        "--target",
        metavar="NAME",
        expose_value=False,
        callback=lambda context, _, name: context.meta.update(target=name),
        help="The MindSpore to write: portable (CPU and Ascend, the default) or mint (Ascend alone).",
    )
    return rules(tables(target(command)))


def chosen_target() -> str | None:
    """That of `--target`."""
    target: str | None = click.get_current_context().meta.get("target")
    return target


def start(rules: tuple[Path, ...], signatures: tuple[Path, ...]) -> "RuleBook":
    """Load the converter and its rules. A command calls this before it imports any of that."""
    gc.disable()  # what is loaded here stays for good, so the collector need never look at it
    import transform.project.batch  # noqa: F401
    from transform.rulebook.book import load_book

    book = load_book(rules, signatures, chosen_target())
    gc.freeze()
    gc.enable()
    return book


def settings_options(command: F) -> F:
    """Adds the parameters `config` and `isolated`, for `chosen_settings`."""
    config = click.option("--config", type=_FILE, help="Take [tool.mindport] from this file, not from the nearest one.")
    return config(click.option("--isolated", is_flag=True, help="Take no settings from any file.")(command))


def chosen_settings(config: Path | None, isolated: bool) -> "Settings | None":
    from transform.project.settings import Settings, load_settings

    if config and isolated:
        raise click.UsageError("Choose either --config or --isolated.")
    return load_settings(config) if config else Settings() if isolated else None


def _page(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".html", ".htm"):  # as after `--report a.py b.py`, which would lose a.py
        raise click.BadParameter("the report's name must end in .html")
    return path


def batch_options(command: F) -> F:
    """Adds `rules` and `signatures`, and the fields of `Run`."""
    formats = click.Choice(["text", "json", "sarif", "github"])
    options = (
        click.option("--stdin-filename", type=_FILE, help="With -, where in its project the code lives."),
        assume_torch_option,
        click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave these files alone. May be repeated."),
        settings_options,
        book_options,
        click.option("--output-format", type=formats, default="text", help="How to print the diagnostics."),
        click.option("--report", type=_FILE, callback=_page, metavar="FILE.html", help="Also write a report page."),
        jobs_option,
    )
    for option in reversed(options):
        command = option(command)
    return command
