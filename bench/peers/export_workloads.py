"""The scenes of `yolov8_head` as int8 maps, and what those decode to in each other layout. All have one answer."""

from functools import cache
from typing import Any

import numpy as np

from .workloads import Array, yolov8_anchors, yolov8_head

Head = tuple[Any, str, dict[str, Any]]  # The first two arguments of `detect`, and its keywords.

BINS = 16
BOX_PAIR, SCORE_PAIR = (0.125, 0), (1 / 255, -128)  # Each a scale and a zero point.


@cache
def _integers(images: int, seed: int) -> tuple[Array, Array]:
    """[images, 64, 8400] and [images, 80, 8400]. A side's logits peak at its distance, as trained ones do."""
    head, (centres, strides) = yolov8_head(images, seed), yolov8_anchors()
    offsets, halves = head[:, :2] - centres.T, head[:, 2:4] / 2
    sides = np.clip(np.hstack([halves - offsets, halves + offsets]) / strides, 0, BINS - 1).astype(np.float32)
    logits = np.maximum(8 - (np.arange(BINS, dtype=np.float32)[:, None] - sides[:, :, None]) ** 2, -8)
    boxes = np.round(logits / BOX_PAIR[0]).reshape(images, 4 * BINS, -1)
    return boxes.astype(np.int8), (np.round(head[:, 4:] / SCORE_PAIR[0]) + SCORE_PAIR[1]).astype(np.int8)


def int8_maps(images: int, seed: int) -> list[list[Array]]:
    """The box maps, and the class maps."""
    return [
        [
            np.ascontiguousarray(level).reshape(images, -1, side, side)
            for level, side in zip(np.split(each, [6400, 8000], axis=2), (80, 40, 20), strict=True)
        ]
        for each in _integers(images, seed)
    ]


@cache
def decoded(images: int, seed: int) -> tuple[Array, Array]:
    """Corners [images, 8400, 4], and scores [images, 8400, 80]."""
    (boxes, scores), (centres, strides) = _integers(images, seed), yolov8_anchors()
    weights = np.exp(boxes.reshape(images, 4, BINS, -1) * BOX_PAIR[0])
    sides = (np.arange(BINS) @ weights / weights.sum(axis=2) * strides).transpose(0, 2, 1)
    corners = np.dstack([centres - sides[..., :2], centres + sides[..., 2:]])
    values = (scores.astype(np.float32) - np.float32(SCORE_PAIR[1])) * np.float32(SCORE_PAIR[0])
    return corners.astype(np.float32, order="C"), np.ascontiguousarray(values.transpose(0, 2, 1))


def _centred(images: int, seed: int) -> tuple[Array, Array, Array]:
    corners, scores = decoded(images, seed)
    return (corners[..., :2] + corners[..., 2:]) / 2, corners[..., 2:] - corners[..., :2], scores


def _joined(*columns: Array) -> Array:
    return np.dstack(columns).astype(np.float32, order="C")


def strides(images: int, seed: int) -> Head:
    boxes, scores = int8_maps(images, seed)
    return boxes, "yolov8_strides", {"scores": scores, "quantization": (BOX_PAIR,) * 3 + (SCORE_PAIR,) * 3}


def yolov8(images: int, seed: int) -> Head:
    return np.ascontiguousarray(_joined(*_centred(images, seed)).transpose(0, 2, 1)), "yolov8", {}


def yolov5(images: int, seed: int) -> Head:
    centres, sizes, scores = _centred(images, seed)
    return _joined(centres, sizes, np.ones_like(scores[..., 0]), scores), "yolov5", {}


def yolox(images: int, seed: int) -> Head:
    (centres, sizes, scores), (cells, steps) = _centred(images, seed), yolov8_anchors()
    offsets, logarithms = (centres - cells) / steps[:, None] + 0.5, np.log(sizes / steps[:, None])
    return _joined(offsets, logarithms, np.ones_like(scores[..., 0]), scores), "yolox", {"network_wh": (640, 640)}


def boxes_scores(images: int, seed: int) -> Head:
    corners, scores = decoded(images, seed)
    return corners, "boxes_scores", {"scores": scores}


def priors(images: int, seed: int) -> Head:
    (centres, sizes, scores), (cells, steps) = _centred(images, seed), yolov8_anchors()
    sides = 4 * steps[:, None].repeat(2, axis=1)
    squares = np.hstack([cells, sides]).astype(np.float32)
    return _joined((centres - cells) / sides, np.log(sizes / sides)), "priors", {"scores": scores, "priors": squares}
