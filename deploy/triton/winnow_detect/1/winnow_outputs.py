"""From each image's detections to tensors with the same number of rows for every image."""

from __future__ import annotations

import json
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import winnow_ops


class _Output(NamedTuple):
    field: str  #: The field of `winnow_ops.Detections` that fills it.
    data_type: str
    padding: object = None  #: What fills the unused rows. None for an output with one value for each image.


_OUTPUTS = {
    "num_detections": _Output("count", "TYPE_INT32"),
    "detection_boxes": _Output("boxes", "TYPE_FP32", 0),
    "detection_scores": _Output("scores", "TYPE_FP32", 0),
    "detection_classes": _Output("classes", "TYPE_INT32", -1),
    "detection_indices": _Output("indices", "TYPE_INT32", -1),
    "detection_extras": _Output("extras", "TYPE_FP32", 0),
    "detection_keypoints": _Output("keypoints", "TYPE_FP32", 0),
    "detection_masks": _Output("masks", "TYPE_STRING", b""),
    "truncated": _Output("truncated", "TYPE_BOOL"),
    "dropped": _Output("dropped", "TYPE_INT32"),
}
_NUMPY_TYPES = {"TYPE_INT32": "int32", "TYPE_FP32": "float32", "TYPE_BOOL": "bool", "TYPE_STRING": "object"}


class Outputs:
    """The outputs that a model's configuration declares. The Python backend does not hold a model to them."""

    def __init__(self, config: Mapping[str, Any], keywords: Mapping[str, Any], inputs: Container[str]) -> None:
        self._rows: int | None = keywords.get("max_output")
        self._shapes: dict[str, list[int]] = {}
        sources = {
            "detection_extras": ("the parameter return_extras", keywords.get("return_extras")),
            "detection_keypoints": ("the parameter keypoint_shape", keywords.get("keypoint_shape")),
            "detection_masks": ("the input prototypes", "prototypes" in inputs),
        }
        for each in config["output"]:
            name = each["name"]
            if name not in _OUTPUTS:
                raise winnow_ops.Error(f"unknown output {name!r}; choose from {', '.join(_OUTPUTS)}")
            if each["data_type"] != _OUTPUTS[name].data_type:
                raise winnow_ops.Error(
                    f"the output {name} is {each['data_type']}, but must be {_OUTPUTS[name].data_type}"
                )
            if name in sources and not sources[name][1]:
                raise winnow_ops.Error(f"the output {name} needs {sources[name][0]}")
            self._shapes[name] = [*([-1] if config["max_batch_size"] else []), *map(int, each["dims"])]

    def arrays(self, images: Sequence[winnow_ops.Detections]) -> dict[str, Any]:
        """Gives every declared output, in host memory."""
        if not images:
            raise winnow_ops.Error("the request has no images")
        rows = max(len(image.scores) for image in images) if self._rows is None else self._rows
        arrays = {name: _stack(name, images, rows) for name in self._shapes}
        for name, array in arrays.items():
            declared = self._shapes[name]
            if len(declared) != array.ndim or any(want not in (-1, got) for want, got in zip(declared, array.shape)):
                raise winnow_ops.Error(
                    f"the output {name} has shape {list(array.shape)}, but is declared as {declared}"
                )
        return arrays


def _stack(name: str, images: Sequence[winnow_ops.Detections], rows: int) -> Any:
    field, data_type, padding = _OUTPUTS[name]
    values = [_on_host(image, field) for image in images]
    if padding is None:
        return np.array(values, _NUMPY_TYPES[data_type])[:, None]
    stacked = np.full((len(images), rows, *values[0].shape[1:]), padding, _NUMPY_TYPES[data_type])
    for padded, own in zip(stacked, values):
        padded[: len(own)] = own
    return stacked


def _on_host(image: winnow_ops.Detections, field: str) -> Any:
    if field == "count":
        return len(image.scores)
    value = getattr(image, field)
    if field == "masks":
        if value is None:
            raise winnow_ops.Error("the output detection_masks needs the input prototypes")
        return np.array([json.dumps(mask).encode() for mask in value], object)
    return value.cpu().numpy() if hasattr(value, "cpu") else value
