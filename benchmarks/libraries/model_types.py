"""Every model type of transformers: `python -m benchmarks.libraries.model_types ORIGINAL PORT WORK [TYPE...]`.

ORIGINAL is a Python with PyTorch and transformers. PORT is one with what `mindport libraries` makes of that, and no
PyTorch. PyTorch builds each type from a shrunken config and saves it. Both sides load it with `from_pretrained`, and
their outputs and gradients in eval mode are compared. A type whose result is in WORK only runs again if it is named.
One that differs is unsteady if PyTorch differs from itself too, in one of eight tries with the weights moved by a
last digit.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import click
import numpy as np

from benchmarks.libraries.sides import FOLDER, PYTHON, converted, run

PROGRAM = Path(__file__).with_name("model_types_program.py")
#: As shares of a tensor's largest value.
TOLERANCES = {"output": 1e-3, "gradient": 1e-2}


def difference(want: dict[str, np.ndarray], got: dict[str, np.ndarray]) -> str | None:
    # Some gradients, such as that of a key's bias, are nothing but rounding.
    noise = 1e-3 * max(np.abs(want[key]).max(initial=0) for key in want if key.startswith("gradient"))
    for key in dict.fromkeys([*want, *got]):
        kind = key.partition(".")[0]
        if kind == "output" and not (key in want and key in got):
            return f"only one side has {key}"
        wanted = want[key] if key in want else np.zeros_like(got[key])
        found = got[key] if key in got else np.zeros_like(wanted)
        if (wanted.shape, wanted.dtype) != (found.shape, found.dtype):
            return f"{key} is {found.dtype} {found.shape} for {wanted.dtype} {wanted.shape}"
        scale = max(np.abs(wanted.astype(float)).max(initial=0), noise if kind == "gradient" else 1e-4, 1e-30)
        error = np.abs(found.astype(float) - wanted).max(initial=0) / scale
        if not error <= TOLERANCES[kind]:
            return f"{key} is off by {error:.1e}"
    return None


def outcome(folder: Path) -> tuple[str, str]:
    end = json.loads((folder / "port.json").read_text())
    if end != "runs":
        return "reaches a gap" if end.startswith("NotPorted") else "raises", end
    want = dict(np.load(folder / "original.npz"))
    found = difference(want, dict(np.load(folder / "port.npz")))
    nudged = (difference(want, dict(np.load(file))) for file in sorted(folder.glob("nudged*.npz")))
    if found and (own := next(filter(None, nudged), None)):
        return "is unsteady", f"{found}, and PyTorch's own {own}"
    return ("differs", found) if found else ("matches", "")


@click.command(help=__doc__)
@click.argument("original", type=PYTHON)
@click.argument("port", type=PYTHON)
@click.argument("work", type=FOLDER)
@click.argument("types", nargs=-1)
def main(original: Path, port: Path, work: Path, types: tuple[str, ...]) -> None:
    missing = [name for name in types if not (work / name / "original.json").exists()]
    if missing or not types:
        run(original, PROGRAM, "original", work, *missing)
    # In a folder of its own, or those of the types would pass for packages.
    run(port, converted(PROGRAM, work / "_program"), "port", work, *types, is_port=True)
    folders = sorted(file.parent for file in work.glob("*/port.json") if file.parent.name in types or not types)
    if differing := [folder.name for folder in folders if outcome(folder)[0] == "differs"]:
        run(original, PROGRAM, "nudged", work, *differing)
    counts: Counter[str] = Counter()
    for folder in folders:
        status, detail = outcome(folder)
        counts[status] += 1
        if detail:
            click.echo(f"{folder.name:32}{status:15}{detail}")
    tried = len(list(work.glob("*/original.json")))
    ends = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    click.echo(f"{tried} types, of which {counts.total()} are compared: {ends}")
    sys.exit(1 if counts["differs"] else 0)


if __name__ == "__main__":
    main()
