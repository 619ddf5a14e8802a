"""Small models written in ONNX's text syntax, emitted and compared with onnxruntime."""

import os
import subprocess
import sys

import numpy as np
import onnx
from click.testing import CliRunner

from benchmarks.graph.light_models import run_onnxruntime
from transform.cli import main
from transform.graph.emit.checking import compare
from transform.graph.emit.models import emit_model
from transform.graph.emit.running import call_network, import_file

os.environ.setdefault("KERAS_BACKEND", "torch")
FRAMEWORKS = ("mindspore", "torch")


def mindport(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def emitted(path, target="mindspore", **options):
    """The emission and the loaded network."""
    emission = emit_model(path, path.parent / target, target, force=True, **options)
    return emission, import_file(emission.files[0]).load()


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def parsed_model(text, weights=None, opset=18):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n{text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in (weights or {}).items())
    return model


def saved_model(folder, text, weights=None, opset=18, name="net"):
    onnx.save(parsed_model(text, weights, opset), folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


def assert_matches(path, target, *input_sets, folder=None):
    """Gives the code and the loaded network."""
    emission = emit_model(path, (folder or path.parent) / target, target, force=True)
    assert not emission.gaps
    code, network = emission.files[0].read_text(), import_file(emission.files[0]).load()
    for inputs in input_sets:
        pairs = zip(run_onnxruntime(path, *inputs), call_network(target, network, inputs), strict=True)
        differences = [compare("", expected, actual, narrows=target == "keras") for expected, actual in pairs]
        assert all(difference.same for difference in differences), f"{differences}\n{code}"
    return code, network


def assert_passes_ruff(folder):
    options = [
        "--isolated",
        "--no-cache",
        "--line-length=120",
        "--target-version=py39",
        "--extend-select=B,C4,E,F,I,RUF,SIM,UP,W",
    ]
    result = subprocess.run([sys.executable, "-m", "ruff", "check", *options, folder], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
