"""The Detect call."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _sift
from ._arrays import to_array
from ._call import Call
from ._error import Error, invalid_argument, with_row
from ._reply import Reply
from ._results import Detections, Execution, make_record
from ._rpc import rpc_named
from ._shared_memory import SharedMemory

# Room for the extras of one image: about 5,000 poses. Any more come in the message.
_MOST_EXTRAS_BYTES = 1 << 20


class DetectCall(Call[list[Detections]]):
    rpc = rpc_named("Detect")
    _anchors: NDArray[np.int64] | None = None  # For a sifted head, the number in the whole head of each anchor sent.

    def __init__(self, arguments: dict[str, Any]) -> None:
        head, scores, sift = map(arguments.pop, ("head", "scores", "sift"))
        super().__init__(arguments)
        if not (sift is None or isinstance(sift, (bool, np.bool_))):
            raise invalid_argument(f"sift must be True, False or None, but is {sift!r}")
        self._sift = None if sift is None else bool(sift)
        self._inputs = {"head": _sift.to_array_in_place(head, "head")}
        if scores is not None:
            self._inputs["scores"] = _sift.to_array_in_place(scores, "scores")
        if operator.length_hint(arguments["image_wh"], 1) == 0 and tuple(self._inputs["head"].shape[:1]) != (0,):
            raise invalid_argument("image_wh is empty; give one (width, height) for all images, or one for each")

    def failure(self, error: Error) -> Error:
        error = super().failure(error)
        if self._anchors is None or error.frame is None or error.row is None:
            return error
        images, count = self._anchors.shape
        is_sent = 0 <= error.frame < images and 0 <= error.row < count
        return with_row(error, int(self._anchors[error.frame, error.row])) if is_sent else error

    def _prepare(self, memory: SharedMemory | None) -> None:
        inputs, self._inputs = self._inputs, {}
        sifted = None
        if self._sift or (self._sift is None and not _is_shared(inputs.get("scores", inputs["head"]), memory)):
            sifted = _sift.sift(inputs, self.options, only_where_it_pays=self._sift is None)
        if sifted is None:
            self.tensors = {name: to_array(value, name) for name, value in inputs.items()}
        else:
            self.tensors, self.options, self._anchors = sifted

    def _result_sizes(self, tensors: Any) -> list[int]:
        head = tensors["head"]
        if not self._keywords["return_extras"] or head.ndim != 3 or head.size == 0:
            return []
        return [min(4 * head[0].size, _MOST_EXTRAS_BYTES)] * len(head)

    def _decode(self, reply: Reply) -> list[Detections]:
        execution = reply.execution()
        return [self._read_image(reply, image, each, execution) for image, each in enumerate(reply.message.results)]

    def _read_image(self, reply: Reply, image: int, result: Any, execution: Execution) -> Detections:
        indices = reply.integers(result.indices)
        fields = {
            "boxes": reply.array(result.boxes),
            "scores": reply.array(result.scores),
            "classes": reply.integers(result.classes),
            "indices": indices if self._anchors is None else self._anchors[image][indices],
            "extras": reply.array(result.extras) if result.HasField("extras") else None,
            "truncated": result.truncated,
            "dropped": result.dropped,
            "execution": execution,
        }
        return make_record(Detections, fields)


def _is_shared(value: object, memory: SharedMemory | None) -> bool:
    return memory is not None and isinstance(value, np.ndarray) and memory.locate(value) is not None
