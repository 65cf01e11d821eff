"""From a detector's raw output to detections."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _core, _supervision, _tracing
from ._arrays import device_number, gpu_number, on_host
from ._error import Error
from ._gpu import Library, library_on_gpu, split_rows, torch_for
from ._heads import DetectInput, detect_input, first_array
from ._keywords import LETTERBOX, NO_ACTIVATION, OFF, DetectKeywords, HeadKeywords, LayoutDefault
from ._options import detect_options, scene_options
from ._outputs import allocator
from ._peers import import_peer

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Counts = list[tuple[int, bool, int, Any]]  # For each image: its detections, truncated, dropped, and masks or None.


class _Detections(NamedTuple):
    boxes: Any  #: float32 [k, 4] xyxy, or [k, 5] cxcywha for rotated boxes.
    scores: Any  #: float32
    classes: Any  #: int64
    indices: Any  #: int64: the anchor of each.
    extras: Any  #: With `return_extras`, float32 [k, extra], as the network gave them.
    truncated: bool  #: A cap removed something.
    dropped: int  #: How many invalid candidates were left out.


class Detections(_Detections):
    """The detections of one image or scene, best first. Its arrays are of the head's kind and on its device.

    It unpacks as (boxes, scores, classes, indices, extras, truncated, dropped). The other fields are
    attributes only, so that the tuple keeps its length.
    """

    keypoints: Any = None  #: With `keypoint_shape`, float32 [k, *keypoint_shape], in the pixels of the boxes.
    tiles: Any = None  #: From `detect_scene`, int64: the tile of each.
    #: With `prototypes`. For "rle", a COCO dict for each; for "crops", (x, y, uint8 [height, width]) for each; for
    #: "dense", uint8 [k, height, width].
    masks: Any = None

    def to_supervision(self, *, class_names: Any = None, image_wh: Any = None) -> Any:
        """A copy as `supervision.Detections`, with masks, rotated boxes, keypoints and tiles.

        `class_names` is a list or dict by class. Only masks="crops" need `image_wh`, the image's (width, height).
        """
        supervision = import_peer("supervision", _supervision.TESTED_VERSION)
        return _supervision.convert(supervision, self, class_names, image_wh, Error)

    def _replace(self, /, **changes: Any) -> Detections:
        fields = {name: changes.pop(name) for name in self._fields if name in changes}
        result = super()._replace(**fields)
        for name in changes.keys() - {"keypoints", "tiles", "masks"}:
            raise ValueError(f"Detections has no field {name!r}")
        vars(result).update(vars(self), **changes)
        return result


def detect(
    head: Any,
    layout: str,
    *,
    scores: Any = None,
    score_threshold: float | None = 0.25,
    iou_threshold: float = 0.7,
    suppress: bool | None = None,
    class_agnostic: bool = False,
    multi_label: bool = OFF,
    channels_last: bool | None = None,
    class_count: int | None = None,
    activation: str = NO_ACTIVATION,
    background_class: int | None = None,
    normalized: bool = OFF,
    network_wh: Any = None,
    image_wh: Any = None,
    resize: str = LETTERBOX,
    return_extras: bool = False,
    priors: Any = None,
    prototypes: Any = None,
    transforms: Any = None,
    device: object = None,
    threads: int = 1,
    **options: Unpack[HeadKeywords],
) -> list[Detections]:
    """Decodes, filters and suppresses a batch of heads, and gives each image's detections in its own pixels.

    `layout` is yolov8, yolov8_obb, yolov5, yolox, end_to_end or yolov7_end_to_end; or, with boxes as `head` and
    `scores` apart, boxes_scores, detr, rtdetr, priors or yolov8_strides, which takes a list of maps for each. It also
    sets the keywords that are not given. `network_wh` is the (width, height) of the network's input, and `image_wh`
    one such pair for all source images or one for each. `transforms`, (gain_x, gain_y, pad_x, pad_y) for all or for
    each, take the place of `resize`. `prototypes` [B, M, rows, columns] give `masks` as "rle", "crops" or "dense".

    Arrays on a GPU are read in place, after the work on their current stream. Arrays in host memory are computed on
    the CPU, where `threads` share the images, or with `device="cuda"` on the GPU.
    """
    keywords: Any = {
        "score_threshold": score_threshold,
        "iou_threshold": iou_threshold,
        "suppress": suppress,
        "class_agnostic": class_agnostic,
        "channels_last": channels_last,
        "class_count": class_count,
        "background_class": background_class,
        "network_wh": network_wh,
        "return_extras": return_extras,
        **options,
    }
    for name, value in (
        ("multi_label", multi_label),
        ("activation", activation),
        ("normalized", normalized),
        ("resize", resize),
    ):
        if not isinstance(value, LayoutDefault):
            keywords[name] = value
    if _tracing.active():
        why = "winnow_ops.detect returns Python lists, which a graph cannot hold; call detect_padded"
        keywords.update(scores=scores, priors=priors, prototypes=prototypes, image_wh=image_wh, transforms=transforms)
        return _tracing.calls.outside_graph(why, detect, head, layout, device=device, threads=threads, **keywords)
    settings = detect_options(layout, keywords)
    first = first_array(head, layout)
    library = library_on_gpu(first)
    given = detect_input(
        on_host if library is None else library.export, head, layout, scores, priors, prototypes, image_wh, transforms
    )
    if library is None:
        return _on_host(given, settings, first, device_number(device, threads))
    return _on_device(library, gpu_number(library, first, device), given, settings)


def detect_scene(
    head: Any,
    layout: str,
    *,
    tile_offsets: Any,
    merge: Mapping[str, Any] | None = None,
    scores: Any = None,
    priors: Any = None,
    image_wh: Any = None,
    transforms: Any = None,
    device: object = None,
    threads: int = 1,
    **options: Unpack[DetectKeywords],
) -> Detections:
    """`detect` on a batch of tiles, and then NMS of all their detections, in the pixels of the scene.

    `tile_offsets` has the (x, y) of each tile's top left corner. `merge` holds keywords of `nms_details`, such as
    `dict(metric="ios", method="merge_union")`. The other keywords are those of `detect`, and apply to each tile.
    """
    if _tracing.active():
        why = "winnow_ops.detect_scene returns Python numbers, which a graph cannot hold; call detect_padded"
        arrays = {"scores": scores, "priors": priors, "image_wh": image_wh, "transforms": transforms}
        keywords = {"tile_offsets": tile_offsets, "merge": merge, "device": device, **arrays, **options}
        return _tracing.calls.outside_graph(why, detect_scene, head, layout, threads=threads, **keywords)
    settings = scene_options(layout, merge, options)
    first = first_array(head, layout)
    library = library_on_gpu(first)
    export = on_host if library is None else library.export
    given = detect_input(export, head, layout, scores, priors, None, image_wh, transforms, tile_offsets)
    if library is None:
        return _on_host(given, settings, first, device_number(device, threads))[0]
    # The host joins the tiles, so the results are uploaded again.
    number = gpu_number(library, first, device)
    fields, counts = _core.detect_to_host(given, settings, number, library.stream(number))
    upload = functools.partial(library.from_host, device=number)
    return _split([None if each is None else upload(each) for each in fields], counts, library.split, upload)[0]


def _on_host(given: DetectInput, settings: _core.DetectOptions, like: Any, number: int) -> list[Detections]:
    arrays, counts = _core.detect_to_host(given, settings, number, None)
    torch = torch_for(type(like))
    if torch is None:
        return _split(arrays, counts, split_rows, np.asarray)
    tensor = torch.module.from_numpy
    return _split([None if each is None else tensor(each) for each in arrays], counts, torch.split, tensor)


def _on_device(library: Library, number: int, given: DetectInput, settings: _core.DetectOptions) -> list[Detections]:
    stream = library.stream(number)
    arrays, counts = _core.detect_device(given, settings, allocator(library, number, True), number, stream)
    if not counts:
        return []
    *fields, pixels = library.finished(number, arrays)
    if pixels is None:
        return _split([*fields, None], counts, library.split, lambda crops: library.from_host(crops, number))
    pieces = split_rows(pixels, [math.prod(shape) for *_, shape in counts])
    counts = [(*count[:3], piece.reshape(count[3])) for count, piece in zip(counts, pieces)]
    return _split([*fields, None], counts, library.split, lambda masks: masks)


def _split(arrays: Sequence[Any], counts: _Counts, split: Any, convert: Callable[[Any], Any]) -> list[Detections]:
    """`arrays` hold all images end to end, in the order of `_core.detect_to_host`. `convert` is for masks' pixels."""
    if not counts:
        return []
    rows, truncated, dropped, masks = zip(*counts)
    nothing = itertools.repeat(None)
    fields = [nothing if each is None else [each] if len(rows) == 1 else split(each, rows) for each in arrays]
    results = list(map(tuple.__new__, itertools.repeat(Detections), zip(*fields[:5], truncated, dropped)))
    if arrays[5] is not None or arrays[6] is not None or masks[0] is not None:
        for result, keypoints, tiles, own in zip(results, *fields[5:], masks):
            result.keypoints, result.tiles, result.masks = keypoints, tiles, _masks(own, convert)
    return results


def _masks(given: Any, convert: Callable[[Any], Any]) -> Any:
    """One image's masks, which the kernels give as a list for RLE, an array for dense, and a tuple for crops."""
    if given is None or isinstance(given, list):
        return given
    if not isinstance(given, tuple):
        return convert(given)
    windows, pixels = given
    pieces = split_rows(convert(pixels), [width * height for _, _, width, height in windows])
    return [(x, y, piece.reshape(height, width)) for (x, y, width, height), piece in zip(windows, pieces)]
