"""NMS and Detect with outputs of a fixed shape, which on a GPU wait for nothing."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core, _tracing
from ._arrays import CPU, device_number, gpu_number, on_host
from ._error import Error
from ._gpu import Library, library_on_gpu, torch_for
from ._heads import detect_input, first_array
from ._keywords import DetectKeywords, NmsKeywords
from ._options import detect_options, nms_options
from ._outputs import allocator, are_apart
from ._tiles import tiles_of
from ._values import to_int64

if TYPE_CHECKING:
    from typing_extensions import Unpack

_CHECK_WAITS = "check() raises on the host, which a graph cannot do; return the padded result and check it outside"


class Status(enum.IntEnum):
    """Why an image has no answer. `check` puts it into words."""

    OK = 0
    NAN_SCORE = 1
    NOT_FINITE = 2
    TOO_FAR = 3
    SWAPPED_CORNERS = 4
    SWAPPED_IN_HEAD = 5
    NEGATIVE_SIZE = 6
    IMPRECISE = 7
    FRACTIONAL_CLASS = 8
    NO_WEIGHT = 9
    PAST_CAPACITY = 10
    BAD_COUNT = 11
    BAD_IMAGE_SIZE = 12
    NO_SUCH_IMAGE = 13


class PaddedDetections(NamedTuple):
    """The detections of B images. Rows past an image's count are -1 in `indices` and `classes`, and 0 elsewhere."""

    counts: Any  #: int64 [B]
    indices: Any  #: int64 [B, K]: the anchor of each.
    boxes: Any  #: float32 [B, K, 4] xyxy, or [B, K, 5] cxcywha.
    scores: Any  #: float32 [B, K]
    classes: Any  #: int64 [B, K]
    truncated: Any  #: bool [B]
    status: Any  #: int64 [B]: a `Status`. An image that is not OK has a count of 0.
    report: Any  #: int64 [3, B]: `dropped`, `details` and `warnings`, which most callers never read.
    extras: Any = None  #: With `return_extras`, float32 [B, K, extra].
    keypoints: Any = None  #: With `keypoint_shape`, float32 [B, K, *keypoint_shape].
    masks: Any = None  #: With `prototypes`, uint8 [B, K, height, width].

    @property
    def dropped(self) -> Any:
        """int64 [B]"""
        return self.report[0]

    @property
    def details(self) -> Any:
        """int64 [B]: the refused anchor, or the candidates of an image past its capacity."""
        return self.report[1]

    @property
    def warnings(self) -> Any:
        """int64 [B]: 0, or a bit for each warning that `check` would give."""
        return self.report[2]

    def check(self) -> None:
        """Waits for the call, and raises or warns as `detect` would have, or that an image was past its capacity."""
        if _tracing.active():
            return _tracing.calls.outside_graph(_CHECK_WAITS, PaddedDetections.check, self)
        return _core.check_detect_status(self.status.tolist(), *self.report.tolist()[1:])


class PaddedNmsResult(NamedTuple):
    """The answers for B frames. Rows past a frame's count are -1 in `indices` and `classes`, and 0 elsewhere."""

    counts: Any  #: int64 [B]
    indices: Any  #: int64 [B, K]: the kept rows.
    boxes: Any  #: float32 [B, K, 4 or 5], in the call's format: as given, or moved or merged.
    scores: Any  #: float32 [B, K]: as given, or decayed.
    classes: Any  #: int64 [B, K]: 0 if none were given.
    truncated: Any  #: bool [B]
    status: Any  #: int64 [B]: a `Status`. A frame that is not OK has a count of 0.
    report: Any  #: int64 [3, B]: `dropped`, `details` and `warnings`, which most callers never read.
    keeper: Any = None  #: With `return_keeper`, int64 [B, N].
    overlap: Any = None  #: With `return_overlap`, float32 [B, N].

    @property
    def dropped(self) -> Any:
        """int64 [B]"""
        return self.report[0]

    @property
    def details(self) -> Any:
        """int64 [B]: the refused row, the bad count, or the candidates of a frame past its capacity."""
        return self.report[1]

    @property
    def warnings(self) -> Any:
        """int64 [B]: 0, or a bit for each warning that `check` would give."""
        return self.report[2]

    def check(self) -> None:
        """Waits for the call, and raises or warns as `nms_frames` would have, or that a frame was past its capacity."""
        if _tracing.active():
            return _tracing.calls.outside_graph(_CHECK_WAITS, PaddedNmsResult.check, self)
        return _core.check_nms_status(self.status.tolist(), *self.report.tolist()[1:])


