"""torchvision's compiled operators, against ONNX Runtime's, since PyPI's do not load beside a PyTorch for the CPU."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper

from tests.helpers.converting import converted
from tests.helpers.isolation import without_torch
from tests.helpers.programs import loaded

SOURCE = """
from torchvision.ops import batched_nms, deform_conv2d, nms, roi_align

def run(name, *arguments):
    operator = {"nms": nms, "batched_nms": batched_nms, "roi_align": roi_align, "deform_conv2d": deform_conv2d}[name]
    return operator(*[torch.tensor(one) if isinstance(one, np.ndarray) else one for one in arguments]).numpy()

def slopes(image, offset, weight):
    inputs = [torch.tensor(one, requires_grad=True) for one in (image, offset, weight)]
    total = roi_align(deform_conv2d(*inputs), torch.tensor([[0, 0.2, 0.1, 2.5, 1.7]]).double(), 2).pow(2).sum()
    total.backward()
    return total.item(), [one.grad.numpy() for one in inputs]
"""


@without_torch
def results(function, calls):
    result = converted(SOURCE)
    with loaded(result.code, result.support) as module:
        return [getattr(module, function)(*arguments) for arguments in calls]


def by_onnx(operator, *arrays, **attributes):
    feeds = {f"x{place}": array for place, array in enumerate(arrays)}
    kinds = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in feeds.items()}
    inputs = [helper.make_tensor_value_info(name, kind, None) for name, kind in kinds.items()]
    node = helper.make_node(operator, list(feeds), ["y"], **attributes)
    graph = helper.make_graph([node], "one", inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]


def random_boxes(draws, count):
    starts = draws.uniform(-2, 8, (count, 2))
    return np.hstack([starts, starts + draws.uniform(0.2, 6, (count, 2))]).astype("f4")


def test_suppression():
    draws, calls, wanted = np.random.default_rng(0), [], []
    for limit in (0.05, 0.3, 0.6):
        boxes, scores, classes = random_boxes(draws, 60), draws.random(60, "f4"), draws.integers(3, size=60)
        calls += [("nms", boxes, scores, limit), ("batched_nms", boxes, scores, classes, limit)]
        for by_class in (scores[None], np.where(classes == np.arange(3)[:, None], scores, -1)):
            settings = np.array([99]), np.array([limit], "f4"), np.array([-0.5], "f4")
            kept = by_onnx("NonMaxSuppression", boxes[None], by_class[None], *settings)[:, 2]
            wanted.append(sorted(kept, key=lambda place: -scores[place]))
    calls.append(("nms", boxes[:0], scores[:0], 0.5))
    assert [found.tolist() for found in results("run", calls)] == [*wanted, []]


def test_regions():
    draws, calls, wanted = np.random.default_rng(1), [], []
    images = draws.standard_normal((2, 3, 7, 9), "f4")
    for scale, samples, aligned in [(1.0, 2, False), (0.5, 0, False), (1.0, 0, True), (0.7, 3, True)]:
        boxes, numbers = random_boxes(draws, 12), draws.integers(2, size=12)
        calls.append(("roi_align", images, np.insert(boxes, 0, numbers, 1), (2, 3), scale, samples, aligned))
        mode = "half_pixel" if aligned else "output_half_pixel"
        settings = {"sampling_ratio": samples, "spatial_scale": scale, "coordinate_transformation_mode": mode}
        wanted.append(by_onnx("RoiAlign", images, boxes, numbers, output_height=2, output_width=3, **settings))
    np.testing.assert_allclose(results("run", calls), wanted, atol=1e-5)


def test_deformable_convolution():
    draws = np.random.default_rng(2)
    shapes = (2, 4, 7, 8), (2, 24, 4, 6), (6, 2, 3, 2), (6,), (2, 12, 4, 6)
    image, offset, weight, bias, mask = (draws.standard_normal(shape, "f4") for shape in shapes)
    (got,) = results("run", [("deform_conv2d", image, offset, weight, bias, (2, 1), (1, 0), (1, 2), mask)])
    settings = {"strides": [2, 1], "pads": [1, 0, 1, 0], "dilations": [1, 2], "group": 2, "offset_group": 2}
    np.testing.assert_allclose(got, by_onnx("DeformConv", image, weight, offset, bias, mask, **settings), atol=1e-4)


def test_gradients_agree_with_differences():
    draws = np.random.default_rng(3)
    inputs = [draws.standard_normal(shape) for shape in [(1, 2, 4, 4), (1, 8, 3, 3), (2, 2, 2, 2)]]
    steps = [draws.standard_normal(one.shape) * 1e-6 for one in inputs]
    moved = [[one + steps[at] * (at == which) for at, one in enumerate(inputs)] for which in range(3)]
    (total, gradients), *others = results("slopes", [inputs, *moved])
    for gradient, step, (other, _) in zip(gradients, steps, others, strict=True):
        assert other - total == pytest.approx((gradient * step).sum(), rel=1e-3)
