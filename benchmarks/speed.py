"""The speed of `mindport convert` and of the editor's diagnostics, as ratios within one run. Needs an idle machine.

pip install --no-deps --target /tmp/corpus timm==1.0.32
python -m venv /tmp/peer && /tmp/peer/bin/pip install paconvert
python -m benchmarks.speed /tmp/corpus/timm --paconvert /tmp/peer/bin/paconvert

Every conversion is a new process with an empty cache folder. One-core figures are CPU time.
"""

import argparse
import ast
import asyncio
import compileall
import os
import random
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
PARSE = (
    "import sys, pathlib, libcst\nfor f in pathlib.Path(sys.argv[1]).rglob('*.py'): libcst.parse_module(f.read_bytes())"
)
MINDPORT = [sys.executable, "-c", "import mindport_launcher; mindport_launcher.main()"]
FIGURES = ("parse", "paconvert", "cores", "small", "copies", "editor", "hook")


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: int


def measure(*command: object, cores: int = 1, writes: bool = True, statuses: tuple[int, ...] = (0, 1)) -> Cost:
    """With `writes`, the command gets `-o` and a new folder, where it must leave Python files that parse."""
    with tempfile.TemporaryDirectory() as scratch:
        out, allowed = Path(scratch, "out"), sorted(os.sched_getaffinity(0))[-cores:]
        start = time.perf_counter()
        process = subprocess.Popen(
            [*map(str, command), *(["-o", out] if writes else [])],
            cwd=scratch,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"XDG_CACHE_HOME": scratch, "PYTHONPATH": str(ROOT)},
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        written = list(out.rglob("*.py"))
        if os.waitstatus_to_exitcode(status) not in statuses or (writes and not written):
            sys.exit(f"{command} failed")
        for file in written if command[0] == sys.executable else ():
            ast.parse(file.read_bytes(), file)
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss // 1024)


def show(name: str, ours: float, theirs: float, unit: str, goal: str) -> None:
    print(f"{name}: {ours:.3g} {unit} / {theirs:.3g} {unit} = {ours / theirs:.2f} (goal: {goal})", flush=True)


def hook_times(tree: Path) -> list[float]:
    """In the converted tree, the medians for a new file, for one put back as it was, and for importing libcst."""
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, tree.name)
        subprocess.run([*MINDPORT, "convert", tree, "-o", project], capture_output=True, cwd=ROOT)
        files = [file for file in sorted(tree.rglob("*.py")) if b"import torch" in file.read_bytes()]
        rows = []
        for file in random.Random(0).sample(files, 9):
            new = shutil.copy(ROOT / "fixtures/example/block.py", project / "new_block.py")
            costs = [measure(*MINDPORT, "convert", "--in-place", new, writes=False)]
            old = shutil.copy(file, project / file.relative_to(tree))
            costs.append(measure(*MINDPORT, "convert", "--in-place", old, writes=False))
            rows.append([*costs, measure(sys.executable, "-c", "import libcst", writes=False)])
    return [statistics.median(cost.cpu for cost in column) for column in zip(*rows, strict=True)]


def show_libraries(python: Path) -> None:
    """transformers takes accelerate along. The repeat finds the wheels of the first run."""
    find_site = [python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]
    site = Path(subprocess.check_output(find_site, text=True).strip())
    with tempfile.TemporaryDirectory() as wheels:
        command = [*MINDPORT, "libraries", "transformers", "torchvision", "--python", python, "-o", wheels, "--jobs", 1]
        first, repeat = (measure(*command, writes=False) for _ in range(2))
        packages = sorted({wheel.name.partition("-")[0] for wheel in Path(wheels).glob("*.whl")} - {"ms_support"})
    parse = sum(measure(sys.executable, "-c", PARSE, site / package, writes=False).cpu for package in packages)
    show(f"{', '.join(packages)}, in {first.megabytes} MB / their parse", first.cpu, parse, "s", "at most 3.5")
    show("a repeat / the first run", repeat.cpu, first.cpu, "s", "at most 0.1")


