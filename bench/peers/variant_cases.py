"""The tables of rotated and soft NMS and their targets: one class, from host memory to host memory."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from . import variant_reference, workloads
from .case import Case, Contender, Table
from .compare import kept_difference
from .libraries import opencv_on_one_thread, winnow_on
from .workloads import IOU_THRESHOLD, SIGMA, SOFT_SCORE_THRESHOLD, Array, Frame

_BOXES = 5000
_OPENCV_METHODS = {
    "soft_linear": "SoftNMSMethod_SOFTNMS_LINEAR",
    "soft_gaussian": "SoftNMSMethod_SOFTNMS_GAUSSIAN",
}


@cache
def _rotated_kept(workload: str, seed: int, containment_suppresses: bool) -> Array:
    return variant_reference.rotated_kept(workloads.frame(workload, seed), containment_suppresses)


def _winnow_rotated(device: str | None, workload: str, seed: int) -> Contender:
    boxes, scores, _ = workloads.frame(workload, seed)
    call = partial(winnow_on(device).nms, boxes, scores, IOU_THRESHOLD, box_format="cxcywha", device=device)
    return Contender(call, partial(kept_difference, expected=_rotated_kept(workload, seed, False)))


def _opencv_rotated(workload: str, seed: int) -> Contender:
    boxes, scores, _ = workloads.frame(workload, seed)
    rectangles = [((x, y), (w, h), float(np.degrees(angle))) for x, y, w, h, angle in boxes.tolist()]
    call = partial(opencv_on_one_thread().dnn.NMSBoxesRotated, rectangles, scores, 0.0, IOU_THRESHOLD)
    return Contender(call, partial(kept_difference, expected=_rotated_kept(workload, seed, True)))


def _in_whole_pixels(workload: str, seed: int) -> Frame:
    """OpenCV's soft NMS takes only integers, so Winnow gets the same boxes."""
    frame = workloads.frame(workload, seed)
    return frame._replace(boxes=np.rint(frame.boxes))


@cache
def _soft_difference(method: str, workload: str, seed: int, rows: tuple[int], scores: tuple[float]) -> str | None:
    return variant_reference.soft_difference(_in_whole_pixels(workload, seed), method, np.array(rows), np.array(scores))


def _soft_check(method: str, workload: str, seed: int) -> Callable[[Any, Any], str | None]:
    """Replays each distinct answer only once."""
    return lambda rows, scores: _soft_difference(method, workload, seed, tuple(rows), tuple(scores))


def winnow_soft(method: str, device: str | None, workload: str, seed: int) -> Contender:
    boxes, scores, _ = _in_whole_pixels(workload, seed)
    options = {"method": method, "sigma": SIGMA, "score_threshold": SOFT_SCORE_THRESHOLD, "device": device}
    call = partial(winnow_on(device).nms_details, boxes, scores, IOU_THRESHOLD, **options)
    check = _soft_check(method, workload, seed)
    return Contender(call, lambda result: check(result.indices, result.scores))


def _opencv_soft(method: str, workload: str, seed: int) -> Contender:
    boxes, scores, _ = _in_whole_pixels(workload, seed)
    dnn, xywh = opencv_on_one_thread().dnn, np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(int).tolist()
    options = {"sigma": SIGMA, "method": getattr(dnn, _OPENCV_METHODS[method])}
    call = partial(dnn.softNMSBoxes, xywh, scores, SOFT_SCORE_THRESHOLD, IOU_THRESHOLD, **options)
    check = _soft_check(method, workload, seed)
    return Contender(call, lambda result: check(result[1], result[0]))


def cases(device: str | None, target: float, boxes: int = _BOXES) -> list[Case]:
    rotated, upright = f"rotated-{boxes}", f"detector-{boxes}"
    races = {
        rotated: (partial(_winnow_rotated, device, rotated), partial(_opencv_rotated, rotated)),
        **{
            f"{method}, {upright}": (
                partial(winnow_soft, method, device, upright),
                partial(_opencv_soft, method, upright),
            )
            for method in _OPENCV_METHODS
        },
    }
    return [Case(name, target, winnow, {"OpenCV": opencv}) for name, (winnow, opencv) in races.items()]


def tables() -> list[Table]:
    return [
        Table("variants", "GPU rotated and soft NMS: host to host, one class", cases("cuda", 20)),
        Table("variants", "CPU rotated and soft NMS: one thread, one class", cases(None, 3)),
    ]
