"""Emit real models for MindSpore, and run, save and train them: `python -m benchmarks.graph.real_models FOLDER`.

FOLDER holds the files that MODELS names. The ones from PyTorch's two exporters are made there if they are missing.
`--checks ascend` is for `benchmarks.ascend.dry_run`, in which no kernel runs, so that only shapes are compared.
"""

import argparse
import tempfile
from pathlib import Path

import mindspore as ms
import numpy as np

from benchmarks.graph import torch_models
from benchmarks.graph.light_models import run_onnxruntime
from transform import emit_model
from transform.graph.emit.checking import compare
from transform.graph.emit.running import call_network, import_file, run_saved
from transform.graph.io.reading import read_model
from transform.harness.frameworks.for_mindspore import ADAPTER

RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def pixels(*shape):
    return RANDOM.random(shape, np.float32)


def tokens(count, *shape):
    return RANDOM.integers(1, count, shape)


def sentences(n):
    return [tokens(30000, n, 9 * n), np.ones((n, 9 * n), np.int64), np.zeros((n, 9 * n), np.int64)]


def speech(n):
    return [noise(n, 576) / 10, noise(2, n, 128) / 10, np.array(16000)]


#: For each file, its inputs at size 1 or 2.
MODELS = {
    # From the packages rapidocr, magika, basic-pitch, silero-vad and nudenet
    "ocr_cls": lambda n: [noise(n, 3, 48, 96 * n)],
    "ocr_det": lambda n: [noise(n, 3, 64, 32 + 32 * n)],
    "ocr_rec": lambda n: [noise(n, 3, 48, 64 * n)],
    "magika": lambda n: [tokens(256, n, 2048).astype(np.int32)],
    "basic_pitch": lambda n: [noise(n, 43844, 1)],
    "silero_vad": speech,
    "silero_vad_16k_op15": speech,
    "silero_vad_16k_sequence": lambda n: [noise(3 * n, 576) / 10, noise(1, 1, 128) / 10, noise(1, 1, 128) / 10],
    "yolo": lambda n: [pixels(n, 3, 64, 32 + 32 * n)],
    # From rhasspy/piper-voices (with its noise scaled to 0), Xenova/all-MiniLM-L6-v2 and Kokoro-82M-v1.0-ONNX
    "piper": lambda n: [tokens(100, 1, 7 * n), np.array([7 * n]), np.float32([0, 1, 0])],
    "minilm": sentences,
    "minilm_quantized": sentences,
    "kokoro": lambda n: [tokens(100, 1, 3 + 2 * n), noise(1, 256) / 10, np.float32([1])],
}
EXPORTED = {
    "lstm": (torch_models.Tagger, [{0: "batch", 1: "steps"}], lambda n: [noise(n, 7, 6)]),
    "gpt_cache": (
        torch_models.CachedGpt,
        [{0: "batch", 1: "length"}, {2: "batch", 4: "past_length"}],
        lambda n: [tokens(50, n, 3 * n), noise(3, 2, n, 4, 2 + n, 8)],
    ),
    "detector": (torch_models.Detector, [{0: "batch", 2: "height", 3: "width"}], lambda n: [noise(n, 3, 32, 32 * n)]),
}
MODELS |= {name + ending: entry[2] for name, entry in EXPORTED.items() for ending in ("", "_dynamo")}


def worst(expected, actual):
    differences = [compare("", *pair) for pair in zip(expected, actual, strict=True)]
    one = max(differences, key=lambda one: (not one.same, one.relative_error or 0))
    error = one.detail if one.relative_error is None else f"{one.relative_error:.0e}"
    return f"{'match' if one.same else 'DIFFER'} ({error})"


def training_step(network, inputs, roles):
    """Which weights an optimiser over all that the class offers moves, against those that were said to be trainable."""
    if not (weights := network.trainable_params()):
        return "refused"
    before = {key: x.asnumpy().copy() for key, x in network.state_dict().items()}

    def loss():
        results = network(*map(ms.Tensor, inputs))
        results = results if isinstance(results, tuple) else [results]
        return sum((y * ms.Tensor(noise(*y.shape))).sum() for y in results)

    gradients = ms.grad(loss, None, weights)()
    if not all(np.isfinite(gradient.asnumpy()).all() for gradient in gradients):
        return "NOT FINITE"
    # Each is scaled, so that a small one is not lost in rounding.
    ms.nn.SGD(weights, 1e-2)(tuple(gradient / (gradient.abs().max() + 1e-30) for gradient in gradients))
    moved = {key for key, x in network.state_dict().items() if not np.array_equal(x.asnumpy(), before[key])}
    trainable = {weight.key for weight in roles if weight.role == "trainable"}
    idle = sorted(trainable - moved)
    return f"moves {len(moved & trainable)} of {len(trainable)} and {len(moved - trainable)} others {idle[:3] or ''}"


def measure(path, folder, checks):
    cases = [MODELS[path.stem](n) for n in (1, 2)]
    names = [value.name for value in read_model(path).graph.inputs if value.const_value is None]
    emission = emit_model(
        path, folder, force=True, save="save" in checks, inputs=dict(zip(names, cases[1], strict=True))
    )
    network, expected = import_file(emission.files[0]).load(), [run_onnxruntime(path, *case) for case in cases]
    if "run" in checks:
        yield "outputs " + ", ".join(
            worst(y, call_network("mindspore", network, x)) for x, y in zip(cases, expected, strict=True)
        )
    if "save" in checks and emission.problems:
        yield f"NO MindIR: {emission.problems[0][:200]}"
    elif "save" in checks:
        limit = next((note for note in emission.notes if "only takes" in note), None)
        pairs = list(zip(cases, expected, strict=True))[bool(limit) :]
        verdicts = [worst(y, run_saved(emission.files[-1].absolute(), "mindspore", x)) for x, y in pairs]
        yield f"MindIR at {'one size' if limit else 'open sizes'} {', '.join(verdicts)}"
    if "ascend" in checks:
        pairs = zip(expected[0], call_network("mindspore", network, cases[0]), strict=True)
        yield "dry run gives " + ("the shapes" if all(y.shape == x.shape for y, x in pairs) else "OTHER SHAPES")
    if "train" in checks:
        yield f"a step {training_step(network, cases[0], emission.weights)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="*", default=list(MODELS))
    parser.add_argument("--checks", nargs="*", default=["run", "save", "train"])
    options = parser.parse_args()
    if "ascend" in options.checks:
        ms.set_device("Ascend")
    ADAPTER.configure()
    for name in options.only:
        path = options.folder / f"{name}.onnx"
        if not path.exists() and (entry := EXPORTED.get(name.removesuffix("_dynamo"))):
            kind, axes, _ = entry
            torch_models.export(torch_models.seeded(kind), kind.example(2), path, name.endswith("_dynamo"), axes)
        print(name, end="", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            try:
                for verdict in measure(path, folder, options.checks):
                    print(f"; {verdict}", end="", flush=True)
            except Exception as error:
                print(f"; RAISES {type(error).__name__}: {' '.join(str(error).split())[:200]}", end="")
        print()


if __name__ == "__main__":
    main()