def detect_padded(
    head: Any,
    layout: str,
    *,
    scores: Any = None,
    priors: Any = None,
    prototypes: Any = None,
    image_wh: Any = None,
    transforms: Any = None,
    capacity: int | None = None,
    device: object = None,
    threads: int = 1,
    **options: Unpack[DetectKeywords],
) -> PaddedDetections:
    """`detect`, with `max_output` rows for every image. On a GPU it returns at once, and a CUDA graph can capture it.

    `max_output` is required unless the layout sets it. `capacity` is the most candidates that an image may have, by
    default its number of anchors; with `max_candidates` within it, no image is past it. `image_wh` may be an array on
    the head's GPU, except with `prototypes`, which need `masks="dense"` and one size for all images.
    """
    if _tracing.active():
        keywords = {"image_wh": image_wh, "transforms": transforms, "capacity": capacity, **options}
        return _tracing.calls.detect_padded(head, layout, scores, priors, prototypes, device, keywords)
    settings = detect_options(layout, options)
    first = first_array(head, layout)
    library = library_on_gpu(first)
    export = on_host if library is None else library.export
    sizes_on_gpu = image_wh is not None and library is not None and library_on_gpu(image_wh) is not None
    arguments = (
        detect_input(export, head, layout, scores, priors, prototypes, None if sizes_on_gpu else image_wh, transforms),
        export(image_wh, True) if sizes_on_gpu else None,
        settings,
        None if capacity is None else to_int64(capacity, "capacity"),
    )
    return tuple.__new__(PaddedDetections, _run(_core.detect_padded, arguments, library, first, device, threads))


def nms_padded(
    boxes: Any,
    scores: Any,
    iou_threshold: float = 0.5,
    classes: Any = None,
    counts: Any = None,
    *,
    capacity: int | None = None,
    tile_offsets: Any = None,
    tile_rows: Any = None,
    device: object = None,
    threads: int = 1,
    **options: Unpack[NmsKeywords],
) -> PaddedNmsResult:
    """NMS of boxes [B, N, 4] and scores [B, N], with `max_output` rows for every frame.

    On a GPU it returns at once, and a CUDA graph can capture it. `max_output` is required. `counts`, beside the boxes,
    says how many rows of each frame are in use. `capacity` is the most that may pass the score threshold. Tiles are
    those of every frame.
    """
    if _tracing.active():
        keywords = {"iou_threshold": iou_threshold, "tile_offsets": tile_offsets, "tile_rows": tile_rows, **options}
        return _tracing.calls.nms_padded(boxes, scores, classes, counts, device, {"capacity": capacity, **keywords})
    settings, room = nms_options(iou_threshold, options), to_int64(capacity, "capacity")
    tiles = [] if tile_offsets is None and tile_rows is None else tiles_of(tile_offsets, tile_rows)
    library = library_on_gpu(boxes)
    export = on_host if library is None else library.export
    arrays = export(boxes), export(scores), None if classes is None else export(classes)
    in_use = None if counts is None else export(counts, True)
    arguments = arrays, in_use, tiles, settings, room
    return tuple.__new__(PaddedNmsResult, _run(_core.nms_padded, arguments, library, boxes, device, threads))


def _run(
    call: Callable[..., Sequence[Any]],
    arguments: tuple[object, ...],
    library: Library | None,
    first: Any,
    device: object,
    threads: int,
) -> Sequence[Any]:
    """The fields of the result, of the kind of the `first` array."""
    if library is not None:
        number = gpu_number(library, first, device)
        fields = call(*arguments, allocator(library, number, are_apart()), number, library.stream(number))
        return library.finished(number, fields)

    if device_number(device) != CPU:
        raise Error("a padded call runs where its arrays lie; move them to the GPU, or leave device out")
    fields = call(*arguments, allocator(None, CPU, True), device_number(device, threads), 0)
    torch = torch_for(type(first))
    return fields if torch is None else [None if each is None else torch.module.from_numpy(each) for each in fields]
