"""Detections as supervision holds them.

winnow-client and winnow-ops do not depend on each other, so each has this file and _peers.py. A test keeps them equal.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

TESTED_VERSION = "0.34"

_Refusal = Callable[[str], Exception]


def convert(supervision: Any, found: Any, class_names: Any, image_wh: Any, refusal: _Refusal) -> Any:
    """`refusal` makes the package's own error from a message."""
    boxes, classes = _host_copy(found.boxes), _host_copy(found.classes).astype(int)
    data = {}
    if boxes.shape[1] == 5:
        data["xyxyxyxy"] = corners = _corners(boxes)
        boxes = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    if class_names is not None:
        data["class_name"] = np.array([_name(class_names, each, refusal) for each in classes.tolist()], str)
    for name in "keypoints", "tiles":
        if getattr(found, name) is not None:
            data[name] = _host_copy(getattr(found, name))
    masks = None if found.masks is None else _dense_masks(supervision, found.masks, image_wh, refusal)
    return supervision.Detections(boxes, mask=masks, confidence=_host_copy(found.scores), class_id=classes, data=data)


def _host_copy(array: Any, dtype: Any = None) -> Any:
    if hasattr(array, "cpu"):  # torch
        array = array.cpu().numpy()
    elif hasattr(array, "get"):  # CuPy
        array = array.get()
    return np.array(array, dtype)


def _corners(boxes: Any) -> Any:
    """[k, 4, 2] from cxcywha, in the order of corners that supervision has from Ultralytics."""
    x, y, width, height, angle = boxes.astype(np.float64).T[:, :, None]
    along, across = width * [0.5, 0.5, -0.5, -0.5], height * [0.5, -0.5, -0.5, 0.5]
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([x + along * cos - across * sin, y + along * sin + across * cos], axis=2).astype(np.float32)


def _name(class_names: Any, number: int, refusal: _Refusal) -> Any:
    try:
        return class_names[number]
    except LookupError:
        raise refusal(f"class_names has no name for class {number}") from None


def _dense_masks(supervision: Any, masks: Any, image_wh: Any, refusal: _Refusal) -> Any:
    """bool [k, height, width] from any form of masks, or None if there are no detections."""
    size = None if image_wh is None else _size(image_wh, refusal)
    if len(masks) == 0:
        return None
    if not isinstance(masks, list):
        dense = _host_copy(masks, bool)
    elif isinstance(masks[0], dict):
        height, width = masks[0]["size"]
        dense = np.empty((len(masks), height, width), bool)
        for mask, rle in zip(dense, masks):
            mask[:] = supervision.rle_to_mask(rle["counts"], (width, height))
    else:
        dense = _pasted(masks, size, refusal)
    if size not in (None, dense.shape[:0:-1]):
        raise refusal(f"image_wh is {size}, but the masks have a (width, height) of {dense.shape[:0:-1]}")
    return dense


def _size(image_wh: Any, refusal: _Refusal) -> tuple[int, int]:
    size = _host_copy(image_wh)
    if size.shape != (2,) or size.dtype.kind not in "iu" or size.min() < 1:
        raise refusal(f"image_wh is {image_wh!r}, but must be two positive integers, (width, height)")
    return int(size[0]), int(size[1])


def _pasted(crops: list[Any], size: tuple[int, int] | None, refusal: _Refusal) -> Any:
    if size is None:
        raise refusal('masks="crops" do not hold the size of their image; give image_wh=(width, height)')
    dense = np.zeros((len(crops), size[1], size[0]), bool)
    for mask, (x, y, pixels) in zip(dense, crops):
        bottom, right = y + pixels.shape[0], x + pixels.shape[1]
        if right > size[0] or bottom > size[1]:
            raise refusal(f"image_wh is {size}, but a mask reaches ({right}, {bottom}); sizes are (width, height)")
        mask[y:bottom, x:right] = _host_copy(pixels)
    return dense
