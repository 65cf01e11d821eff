"""The Detect tables and their targets: from a raw YOLOv8 head to each image's detections."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from . import nms_reference, workloads
from .case import Case, Contender, Table
from .compare import detections_difference
from .gpu_timing import synchronized
from .libraries import require, torch_on_one_thread, torch_with_gpu, winnow_on
from .nms_calls import Call
from .workloads import IOU_THRESHOLD, SCORE_THRESHOLD, Array, Frame

Library = Callable[[Array], Call]  # The call yields the boxes, scores and classes of each image.


def winnow(head: Any, device: str | None = None, **more: int) -> Call:
    options = {"score_threshold": SCORE_THRESHOLD, "iou_threshold": IOU_THRESHOLD}
    return partial(winnow_on(device).detect, head, "yolov8", device=device, **options, **more)


def _winnow_resident(head: Array) -> Call:
    return synchronized(winnow(torch_with_gpu().from_numpy(head).cuda()))


def _pytorch() -> Callable[[Any], list[Any]]:
    """Decodes the whole batch at once, and loops only over what needs an image's own count of candidates."""
    cat, batched_nms = torch_on_one_thread().cat, require("torchvision.ops").batched_nms

    def detect(head: Any) -> list[Frame]:
        best, labels = head[:, 4:].max(1)
        centres, halves = head[:, :2], head[:, 2:4] / 2
        corners = cat([centres - halves, centres + halves], 1).transpose(1, 2)
        images = []
        for boxes, scores, classes, passed in zip(corners, best, labels, best > SCORE_THRESHOLD, strict=True):
            anchors = passed.nonzero()[:, 0]
            candidates = boxes[anchors], scores[anchors], classes[anchors]
            kept = batched_nms(*candidates, IOU_THRESHOLD)
            images.append(Frame(*(column[kept] for column in candidates)))
        return images

    return detect


def _pytorch_cpu(head: Array) -> Call:
    return partial(_pytorch(), torch_on_one_thread().from_numpy(head))


def _pytorch_cuda(head: Array) -> Call:
    tensor, detect = torch_with_gpu().from_numpy(head), _pytorch()
    return lambda: [Frame(*(column.cpu() for column in image)) for image in detect(tensor.cuda())]


def _pytorch_resident(head: Array) -> Call:
    return synchronized(partial(_pytorch(), torch_with_gpu().from_numpy(head).cuda()))


@cache
def _expected(images: int, seed: int) -> Sequence[Frame]:
    expected = []
    for image in workloads.yolov8_head(images, seed):
        passed = image[:, image[4:].max(axis=0) > SCORE_THRESHOLD].T
        centres, halves, scores = passed[:, :2], passed[:, 2:4] / 2, passed[:, 4:]
        candidates = Frame(np.hstack([centres - halves, centres + halves]), scores.max(axis=1), scores.argmax(axis=1))
        kept = nms_reference.class_by_class(candidates)
        expected.append(Frame(*(column[kept] for column in candidates)))
    return expected


def contender(library: Library, images: int, seed: int) -> Contender:
    call = library(workloads.yolov8_head(images, seed))
    return Contender(call, partial(detections_difference, expected=_expected(images, seed)))


def _case(where: str, images: int, target: float | None, ours: Library, pytorch: Library) -> Case:
    peers = {"PyTorch": partial(contender, pytorch, images)}
    return Case(f"[{images},84,8400] {where}", target, partial(contender, ours, images), peers)


def tables() -> list[Table]:
    cases = [
        _case("resident", 32, 20, _winnow_resident, _pytorch_resident),
        _case("on the GPU, host to host", 1, None, partial(winnow, device="cuda"), _pytorch_cuda),
        _case("on the CPU, one thread", 1, None, winnow, _pytorch_cpu),
    ]
    return [Table("detect", "Detect: a YOLOv8 head, beside decoding and batched_nms for each image", cases)]
