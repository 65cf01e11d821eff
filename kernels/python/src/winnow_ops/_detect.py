"""From a detector's raw output to detections."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _core, _tracing
from ._arrays import check_stays_on, device_number, on_host
from ._gpu import Library, library_on_gpu, split_rows, torch_for
from ._options import DetectKeywords, SharedKeywords, detect_options, size

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Detections(NamedTuple):
    """Of one image, best first. Its arrays are of the head's kind and on its device."""

    boxes: Any  #: float32 [k, 4] xyxy, or [k, 5] cxcywha for rotated boxes.
    scores: Any  #: float32
    classes: Any  #: int64
    indices: Any  #: int64: the anchor of each.
    extras: Any  #: With `return_extras`, float32 [k, extra], as the network gave them.
    truncated: bool  #: A cap removed something.
    dropped: int  #: How many invalid candidates were left out.


def detect(
    head: Any,
    layout: str,
    *,
    scores: Any = None,
    score_threshold: float | None = 0.25,
    iou_threshold: float = 0.7,
    suppress: bool | None = None,
    class_agnostic: bool = False,
    multi_label: bool = False,
    channels_last: bool | None = None,
    class_count: int | None = None,
    activation: str = "none",
    background_class: int | None = None,
    normalized: bool = False,
    network_wh: Any = None,
    image_wh: Any = None,
    resize: str = "letterbox",
    return_extras: bool = False,
    device: object = None,
    **options: Unpack[SharedKeywords],
) -> list[Detections]:
    """Decodes, filters and suppresses a batch of heads, and gives each image's detections in its own pixels.

    `layout` is yolov8, yolov8_obb, yolov5, end_to_end or boxes_scores; for the last, `head` is the boxes. `network_wh`
    is the (width, height) of the network's input, and `image_wh` one such pair for all source images or one for each.
    Arrays on a GPU are read in place, after the work on their current stream. Arrays in host memory are computed on
    the CPU, or with `device="cuda"` on the GPU.
    """
    keywords: DetectKeywords = {
        "score_threshold": score_threshold,
        "iou_threshold": iou_threshold,
        "suppress": suppress,
        "class_agnostic": class_agnostic,
        "multi_label": multi_label,
        "channels_last": channels_last,
        "class_count": class_count,
        "activation": activation,
        "background_class": background_class,
        "normalized": normalized,
        "network_wh": network_wh,
        "resize": resize,
        "return_extras": return_extras,
        **options,
    }
    if _tracing.active():
        why = "winnow_ops.detect returns Python lists, which a graph cannot hold; call detect_padded"
        return _tracing.calls.outside_graph(
            why, detect, head, layout, scores=scores, image_wh=image_wh, device=device, **keywords
        )
    settings = detect_options(layout, **keywords)
    sizes = image_sizes(image_wh)
    library = library_on_gpu(head)
    if library is not None:
        arrays, counts = _on_device(library, head, scores, sizes, settings, return_extras, device)
        split = library.split
    else:
        apart = None if scores is None else on_host(scores)
        arrays, counts = _core.detect_host(on_host(head), apart, sizes, settings, device_number(device))
        arrays, split = arrays if return_extras else arrays[:-1], split_rows
        torch = torch_for(type(head))
        if torch is not None:
            arrays, split = [torch.module.from_numpy(array) for array in arrays], torch.split
    if not counts:
        return []

    rows, truncated, dropped = zip(*counts)
    fields = [[array] if len(rows) == 1 else split(array, rows) for array in arrays]
    extras = fields[4] if return_extras else itertools.repeat(None)
    return list(map(Detections._make, zip(*fields[:4], extras, truncated, dropped)))


def _on_device(
    library: Library,
    head: Any,
    scores: Any,
    sizes: list[tuple[int, int]],
    settings: _core.DetectOptions,
    with_extras: bool,
    device: object,
) -> tuple[Sequence[Any], list[tuple[int, bool, int]]]:
    number = library.device_of(head)
    if device is not None:
        check_stays_on(number, device)
    arrays: list[Any] = []

    def place(rows: int, numbers_per_box: int, extras_per_box: int) -> list[int]:
        empty, column = library.empty, (rows,)
        arrays.extend((empty((rows, numbers_per_box), "float32", number), empty(column, "float32", number)))
        arrays.extend((empty(column, "int64", number), empty(column, "int64", number)))
        if with_extras:
            arrays.append(empty((rows, extras_per_box), "float32", number))
        return [*map(library.address, arrays), 0][:5]

    apart = None if scores is None else library.export(scores, True)
    counts = _core.detect_device(
        library.export(head, True), apart, sizes, settings, place, number, library.stream(number)
    )
    return library.finished(number, arrays), counts


def image_sizes(given: Any) -> list[tuple[int, int]]:
    if given is None:
        return []
    pairs = given.tolist() if hasattr(given, "tolist") else given
    is_list = isinstance(pairs, (list, tuple)) and len(pairs) > 0 and np.ndim(pairs[0]) > 0
    return [size(pair, "image_wh") for pair in (pairs if is_list else [pairs])]
