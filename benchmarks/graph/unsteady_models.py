"""Why two real models differ from onnxruntime: `python -m benchmarks.graph.unsteady_models FOLDER`.

Each is first held against itself, with its weights moved by one last digit. Then it is cut before the nodes that
magnify such a digit, and the emitted class is given onnxruntime's tensors there.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.graph.light_models import run_onnxruntime
from benchmarks.graph.real_models import MODELS, RANDOM, worst
from transform import emit_model
from transform.graph.emit.running import run_module
from transform.harness.frameworks.for_mindspore import ADAPTER

CUTS = {
    "minilm_quantized": lambda node: node.op_type == "DynamicQuantizeLinear",
    # A sine of tens of thousands of radians, and the phase of bins that hold next to nothing
    "kokoro": lambda node: node.name.endswith(("l_sin_gen/Sin", "generator/Gather_4", "generator/Gather_5")),
}


def nudged(model):
    for tensor in model.graph.initializer:
        if tensor.data_type == tensor.FLOAT and np.prod(tensor.dims) > 64:
            array = numpy_helper.to_array(tensor)
            goals = RANDOM.choice(np.float32([-np.inf, np.inf]), array.shape)
            tensor.CopyFrom(numpy_helper.from_array(np.nextafter(array, goals), tensor.name))
    return model


def main():
    ADAPTER.configure()
    for name, is_cut in CUTS.items():
        path, inputs = Path(sys.argv[1], f"{name}.onnx"), MODELS[name](2)
        with tempfile.TemporaryDirectory() as folder:
            other = Path(folder, "other.onnx")
            onnx.save(nudged(onnx.load(path)), other)
            print(f"{name} against itself: {worst(run_onnxruntime(path, *inputs), run_onnxruntime(other, *inputs))}")

            model = onnx.load(path)
            count, nodes = len(model.graph.output), list(filter(is_cut, model.graph.node))
            cuts = list(dict.fromkeys(node.input[0] for node in nodes))
            model.graph.output.extend(helper.make_tensor_value_info(cut, 1, None) for cut in cuts)
            onnx.save(model, other)
            expected = run_onnxruntime(other, *inputs)
            for cut, array in zip(cuts, expected[count:], strict=True):
                model.graph.input.append(helper.make_tensor_value_info(f"{cut}_given", 1, array.shape))
            for node in nodes:
                node.input[0] += "_given"
            onnx.save(model, other)
            actual = run_module(emit_model(other, folder).files[0], "mindspore", [*inputs, *expected[count:]])
            before, after = worst(expected[count:], actual[count:]), worst(expected[:count], actual[:count])
            print(f"{name}, cut in {len(cuts)} places: up to them {before}, after them {after}")


if __name__ == "__main__":
    main()
