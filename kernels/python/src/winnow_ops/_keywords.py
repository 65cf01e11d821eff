"""The keywords of the public functions: their names and types, and the error for one that is unknown."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypedDict

# What other libraries call some options.
_OTHER_NAMES = {
    "score_threshold": ("conf", "conf_thres", "confidence", "threshold"),
    "iou_threshold": ("iou", "iou_thres", "nms_thresh"),
    "max_output": ("max_det", "top_k"),
    "max_candidates": ("max_nms",),
    "only_classes": ("classes",),
    "class_count": ("nc", "num_classes"),
    "class_agnostic": ("agnostic", "agnostic_nms"),
    "keypoint_shape": ("kpt_shape",),
    "network_wh": ("imgsz",),
}


class LayoutDefault:
    """Marks the default of a keyword that the layout decides. It equals the value that most layouts give it."""


class _Name(LayoutDefault, str):
    pass


class _Off(LayoutDefault, int):
    def __repr__(self) -> str:
        return "False"


OFF: Any = _Off()
NO_ACTIVATION, LETTERBOX = _Name("none"), _Name("letterbox")


class SharedKeywords(TypedDict, total=False):
    """The options of NMS that `detect` takes too. They mean what they do to the service."""

    max_candidates: int | None
    max_per_class: int | None
    max_output: int | None
    box_format: str
    invalid: str
    metric: str
    method: str
    sigma: float
    class_iou_thresholds: Mapping[int, float] | None
    class_score_thresholds: Mapping[int, float] | None


class NmsKeywords(SharedKeywords, total=False):
    """The options of every NMS function. All are off unless given."""

    score_threshold: float | None
    return_keeper: bool
    return_overlap: bool


class HeadKeywords(SharedKeywords, total=False):
    """The options that `detect` takes besides those in its signature."""

    only_classes: int | Iterable[int] | None
    clip: bool
    objectness_only: bool
    keypoint_shape: Sequence[int] | None
    quantization: Any
    strides: Sequence[int] | None
    delta_weights: Sequence[float] | None
    masks: str | None
    prototypes_channels_last: bool


class DetectKeywords(HeadKeywords, total=False):
    """The options of `detect` that say how to read and filter a head."""

    score_threshold: float | None
    iou_threshold: float
    suppress: bool | None
    class_agnostic: bool
    multi_label: bool
    channels_last: bool | None
    class_count: int | None
    activation: str
    background_class: int | None
    normalized: bool
    network_wh: Any
    resize: str
    return_extras: bool


def unknown_keyword(name: str, known: Collection[str]) -> TypeError:
    meant = [ours for ours in known if name in _OTHER_NAMES.get(ours, ())] or difflib.get_close_matches(name, known, 1)
    return TypeError(
        f"got an unexpected keyword argument {name!r}" + (f"; did you mean {meant[0]!r}?" if meant else "")
    )
