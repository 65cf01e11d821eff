"""The Fuse call."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _frames
from ._call import Call
from ._reply import Reply
from ._results import FuseResult
from ._rpc import rpc_named
from ._warning import warn_of


class FuseCall(Call[FuseResult]):
    rpc = rpc_named("Fuse")

    def __init__(self, arguments: dict[str, Any]) -> None:
        boxes, scores, classes = map(arguments.pop, ("boxes", "scores", "classes"))
        super().__init__(arguments)
        models = _frames.many(boxes, scores, classes, arguments["box_format"], "model")
        self._rows = [len(model["scores"]) for model in models]
        self.tensors = {"models": [*models]}

    def _result_sizes(self, tensors: Any) -> list[int]:
        # Each row may become a cluster, with a box, a score and a class, and each has its cluster's number.
        return [row_bytes * sum(self._rows) for row_bytes in (16, 4, 8, 4)]

    def _decode(self, reply: Reply) -> FuseResult:
        message = reply.message
        warn_of([message])
        arrays = reply.array(message.boxes), reply.array(message.scores), reply.integers(message.classes)
        clusters = np.split(reply.integers(message.clusters), np.cumsum(self._rows)[:-1])
        return FuseResult(*arrays, clusters, message.dropped, reply.execution())
