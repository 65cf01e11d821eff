"""Which columns of a head decide whether an anchor can matter, and against what bound. It mirrors types/head_map.cc.

Only a candidate can become a detection or an error, and an anchor is a candidate only if one of its scores is above
the lowest threshold or is NaN.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from . import _wire
from ._layouts import LAYOUTS, Layout
from ._sift_grids import Grid, grids_of_list, grids_of_maps

# These three are the same as the server's.
_DEFAULT_THRESHOLD = 0.25
_MOST_ANCHORS = 1 << 28
_MOST_CHANNELS = 1 << 20

_LAYOUT, _ACTIVATION, _BOX_FORMAT = map(_wire.Enum, ["Layout", "Activation", "BoxFormat"])

Quantization = tuple[np.float32, int]  # A scale and a zero point.


class Outline(NamedTuple):
    """All that a plan needs to know of a tensor. It is hashable, so that plans can be cached."""

    shape: tuple[int, ...]
    least: int | None  # The least value of its type: -128 for int8, 0 for uint8, and None for floats.


class Plan(NamedTuple):
    """An anchor cannot matter if its greatest score, times its objectness or less its background, is <= `bound`."""

    scores: tuple[slice, ...]
    objectness: slice | None
    background: slice | None
    bound: np.float32
    channels_last: bool  # The axis order of the tensors that hold the scores.
    boxes_last: bool  # Whether the tensors that hold the boxes have their channels last.
    quantizations: tuple[Quantization | None, ...]  # For each tensor of boxes, then of scores, and then the prototypes.
    grids: tuple[Grid, ...]
    options: bytes  # The request's encoded options, rewritten for the sifted head.


@functools.lru_cache(256)
def plan_for(
    options: bytes,
    boxes: tuple[Outline, ...],
    scores: tuple[Outline, ...],
    priors: Outline | None,
    prototypes: Outline | None,
    are_maps: bool,
) -> Plan | None:
    """How to sift a head of these shapes, or None if it must go whole.

    It goes whole if no bound holds, or if the server may refuse its shapes, since the error would name the sifted ones.
    """
    request = _wire.DetectRequest.FromString(options)
    given = request.options
    layout = LAYOUTS.get(_LAYOUT.name(given.layout))
    if layout is None or layout.scores_apart != bool(scores) or layout.has_priors != (priors is not None):
        return None
    channels_last = given.channels_last if given.HasField("channels_last") else layout.channels_last
    boxes_last = channels_last or (layout.scores_apart and not layout.has_grids)
    box_shapes = [_with_channels_last(each.shape, boxes_last, are_maps) for each in boxes]
    score_shapes = [_with_channels_last(each.shape, channels_last, are_maps) for each in scores] or box_shapes
    (images, *_, channels), anchors = score_shapes[0], sum(math.prod(shape[1:-1]) for shape in score_shapes)
    is_rotated = layout.is_rotated or _BOX_FORMAT.name(given.nms.box_format) == "cxcywha"
    numbers = box_shapes[0][-1] // 4 * 4 if layout.has_grids else 5 if is_rotated else 4
    for box_shape, score_shape in zip(box_shapes, score_shapes):
        cells = score_shape[1:-1]
        fits = not scores or (box_shape, score_shape) == ((images, *cells, numbers), (images, *cells, channels))
        if not fits or 0 in (*box_shape, *score_shape) or box_shape[-1] > _MOST_CHANNELS:
            return None
    if priors is not None and (
        priors.least is not None or priors.shape[-2:] != (anchors, 4) or priors.shape[:-2] not in [(), (1,), (images,)]
    ):
        return None

    grids: tuple[Grid, ...] | None = ()
    if layout.has_grids:
        grids = (
            grids_of_maps(given, [shape[1:3] for shape in box_shapes]) if are_maps else grids_of_list(given, anchors)
        )
    is_explicit = "activation" in given.explicit_defaults or given.activation != 0
    activation = _ACTIVATION.name(given.activation) if is_explicit else layout.activation
    background = given.background_class if given.HasField("background_class") else layout.background_class
    coefficients = 0
    if prototypes is not None:
        coefficients = _with_channels_last(prototypes.shape, given.prototypes_channels_last, True)[-1]
    classes = _class_count(layout, given, anchors, channels - (is_rotated and not layout.scores_apart), coefficients)
    bound = _bound(given.nms, activation, background is not None)
    quantizations = _quantizations(given, (*boxes, *scores, *filter(None, [prototypes])))
    if classes is None or bound is None or grids is None or quantizations is None:
        return None

    spans, objectness = [slice(layout.first_score, layout.first_score + classes)], None
    if layout.objectness is not None and given.objectness_only:
        spans = [_column(layout.objectness)]
    elif layout.objectness is not None:
        objectness = _column(layout.objectness)
    if background is not None:
        if not layout.scores_apart or classes == 1 or not -classes <= background < classes:
            return None
        background = _column(background % classes)
        spans = [slice(0, background.start), slice(background.stop, classes)]
    _describe_sifted_head(given, layout, prototypes)
    return Plan(
        scores=tuple(span for span in spans if span.start < span.stop),
        objectness=objectness,
        background=background if activation == "softmax" else None,
        bound=np.float32(bound),
        channels_last=channels_last,
        boxes_last=boxes_last,
        quantizations=quantizations,
        grids=grids,
        options=request.SerializeToString(),
    )


def _describe_sifted_head(options: Any, layout: Layout, prototypes: Outline | None) -> None:
    """Changes the options to fit the sifted head, which has its channels last and holds floats."""
    options.channels_last = True  # Being explicit also keeps the server from doubting the axes of so few anchors.
    if prototypes is None or prototypes.least is None:
        del options.quantization[:]
    else:
        del options.quantization[:-1]  # The last entry is that of the prototypes, which stay quantized.
    if layout.has_grids:
        options.ClearField("strides")  # The priors that go with the sifted head give each anchor's stride.


def _with_channels_last(shape: tuple[int, ...], channels_last: bool, is_map: bool) -> tuple[int, ...]:
    """The shape with its channels moved to the end, or all zeros if its rank is wrong."""
    if len(shape) != (4 if is_map else 3):
        return (0, 0, 0)
    return shape if channels_last else (shape[0], *shape[2:], shape[1])


def _quantizations(given: Any, tensors: tuple[Outline, ...]) -> tuple[Quantization | None, ...] | None:
    """Each tensor's scale and zero point, or None for floats. The whole is None if the server would refuse them."""
    count = sum(each.least is not None for each in tensors)
    if len(given.quantization) not in (count, min(count, 1)):
        return None
    listed = itertools.cycle(given.quantization)
    pairs: list[Quantization | None] = []
    for _, least in tensors:
        pair = None if least is None else next(listed)
        if pair is not None and not (0 < pair.scale < math.inf and 0 <= pair.zero_point - least < 256):
            return None
        pairs.append(None if pair is None else (np.float32(pair.scale), pair.zero_point))
    return tuple(pairs)


