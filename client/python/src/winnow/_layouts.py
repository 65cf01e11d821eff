"""What the client must know of each layout. It mirrors types/layout.cc."""

from __future__ import annotations

from typing import NamedTuple


class Layout(NamedTuple):
    first_score: int = 0
    last_columns: int = 0  # That are neither scores nor extras, besides an angle.
    objectness: int | None = None  # The column by which every score is multiplied.
    one_score: bool = False  # It has no column for each class, and extras only if they are asked for.
    scores_apart: bool = False  # The scores are a tensor of their own, without extras.
    has_grids: bool = False
    has_priors: bool = False
    # The defaults of the options.
    channels_last: bool = True
    is_rotated: bool = False
    activation: str = "none"
    background_class: int | None = None


#: A layout that is not here is sent whole.
LAYOUTS = {
    "yolov8": Layout(first_score=4, channels_last=False),
    "yolov8_obb": Layout(first_score=4, channels_last=False, is_rotated=True),
    "yolov5": Layout(first_score=5, objectness=4),
    "yolox": Layout(first_score=5, objectness=4, has_grids=True),
    "end_to_end": Layout(first_score=4, last_columns=1, one_score=True),
    "boxes_scores": Layout(scores_apart=True),
    "detr": Layout(scores_apart=True, activation="softmax", background_class=-1),
    "rtdetr": Layout(scores_apart=True, activation="sigmoid"),
    "yolov8_strides": Layout(scores_apart=True, has_grids=True, channels_last=False),
    "priors": Layout(scores_apart=True, has_priors=True),
}

#: The keywords that a layout may set, and the layouts that do. Only these are sent `explicit_defaults`, which a server
#: that predates them would refuse.
YIELDING_KEYWORDS = ("activation", "multi_label", "normalized", "resize", "box_format")
WITH_DEFAULTS = ("detr", "rtdetr", "yolox", "priors")
