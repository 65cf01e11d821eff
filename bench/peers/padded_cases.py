"""Detect on heads that are already on the GPU, with `multi_label` as in validation: padded, and blocking.

Rows for a real head need WINNOW_REAL_DATA, as the tests do.
"""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from . import workloads
from .case import Case, Contender, Table
from .compare import detections_difference
from .gpu_timing import device_us, synchronized
from .libraries import UnavailableError, require, torch_with_gpu, winnow_on
from .workloads import Array, Frame

_IOU, _MAX_OUTPUT = 0.7, 300


@cache
def _head(kind: str, images: int, seed: int) -> Array:
    if kind == "synthetic":
        return workloads.yolov8_head(images, seed)
    if "WINNOW_REAL_DATA" not in os.environ:
        raise UnavailableError("WINNOW_REAL_DATA is not set")
    # A 320 x 320 head, laid two by two, has the anchors of a 640 x 640 one.
    rows = np.fromfile(Path(os.environ["WINNOW_REAL_DATA"], "yolov8_decoder_input.raw"), np.float32).reshape(-1, 84)
    rows[:, :4] *= 320
    corners = [np.pad(np.array([x, y], np.float32), (0, 82)) for y in (0, 320) for x in (0, 320)]
    return np.ascontiguousarray(np.tile(np.vstack([rows + corner for corner in corners]).T, (images, 1, 1)))


def _options(threshold: float) -> dict[str, Any]:
    return {"score_threshold": threshold, "iou_threshold": _IOU, "multi_label": True, "max_output": _MAX_OUTPUT}


def _check(head: Array, threshold: float) -> Callable[[Sequence[Any]], str | None]:
    """Against the CPU, which the tests hold to a naive reference."""
    images = winnow_on(None).detect(head, "yolov8", **_options(threshold))
    return partial(detections_difference, expected=[Frame(each.boxes, each.scores, each.classes) for each in images])


def _padded(head: Array, threshold: float) -> Contender:
    torch, check = torch_with_gpu(), _check(head, threshold)
    call = partial(winnow_on("cuda").detect_padded, torch.from_numpy(head).cuda(), "yolov8", **_options(threshold))

    def difference(result: Any) -> str | None:
        arrays = result.boxes, result.scores, result.classes
        return check([Frame(*(each[i, :count] for each in arrays)) for i, count in enumerate(result.counts.tolist())])

    def replay_us() -> float:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = call()
        time = device_us(graph.replay)
        if wrong := difference(result):
            raise RuntimeError(f"the graph's answer differs: {wrong}")
        return time

    return Contender(synchronized(call), difference, replay_us)


def _blocking(head: Array, threshold: float) -> Contender:
    call = partial(winnow_on("cuda").detect, torch_with_gpu().from_numpy(head).cuda(), "yolov8", **_options(threshold))
    return Contender(synchronized(call), _check(head, threshold))


def _pytorch(head: Array, threshold: float) -> Contender:
    torch, batched_nms = torch_with_gpu(), require("torchvision.ops").batched_nms
    tensor = torch.from_numpy(head).cuda()

    def detect() -> list[Frame]:
        centres, halves = tensor[:, :2], tensor[:, 2:4] / 2
        corners = torch.cat([centres - halves, centres + halves], 1).transpose(1, 2)
        images = []
        for boxes, scores in zip(corners, tensor[:, 4:].transpose(1, 2), strict=True):
            anchors, classes = torch.where(scores > threshold)
            candidates = boxes[anchors], scores[anchors, classes], classes
            kept = batched_nms(*candidates, _IOU)[:_MAX_OUTPUT]
            images.append(Frame(*(column[kept] for column in candidates)))
        return images

    return Contender(synchronized(detect), _check(head, threshold))


def _case(winnow: Callable[[Array, float], Contender], kind: str, images: int, threshold: float) -> Case:
    def on(library: Callable[[Array, float], Contender]) -> Callable[[int], Contender]:
        return lambda seed: library(_head(kind, images, seed), threshold)

    return Case(f"{kind} x {images}, above {threshold}", None, on(winnow), {"PyTorch": on(_pytorch)})


def tables() -> list[Table]:
    heads = [
        (kind, images, threshold)
        for kind, threshold in (("real", 0.25), ("synthetic", 0.25), ("real", 0.001))
        for images in (1, 32)
    ]
    return [
        Table("padded", title, [_case(winnow, *head) for head in heads])
        for title, winnow in (
            ("detect_padded and a wait, and in brackets a graph's replay", _padded),
            ("detect, on the same heads", _blocking),
        )
    ]
