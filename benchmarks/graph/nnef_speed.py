"""Reads and writes a model with 1 GB of weights, here and in tract. Each run is a process of its own.

    python -m benchmarks.graph.nnef_speed [SCRATCH FOLDER]

Times are CPU seconds without imports, the best of three but for compressing.
Memory is the whole process's peak.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LAYERS, WIDTH = 60, 2048
ENDINGS = (".nnef", ".nnef.tar", ".nnef.tgz")


def make(folder):
    import numpy as np

    from tests.helpers.nnef_samples import dat

    folder.mkdir()
    random, lines = np.random.default_rng(0), [f"t0 = external<scalar>(shape = [1, {WIDTH}]);"]
    for index in range(LAYERS):
        (folder / f"w{index}.dat").write_bytes(dat(random.standard_normal((WIDTH, WIDTH), np.float32)))
        lines.append(f"w{index} = variable<scalar>(shape = [{WIDTH}, {WIDTH}], label = 'w{index}');")
        lines.append(f"p{index} = matmul(t{index}, w{index}, transposeB = true); t{index + 1} = tanh(p{index});")
    (folder / "graph.nnef").write_text(f"version 1.0; graph g(t0) -> (t{LAYERS}) {{ {' '.join(lines)} }}")


def in_mindport():
    import transform.graph.io.nnef.writing.model  # noqa: F401
    from transform.graph.io.export import export_model
    from transform.graph.io.reading import read_model

    return read_model, export_model


def in_tract():
    import tract

    nnef = tract.nnef()
    writers = dict(
        zip(ENDINGS, [nnef.write_model_to_dir, nnef.write_model_to_tar, nnef.write_model_to_tar_gz], strict=True)
    )
    return nnef.load, lambda model, path: writers["".join(path.suffixes)](model, path)


def measure(tool, source, target=None):
    read, write = {"mindport": in_mindport, "tract": in_tract}[tool]()
    start = time.process_time()
    model = read(source)
    if target:
        start = time.process_time()
        write(model, Path(target))
    print(time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9)


def run(tool, source, target=None):
    if target:
        shutil.rmtree(target) if target.is_dir() else target.unlink(missing_ok=True)
    command = [sys.executable, "-m", __spec__.name, "--measure", tool, source, *filter(None, [target])]
    return [float(each) for each in subprocess.check_output(command).split()]


def main(scratch=None):
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        source = Path(name, "source")
        make(source)
        for ending in ENDINGS:
            target = Path(name, f"model{ending}")
            for job, paths in (("write", (source, target)), ("read", (target,))):
                turns = [
                    (run("tract", *paths), run("mindport", *paths))
                    for _ in range(1 if (job, ending) == ("write", ".nnef.tgz") else 3)
                ]
                (theirs, _), (ours, memory) = map(min, zip(*turns, strict=True))
                print(f"{job} {ending}: {ours:.2f} s, {ours / theirs:.2f} of tract's time, {memory:.2f} GB", flush=True)
        target = Path(name, "model.onnx")
        print("write .onnx: {:.2f} s, {:.2f} GB".format(*run("mindport", source, target)))
        print("write .nnef from .onnx: {:.2f} s, {:.2f} GB".format(*run("mindport", target, Path(name, "model.nnef"))))


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["--measure"] else main(*sys.argv[1:])
