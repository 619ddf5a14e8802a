"""Boxes, as rows of (left, top, right, bottom): their overlaps, losses and suppression."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _choose, _constant, _floating
from ..nn.losses import binary_cross_entropy_with_logits
from ..tensor.joining import cat
from ..tensor.reductions import mean, reduce_sum


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """MindSpore has none."""
    if {in_fmt, out_fmt} - {"xyxy", "xywh", "cxcywh"}:
        raise ValueError(f"only the formats xyxy, xywh and cxcywh are converted, not {in_fmt} to {out_fmt}")
    if in_fmt == out_fmt or not boxes.size:
        return boxes * 1
    start, end = boxes[..., :2], boxes[..., 2:]
    if in_fmt != "xyxy":
        start, end = (start, start + end) if in_fmt == "xywh" else (start - end / 2, start + end / 2)
    if out_fmt != "xyxy":
        start, end = start if out_fmt == "xywh" else (start + end) / 2, end - start
    return cat([start, end], -1)


def box_area(boxes: Tensor, fmt: str = "xyxy") -> Tensor:
    """MindSpore has none."""
    if not boxes.size:
        return _constant(np.zeros(boxes.shape[:-1]), boxes.dtype)
    boxes = boxes.astype(ms.float32) if boxes.dtype == ms.float16 else boxes
    sides = boxes[..., 2:] - boxes[..., :2] if fmt == "xyxy" else boxes[..., 2:]
    return sides[..., 0] * sides[..., 1]


class _BoxPairs:
    """Two tensors of boxes that broadcast against each other."""

    def __init__(self, first: Tensor, second: Tensor) -> None:
        self.first, self.second = first, second = _floating(first), _floating(second)
        shared = ops.minimum(first[..., 2:], second[..., 2:]) - ops.maximum(first[..., :2], second[..., :2])
        shared = shared.clamp(min=0)
        self.overlap = shared[..., 0] * shared[..., 1]
        self.union = box_area(first) + box_area(second) - self.overlap

    def plain(self, eps: float) -> Tensor:
        return self.overlap / (self.union + eps)

    def hull(self) -> Tensor:
        """The sides of the smallest box around both."""
        first, second = self.first, self.second
        return ops.maximum(first[..., 2:], second[..., 2:]) - ops.minimum(first[..., :2], second[..., :2])

    def unused_share(self, eps: float) -> Tensor:
        area = self.hull()[..., 0] * self.hull()[..., 1]
        return (area - self.union) / (area + eps)

    def distance(self, eps: float) -> Tensor:
        apart = self.first - self.second
        return (((apart[..., :2] + apart[..., 2:]) / 2) ** 2).sum(-1) / ((self.hull() ** 2).sum(-1) + eps)

    def misshape(self, iou: Tensor, eps: float) -> Tensor:
        sides = (boxes[..., 2:] - boxes[..., :2] for boxes in (self.first, self.second))
        first, second = (ops.atan(side[..., 0] / side[..., 1]) for side in sides)
        amount = (first - second) ** 2 * (4 / math.pi**2)
        return ops.stop_gradient(amount / (1 - iou + amount + eps)) * amount


def _for_all_pairs(boxes1: Tensor, boxes2: Tensor, measure: Any) -> Tensor:
    if not (boxes1.size and boxes2.size):
        return _constant(np.zeros((*boxes1.shape[:-1], boxes2.shape[-2])), _floating(boxes1).dtype)
    return measure(_BoxPairs(boxes1.unsqueeze(-2), boxes2.unsqueeze(-3)))


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """MindSpore has none."""
    corners = (box_convert(boxes, fmt, "xyxy") for boxes in (boxes1, boxes2))
    return _for_all_pairs(next(corners), next(corners), lambda pairs: pairs.plain(0))


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """MindSpore has none."""
    return _for_all_pairs(boxes1, boxes2, lambda pairs: pairs.plain(0) - pairs.unused_share(0))


def distance_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """MindSpore has none."""
    return _for_all_pairs(boxes1, boxes2, lambda pairs: pairs.plain(0) - pairs.distance(eps))


def complete_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """MindSpore has none."""
    misshape = _for_all_pairs(boxes1, boxes2, lambda pairs: pairs.misshape(pairs.plain(0), eps))
    return distance_box_iou(boxes1, boxes2, eps) - misshape


def _detection_loss(losses: Tensor, reduction: str) -> Tensor:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"the reduction is 'none', 'mean' or 'sum', not {reduction!r}")
    if reduction == "none":
        return losses
    return mean(losses) if reduction == "mean" and losses.size else reduce_sum(losses)


def _box_loss(boxes1: Tensor, boxes2: Tensor, reduction: str, eps: float, penalty: Any) -> Tensor:
    if not boxes1.size:
        return _detection_loss(box_area(_floating(boxes1)), reduction)
    pairs = _BoxPairs(boxes1, boxes2)
    return _detection_loss(1 - pairs.plain(eps) + penalty(pairs), reduction)


def generalized_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7) -> Tensor:
    """MindSpore has none."""
    return _box_loss(boxes1, boxes2, reduction, eps, lambda pairs: pairs.unused_share(eps))


def distance_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7) -> Tensor:
    """MindSpore has none."""
    return _box_loss(boxes1, boxes2, reduction, eps, lambda pairs: pairs.distance(eps))


def complete_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7) -> Tensor:
    """MindSpore has none."""

    def penalty(pairs: _BoxPairs) -> Tensor:
        return pairs.distance(eps) + pairs.misshape(pairs.plain(eps), eps)

    return _box_loss(boxes1, boxes2, reduction, eps, penalty)


def sigmoid_focal_loss(
    inputs: Tensor, targets: Tensor, alpha: float = 0.25, gamma: float = 2, reduction: str = "none"
) -> Tensor:
    """MindSpore has none."""
    chances = ops.sigmoid(inputs)
    missed = chances * (1 - targets) + (1 - chances) * targets
    losses = binary_cross_entropy_with_logits(inputs, targets, reduction="none") * missed**gamma
    balance = alpha * targets + (1 - alpha) * (1 - targets) if alpha >= 0 else 1
    return _detection_loss(losses * balance, reduction)


def clip_boxes_to_image(boxes: Tensor, size: Any) -> Tensor:
    """MindSpore has none."""
    if not boxes.size:
        return boxes
    limits = _constant([int(size[1]), int(size[0])] * 2, boxes.dtype)
    return _choose(boxes > limits, limits, boxes.clamp(min=0))


def remove_small_boxes(boxes: Tensor, min_size: float) -> Tensor:
    """MindSpore has none."""
    corners = boxes.asnumpy()
    return _constant(np.flatnonzero((corners[:, 2:] - corners[:, :2] >= min_size).all(1)), ms.int64)


def masks_to_boxes(masks: Tensor) -> Tensor:
    """MindSpore has none."""
    boxes = np.zeros((len(masks), 4), np.float32)
    for box, mask in zip(boxes, masks.asnumpy()):
        rows, columns = np.nonzero(mask)
        if rows.size:
            box[:] = columns.min(), rows.min(), columns.max(), rows.max()
    return _constant(boxes)


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor | None, iou_threshold: float) -> Tensor:
    """The places of the boxes that no better one of the same class overlaps, best first. It runs on the host."""
    if boxes.ndim != 2 or boxes.shape[1] != 4 or scores.shape != boxes.shape[:1]:
        raise RuntimeError(f"nms needs N x 4 boxes and N scores, not {boxes.shape} and {scores.shape}")
    corners, classes = boxes.asnumpy(), np.zeros(len(boxes)) if idxs is None else idxs.asnumpy()
    areas = (corners[:, 2:] - corners[:, :2]).prod(1)
    waiting, kept = np.argsort(-scores.asnumpy(), kind="stable"), []
    while waiting.size:
        best, others = waiting[0], waiting[1:]
        kept.append(best)
        sides = np.minimum(corners[best, 2:], corners[others, 2:]) - np.maximum(corners[best, :2], corners[others, :2])
        overlaps = sides.clip(0).prod(1)
        with np.errstate(invalid="ignore"):
            is_covered = overlaps / (areas[best] + areas[others] - overlaps) > iou_threshold
        waiting = others[~(is_covered & (classes[others] == classes[best]))]
    return _constant(kept, ms.int64)


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """MindSpore's `NMSWithMask` gives a mask, not the indices in the order of their scores."""
    return batched_nms(boxes, scores, None, iou_threshold)
