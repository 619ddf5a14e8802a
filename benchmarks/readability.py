"""How far a conversion is from a port by hand: `python -m benchmarks.readability ORIGINAL CONVERTED`.

A leftover is a test of a constant, or the use of a helper that does nothing, beyond those that the original has.
"""

import ast
from pathlib import Path

import click

from benchmarks.yardstick.score import FOLDER, native_share

IDLE = {"same_function", "same_cell", "nothing", "no_effect", "never", "TypingFinal"}
WIDTH = 120


def is_leftover(node: ast.AST) -> bool:
    match node:
        case ast.If(test=test) | ast.IfExp(test=test) | ast.UnaryOp(op=ast.Not(), operand=test):
            return is_settled(test)
        case ast.BoolOp(values=values):
            return any(map(is_settled, values))
        case ast.Attribute(value=ast.Name(id="ms_support"), attr=name):
            return name in IDLE
    return False


def is_settled(test: ast.expr) -> bool:
    if isinstance(test, ast.Compare):
        return all(isinstance(side, ast.Constant) for side in (test.left, *test.comparators))
    return isinstance(test, ast.Constant) and isinstance(test.value, bool)


@click.command(help=__doc__)
@click.argument("original", type=FOLDER)
@click.argument("converted", type=FOLDER)
def main(original: Path, converted: Path) -> None:
    names = [str(file.relative_to(original).with_suffix("")) for file in original.rglob("*.py")]
    sides = [[(folder / f"{name}.py").read_bytes() for name in names] for folder in (original, converted)]
    counts = [[sum(map(is_leftover, ast.walk(ast.parse(code)))) for code in side] for side in sides]
    long = [sum(len(line) > WIDTH for line in b"\n".join(side).decode(errors="replace").split("\n")) for side in sides]
    runtime = sum(file.read_bytes().count(b"\n") for file in converted.rglob("ms_support.py"))
    click.echo(f"leftovers: {sum(max(0, after - before) for before, after in zip(*counts, strict=True))}")
    click.echo(f"lines over {WIDTH} columns: {long[1]}, from {long[0]}")
    click.echo(f"lines of runtime: {runtime}")
    click.echo(f"native: {native_share(names, original, converted):.1%}")


if __name__ == "__main__":
    main()
