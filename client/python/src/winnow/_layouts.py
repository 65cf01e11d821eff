"""What the client must know of each layout. It mirrors types/layout.cc."""

from __future__ import annotations

from typing import Any, NamedTuple


class Layout(NamedTuple):
    first_score: int = 0  # The column of the first class's score.
    last_columns: int = 0  # How many columns after the scores are neither extras nor an angle.
    objectness: int | None = None  # The column by which every score is multiplied.
    one_score: bool = False  # A row has one score and a class, in place of a score for each class.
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

#: The keywords whose default a layout may set. A request names in `explicit_defaults` those that its caller gave.
LAYOUT_KEYWORDS = ("activation", "multi_label", "normalized", "resize", "box_format")
#: Only requests for these layouts have `explicit_defaults`, since a 0.1.0 server would refuse the field.
LAYOUTS_WITH_DEFAULTS = ("detr", "rtdetr", "yolox", "priors")


class LayoutDefault:
    """Marks the default of a keyword that the layout decides. It equals the value that most layouts give it."""


class _Name(LayoutDefault, str):
    pass


class _Off(LayoutDefault, int):
    def __repr__(self) -> str:
        return "False"


OFF: Any = _Off()
NO_ACTIVATION, LETTERBOX, XYXY = _Name("none"), _Name("letterbox"), _Name("xyxy")
