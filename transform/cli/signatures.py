"""`mindport signatures`: C++ headers to a signature table."""

from pathlib import Path

import click

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("headers", nargs=-1, required=True, type=_FILE)
@click.option("-I", "includes", multiple=True, metavar="DIR", help="Search DIR for included files.")
@click.option("-D", "macros", multiple=True, metavar="NAME[=VALUE]", help="Define a macro.")
@click.option("--std", metavar="STANDARD", help="The C++ standard, such as c++20.  [default: c++17]")
@click.option("--compile-commands", type=_FILE, help="Take include paths, macros and the standard from this database.")
@click.option("--namespace", "namespaces", multiple=True, metavar="NAME", help="List this namespace, from any file.")
@click.option("--class", "classes", multiple=True, metavar="NAME", help="List this class, from any file.")
@click.option("--module", metavar="NAME", help="The Python module that has these APIs.  [default: the namespace]")
@click.option("--types", "type_files", multiple=True, type=_FILE, help="Map more C++ types and defaults to Python's.")
@click.option("--newest", is_flag=True, help="Join classes such as Opset9 and Opset10; the newest declaration wins.")
def signatures(
    headers: tuple[Path, ...],
    includes: tuple[str, ...],
    macros: tuple[str, ...],
    std: str | None,
    compile_commands: Path | None,
    namespaces: tuple[str, ...],
    classes: tuple[str, ...],
    module: str | None,
    type_files: tuple[Path, ...],
    newest: bool,
) -> None:
    """Print the functions and public methods of C++ HEADERS as a JSON table, for --signatures."""
    from transform.headers.compile_commands import flags_for
    from transform.headers.cpp_types import load_type_map
    from transform.headers.library_table import Selection, library_table
    from transform.headers.tables import table_text

    folders = [f"-I{folder}" for folder in includes]
    # The first folder wins, and so does the last macro or standard.
    settings = [*(f"-D{macro}" for macro in macros), *([f"-std={std}"] if std else [])]
    flags = {h: [*folders, *(flags_for(h, compile_commands) if compile_commands else ()), *settings] for h in headers}
    listing = library_table(flags, load_type_map(type_files), Selection(namespaces, classes, module, newest))
    click.echo(table_text(listing.table), nl=False)
    for name, count in listing.unmapped_types.most_common():
        click.echo(f'warning: unmapped type {name} (used {count}x) has the kind "any"; map it with --types', err=True)
    for text, count in listing.unmapped_defaults.most_common():
        click.echo(f'warning: unmapped default {text} (used {count}x) is written "..."; map it with --types', err=True)
