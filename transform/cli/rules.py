"""`mindport rules`: look at the rule book, and prove it."""

from __future__ import annotations

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from transform.cli.options import book_options, chosen_target
from transform.common.errors import MindportError
from transform.common.paths import RULES
from transform.rulebook.structural import PYTORCH

if TYPE_CHECKING:
    from transform.rulebook.book import RuleBook
    from transform.rulebook.rules import Rule

Paths = tuple[Path, ...]
_files = click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))


@click.group()
def rules() -> None:
    """List, show, test and check the rules."""


def _chosen(files: Paths, extra: Paths, signatures: Paths) -> tuple[RuleBook, list[Rule]]:
    """The book, and the rules of `files`, or else all of it."""
    from transform.rulebook.book import load_book, shipped_rule_files
    from transform.rulebook.targets import TARGETS

    shipped = {path.resolve() for path in (*shipped_rule_files(), *TARGETS.glob("*/*.toml"))}
    book = load_book([*extra, *(file for file in files if file.resolve() not in shipped)], signatures, chosen_target())
    if not files:
        return book, list(dict.fromkeys(book.rules.values()))
    from transform.rulebook.rules import load_rules

    listed = [(file.resolve(), rule) for file in dict.fromkeys(files) for rule in load_rules(file)]
    # A target's own rules have the examples of those that they amend.
    found = (book.rules[rule.names[0]] if file.is_relative_to(TARGETS) else rule for file, rule in listed)
    return book, list(dict.fromkeys(found))


@rules.command("list")
@click.argument("text", default="")
@book_options
def list_rules(text: str, rules: Paths, signatures: Paths) -> None:
    """Print each API whose name holds TEXT, and what it becomes."""
    from transform.rulebook.reference import targets

    book, _ = _chosen((), rules, signatures)
    for name, rule in sorted(book.rules.items()):
        if text.lower() in name.lower():
            click.echo(f"{name:<50} {' | '.join(targets(rule)) or f'gap: {rule.gap}'}")


@rules.command()
@click.argument("api")
@book_options
def show(api: str, rules: Paths, signatures: Paths) -> None:
    """Print the mapping of API, its differences, and a converted example."""
    import difflib
    import textwrap

    from transform.rulebook.reference import entry, signature_text
    from transform.verify.rules.examples import converted_example

    book, _ = _chosen((), rules, signatures)
    first, dot, rest = api.partition(".")
    name = book.canonical(book.vocabulary.short_names.get(first, first) + dot + rest)
    rule = book.rules.get(name)
    if not (rule or book.knows(name) or book.advice(name)):
        close = difflib.get_close_matches(name if dot else f"{PYTORCH}.{name}", book.rules, n=3)
        raise MindportError(f"{api} is not a known API" + (f"; did you mean {' or '.join(close)}?" if close else ""))
    is_called = name not in book.apis or book.apis[name].kind != "attribute"
    click.echo("\n".join(signature_text(name, overload) for overload in book.overloads(name) if is_called) or name)
    lines = list(entry(rule)) if rule else [("gap", book.advice(name) or "It has no rule.")]
    if rule and rule.examples:
        example = next((text for text in rule.examples if name.rpartition(".")[2] in text), rule.examples[0])
        lines += [("example", textwrap.dedent(example).strip()), ("converted", converted_example(example, book))]
    for label, text in lines:
        click.echo(f"  {label + ':':<13}{textwrap.indent(text, ' ' * 15).lstrip()}")