def _column(index: int) -> slice:
    return slice(index, index + 1)


def _class_count(layout: Layout, given: Any, anchors: int, channels: int, coefficients: int) -> int | None:
    """How many columns hold scores, or None unless the shape plainly fits."""
    keypoints = given.keypoint_shape.count * given.keypoint_shape.numbers
    room = channels - layout.first_score - layout.last_columns - keypoints - coefficients
    classes: int = 1 if layout.one_score else given.class_count if given.HasField("class_count") else room
    may_have_extras = not coefficients and (given.return_extras if layout.one_score else not layout.scores_apart)
    if not 1 <= classes <= room or (classes < room and not may_have_extras):
        return None
    axes_are_certain = layout.scores_apart or given.HasField("class_count") or given.HasField("channels_last")
    # The server suspects such shapes of swapped axes or a wrong layout, and may refuse or warn: see its check_axes.
    is_doubtful = max(classes, channels * layout.one_score) > anchors or (channels >= 99 and anchors <= 64)
    is_doubtful |= channels == 6 and anchors in (100, 300) and not layout.one_score
    if (is_doubtful and not axes_are_certain) or anchors > _MOST_ANCHORS or channels > _MOST_CHANNELS:
        return None
    return classes


def _bound(nms: Any, activation: str, has_background: bool) -> float | None:
    """The lowest score threshold, as a value before the activation, or None if there is no such bound."""
    thresholds: list[float] = [nms.score_threshold if nms.HasField("score_threshold") else _DEFAULT_THRESHOLD]
    thresholds += [entry.score_threshold for entry in nms.per_class if entry.HasField("score_threshold")]
    floor = min(thresholds)
    if not math.isfinite(floor):
        return None
    if activation == "none":
        return floor
    # A softmax is at most the sigmoid of a class's logit less the background's.
    has_bound = activation == "sigmoid" or (activation == "softmax" and has_background)
    if not has_bound or floor < 1e-30:
        return None
    lowered = 0.999 * min(floor, 1.0)  # To allow for rounding.
    return math.log(lowered / (1 - lowered))
