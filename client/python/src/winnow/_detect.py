"""The Detect call."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _sift
from ._arrays import to_array
from ._call import Call, Result
from ._error import Error, invalid_argument, with_row
from ._layouts import LAYOUT_KEYWORDS, LAYOUTS_WITH_DEFAULTS, LayoutDefault
from ._reply import Reply
from ._request import Tensors
from ._results import Detections, Execution, make_record
from ._rpc import rpc_named
from ._shared_memory import SharedMemory
from ._warning import warn_of

# The shared memory that a call sets aside for results. Whatever does not fit comes in the reply itself.
_MOST_EXTRAS_BYTES = 1 << 20  # For each image: about 5,000 poses.
_MOST_CROP_BYTES = 8 << 20  # For the whole call: about 130 mask crops at 1080p.


class _HeadCall(Call[Result]):
    rpc = rpc_named("Detect")
    _anchors: NDArray[np.int64] | None = None  # For a sifted head, the number in the whole head of each anchor sent.
    _inputs: _sift.Inputs | None = None

    def __init__(self, arguments: dict[str, Any]) -> None:
        head, scores, priors, prototypes, sift = map(arguments.pop, ("head", "scores", "priors", "prototypes", "sift"))
        _leave_defaults_to_layout(arguments)
        super().__init__(arguments)
        if not (sift is None or isinstance(sift, (bool, np.bool_))):
            raise invalid_argument(f"sift must be True, False or None, but is {sift!r}")
        self._sift = None if sift is None else bool(sift)

        are_maps = arguments["layout"] == "yolov8_strides" and isinstance(head, (list, tuple))
        if not are_maps:
            head, scores = [head], [] if scores is None else [scores]
        elif not (head and isinstance(scores, (list, tuple)) and len(scores) == len(head)):
            raise invalid_argument(
                "layout yolov8_strides needs a list of box maps, and as scores a list of as many class maps"
            )
        self._inputs = _sift.Inputs(
            [_sift.to_array_in_place(each, "head") for each in head],
            [_sift.to_array_in_place(each, "scores") for each in scores],
            None if priors is None else _sift.to_array_in_place(priors, "priors"),
            None if prototypes is None else to_array(prototypes, "prototypes", is_head=True),
            are_maps,
        )
        if operator.length_hint(arguments["image_wh"], 1) == 0 and tuple(self._inputs.boxes[0].shape[:1]) != (0,):
            raise invalid_argument("image_wh is empty; give one (width, height) for all images, or one for each")

    def failure(self, error: Error) -> Error:
        """The server counts the anchors of a sifted head, so its error is renumbered to those of the whole head."""
        error = super().failure(error)
        if self._anchors is None or error.frame is None or error.row is None:
            return error
        images, count = self._anchors.shape
        is_sent = 0 <= error.frame < images and 0 <= error.row < count
        return with_row(error, int(self._anchors[error.frame, error.row])) if is_sent else error

    def _prepare(self, memory: SharedMemory | None) -> None:
        inputs, self._inputs = self._inputs, None
        assert inputs is not None
        sifted = None
        # The server reads a head in shared memory in place, sooner than the client could sift it.
        if self._sift or (self._sift is None and not _is_shared((inputs.scores or inputs.boxes)[0], memory)):
            sifted = _sift.sift(inputs, self.options, only_where_it_pays=self._sift is None)
        if sifted is None:
            self.tensors = _unsifted(inputs)
        else:
            self.tensors, self.options, self._anchors = sifted
        if inputs.prototypes is not None:
            self.tensors = {**self.tensors, "prototypes": inputs.prototypes}

    def _result_sizes(self, tensors: Any) -> list[int]:
        head = tensors.get("head")
        has_columns = self._keywords["return_extras"] or self._keywords["keypoint_shape"] is not None
        sizes = [_MOST_CROP_BYTES] if self._keywords["masks"] == "crops" else []
        if not has_columns or head is None or head.ndim != 3 or head.size == 0:
            return sizes
        return sizes + [min(4 * head[0].size, _MOST_EXTRAS_BYTES)] * len(head)

    def _read_images(self, reply: Reply) -> list[Detections]:
        warn_of(reply.message.results)
        execution = reply.execution()
        return [self._read_image(reply, image, each, execution) for image, each in enumerate(reply.message.results)]

    def _read_image(self, reply: Reply, image: int, result: Any, execution: Execution) -> Detections:
        indices = reply.integers(result.indices)
        tiles = reply.integers(result.tiles) if result.HasField("tiles") else None
        if self._anchors is not None:
            indices = self._anchors[image][indices] if tiles is None else self._anchors[tiles, indices]
        fields = {
            "boxes": reply.array(result.boxes),
            "scores": reply.array(result.scores),
            "classes": reply.integers(result.classes),
            "indices": indices,
            "extras": reply.array(result.extras) if result.HasField("extras") else None,
            "truncated": result.truncated,
            "dropped": result.dropped,
            "execution": execution,
            "keypoints": reply.array(result.keypoints) if result.HasField("keypoints") else None,
            "tiles": tiles,
            "masks": _read_masks(reply, result.masks) if result.HasField("masks") else None,
        }
        return make_record(Detections, fields)


class DetectCall(_HeadCall[list[Detections]]):
    def _decode(self, reply: Reply) -> list[Detections]:
        return self._read_images(reply)


class SceneCall(_HeadCall[Detections]):
    def _decode(self, reply: Reply) -> Detections:
        return self._read_images(reply)[0]


def _leave_defaults_to_layout(arguments: dict[str, Any]) -> None:
    """Removes the keywords that the layout is to set, and names in `explicit_defaults` those that the caller gave."""
    explicit = []
    for name in LAYOUT_KEYWORDS:
        if isinstance(arguments[name], LayoutDefault):
            del arguments[name]
        elif arguments["layout"] in LAYOUTS_WITH_DEFAULTS and arguments[name] is not None:
            explicit.append(name)
    if explicit:
        arguments["explicit_defaults"] = tuple(explicit)


def _read_masks(reply: Reply, masks: Any) -> list[Any]:
    """One image's masks: COCO dicts for RLE, or (x, y, pixels) for crops, whose pixels come end to end."""
    if not masks.HasField("windows"):
        return [{"size": [masks.image_size.height, masks.image_size.width], "counts": counts} for counts in masks.rle]
    windows, pixels = reply.integers(masks.windows).reshape(-1, 4), reply.array(masks.pixels)
    pieces = np.split(pixels, np.cumsum(windows[:, 2] * windows[:, 3]))
    return [(x, y, piece.reshape(height, width)) for (x, y, width, height), piece in zip(windows.tolist(), pieces)]


def _unsifted(inputs: _sift.Inputs) -> Tensors:
    boxes = [to_array(each, "head", is_head=True) for each in inputs.boxes]
    scores = [to_array(each, "scores", is_head=True) for each in inputs.scores]
    tensors: dict[str, Any] = {} if inputs.priors is None else {"priors": to_array(inputs.priors, "priors")}
    if inputs.are_maps:
        tensors["maps"] = [{"boxes": box_map, "scores": class_map} for box_map, class_map in zip(boxes, scores)]
    else:
        tensors.update(zip(("head", "scores"), boxes + scores))
    return tensors


def _is_shared(value: object, memory: SharedMemory | None) -> bool:
    return memory is not None and isinstance(value, np.ndarray) and memory.locate(value) is not None
