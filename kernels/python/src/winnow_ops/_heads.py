"""The arrays of a Detect call, and what it says of each image, as the kernels take them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._error import Error
from ._values import to_rows, to_size

#: Boxes, scores, whether those are maps, priors, prototypes, image sizes, transforms and tile offsets.
DetectInput = tuple[
    Sequence[object], Sequence[object], bool, object, object, Sequence[tuple[int, int]], Sequence[Any], Sequence[Any]
]


def has_maps(head: Any, layout: str) -> bool:
    return isinstance(head, (list, tuple)) and layout == "yolov8_strides"


def first_array(head: Any, layout: str) -> Any:
    """The array whose kind and device the results take: the head, or its first map."""
    return head[0] if has_maps(head, layout) and head else head


def detect_input(
    export: Callable[[Any, bool, bool], object],
    head: Any,
    layout: str,
    scores: Any,
    priors: Any,
    prototypes: Any,
    image_wh: Any,
    transforms: Any,
    tile_offsets: Any = None,
) -> DetectInput:
    """`export(array, contiguous, is_head)` is `on_host` or a library's `export`."""
    are_maps = has_maps(head, layout)
    if not are_maps:
        boxes, scores = [export(head, True, True)], () if scores is None else [export(scores, True, True)]
    elif head and isinstance(scores, (list, tuple)) and len(scores) == len(head):
        boxes, scores = [export(each, True, True) for each in head], [export(each, True, True) for each in scores]
    else:
        raise Error("layout yolov8_strides needs a list of box maps, and as scores a list of as many class maps")
    return (
        boxes,
        scores,
        are_maps,
        None if priors is None else export(priors, True, True),
        None if prototypes is None else export(prototypes, True, True),
        () if image_wh is None else _image_sizes(image_wh),
        () if transforms is None else to_rows(transforms, "transforms", "gain_x, gain_y, pad_x, pad_y"),
        () if tile_offsets is None or len(tile_offsets) == 0 else to_rows(tile_offsets, "tile_offsets", "x, y"),
    )


def _image_sizes(given: Any) -> list[tuple[int, int]]:
    pairs = given.tolist() if hasattr(given, "tolist") else given
    is_list = (
        isinstance(pairs, (list, tuple)) and len(pairs) > 0 and type(pairs[0]) is not int and np.ndim(pairs[0]) > 0
    )
    return [to_size(pair, "image_wh") for pair in (pairs if is_list else [pairs])]
