"""The arrays of a Detect call, and what it says of each image, as the kernels take them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._error import Error
from ._options import number_rows, size

#: Boxes, scores, whether those are maps, priors, prototypes, image sizes, transforms and tile offsets.
DetectInput = tuple[
    Sequence[object], Sequence[object], bool, object, object, Sequence[tuple[int, int]], Sequence[Any], Sequence[Any]
]


def has_maps(head: Any, layout: str) -> bool:
    return isinstance(head, (list, tuple)) and layout == "yolov8_strides"


def first_array(head: Any, layout: str) -> Any:
    """The one whose kind and device the results take."""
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
    """`export(array, True, True)` gives a contiguous array that the kernels can read, and keeps int8."""
    are_maps = has_maps(head, layout)
    if are_maps and not (head and isinstance(scores, (list, tuple)) and len(scores) == len(head)):
        raise Error("layout yolov8_strides needs a list of box maps, and as scores a list of as many class maps")
    return (
        [export(each, True, True) for each in head] if are_maps else (export(head, True, True),),
        [export(each, True, True) for each in scores]
        if are_maps
        else ()
        if scores is None
        else (export(scores, True, True),),
        are_maps,
        None if priors is None else export(priors, True, True),
        None if prototypes is None else export(prototypes, True, True),
        () if image_wh is None else _image_sizes(image_wh),
        () if transforms is None else number_rows(transforms, "transforms", "gain_x, gain_y, pad_x, pad_y"),
        () if tile_offsets is None or len(tile_offsets) == 0 else number_rows(tile_offsets, "tile_offsets", "x, y"),
    )


def _image_sizes(given: Any) -> list[tuple[int, int]]:
    pairs = given.tolist() if hasattr(given, "tolist") else given
    is_list = (
        isinstance(pairs, (list, tuple)) and len(pairs) > 0 and type(pairs[0]) is not int and np.ndim(pairs[0]) > 0
    )
    return [size(pair, "image_wh") for pair in (pairs if is_list else [pairs])]
