"""Emit onnx's nine light models and compare them with onnxruntime: `python -m benchmarks.graph.emitted_models`."""

import argparse
import tempfile

from benchmarks.graph.light_models import NAMES, light_input, run_onnxruntime, save_light_model
from transform.graph.emit.checking import compare
from transform.graph.emit.models import emit_model
from transform.graph.emit.running import run_module


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--to", nargs="*", default=["mindspore", "torch", "keras", "caffe"])
    options = parser.parse_args()
    for name in NAMES:
        with tempfile.TemporaryDirectory() as folder:
            path = save_light_model(name, folder)
            (expected,) = run_onnxruntime(path, light_input())
            for target in options.to:
                emission = emit_model(path, folder, target, force=True)
                result = f"lacks {', '.join(emission.gaps)}"
                if not emission.gaps:
                    difference = compare(name, expected, *run_module(emission.files[0], target, [light_input()]))
                    result = (
                        f"{'matches' if difference.same else 'DIFFERS'}, relative error {difference.relative_error:.0e}"
                    )
                print(
                    f"{name:14}{target:11}{len(emission.files[0].read_text().splitlines()):4} lines  {result}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
