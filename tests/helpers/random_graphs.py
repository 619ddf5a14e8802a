"""Seeded random graphs that move, cut and measure tensors. Each node is run as it is added, so all are valid."""

import math
import random

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.graph.oracles import run_onnx

OPSETS = [helper.make_opsetid("", 18)]
_BOUNDS = [-(2**62), -100, -9, -3, -2, -1, 0, 0, 1, 2, 3, 100, 10**9]


class RandomGraph:
    """`dims` are those that the input declares, and `shape` the ones that it is run at."""

    def __init__(self, seed, dims, shape, steps=6, kinds=None):
        self.chance, self.dims, self.nodes, self.weights = random.Random(seed), dims, [], []
        self.arrays = {"x": self.noise(shape)}
        self.tensors = ["x"]
        if self.chance.random() < 0.3:
            self.tensors.append(self.constant(self.noise(shape)))
        while steps:
            x = self.tensors[-1] if self.chance.random() < 0.7 else self.chance.choice(self.tensors)
            before = len(self.nodes), len(self.weights)
            try:
                made = getattr(self, self.chance.choice(kinds or KINDS))(x, self.arrays[x].shape)
            except Exception:  # The draw does not fit the tensor.
                made = None
            if made and 0 < self.arrays[made].size < 3000 and 0 < self.arrays[made].ndim < 6:
                self.tensors.append(made)
                steps -= 1
            else:
                del self.nodes[before[0] :], self.weights[before[1] :]

    def noise(self, shape):
        return np.random.default_rng(self.chance.getrandbits(32)).standard_normal(shape, np.float32)

    def constant(self, data):
        name = f"c{len(self.arrays)}"
        self.arrays[name] = np.asarray(data)
        self.weights.append(numpy_helper.from_array(self.arrays[name], name))
        return name

    def op(self, kind, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        node = helper.make_node(kind, names, [f"v{len(self.arrays)}"], **attributes)
        feeds = {name: self.arrays[name] for name in names if name}
        given = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
            for name, array in feeds.items()
        ]
        graph = helper.make_graph([node], "one", given, [helper.make_empty_tensor_value_info(node.output[0])])
        model = helper.make_model(graph, opset_imports=OPSETS, ir_version=9)
        (self.arrays[node.output[0]],) = run_onnx(model, list(feeds.values()))
        self.nodes.append(node)
        return node.output[0]

    def model(self, outputs=None):
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.dims)
        results = [helper.make_empty_tensor_value_info(name) for name in outputs or self.tensors[-1:]]
        graph = helper.make_graph(self.nodes, "g", [x], results, self.weights)
        return helper.make_model(graph, opset_imports=OPSETS, ir_version=9)

    def axis(self, shape):
        return self.chance.randrange(-len(shape), len(shape))

    def size(self, x, axis):
        return self.op("Gather", self.op("Shape", x), [axis])

    def computed_size(self):
        x = self.chance.choice(self.tensors)
        size = self.size(x, self.axis(self.arrays[x].shape))
        for kind in self.chance.sample(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Half"], 2):
            if kind == "Half":
                scaled = self.op("Mul", self.op("Cast", size, to=1), np.float32([self.chance.choice([0.5, 0.7])]))
                size = self.op("Cast", scaled, to=7)
            else:
                size = self.op(kind, size, [self.chance.choice([-2, 2, 3, 7])])
        return size

    def cut(self, x, shape):
        start, end, step = *self.chance.choices(_BOUNDS, k=2), self.chance.choice([-2, -1, 1, 1, 1, 2])
        assert step > 0 or end < 10**9
        return self.op("Slice", x, [start], [end], [self.axis(shape)], [step])

    def cut_by_size(self, x, shape):
        return self.op("Slice", x, [self.chance.choice([0, 1])], self.computed_size(), [self.axis(shape)])

    def transpose(self, x, shape):
        return self.op("Transpose", x, perm=self.chance.sample(range(len(shape)), len(shape)))

    def join(self, x, shape):
        return self.op("Concat", x, self.chance.choice(self.tensors), axis=self.axis(shape))

    def add(self, x, shape):
        return self.op(self.chance.choice(["Add", "Mul"]), x, self.chance.choice(self.tensors))

    def add_weight(self, x, shape):
        return self.op("Add", x, self.noise([self.chance.choice([1, size]) for size in shape]))

    def merge(self, x, shape):
        axis = self.chance.randrange(len(shape) - 1)
        sizes = [self.size(x, at) for at in range(len(shape)) if at not in (axis, axis + 1)]
        return self.op("Reshape", x, self.op("Concat", *sizes[:axis], [-1], *sizes[axis:], axis=0))

    def reshape(self, x, shape):
        sizes = list(shape)
        axis = self.chance.randrange(len(sizes))
        sizes[axis : axis + 2] = self.chance.choice([[math.prod(sizes[axis : axis + 2])], [2, -1], [1, -1], [-1, 1]])
        return self.op("Reshape", x, sizes)

    def flatten(self, x, shape):
        return self.op("Flatten", x, axis=self.axis(shape))

    def unsqueeze(self, x, shape):
        return self.op("Unsqueeze", x, [self.axis(shape)])

    def squeeze(self, x, shape):
        return self.op("Squeeze", x, *self.chance.choice([[], [[self.axis(shape)]]]))

    def pick(self, x, shape):
        return self.op("Gather", x, self.chance.choice([0, -1, [0], [[0, 0]]]), axis=self.axis(shape))

    def reduce(self, x, shape):
        return self.op("ReduceSum", x, [self.axis(shape)], keepdims=self.chance.randrange(2))

    def softmax(self, x, shape):
        return self.op("Softmax", x, axis=self.axis(shape))

    def product(self, x, shape):
        return self.op("MatMul", x, self.chance.choice([self.noise((shape[-1], 3)), *self.tensors]))

    def pad(self, x, shape):
        return self.op("Pad", x, self.chance.choices([0, 0, 1, 2], k=2 * len(shape)))

    def expand(self, x, shape):
        return self.op("Expand", x, self.op("Shape", self.chance.choice(self.tensors)))

    def count(self, x, shape):
        return self.op("Cast", self.op("Range", 0, self.op("Squeeze", self.computed_size()), 1), to=1)

    def pool(self, x, shape):
        ones, width = [1] * (len(shape) - 2), self.chance.choice([2, 3])
        settings = {"kernel_shape": [width] * len(ones), "strides": [2] * len(ones), "pads": ones * 2}
        return self.op("MaxPool", x, ceil_mode=self.chance.randrange(2), **settings)

    def enlarge(self, x, shape):
        scales = np.float32([1, 1, *[2] * (len(shape) - 2)])
        return self.op("Resize", x, "", scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


KINDS = [
    *["cut", "cut", "cut_by_size", "transpose", "join", "add", "add", "add_weight", "merge", "reshape", "flatten"],
    *["unsqueeze", "squeeze", "pick", "reduce", "softmax", "product", "pad", "expand", "count", "pool", "enlarge"],
]
