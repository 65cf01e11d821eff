"""Winnow's post-processing inside a model of Ultralytics."""

from __future__ import annotations

import warnings
from typing import Any, TypeVar

from ._error import Error
from ._peers import import_peer

__all__ = ["accelerate"]

_TESTED_VERSION = "8.4.190"  # Its patch releases change post-processing, so the whole number counts.

_Model = TypeVar("_Model")


def accelerate(model: _Model) -> _Model:
    """Makes `predict`, `track` and `val` of this `ultralytics.YOLO` use Winnow, and returns it.

    Its task must be detect, segment, pose or obb. No other model changes. A batch that Winnow cannot serve is left to
    Ultralytics, with a warning that says why.
    """
    package = import_peer("ultralytics", _TESTED_VERSION)
    yolo: Any = model
    if not isinstance(yolo, package.YOLO):
        raise TypeError(f"accelerate takes an ultralytics.YOLO, but got a {type(model).__name__}")
    if not hasattr(type(yolo), "_smart_load"):
        raise Error(f"ultralytics {package.__version__} picks its predictor in an unknown way; use {_TESTED_VERSION}")
    from ._ultralytics_tasks import REPLACEMENTS, TASKS

    if yolo.task not in TASKS:
        raise Error(f"the model's task is {yolo.task!r}; accelerate serves {', '.join(TASKS)}")
    classes = {role: yolo._smart_load(role) for role in yolo.task_map[yolo.task]}
    in_use = [classes["predictor"], classes["validator"], *([type(yolo.predictor)] if yolo.predictor else [])]
    for each in in_use:
        if each not in REPLACEMENTS and each not in REPLACEMENTS.values():
            raise Error(f"the model uses {each.__name__}, whose own post-processing accelerate would discard")
    if yolo.task == "obb":
        warnings.warn(
            "Winnow suppresses rotated boxes greedily and by their true IoU, where Ultralytics uses Fast-NMS and "
            "ProbIoU, so it keeps other boxes; retune iou",
            stacklevel=2,
        )

    # A model asks this method for the class of each role. An attribute hides it for this instance alone.
    yolo._smart_load = {role: REPLACEMENTS.get(each, each) for role, each in classes.items()}.__getitem__
    if type(yolo.predictor) in REPLACEMENTS:  # A new one would forget its device, precision and tracks.
        yolo.predictor.__class__ = REPLACEMENTS[type(yolo.predictor)]
    return model
