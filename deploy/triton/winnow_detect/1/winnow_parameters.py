"""From the parameters of a model's configuration to the keywords of `winnow_ops.detect`."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

import winnow_ops

#: The options whose value is a name. The value of any other is JSON.
NAMED = frozenset(("layout", "activation", "box_format", "device", "invalid", "masks", "method", "metric", "resize"))
_BY_CLASS = ("class_iou_thresholds", "class_score_thresholds")
_OF_TRITON = ("EXECUTION_ENV_PATH", "FORCE_CPU_ONLY_INPUT_TENSORS")


def keywords_of(parameters: Mapping[str, Mapping[str, str]]) -> dict[str, Any]:
    """Raises an error that names the first bad parameter."""
    keywords = {key: _value(key, each["string_value"]) for key, each in parameters.items() if key not in _OF_TRITON}
    if "layout" not in keywords:
        raise winnow_ops.Error("the parameter layout is missing; it says how to read the head, such as yolov8")
    if keywords.get("masks", "rle") != "rle":
        raise winnow_ops.Error(f"masks is {keywords['masks']!r}, but this model gives masks only as rle")
    _check(keywords)
    return keywords


def _value(key: str, text: str) -> Any:
    if key in NAMED:
        return text
    try:
        value = json.loads(text)
        if key in _BY_CLASS:
            return {int(label): threshold for label, threshold in value.items()}
        if not isinstance(value, str):
            return tuple(value) if isinstance(value, list) else value  # winnow-ops caches options of tuples.
    except (ValueError, AttributeError):
        pass
    example = '{"0": 0.5}' if key in _BY_CLASS else "0.5, true, null or [640, 640]"
    raise winnow_ops.Error(f"the parameter {key} is {text!r}, but must be JSON such as {example}")


class _HeadWasRead(Exception):
    pass


class _UnreadableHead:
    """`detect` checks its options before it reads the head, so this ends a call whose options are good."""

    def __array__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise _HeadWasRead


def _check(keywords: Mapping[str, Any]) -> None:
    """Checks what does not depend on the shapes of the inputs."""
    with contextlib.suppress(_HeadWasRead):
        winnow_ops.detect(_UnreadableHead(), **keywords)
    one_anchor = np.zeros((1, 5, 1), np.float32)
    winnow_ops.detect(one_anchor, "yolov8", device=keywords.get("device"), threads=keywords.get("threads", 1))
