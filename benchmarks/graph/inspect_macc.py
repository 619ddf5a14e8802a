"""Compares the MACC of each Conv and Gemm in the nine light models with onnx-tool's.

python -m benchmarks.graph.inspect_macc
"""

import tempfile

import onnx_tool

from benchmarks.graph.light_models import NAMES, save_light_model
from transform.graph.inspection.loaded import load_model

PRODUCTS = ("Conv", "Gemm")


def our_products(path):
    """By output, in onnx-tool's convention: it counts a bias once for each item of the output, and we once a value."""
    model = load_model(path)
    nodes = {node.outputs[0].name: node for node in model.onnx.graph}
    found = {}
    for layer in model.layers:
        if layer.operator in PRODUCTS:
            output = layer.outputs[0]
            has_bias = len(nodes[output.name].inputs) > 2
            found[output.name] = layer.macc + has_bias * (output.size - output.shape[1])
    return found


def products_of_onnx_tool(path):
    graph = onnx_tool.Model(str(path)).graph
    graph.shape_infer()
    graph.profile()
    return {node.output[0]: int(node.macs[0]) for node in graph.nodemap.values() if node.op_type in PRODUCTS}


def main():
    for name in NAMES:
        with tempfile.TemporaryDirectory() as folder:
            path = save_light_model(name, folder)
            ours, theirs = our_products(path), products_of_onnx_tool(path)
        same = sum(ours.get(key) == count for key, count in theirs.items())
        print(f"{name}: {same} of {len(theirs)} layers agree; {sum(ours.values()):,} against {sum(theirs.values()):,}")


if __name__ == "__main__":
    main()
