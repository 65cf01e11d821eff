"""Errors that name the keyword which the caller meant."""

from __future__ import annotations

import difflib
import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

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


def unknown_keyword(name: str, known: Collection[str]) -> TypeError:
    meant = [ours for ours in known if name in _OTHER_NAMES.get(ours, ())] or difflib.get_close_matches(name, known, 1)
    return TypeError(
        f"got an unexpected keyword argument {name!r}" + (f"; did you mean {meant[0]!r}?" if meant else "")
    )


def suggesting_keywords(function: Function) -> Function:
    """Makes a function answer an unknown keyword with `unknown_keyword`, at no cost to a correct call."""
    known = inspect.signature(function).parameters.keys()

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except TypeError:
            if known >= keywords.keys():
                raise
        raise unknown_keyword(min(keywords.keys() - known), known)

    return cast(Function, checked)