@rules.command()
@_files
@click.option(
    "--only", metavar="TEXT", default="", help="Only the rules with TEXT in an API's name, and examples with it."
)
@click.option("--respell/--no-respell", default=True, help="Also run other spellings of each call.  [default: respell]")
@click.option("--timeout", type=click.FloatRange(0, 86400, min_open=True), default=60, help="Seconds for one example.")
@click.option("--jit", is_flag=True, help="Run converted code under ms.jit, where an example has something to compile.")
@click.option("--device", type=click.Choice(["CPU", "Ascend", "GPU"]), default="CPU", help="Where converted code runs.")
@book_options
def test(
    files: Paths, only: str, respell: bool, timeout: float, jit: bool, device: str, rules: Paths, signatures: Paths
) -> None:
    """Run the examples in FILES, or all, on PyTorch and converted on MindSpore, and compare.

    Examples are programs: test only rule files that you trust.
    """
    from rich.console import Console
    from rich.progress import track

    from transform.verify.rules.examples import AS_WRITTEN, Prover, missing_kernels, missing_libraries

    book, chosen = _chosen(files, rules, signatures)
    work = [
        (rule, [text for text in rule.examples if only in text or any(only in name for name in rule.names)])
        for rule in chosen
    ]
    unproved = [rule for rule in chosen if not (rule.examples or rule.gap) and any(only in n for n in rule.names)]
    if only and not unproved and not any(examples for _, examples in work):
        raise MindportError(f"no rule or example holds {only!r}")
    for rule in unproved:
        click.echo(f"{rule.names[0]} has no example\n")
    counts = Counter(failed=len(unproved))
    missing = {rule.names: missing_libraries(rule) or missing_kernels(rule, book) for rule, _ in work}
    skipped = Counter(library for rule, examples in work if examples for library in missing[rule.names])
    for library, count in skipped.items():
        click.echo(f"{count} rules are skipped, since {library} is not installed.")
    work = [(rule, examples) for rule, examples in work if not missing[rule.names]]
    console = Console(stderr=True)
    with Prover(book, timeout, jit=jit, device=device) as prover:
        for rule, examples in track(work, "Proving", console=console, transient=True, disable=not console.is_terminal):
            for result in prover.prove(rule, examples, lambda: respell):
                counts["examples" if result.spelling == AS_WRITTEN else "respellings"] += 1
                if result.failed and prover.is_foretold(rule):
                    counts["foretold"] += 1
                elif result.failed:
                    counts["failed"] += 1
                    print(f"{result}\n", flush=True)
                elif result.outcome.status != "matches":
                    counts[result.outcome.status] += 1
    click.echo(
        f"{counts['examples']} examples and {counts['respellings']} respellings: {counts['failed']} failed. "
        f"Of the respellings, {counts['marked']} are marked and {counts['raises']} raise behind a maybe_* guard."
    )
    if counts["foretold"]:
        click.echo(f"{counts['foretold']} more fail there, as their rules say.")
    sys.exit(1 if counts["failed"] else 0)


@rules.command()
@_files
@book_options
def check(files: Paths, rules: Paths, signatures: Paths) -> None:
    """Hold the rules in FILES, or all, against the tables and the installed PyTorch and MindSpore."""
    book, chosen = _chosen(files, rules, signatures)
    try:
        from transform.verify.rules.drift import drift
    except ImportError as error:
        raise MindportError(f"this needs PyTorch and MindSpore (install mindport[frameworks]): {error}") from error

    faults = [f"{rule.names[0]}: {fault}" for rule, fault in drift(chosen, book)]
    tabled = {name.partition(".")[0] for name in book.apis}
    libraries = (library for rule in chosen for library in {name.partition(".")[0] for name in rule.names})
    for library, count in Counter(library for library in libraries if library not in tabled).items():
        click.echo(f"{library} has no signature table, so its names and parameters are skipped in {count} rules.")
    click.echo("\n".join([*faults, f"{len(chosen)} rules: {len(faults)} faults"]))
    sys.exit(1 if faults else 0)


@rules.command()
def schema() -> None:
    """Print the JSON Schema of rule files."""
    from transform.rulebook.reference import schema_text

    click.echo(schema_text(), nl=False)


@rules.command()
@book_options
def reference(rules: Paths, signatures: Paths) -> None:
    """Print the rule reference, in Markdown."""
    from transform.rulebook.book import shipped_rule_files, target_rules
    from transform.rulebook.reference import reference_text, target_text
    from transform.rulebook.rules import load_rules
    from transform.rulebook.targets import TARGETS, load_target

    book, _ = _chosen((), rules, signatures)
    topics = {
        _title(file): [rule for rule in load_rules(file) if any(book.rules.get(name) == rule for name in rule.names)]
        for file in (*shipped_rule_files(), *rules)
    }
    click.echo(reference_text(topics, book.vocabulary.short_names), nl=False)
    for name in sorted(path.stem for path in TARGETS.glob("*.toml")):
        if own := dict.fromkeys(target_rules(name).values()):
            click.echo(f"\n{target_text(name, load_target(name), own, book.vocabulary.short_names)}", nl=False)


def _title(file: Path) -> str:
    return file.relative_to(RULES).as_posix() if file.is_relative_to(RULES) else f"{file.parent.name}/{file.name}"
