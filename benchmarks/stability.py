"""Convert a tree in several ways, which must all give the same bytes and keep every comment.

again: a second time. pieces: a few files at a time, in a random order. killed: in place, by runs that are killed.
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
import tokenize
from collections import Counter
from pathlib import Path

from benchmarks.speed import MINDPORT
from transform import convert_tree


def comments(file: Path) -> Counter[str]:
    with file.open("rb") as stream:
        return Counter(token.string for token in tokenize.tokenize(stream.readline) if token.type == tokenize.COMMENT)


def contents(folder: Path) -> dict[Path, bytes]:
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def differences(folder: Path, expected: Path) -> int:
    found, wanted = contents(folder), contents(expected)
    names = sorted(name for name in found | wanted if found.get(name) != wanted.get(name))
    for name in names:
        print(f"differs: {name}")
    return len(names)


def again(tree: Path, whole: Path, copy: Path, chance: random.Random) -> int:
    changed = list(convert_tree(whole).changes)
    before = {file.relative_to(tree): comments(file) for file in tree.rglob("*.py")}
    lost = {file: found - comments(whole / file) for file, found in before.items()}
    for file in changed:
        print(f"changed again: {file.relative_to(whole)}")
    for file in filter(lost.__getitem__, lost):
        print(f"lost in {file}: {list(lost[file])}")
    total, missing = (sum(found.total() for found in side.values()) for side in (before, lost))
    print(f"again: {len(changed)} of {len(before)} files changed; {missing} of {total} comments lost")
    return len(changed) + missing


def pieces(tree: Path, whole: Path, copy: Path, chance: random.Random) -> int:
    files, runs, taken_along = sorted(copy.rglob("*.py")), 0, 0
    chance.shuffle(files)
    while files:
        size = chance.randint(1, 12)
        taken_along += len(convert_tree(files[:size], in_place=True, jobs=1).dependents)
        files, runs = files[size:], runs + 1
    count = differences(copy, whole)
    print(f"pieces: {runs} runs took {taken_along} files along; {count} files differ from one run's")
    return count


def killed(tree: Path, whole: Path, copy: Path, chance: random.Random) -> int:
    """The first run dies while it converts, and the next ones while they write."""
    old, new, command, torn = contents(tree), contents(whole), [*MINDPORT, "convert", copy, "--in-place"], 0
    waiting = [name for name in sorted(old) if old[name] != new[name]]
    for place in [None, *sorted(chance.sample(range(len(waiting) // 2), min(3, len(waiting) // 2)))]:
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
            time.sleep(chance.uniform(1, 3) if place is None else 0)
            while (
                place is not None and run.poll() is None and (copy / waiting[place]).read_bytes() == old[waiting[place]]
            ):
                time.sleep(0.001)
            run.kill()
        now = contents(copy)
        torn += sum(now[name] not in (old[name], new[name]) for name in old)
        print(f"exit {run.returncode} with {sum(now[name] == new[name] for name in waiting)} of {len(waiting)} written")
    subprocess.run(command, stderr=subprocess.DEVNULL)
    count = differences(copy, whole)
    print(f"killed: {torn} files were neither old nor new; {count} files differ from an unbroken run's")
    return torn + count


def main() -> None:
    ways = {way.__name__: way for way in (again, pieces, killed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path)
    parser.add_argument("--only", nargs="+", choices=ways, default=ways)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:

        def copied(name: str) -> Path:
            return shutil.copytree(options.tree, Path(scratch, name, options.tree.resolve().name))

        report = convert_tree(whole := copied("whole"), in_place=True)
        failed = {problem.path for problem in report.diagnostics if problem.is_error}
        print(f"{len(report.files)} files, {len(failed)} failed")
        faults = [ways[name](options.tree, whole, copied(name), random.Random(options.seed)) for name in options.only]
    sys.exit(bool(failed) or any(faults))


if __name__ == "__main__":
    main()
