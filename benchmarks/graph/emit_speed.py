"""How fast `mindport emit` is, and how much memory it takes: `python -m benchmarks.graph.emit_speed`.

Times are CPU seconds, with those of the formatter's process. Each is the best of several turns.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import libcst
import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.graph.light_models import save_light_model
from transform.graph.emit.models import emit_model

_PEAK = """
import sys
from transform.graph.emit.models import emit_model
emit_model(sys.argv[1], sys.argv[2], force=True)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def cpu_time():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def times_of(work, turns):
    times = []
    for _ in range(turns):
        start = cpu_time()
        work()
        times.append(cpu_time() - start)
    return times


def best_time(work, turns=5):
    return min(times_of(work, turns))


def chain(path, count, width=8, repeating=True, **saving):
    """Dense layers, each with an activation and a sum. The activations recur, or are drawn so that little does."""
    random, nodes, weights = np.random.default_rng(0), [], []
    activations = ["Relu", "Tanh", "Sigmoid", "Softplus", "Elu", "Abs", "Neg", "Sin", "Cos", "Erf", "Softsign", "Atan"]
    for place in range(count):
        weights.append(numpy_helper.from_array(random.random((width, width), np.float32), f"w{place}"))
        kinds = ["Relu"] * 3 if repeating else random.choice(activations, 3)
        nodes.append(helper.make_node("MatMul", [f"x{place}", f"w{place}"], [f"a{place}_0"]))
        nodes += [helper.make_node(kind, [f"a{place}_{at}"], [f"a{place}_{at + 1}"]) for at, kind in enumerate(kinds)]
        nodes.append(helper.make_node("Add", [f"x{place}", f"a{place}_3"], [f"x{place + 1}"]))
    ends = [[helper.make_tensor_value_info(f"x{at}", onnx.TensorProto.FLOAT, [1, width])] for at in (0, count)]
    model = helper.make_model(
        helper.make_graph(nodes, "chain", *ends, weights), opset_imports=[helper.make_opsetid("", 17)]
    )
    onnx.save(model, path, **saving)
    return path


def load_and_parse(model, code):
    onnx.shape_inference.infer_shapes(onnx.load(model))
    libcst.parse_module(code)


def peak_megabytes(path, folder):
    return int(subprocess.check_output([sys.executable, "-c", _PEAK, path, folder])) / 1024


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        densenet = save_light_model("densenet121", folder)
        code = emit_model(densenet, folder).files[0].read_text()
        times, floors = [], []
        for _ in range(30):  # In turns, so that a busy spell of the machine slows both.
            times += times_of(lambda: emit_model(densenet, folder, force=True), 1)
            floors += times_of(lambda: load_and_parse(densenet, code), 1)
        ours, floor = min(times), min(floors)
        print(f"DenseNet-121: {ours:.2f} s, {ours / floor:.1f} times loading, inferring and parsing ({floor:.2f} s)")
        # The best turn may be one that the garbage collector has spared, and it loads no rules.
        cold = best_time(lambda: peak_megabytes(densenet, folder))
        print(f"DenseNet-121: {np.mean(times):.2f} s on average, and {cold:.2f} s in a new process")

        for repeating in (True, False):
            paths = [chain(folder / f"chain{count}.onnx", count, repeating=repeating) for count in (200, 2000)]
            small, large = (best_time(lambda path=path: emit_model(path, folder, force=True), 3) for path in paths)
            kind = "repeating" if repeating else "irregular"
            print(f"1,000 and 10,000 {kind} nodes: {small:.2f} s and {large:.2f} s, {large / small:.1f} times as long")

        constant = peak_megabytes(chain(folder / "tiny.onnx", 1), folder)
        print(f"Peak memory with no weights to speak of: {constant:.0f} MB")
        external = chain(folder / "external.onnx", 9, 8192, save_as_external_data=True)
        for title, path in (("VGG-19", save_light_model("vgg19", folder)), ("External data", external)):
            peak = peak_megabytes(path, folder)
            weights = path.with_suffix(".safetensors").stat().st_size / 2**20
            print(f"{title}: {peak:.0f} MB, or that and {(peak - constant) / weights:.2f} times its {weights:.0f} MB")


if __name__ == "__main__":
    main()
