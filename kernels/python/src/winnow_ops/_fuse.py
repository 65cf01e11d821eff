"""Weighted boxes fusion."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _core, _tracing
from ._arrays import on_host
from ._error import Error
from ._gpu import split_rows, torch_for
from ._options import fuse_options


class FuseResult(NamedTuple):
    """The k clusters, best first. Its arrays are torch tensors if the first model's boxes are."""

    boxes: Any  #: float32 [k, 4], in the call's format.
    scores: Any  #: float32
    classes: Any  #: int64
    clusters: Sequence[Any]  #: For each model, int64 [n]: the cluster that each row joined, or -1 if it took no part.
    dropped: int  #: How many invalid rows were left out.


def fuse(
    boxes: Any,
    scores: Any,
    classes: Any = None,
    weights: Sequence[float] | None = None,
    iou_threshold: float = 0.55,
    *,
    score_threshold: float = 0.0,
    scoring: str = "avg",
    allows_overflow: bool = False,
    box_format: str = "xyxy",
    invalid: str = "reject",
) -> FuseResult:
    """Weighted boxes fusion of the detections that several models made of one image. It runs on the CPU.

    Args:
        boxes: [n, 4] for each model, in any coordinates.
        scores: [n] for each model.
        classes: [n] whole numbers for each model. Only boxes of one class are fused.
        weights: One for each model, by which its scores are multiplied. None is ones.
        iou_threshold: A box joins the cluster that it overlaps most, if by more than this.
        score_threshold: Only scores above this, before weighting, take part.
        scoring: How a cluster is scored: "avg", "max", "box_and_model_avg" or "absent_model_aware_avg".
        allows_overflow: For "avg": count every member, even more than one a model.
        box_format: As for `nms`, but not rotated.
        invalid: As for `nms`.
    """
    fields: dict[str, Any] = {
        "iou_threshold": iou_threshold,
        "score_threshold": score_threshold,
        "scoring": scoring,
        "allows_overflow": allows_overflow,
        "box_format": box_format,
        "invalid": invalid,
    }
    if _tracing.active():
        why = "winnow_ops.fuse runs on the host, which a graph cannot do; call it outside"
        return _tracing.calls.outside_graph(why, fuse, boxes, scores, classes, weights, **fields)
    options = fuse_options(weights, fields)
    labels = [None] * len(boxes) if classes is None else classes
    for name, each in ("boxes", boxes), ("scores", scores), ("classes", labels):
        if isinstance(each, (str, bytes)):
            raise Error(f"{name} is text, but must have an array of real numbers for each model")
        if len(each) != len(boxes):
            raise Error(f"there are {len(boxes)} models of boxes but {len(each)} of {name}")
    models = [(on_host(b), on_host(s), None if c is None else on_host(c)) for b, s, c in zip(boxes, scores, labels)]
    *arrays, dropped = _core.fuse_host(models, options)
    if (torch := torch_for(type(boxes[0]))) is not None:
        arrays = list(map(torch.module.from_numpy, arrays))
    return FuseResult(arrays[0], arrays[1], arrays[2], split_rows(arrays[3], list(map(len, scores))), dropped)
