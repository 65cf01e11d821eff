"""The Nms call, of one frame or many."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from . import _frames
from ._call import Call, Result
from ._reply import Reply
from ._results import Execution, NmsResult, make_record
from ._rpc import rpc_named
from ._warning import warn_of


class _FramesCall(Call[Result]):
    rpc = rpc_named("Nms")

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
    def __init__(self, arguments: dict[str, Any]) -> None:
        take = arguments.pop
        boxes, scores, classes = take("boxes"), take("scores"), take("classes")
        tile_offsets, tile_rows = take("tile_offsets"), take("tile_rows")
        super().__init__(arguments)
        if tile_offsets is None and tile_rows is None:
            frame = _frames.one(boxes, scores, classes, arguments["box_format"])
        else:
            frame = _frames.tiled(boxes, scores, classes, arguments["box_format"], tile_offsets, tile_rows)
        self.tensors = {"frames": [frame]}

    def _decode(self, reply: Reply) -> NmsResult:
        result = reply.message.results[0]
        if result.warnings:
            warn_of([result])
        return _read_frame(reply, result, reply.execution())


class NmsFramesCall(_FramesCall[list[NmsResult]]):
    def __init__(self, arguments: dict[str, Any]) -> None:
        boxes, scores, classes = map(arguments.pop, ("boxes", "scores", "classes"))
        super().__init__(arguments)
        self.tensors = {"frames": [*_frames.many(boxes, scores, classes, arguments["box_format"])]}

    def _decode(self, reply: Reply) -> list[NmsResult]:
        warn_of(reply.message.results)
        execution = reply.execution()
        return [_read_frame(reply, result, execution) for result in reply.message.results]


def _read_frame(reply: Reply, result: Any, execution: Execution) -> NmsResult:
    has = result.HasField
    fields = {
        "indices": reply.integers(result.indices),
        "truncated": result.truncated,
        "dropped": result.dropped,
        "keeper": reply.integers(result.keeper) if has("keeper") else None,
        "boxes": reply.array(result.boxes) if has("boxes") else None,
        "scores": reply.array(result.scores) if has("scores") else None,
        "overlap": reply.array(result.overlap) if has("overlap") else None,
        "execution": execution,
    }
    return make_record(NmsResult, fields)
