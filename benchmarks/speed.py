"""How long converting a tree takes on one core, against libcst's parse of the same files, and in how much memory.

pip install --no-deps --target /tmp/corpus timm==1.0.32
python -m benchmarks.speed /tmp/corpus/timm
"""

import argparse
import ast
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PARSE = (
    "import sys, pathlib, libcst\nfor f in pathlib.Path(sys.argv[1]).rglob('*.py'): libcst.parse_module(f.read_bytes())"
)
CONVERT = "import mindport_launcher; mindport_launcher.main()"


def measure(program: str, *arguments: object, cache: Path) -> tuple[float, int, int]:
    """CPU seconds, peak megabytes and exit code of a new process."""
    command = [sys.executable, "-c", program, *map(str, arguments)]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL, env=os.environ | {"XDG_CACHE_HOME": str(cache)})
    _, status, usage = os.wait4(process.pid, 0)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024, os.waitstatus_to_exitcode(status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tree", type=Path)
    tree = parser.parse_args().tree
    with tempfile.TemporaryDirectory() as scratch:
        out, cache = Path(scratch, "out"), Path(scratch, "cache")  # jedi starts cold
        parse, _, _ = measure(PARSE, tree, cache=cache)
        convert, megabytes, code = measure(CONVERT, "convert", tree, "-o", out, "--jobs", 1, cache=cache)
        if code not in (0, 1):
            sys.exit(f"mindport exited with {code}")
        files = list(out.rglob("*.py"))
        for file in files:
            ast.parse(file.read_bytes(), file)
    print(f"{len(files)} files written, and all parse")
    print(f"libcst {parse:.1f} s, mindport {convert:.1f} s: ratio {convert / parse:.2f}, peak {megabytes} MB")


if __name__ == "__main__":
    main()
