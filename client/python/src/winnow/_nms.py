"""The Nms call, of one frame or many."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from . import _frames, _options
from ._call import Call, Result
from ._reply import Reply
from ._results import Execution, NmsResult
from ._rpc import rpc_named


class _FramesCall(Call[Result]):
    rpc = rpc_named("Nms")
    _keywords: dict[str, Any]

    def _set_options(self, keywords: dict[str, Any], timeout: float | None) -> None:
        self.options = _options.encode(self.rpc.request, keywords)
        self.timeout = timeout
        self._keywords = keywords

    def _result_sizes(self, tensors: Any) -> Iterator[int]:
        keywords = self._keywords
        for frame in tensors["frames"]:
            rows, numbers_per_box = frame["boxes"].shape
            kept = rows if keywords["max_output"] is None else min(rows, int(keywords["max_output"]))
            yield 4 * kept
            if keywords["method"] != "greedy" or "tile_rows" in frame:
                yield from (4 * kept * numbers_per_box, 4 * kept)
            if keywords["return_keeper"]:
                yield from (4 * rows, 4 * rows)


class NmsCall(_FramesCall[NmsResult]):
    def __init__(
        self,
        boxes: object,
        scores: object,
        classes: object,
        tile_offsets: object,
        tile_rows: object,
        timeout: float | None,
        **options: Any,
    ) -> None:
        self._set_options(options, timeout)
        if tile_offsets is None and tile_rows is None:
            frame = _frames.one(boxes, scores, classes, options["box_format"])
        else:
            frame = _frames.tiled(boxes, scores, classes, options["box_format"], tile_offsets, tile_rows)
        self.tensors = {"frames": [frame]}

    def _decode(self, reply: Reply) -> NmsResult:
        return _read_frame(reply, reply.message.results[0], reply.execution())


class NmsFramesCall(_FramesCall[list[NmsResult]]):
    def __init__(self, boxes: object, scores: object, classes: object, timeout: float | None, **options: Any) -> None:
        self._set_options(options, timeout)
        self.tensors = {"frames": [*_frames.many(boxes, scores, classes, options["box_format"])]}

    def _decode(self, reply: Reply) -> list[NmsResult]:
        execution = reply.execution()
        return [_read_frame(reply, result, execution) for result in reply.message.results]


def _read_frame(reply: Reply, result: Any, execution: Execution) -> NmsResult:
    return NmsResult(
        indices=reply.array(result.indices, np.int64),
        truncated=result.truncated,
        dropped=result.dropped,
        keeper=reply.optional_array(result, "keeper", np.int64),
        boxes=reply.optional_array(result, "boxes", np.float32),
        scores=reply.optional_array(result, "scores", np.float32),
        overlap=reply.optional_array(result, "overlap", np.float32),
        execution=execution,
    )
