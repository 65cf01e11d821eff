"""The outputs of each operator, for tensors that have a shape but no data.

The kernels' own checks run on an example of each size, so a bad call fails while it is traced, in the usual words.
The shapes themselves come from the symbolic sizes, so one graph serves them all.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from . import _core
from ._arrays import check_device_name
from ._detect import image_sizes
from ._error import Error
from ._gpu import NATIVE_DTYPES
from ._nms import kept_rows
from ._options import detect_options, nms_options
from ._padded import output_types
from ._tiles import tiles_of


def nms(boxes: Any, /, *_: Any, iou_threshold: float = 0.5, device: object = None, **keywords: Any) -> Any:
    check_device_name(device)
    options: Any = {name: _example(value) for name, value in keywords.items() if not name.startswith("tile_")}
    kept_rows(([], [], None), iou_threshold, None, None, None, options)
    first = boxes[0] if isinstance(boxes, list) else boxes
    return first.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


def nms_padded(
    boxes: Any, scores: Any, classes: Any, counts: Any, offsets: Any = None, rows: Any = None, /, **keywords: Any
) -> list[Any]:
    options = {name: _example(value) for name, value in keywords.items()}
    check_device_name(options.pop("device", None))
    capacity = options.pop("capacity", None)
    tile_offsets, tile_rows = options.pop("tile_offsets", None), options.pop("tile_rows", None)
    has_tiles = offsets is None and rows is None and (tile_offsets is not None or tile_rows is not None)
    tiles = tiles_of(tile_offsets, tile_rows) if has_tiles else []
    settings = nms_options(options.pop("iou_threshold", 0.5), **options)
    arrays = _stand_in(boxes), _stand_in(scores), _stand_in(classes)
    _, _, numbers, _, _ = _core.PaddedNms(arrays, _stand_in(counts), tiles, settings, capacity).shape()
    keeper_rows = boxes.shape[1] if options.get("return_keeper") else None
    with_overlap = bool(options.get("return_overlap"))
    return _padded(
        boxes, output_types(boxes.shape[0], keywords["max_output"], numbers, None, keeper_rows, with_overlap)
    )


def detect_padded(head: Any, layout: str, scores: Any, sizes: Any, /, **keywords: Any) -> list[Any]:
    options = {name: _example(value) for name, value in keywords.items()}
    check_device_name(options.pop("device", None))
    capacity, known_sizes = options.pop("capacity", None), image_sizes(options.pop("image_wh", None))
    settings = detect_options(layout, **options)
    call = _core.PaddedDetect(_stand_in(head), _stand_in(scores), known_sizes, _stand_in(sizes), settings, capacity)
    _, _, numbers, extras, _ = call.shape()
    if options.get("return_extras"):
        # The number of extras follows from the channels, so this graph holds only for as many.
        channels = head.shape[2 if options.get("channels_last", not layout.startswith("yolov8")) else 1]
        torch._check(channels == _example(channels))
    wanted = extras if options.get("return_extras") else None
    return _padded(head, output_types(head.shape[0], keywords["max_output"], numbers, wanted, None, False))


def reduce(x: Any, op: str, /, *, axis: int | None = None, k: Any = None, device: object = None) -> list[Any]:
    check_device_name(device)
    example = [_example(size, max(_example(k) or 1, 1)) for size in x.shape]
    _, values, has_indices, _ = _core.ReducePlan(
        example, _native_dtype(x), _core.reduce_options(op, axis, _example(k))
    ).layout()
    shape = list(x.shape)
    if op != "softmax":
        kept = [] if k is None else [k]
        shape = kept if axis is None else [*shape[:axis], *kept, *shape[axis:][1:]]
    dtypes = [*([] if values is None else [getattr(torch, values)]), *([torch.int64] if has_indices else [])]
    return [x.new_empty(shape, dtype=dtype) for dtype in dtypes]


def _padded(like: Any, types: Sequence[tuple[tuple[int, ...], str]]) -> list[Any]:
    return [like.new_empty(shape, dtype=getattr(torch, dtype)) for shape, dtype in types]


def _example(value: Any, unknown: int = 1) -> Any:
    """With each symbolic integer replaced by its value in the traced call, or by `unknown` if that depends on data."""
    if isinstance(value, (list, tuple)):
        return [_example(each, unknown) for each in value]
    if isinstance(value, torch.SymInt):
        return unknown if value.node.hint is None else int(value.node.hint)
    return value


def _stand_in(tensor: Any) -> object:
    """An array of that shape which takes no memory. The checks tell only integers from floats."""
    if tensor is None:
        return None
    return np.broadcast_to(
        np.zeros((), "float32" if "float" in _native_dtype(tensor) else "int64"), _example(tensor.shape)
    )


def _native_dtype(tensor: Any) -> str:
    """The type in which the kernels will be given its numbers."""
    name = str(tensor.dtype).removeprefix("torch.")
    if tensor.is_complex():
        raise Error(f"expected real numbers, but got {tensor.dtype}")
    return name if name in NATIVE_DTYPES else "float32" if tensor.is_floating_point() else "int64"
