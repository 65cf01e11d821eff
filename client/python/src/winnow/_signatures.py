"""The public calls and their keywords, which every client and stream gets from here.

A keyword that a call's class does not take out for itself is an option: `_options` finds its field in the request. So
a new field of winnow.proto needs only its keyword here, with a default that leaves it unset.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from ._call import Call
from ._detect import DetectCall, SceneCall
from ._fuse import FuseCall
from ._keywords import suggesting_keywords, unknown_keyword
from ._layouts import LETTERBOX, NO_ACTIVATION, OFF, XYXY
from ._methods import Caller, Method
from ._nms import NmsCall, NmsFramesCall
from ._queries import HealthCall, InfoCall
from ._reduce import ReduceCall
from ._results import Detections, FuseResult, NmsResult, ServerInfo


def nms(
    boxes: ArrayLike | Sequence[ArrayLike],
    scores: ArrayLike | Sequence[ArrayLike],
    iou_threshold: float = 0.5,
    classes: ArrayLike | Sequence[ArrayLike] | None = None,
    score_threshold: float | None = None,
    max_output: int | None = None,
    box_format: str = "xyxy",
    invalid: str = "reject",
    metric: str = "iou",
    method: str = "greedy",
    *,
    sigma: float = 0.5,
    max_candidates: int | None = None,
    max_per_class: int | None = None,
    class_iou_thresholds: Mapping[int, float] | None = None,
    class_score_thresholds: Mapping[int, float] | None = None,
    return_keeper: bool = False,
    return_overlap: bool = False,
    tile_offsets: ArrayLike | None = None,
    tile_rows: ArrayLike | None = None,
    timeout: float | None = None,
) -> Call[NmsResult]:
    """Non-maximum suppression of one frame. Arrays may be lists, NumPy arrays or torch tensors of any real type.

    Args:
        boxes: [n, 4], [n, 5] for rotated boxes, or an empty list.
        scores: [n]. Boxes are visited by falling score, ties by lower row.
        iou_threshold: A box is kept unless a kept box of its class overlaps it by more than this.
        classes: [n] whole numbers. Without them every box is of class 0.
        score_threshold: Only scores above this take part. For soft methods it is 0.001 unless given.
        max_output: Keep at most this many boxes.
        box_format: "xyxy", "xywh", "cxcywh", "yxyx", or "cxcywha", whose angle in radians turns +x toward +y.
        invalid: What to do about a NaN score, a coordinate that is not finite or is beyond 1e9, or swapped corners:
            "reject" the call, "drop" the row, or "repair" the corners and drop the rest.
        metric: "iou", or "ios", the intersection over the smaller box.
        method: What a kept box does to those that it overlaps. "greedy" removes them. "merge_union" also grows to
            enclose them, "merge_connected" does so along chains of overlaps, and "merge_weighted" becomes the
            group's mean by score. "soft_linear" and "soft_gaussian" lower their scores instead.
        sigma: "soft_gaussian" multiplies a score by exp(-overlap**2 / sigma).
        max_candidates: Only this many of the best boxes take part.
        max_per_class: Keep at most this many boxes of each class.
        class_iou_thresholds: By class, in place of `iou_threshold`.
        class_score_thresholds: By class, in place of `score_threshold`.
        return_keeper: Fill the result's `keeper`. Not for soft methods.
        return_overlap: Fill the result's `overlap`. Needs `return_keeper`.
        tile_offsets: The (x, y) to add to the boxes of each tile. `boxes`, `scores` and `classes` then have an array
            for each tile, and the result's rows count through them.
        tile_rows: How many rows each tile has, if the arrays are whole instead.
        timeout: Seconds, in place of the client's.
    """
    return NmsCall(locals())


def nms_frames(
    boxes: Sequence[ArrayLike] | ArrayLike,
    scores: Sequence[ArrayLike] | ArrayLike,
    iou_threshold: float = 0.5,
    classes: Sequence[ArrayLike | None] | ArrayLike | None = None,
    score_threshold: float | None = None,
    max_output: int | None = None,
    box_format: str = "xyxy",
    invalid: str = "reject",
    metric: str = "iou",
    method: str = "greedy",
    *,
    sigma: float = 0.5,
    max_candidates: int | None = None,
    max_per_class: int | None = None,
    class_iou_thresholds: Mapping[int, float] | None = None,
    class_score_thresholds: Mapping[int, float] | None = None,
    return_keeper: bool = False,
    return_overlap: bool = False,
    timeout: float | None = None,
) -> Call[list[NmsResult]]:
    """`nms` of many frames in one call, giving a result for each. The options apply to each frame by itself.

    `boxes`, `scores` and `classes` are sequences with one entry a frame, or stacked arrays [b, n, 4] and [b, n].
    """
    return NmsFramesCall(locals())


@suggesting_keywords
def detect(
    head: ArrayLike | Sequence[ArrayLike],
    layout: str,
    *,
    scores: ArrayLike | Sequence[ArrayLike] | None = None,
    score_threshold: float = 0.25,
    iou_threshold: float = 0.7,
    suppress: bool | None = None,
    class_agnostic: bool = False,
    multi_label: bool = OFF,
    channels_last: bool | None = None,
    class_count: int | None = None,
    activation: str = NO_ACTIVATION,
    background_class: int | None = None,
    normalized: bool = OFF,
    network_wh: ArrayLike | None = None,
    image_wh: ArrayLike | None = None,
    resize: str = LETTERBOX,
    return_extras: bool = False,
    box_format: str = XYXY,
    invalid: str = "reject",
    metric: str = "iou",
    method: str = "greedy",
    sigma: float = 0.5,
    max_candidates: int | None = None,
    max_per_class: int | None = None,
    max_output: int | None = None,
    class_iou_thresholds: Mapping[int, float] | None = None,
    class_score_thresholds: Mapping[int, float] | None = None,
    only_classes: int | Iterable[int] | None = None,
    clip: bool = True,
    objectness_only: bool = False,
    keypoint_shape: Sequence[int] | None = None,
    quantization: ArrayLike | None = None,
    transforms: ArrayLike | None = None,
    strides: Sequence[int] | None = None,
    priors: ArrayLike | None = None,
    delta_weights: Sequence[float] | None = None,
    prototypes: ArrayLike | None = None,
    masks: str | None = None,
    prototypes_channels_last: bool = False,
    sift: bool | None = None,
    timeout: float | None = None,
) -> Call[list[Detections]]:
    """From a detector's raw output to the detections of each image: decode, filter, NMS, undo the resize, clip.

    The keywords that are not described here are those of `nms`. The layout sets those that are not given.

    Args:
        head: Floats, or int8 or uint8 with `quantization`, for B images, N anchors and C classes.
        layout: "yolov8" [B, 4+C+extra, N], "yolov8_obb" [B, 4+C+extra+1, N], "yolov5" or "yolox" [B, N, 5+C+extra],
            "end_to_end" [B, N, 6], or "yolov7_end_to_end" [N, 7]. For "boxes_scores", "detr", "rtdetr" and "priors"
            the head is boxes [B, N, 4], and for "yolov8_strides" a list of maps [B, 4R, rows, columns].
        scores: With such boxes, [B, N, C]; with such maps, a list of maps [B, C, rows, columns].
        suppress: False only filters, sorts and caps. None leaves it to the layout.
        class_agnostic: Boxes of different classes suppress each other too.
        multi_label: An anchor is a candidate for each class above the threshold, not just for its best.
        channels_last: Overrides the layout's axis order: True is [B, N, channels].
        class_count: C. Needed where extra columns, such as mask coefficients or keypoints, follow the classes.
        activation: "none", "sigmoid" or "softmax", for `scores`.
        background_class: A column of `scores` that is never detected. Negative counts from the end.
        normalized: Coordinates are fractions of `network_wh`, or without that of `image_wh`.
        network_wh: The (width, height) of the network's input, padding included.
        image_wh: The (width, height) of all source images, or of each. Without it boxes are not clipped.
        resize: How an image was fitted to the network: "letterbox" (padded evenly), "top_left", "stretch", or
            "ultralytics", a letterbox with a gain for each axis.
        return_extras: Fill `extras` with the extra columns, as the network gave them.
        only_classes: One class or several. Candidates of any other class are left out.
        clip: False leaves boxes and keypoints unclipped.
        objectness_only: The score is the objectness alone, as YOLOv7 with one class needs.
        keypoint_shape: (count, 2 or 3): the last columns are keypoints, and fill `keypoints`.
        quantization: The (scale, zero_point) of all int8 and uint8 tensors, or of each: boxes, scores, prototypes.
        transforms: In place of `resize`, the (gain_x, gain_y, pad_x, pad_y) of all images, or of each.
        strides: Of each grid of "yolox" or "yolov8_strides".
        priors: [N, 4] in `box_format`, for "priors".
        delta_weights: For "priors": four numbers, by which the deltas are divided.
        prototypes: [B, M, rows, columns], whose coefficients are the head's last M columns. They fill `masks`.
        masks: "rle", which is the default, or "crops".
        prototypes_channels_last: The prototypes are [B, rows, columns, M].
        sift: Send only the anchors that can matter, which changes no answer. None does so where it pays, True wherever
            it is safe, and False never.
    """
    return DetectCall(locals())


def detect_scene(
    head: ArrayLike | Sequence[ArrayLike],
    layout: str,
    *,
    tile_offsets: ArrayLike,
    merge: Mapping[str, Any] | None = None,
    **options: Any,
) -> Call[Detections]:
    """`detect` on a batch of tiles, and then NMS of all their detections, in the pixels of the scene.

    Args:
        tile_offsets: The (x, y) of each tile's top left corner.
        merge: Keywords of `nms`, such as `dict(metric="ios", method="merge_union")`.
        options: The keywords of `detect`, which apply to each tile.
    """
    defaults = inspect.unwrap(detect).__kwdefaults__
    for name in options.keys() - defaults:
        raise unknown_keyword(name, defaults)
    scene = {"head": head, "layout": layout, "tile_offsets": tile_offsets, "merge": {} if merge is None else merge}
    return SceneCall({**defaults, **options, **scene})


def fuse(
    boxes: Sequence[ArrayLike] | ArrayLike,
    scores: Sequence[ArrayLike] | ArrayLike,
    classes: Sequence[ArrayLike] | ArrayLike | None = None,
    weights: Sequence[float] | None = None,
    iou_threshold: float = 0.55,
    *,
    score_threshold: float = 0.0,
    scoring: str = "avg",
    allows_overflow: bool = False,
    box_format: str = "xyxy",
    invalid: str = "reject",
    timeout: float | None = None,
) -> Call[FuseResult]:
    """Weighted boxes fusion of the detections that several models made of one image. It runs on the CPU.

    Args:
        boxes: [n, 4] for each model, in any coordinates.
        scores: [n] for each model.
        classes: [n] whole numbers for each model. Only boxes of one class are fused.
        weights: One for each model, by which its scores are multiplied. None is ones.
        iou_threshold: A box joins the cluster that it overlaps most, if by more than this.
        score_threshold: Only scores above this, before weighting, take part.
        scoring: How a cluster is scored: "avg", "max", "box_and_model_avg" or "absent_model_aware_avg".
        allows_overflow: For "avg": count every member, even more than one a model.
        box_format: As for `nms`, but not rotated.
        invalid: As for `nms`.
        timeout: Seconds, in place of the client's.
    """
    return FuseCall(locals())


def reduce(
    x: ArrayLike, op: str, axis: int | None = None, *, k: int | None = None, timeout: float | None = None
) -> Call[Any]:
    """Reduces an array, whole or along one axis, by NumPy's rules.

    Args:
        x: A list, NumPy array or torch tensor. Types that the server lacks are widened: bool to uint8; int8, int16 and
            uint16 to int32; uint32 and uint64 to int64.
        op: "sum", "mean", "min", "max", "argmin", "argmax", "topk", "softmax" or "logsumexp".
        axis: Negative counts from the end. With None the whole array is one row.
        k: For "topk" alone, which needs it.
        timeout: Seconds, in place of the client's.

    Returns:
        An array, or a NumPy scalar where no axis is left; for "topk", (values, indices). bfloat16 comes back as
        float32.
    """
    return ReduceCall(locals())


def info(*, timeout: float | None = None) -> Call[ServerInfo]:
    """The server's version, backend, device and limits."""
    return InfoCall(locals())


def health(*, timeout: float | None = None) -> Call[bool]:
    """True if the server takes work, False if it says that it does not. Raises Error if none answers."""
    return HealthCall(locals())


class Operations(Caller):
    """The calls of clients and streams."""

    nms = Method(nms)
    nms_frames = Method(nms_frames)
    detect = Method(detect)
    detect_scene = Method(detect_scene)
    fuse = Method(fuse)
    reduce = Method(reduce)


class Queries(Caller):
    """The calls of clients alone."""

    info = Method(info)
    health = Method(health)
