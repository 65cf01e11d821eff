"""Weighted boxes fusion of five models' detections, beside ensemble-boxes."""

from functools import cache, partial
from typing import Any

import numpy as np

from .case import Case, Contender, Table
from .compare import values_difference
from .libraries import require, winnow_on
from .workloads import Array

_MODELS, _CLASSES, _IOU_THRESHOLD = 5, 3, 0.55


@cache
def _detections(boxes: int, seed: int) -> tuple[Array, Array, Array]:
    """Each model sees each object. The scene grows with their number, and is scaled into [0, 1] for the peer."""
    rng = np.random.default_rng([seed, boxes])
    objects = boxes // _MODELS
    side = 60 * objects**0.5 + 200
    centres, sizes = rng.uniform(100, side - 100, (objects, 2)), rng.uniform(20, 120, (objects, 2))
    corners = np.hstack([centres - sizes / 2, centres + sizes / 2])
    seen = corners + rng.uniform(-0.1, 0.1, (_MODELS, objects, 4)) * np.tile(sizes, 2)
    scores = (rng.permutation(boxes).reshape(_MODELS, -1) + 1) / boxes
    classes = np.tile(rng.integers(_CLASSES, size=objects), (_MODELS, 1))
    return (seen / side).astype(np.float32), scores.astype(np.float32), classes


def _ensemble_boxes(boxes: int, seed: int) -> Any:
    return require("ensemble_boxes").weighted_boxes_fusion(*_detections(boxes, seed), iou_thr=_IOU_THRESHOLD)


@cache
def _expected(boxes: int, seed: int) -> Array:
    """Rows of corners, score and class, by comparing each box with every cluster."""
    corners, scores, classes = (np.concatenate(each).astype(np.float64) for each in _detections(boxes, seed))
    fused, sums, labels, count = np.zeros((boxes, 4)), np.zeros((boxes, 6)), np.zeros(boxes), 0
    for row in np.argsort(-scores):
        box, others = corners[row], fused[:count].T
        near = np.flatnonzero((others[0] < box[2]) & (others[2] > box[0]) & (labels[:count] == classes[row]))
        others = fused[near]
        shared = np.maximum(np.minimum(others[:, 2:], box[2:]) - np.maximum(others[:, :2], box[:2]), 0).prod(axis=1)
        ious = shared / ((others[:, 2:] - others[:, :2]).prod(axis=1) + (box[2:] - box[:2]).prod() - shared)
        cluster = int(near[ious.argmax()]) if (ious > _IOU_THRESHOLD).any() else count
        count = max(count, cluster + 1)
        sums[cluster] += [*(scores[row] * box), scores[row], 1]
        fused[cluster], labels[cluster] = sums[cluster, :4] / sums[cluster, 4], classes[row]
    total, members = sums[:count, 4:].T
    return np.column_stack([fused[:count], total / members * np.minimum(members, _MODELS) / _MODELS, labels[:count]])


def _difference(boxes: int, seed: int, answer: Any) -> str | None:
    """Fused scores can tie but for rounding, so each column is compared in its own order."""
    rows = np.column_stack(answer[:3])
    return values_difference(np.sort(rows, axis=0), np.sort(_expected(boxes, seed), axis=0), slack=1e-6)


def _winnow(boxes: int, seed: int) -> Contender:
    call = partial(winnow_on(None).fuse, *_detections(boxes, seed), iou_threshold=_IOU_THRESHOLD)
    return Contender(call, partial(_difference, boxes, seed))


def _peer(boxes: int, seed: int) -> Contender:
    _ensemble_boxes(_MODELS, seed)
    return Contender(partial(_ensemble_boxes, boxes, seed), partial(_difference, boxes, seed), once=True)


def case(boxes: int) -> Case:
    return Case(f"fuse, {boxes:,} boxes", 100, partial(_winnow, boxes), {"ensemble-boxes": partial(_peer, boxes)})


def tables() -> list[Table]:
    growth = Case("fuse, 50,000 boxes", 25, partial(_winnow, 50_000), {"Winnow on 5,000": partial(_winnow, 5000)}, True)
    return [
        Table("fuse", "Fusion of five models", [case(5000)]),
        Table("fuse", "Fusion: ten times the scene", [growth]),
    ]
