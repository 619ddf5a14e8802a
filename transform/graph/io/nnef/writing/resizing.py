"""Resize: as the standard's upsampling, as tract's own operation, or else as a product along each axis."""

from typing import Any

import numpy as np
import onnx

from transform.graph.io.nnef.syntax import Expression
from transform.graph.io.nnef.writing.context import Step, rule
from transform.graph.io.nnef.writing.layout import transformed
from transform.graph.io.nnef.writing.sheet import Unsupported

#: The coordinate modes that tract has, with the standard's name for each.
_METHODS = {
    "half_pixel": "symmetric",
    "pytorch_half_pixel": "symmetric",
    "align_corners": "aligned",
    "asymmetric": "asymmetric",
}
#: With a whole factor, these repeat each item: by coordinate mode, and by whether positions round down.
_REPEATING = {("asymmetric", True), ("half_pixel", False), ("pytorch_half_pixel", False)}
_LARGEST_MATRIX = 1 << 18


def _settings(step: Step) -> dict[str, Any]:
    usual: dict[str, Any] = {
        "mode": "nearest",
        "coordinate_transformation_mode": "half_pixel",
        "nearest_mode": "round_prefer_floor",
    }
    usual |= {"antialias": 0, "exclude_outside": 0, "cubic_coeff_a": -0.75}
    if step.opset < 11:
        usual |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return {name: step.attribute(name, value) for name, value in usual.items()}


def _scales(step: Step) -> list[Any]:
    scales = [after / before for before, after in zip(step.dims(0), step.output_dims(), strict=True)]
    if not step.has(3):
        given = step.setting("scales", 1 if step.opset < 11 else 2)
        for axis, scale in zip(step.attribute("axes") or range(len(scales)), given, strict=True):
            scales[axis] = scale
    if any(getattr(scale, "free_symbols", None) for scale in scales):
        raise Unsupported("its scale depends on a symbolic size")
    return scales


@rule("Resize", "Upsample")
def _resize(step: Step) -> Expression:
    settings, scales, new = _settings(step), _scales(step), step.output_dims()
    mode, coordinates, rounding, *details = settings.values()
    if step.attribute("keep_aspect_ratio_policy", "stretch") != "stretch" or coordinates == "tf_crop_and_resize":
        raise Unsupported("it crops, or keeps the aspect ratio")
    if step.opset < 11 and mode == "nearest" and min(scales) < 1:
        raise Unsupported("runtimes disagree on how its opset shrinks")
    is_whole = len(scales) > 2 and scales[:2] == [1, 1] and all(scale == int(scale) for scale in scales)
    factor = [int(scale) for scale in scales[2:]]
    if is_whole and mode == "nearest" and (coordinates, rounding == "floor") in _REPEATING and rounding != "ceil":
        if step.is_standard or step.sheet.symbols:
            return step.call("nearest_upsample", step.tensor(0), factor=factor)
        # tract has nearest_upsample only among its own operations, and fails on a debox after some convolutions.
        old = step.dims(0)
        spread = [*old[:2], *(size for dim in old[2:] for size in (dim, 1))]
        repeats = [1, 1, *(count for each in factor for count in (1, each))]
        tiled = step.call("tile", step.tensor(0, spread), repeats=repeats)
        return step.call("reshape", tiled, shape=new)
    if step.is_standard and is_whole and mode == "linear" and coordinates in _METHODS:
        return step.call("multilinear_upsample", step.tensor(0), factor=factor, method=_METHODS[coordinates])
    is_exact = step.has(3) or is_whole or coordinates != "align_corners"
    rounds_alike = mode != "nearest" or rounding in ("floor", "round_prefer_ceil")
    if step.is_standard or not (coordinates in _METHODS and details == [0, 0, -0.75] and is_exact and rounds_alike):
        return _by_products(step, settings, scales)
    is_sized = step.has(3) and all(isinstance(dim, int) for dim in new)
    target = {"sizes": [float(dim) for dim in new]} if is_sized else {"scales": [float(scale) for scale in scales]}
    named = {
        "coord_transformer": coordinates,
        "interpolator": mode,
        "nearest_mode": rounding if mode == "nearest" else "floor",
    }
    return step.call("tract_core_resize", step.tensor(0), **target, **named)


def _by_products(step: Step, settings: dict[str, Any], scales: list[Any]) -> Expression:
    """Resizing is linear and treats each axis alone, so resizing an identity matrix gives the matrix that does it."""
    from onnx.reference import ReferenceEvaluator

    tensor = step.tensor(0)
    for axis, (old, new) in enumerate(zip(step.dims(0), step.output_dims(), strict=True)):
        if scales[axis] == 1:
            continue
        if not isinstance(old, int) or old * new > _LARGEST_MATRIX or not step.dtype.is_floating_point():
            raise Unsupported("NNEF has no such resizing, and the axis is symbolic or too long to spell it out")
        target = np.array([new, old], np.int64) if step.has(3) else np.array([scales[axis], 1], np.float32)
        node = onnx.helper.make_node("Resize", ["x", "", *[""] * step.has(3), "target"], ["y"], **settings)
        feeds = {"x": np.eye(old, dtype=step.dtype.numpy()), "target": target}
        matrix = np.asarray(*ReferenceEvaluator(node).run(None, feeds))
        tensor = transformed(step, tensor, len(scales), axis, matrix)
    return tensor
