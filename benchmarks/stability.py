"""Convert a tree twice: the second run must change no byte, and the first must keep every comment."""

import argparse
import sys
import tempfile
import tokenize
from collections import Counter
from pathlib import Path

from transform import convert_tree


def comments(file: Path) -> Counter[str]:
    with file.open("rb") as stream:
        return Counter(token.string for token in tokenize.tokenize(stream.readline) if token.type == tokenize.COMMENT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path)
    tree = parser.parse_args().tree
    with tempfile.TemporaryDirectory() as out:
        first = convert_tree(tree, out)
        changed = list(convert_tree(out).changes)
        failed = {problem.path for problem in first.diagnostics if problem.is_error}
        before = {file: comments(file) for file in first.files if file not in failed}
        lost = {file: found - comments(out / file.relative_to(tree)) for file, found in before.items()}
    for file in changed:
        print(f"changed again: {file.relative_to(out)}")
    for file in filter(lost.__getitem__, lost):
        print(f"lost in {file}: {list(lost[file])}")
    total, missing = (sum(found.total() for found in side.values()) for side in (before, lost))
    print(
        f"{len(first.files)} files, {len(failed)} failed, {len(changed)} changed again; "
        f"{missing} of {total} comments lost"
    )
    sys.exit(bool(changed or missing))


if __name__ == "__main__":
    main()