async def editor_times(file: Path, rounds: int = 15) -> list[float]:
    """The median seconds from sending a text to having its diagnostics, on opening and on typing, and libcst's."""
    import libcst
    import pytest_lsp
    from lsprotocol import types

    client = await pytest_lsp.ClientServerConfig([*MINDPORT, "lsp"]).start()
    await client.initialize_session(types.InitializeParams(types.ClientCapabilities()))
    uri, times = file.as_uri(), []

    async def answered(send, params) -> float:
        await asyncio.sleep(0.2)
        start = time.perf_counter()
        send(params)
        await client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        assert any(found.code == "MP101" for found in client.diagnostics[uri])
        return time.perf_counter() - start

    for number in range(rounds):
        text = f"{file.read_text()}\ntorch.unknown_{number}()\n"
        item = types.TextDocumentItem(uri, "python", 0, text)
        opening = await answered(client.text_document_did_open, types.DidOpenTextDocumentParams(item))
        change = [types.TextDocumentContentChangeWholeDocument(text + "x = 1\n")]
        params = types.DidChangeTextDocumentParams(types.VersionedTextDocumentIdentifier(1, uri), change)
        typing = await answered(client.text_document_did_change, params)
        await asyncio.sleep(0.2)
        start = time.perf_counter()
        libcst.parse_module(text)
        times.append((opening, typing, time.perf_counter() - start))
    await client.shutdown_session()
    await client.stop()
    return [statistics.median(column) for column in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tree", type=lambda name: Path(name).absolute())
    parser.add_argument("--paconvert", metavar="COMMAND", help="how to start PaConvert")
    parser.add_argument("--foreign", metavar="TREE", type=Path, help="a project with no PyTorch in it, such as sympy")
    parser.add_argument("--libraries", metavar="PYTHON", type=Path, help="one that has transformers and torchvision")
    parser.add_argument("--only", nargs="*", choices=FIGURES, default=FIGURES)
    parser.add_argument("--rounds", type=int, default=3, help="the tree's figures are the best of this many")
    options = parser.parse_args()
    tree, wanted = options.tree, set(options.only) - (set() if options.paconvert else {"paconvert"})
    compileall.compile_dir(ROOT / "transform", quiet=1)  # as pip does

    if "small" in wanted:
        small = [*MINDPORT, "convert", ROOT / "fixtures/example/block.py"]
        pairs = [(measure(*small), measure(sys.executable, "-c", "import libcst", writes=False)) for _ in range(15)]
        ours, theirs = (statistics.median(cost.cpu for cost in side) for side in zip(*pairs, strict=True))
        show("a small file / importing libcst", ours, theirs, "s", "at most 2")
    if "editor" in wanted:
        sizes = {
            file: text.count("\n") for file in tree.rglob("*.py") if "import torch\n" in (text := file.read_text())
        }
        for file in sorted(sizes, key=lambda file: abs(sizes[file] - 1000))[:3]:
            opening, typing, parse = asyncio.run(editor_times(file))
            for action, seconds in (("opening", opening), ("typing in", typing)):
                show(f"{action} {file.name}, {sizes[file]} lines / its parse", seconds, parse, "s", "at most 2")
    if "hook" in wanted:
        new, old, theirs = hook_times(tree)
        show("the hook on a new file / importing libcst", new, theirs, "s", "at most 4")
        show("the hook on one of the tree's files / importing libcst", old, theirs, "s", "at most 4")
    if options.foreign:
        foreign = options.foreign.absolute()
        ours = measure(*MINDPORT, "check", foreign, "--jobs", 1, writes=False, statuses=(0,))  # so nothing changes
        theirs = measure(sys.executable, "-c", PARSE, foreign, writes=False)
        show("a foreign tree / libcst's parse", ours.cpu, theirs.cpu, "s", "at most 1.2")
    if options.libraries:
        show_libraries(options.libraries.absolute())
    if not wanted - {"small", "editor", "hook"}:
        return

    ones, parses, twos = [], [], []
    for _ in range(options.rounds):
        ones.append(measure(*MINDPORT, "convert", tree, "--jobs", 1))
        parses += [measure(sys.executable, "-c", PARSE, tree, writes=False)] if "parse" in wanted else []
        twos += [measure(*MINDPORT, "convert", tree, "--jobs", 2, cores=2)] if "cores" in wanted else []
    one = min(ones)
    if parses:
        show("mindport / libcst's parse", one.cpu, min(parses).cpu, "s", "at most 2.5")
    if twos:
        show("one core / two", min(c.wall for c in ones), min(c.wall for c in twos), "s", "at least 1.7")
    if "paconvert" in wanted:
        show(
            "PaConvert / mindport", measure(*shlex.split(options.paconvert), "-i", tree).cpu, one.cpu, "s", "at least 4"
        )
    if "copies" in wanted:
        with tempfile.TemporaryDirectory() as copies:
            for number in range(10):
                shutil.copytree(tree, Path(copies, f"copy{number}", tree.name))
            ten = measure(*MINDPORT, "convert", copies, "--jobs", 1)
        show("ten copies / one, time", ten.cpu, statistics.median(cost.cpu for cost in ones), "s", "at most 11")
        show("ten copies / one, memory", ten.megabytes, one.megabytes, "MB", "at most 1.5")


if __name__ == "__main__":
    main()
