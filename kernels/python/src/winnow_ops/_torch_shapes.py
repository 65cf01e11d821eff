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
from ._error import Error
from ._gpu import NATIVE_DTYPES
from ._heads import detect_input, first_array
from ._nms import kept_rows
from ._options import detect_options, nms_options
from ._padded import PaddedDetections, PaddedNmsResult
from ._tiles import tiles_of


def nms(boxes: Any, /, *_: Any, iou_threshold: Any = None, device: object = None, **keywords: Any) -> Any:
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
    settings = nms_options(options.pop("iou_threshold", None), options)
    arrays = _stand_in(boxes), _stand_in(scores), _stand_in(classes)
    types = _core.nms_padded(arrays, _stand_in(counts), tiles, settings, capacity, _describer(), None, 0)
    by_row = boxes.shape[:2]
    sizes = (boxes.shape[0], keywords["max_output"])
    return _padded(boxes, PaddedNmsResult(*types), sizes, keeper=by_row, overlap=by_row)


def detect_padded(
    head: Any, layout: str, scores: Any, sizes: Any, priors: Any = None, prototypes: Any = None, /, **keywords: Any
) -> list[Any]:
    options = {name: _example(value) for name, value in keywords.items()}
    check_device_name(options.pop("device", None))
    capacity, image_wh, transforms = (options.pop(name, None) for name in ("capacity", "image_wh", "transforms"))
    given = detect_input(
        lambda each, *_: _stand_in(each), head, layout, scores, priors, prototypes, image_wh, transforms
    )
    settings = detect_options(layout, options)
    fields = _core.detect_padded(given, _stand_in(sizes), settings, capacity, _describer(), None, 0)
    types = PaddedDetections(*fields)
    (images, rows), _ = types.indices
    first = first_array(head, layout)
    if options.get("return_extras"):
        # The number of extras follows from the channels, so this graph holds only for as many.
        channels = first.shape[-1 if options.get("channels_last", not layout.startswith("yolov8")) else -2]
        torch._check(channels == _example(channels))
    if layout != "yolov7_end_to_end":
        images = first.shape[0]
    elif sizes is not None and sizes.ndim == 2 and images == _example(sizes.shape[0]):
        images = sizes.shape[0]
    rows = keywords.get("max_output", rows)
    mask_wh = keywords.get("image_wh", [keywords.get("network_wh", ())])[0]
    return _padded(first, types, (images, rows), masks=(images, rows, *mask_wh[::-1]))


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


def _describer() -> _core.Allocator:
    """It gives a shape and a dtype in place of each array."""
    dtypes = [getattr(torch, name) for name in _core.OUTPUT_DTYPES]
    return _core.Allocator(lambda shape, _, dtype: (shape, dtype), lambda _: 0, None, dtypes, False)


def _padded(
    like: Any, types: PaddedDetections | PaddedNmsResult, sizes: Sequence[Any], **own_sizes: Sequence[Any]
) -> list[Any]:
    """A tensor for each of the example's outputs, whose first axes have the symbolic `sizes`, or its own."""
    outputs, own_sizes = [], {"report": (3, sizes[0]), **own_sizes}
    for name, described in types._asdict().items():
        if described is not None:
            shape, dtype = described
            leading = own_sizes.get(name, sizes)[: len(shape)]
            outputs.append(like.new_empty((*leading, *shape[len(leading) :]), dtype=dtype))
    return outputs


def _example(value: Any, unknown: int = 1) -> Any:
    """Replaces each symbolic integer by its value in the traced call, or by `unknown` if that depends on data."""
    if isinstance(value, (list, tuple)):
        return [_example(each, unknown) for each in value]
    if isinstance(value, torch.SymInt):
        return unknown if value.node.hint is None else int(value.node.hint)
    return value


def _stand_in(tensor: Any) -> object:
    """A NumPy array of the tensor's shape and type, which takes no memory."""
    if tensor is None:
        return None
    dtype = "int8" if tensor.dtype == torch.int8 else _native_dtype(tensor).replace("bfloat", "float")
    return np.broadcast_to(np.zeros((), dtype), _example(tensor.shape))


def _native_dtype(tensor: Any) -> str:
    """The type in which the kernels will be given a tensor's numbers."""
    name = str(tensor.dtype).removeprefix("torch.")
    if tensor.is_complex():
        raise Error(f"expected real numbers, but got {tensor.dtype}")
    return name if name in NATIVE_DTYPES else "float32" if tensor.is_floating_point() else "int64"
