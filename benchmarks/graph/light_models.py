"""onnx's nine light models, with seeded random weights in place of their constant ones."""

import math
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

NAMES = (
    "bvlc_alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "resnet50",
    "shufflenet",
    "squeezenet",
    "vgg19",
    "zfnet512",
)
FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"


def light_model(name, seed=0):
    """A ModelProto whose one output, for normal inputs, is neither flat nor saturated."""
    model = onnx.load(FOLDER / f"light_{name}.onnx")
    graph = model.graph
    given = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = [node for node in graph.node if node.op_type != "ConstantOfShape"]
    shapes = {key: array.shape for key, array in given.items() if array.dtype == np.float32}
    shapes |= {node.output[0]: tuple(given[node.input[0]]) for node in graph.node if node.op_type == "ConstantOfShape"}
    readers = {key: (node, place) for node in nodes for place, key in enumerate(node.input)}
    inputs = [value for value in graph.input if value.name not in given]

    random = np.random.default_rng(seed)
    arrays = {key: array for key, array in given.items() if key in readers}
    for key, shape in shapes.items():
        if key in readers:
            low, high = _range(key, shape, readers)
            arrays[key] = random.random(shape, dtype=np.float32) * np.float32(high - low) + np.float32(low)
    tensors = [numpy_helper.from_array(array, key) for key, array in arrays.items()]
    filled = onnx.helper.make_graph(nodes, graph.name, inputs, graph.output, tensors)
    return onnx.helper.make_model(filled, opset_imports=model.opset_import, ir_version=7)


def _range(key, shape, readers):
    node, place = readers[key]
    while node.op_type in ("Unsqueeze", "Reshape"):
        node, place = readers[node.output[0]]
    if node.op_type in ("Conv", "Gemm") and place == 1:
        fan_in = math.prod(shape[1:]) if node.op_type == "Conv" else shape[-1]
        bound = math.sqrt((6 if node.op_type == "Conv" else 3) / fan_in)
        return -bound, bound
    if node.op_type == "BatchNormalization" and place == 1:
        follower, _ = readers[node.output[0]]
        return (0.1, 0.4) if follower.op_type == "Sum" else (0.7, 1.3)  # keeps residual sums from growing
    if node.op_type == "Mul" or (node.op_type, place) == ("BatchNormalization", 4):
        return 0.7, 1.3
    return -0.1, 0.1


def save_light_model(name, folder, seed=0):
    path = Path(folder) / f"{name}.onnx"
    onnx.save(light_model(name, seed), path)
    return path


def light_input(seed=0):
    return np.random.default_rng(seed).standard_normal((1, 3, 224, 224), dtype=np.float32)


def run_onnxruntime(path, *inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    # Its fusions are not always exact: it takes any power for a LayerNorm's square.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return session.run(None, {value.name: array for value, array in zip(session.get_inputs(), inputs, strict=True)})
