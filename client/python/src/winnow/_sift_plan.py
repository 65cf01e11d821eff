"""Which columns of a head decide whether an anchor can matter, and against what bound. It mirrors kernels/detect.

Only a candidate can become a detection or an error, and an anchor is a candidate only if one of its scores is above
the lowest threshold or is NaN.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from . import _wire


class _Layout(NamedTuple):
    channels_last: bool  # Unless the options say otherwise.
    first_score: int
    last_columns: int = 0  # That are neither scores nor extras.
    objectness: int | None = None  # The column by which every score is multiplied.
    one_score: bool = False  # It has no column for each class, and extras only if they are asked for.
    scores_apart: bool = False  # The scores are a tensor of their own, without extras.


# A layout that is not here is sent whole.
_LAYOUTS = {
    "yolov8": _Layout(channels_last=False, first_score=4),
    "yolov8_obb": _Layout(channels_last=False, first_score=4, last_columns=1),
    "yolov5": _Layout(channels_last=True, first_score=5, objectness=4),
    "end_to_end": _Layout(channels_last=True, first_score=4, last_columns=1, one_score=True),
    "boxes_scores": _Layout(channels_last=True, first_score=0, scores_apart=True),
}

# The server's own.
_DEFAULT_THRESHOLD = 0.25
_MOST_ANCHORS = 1 << 28
_MOST_CHANNELS = 1 << 20

_LAYOUT, _ACTIVATION, _BOX_FORMAT = map(_wire.Enum, ["Layout", "Activation", "BoxFormat"])


class Plan(NamedTuple):
    """An anchor cannot matter if its greatest score, times its objectness or less its background, is <= `bound`."""

    scores: tuple[slice, ...]
    objectness: slice | None
    background: slice | None
    bound: np.float32
    channels_last: bool  # Of the tensor that holds the scores.
    options: bytes  # For the sifted head, whose channels are last.


@functools.lru_cache(256)
def plan_for(options: bytes, head_shape: tuple[int, ...], scores_shape: tuple[int, ...] | None) -> Plan | None:
    """None if no bound holds, or if the server may refuse these shapes: its message would name the sifted ones."""
    request = _wire.DetectRequest.FromString(options)
    given = request.options
    layout = _LAYOUTS.get(_LAYOUT.name(given.layout))
    shape = head_shape if scores_shape is None else scores_shape
    if layout is None or layout.scores_apart != (scores_shape is not None) or len(shape) != 3 or 0 in shape:
        return None
    channels_last = given.channels_last if given.HasField("channels_last") else layout.channels_last
    images, anchors, channels = shape if channels_last else (shape[0], shape[2], shape[1])
    numbers_per_box = 5 if _BOX_FORMAT.name(given.nms.box_format) == "cxcywha" else 4
    if layout.scores_apart and head_shape != (images, anchors, numbers_per_box):
        return None
    classes = _class_count(layout, given, anchors, channels)
    bound = _bound(given)
    if classes is None or bound is None:
        return None

    spans, background = [slice(layout.first_score, layout.first_score + classes)], None
    if given.HasField("background_class"):
        if not layout.scores_apart or classes == 1 or not -classes <= given.background_class < classes:
            return None
        background = _column(given.background_class % classes)
        spans = [slice(0, background.start), slice(background.stop, classes)]
    given.channels_last = True  # Being explicit also keeps the server from doubting the axes of so few anchors.
    return Plan(
        scores=tuple(span for span in spans if span.start < span.stop),
        objectness=None if layout.objectness is None else _column(layout.objectness),
        background=background if _ACTIVATION.name(given.activation) == "softmax" else None,
        bound=np.float32(bound),
        channels_last=channels_last,
        options=request.SerializeToString(),
    )


def _column(index: int) -> slice:
    return slice(index, index + 1)


def _class_count(layout: _Layout, given: Any, anchors: int, channels: int) -> int | None:
    """How many columns hold scores, or None unless the shape plainly fits."""
    room = channels - layout.first_score - layout.last_columns
    classes: int = 1 if layout.one_score else given.class_count if given.HasField("class_count") else room
    may_have_extras = given.return_extras if layout.one_score else not layout.scores_apart
    if not 1 <= classes <= room or (classes < room and not may_have_extras):
        return None
    axes_are_certain = layout.scores_apart or given.HasField("class_count") or given.HasField("channels_last")
    if (classes > anchors and not axes_are_certain) or anchors > _MOST_ANCHORS or channels > _MOST_CHANNELS:
        return None
    return classes


def _bound(given: Any) -> float | None:
    nms = given.nms
    thresholds: list[float] = [nms.score_threshold if nms.HasField("score_threshold") else _DEFAULT_THRESHOLD]
    thresholds += [entry.score_threshold for entry in nms.per_class if entry.HasField("score_threshold")]
    floor, activation = min(thresholds), _ACTIVATION.name(given.activation)
    if not math.isfinite(floor):
        return None
    if activation == "none":
        return floor
    # A softmax is at most the sigmoid of a class's logit less the background's.
    has_bound = activation == "sigmoid" or (activation == "softmax" and given.HasField("background_class"))
    if not has_bound or floor < 1e-30:
        return None
    lowered = 0.999 * min(floor, 1.0)  # To allow for rounding.
    return math.log(lowered / (1 - lowered))
