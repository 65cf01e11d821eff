"""Sifting: a smaller head that gives the answer of the whole one, because it lacks only anchors that cannot matter."""

from __future__ import annotations

import functools
import math
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arrays import BFLOAT16, to_array
from ._sift_plan import Plan, plan_for
from ._sift_rows import NumpyRows, TorchRows

# A smaller head is sent sooner than it is sifted.
_LEAST_PAYING_BYTES = 64 * 1024


class Sifted(NamedTuple):
    tensors: dict[str, NDArray[Any]]
    options: bytes
    anchors: NDArray[np.int64]  # [images, kept]: the number in the whole head of each anchor that is sent.


def to_array_in_place(value: Any, name: str) -> Any:
    """As `to_array`, but a tensor that can be sifted on its GPU stays there."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor) and _is_on_gpu(value):
        is_dense = value.layout == torch.strided and not value.is_nested
        if is_dense and value.is_floating_point() and value.element_size() > 1:
            return value
    return to_array(value, name)


def sift(inputs: dict[str, Any], options: bytes, *, only_where_it_pays: bool) -> Sifted | None:
    """`inputs` are the request's tensors by field, from `to_array_in_place`. None means that they should go whole."""
    if not all(map(_holds_floats, inputs.values())):
        return None
    if only_where_it_pays and sum(map(_size_in_bytes, inputs.values())) < _LEAST_PAYING_BYTES:
        return None
    head, scores = inputs["head"], inputs.get("scores")
    plan = plan_for(options, tuple(head.shape), None if scores is None else tuple(scores.shape))
    if plan is None:
        return None

    scored = _rows_of(head if scores is None else scores, plan.channels_last)
    may_matter = _flag(scored, plan)
    flagged = [may_matter[image].nonzero()[0] for image in range(len(may_matter))]
    kept, whole = max(1, *map(len, flagged)), may_matter.shape[1]
    if kept == whole or (only_where_it_pays and kept > whole / 2):
        return None

    # Flagged anchors keep their order, which breaks ties. An image with fewer is filled with one that cannot matter.
    anchors = np.empty((len(flagged), kept), np.int64)
    for image, own in enumerate(flagged):
        anchors[image, : len(own)] = own
        if len(own) < kept:
            anchors[image, len(own) :] = may_matter[image].argmin()
    if scores is None:
        return Sifted({"head": scored.take(anchors)}, plan.options, anchors)
    boxes = _rows_of(head, channels_last=True).take(anchors)
    return Sifted({"head": boxes, "scores": scored.take(anchors)}, plan.options, anchors)


def _flag(rows: NumpyRows | TorchRows, plan: Plan) -> NDArray[np.bool_]:
    """[images, anchors]: whether each may be a candidate. A NaN is one, so every test is "not at or below"."""
    others = [span for span in (plan.objectness, plan.background) if span is not None]
    with np.errstate(all="ignore"):
        greatest = rows.greatest([*plan.scores, *others])
        score = functools.reduce(np.maximum, greatest[: len(plan.scores)])
        if plan.objectness is not None:
            objectness = greatest[-1]
            score = score * objectness
            if (objectness <= 0).any():  # Then the least class score may give the greatest product, or a NaN.
                score = np.maximum(score, rows.least(*plan.scores) * objectness)
        elif plan.background is not None:
            background = greatest[-1]
            score = np.where(np.isfinite(background), score - background, np.float32(np.nan))
        return ~(score <= plan.bound)


def _is_on_gpu(tensor: Any) -> bool:
    return bool(tensor.is_cuda)


def _rows_of(value: Any, channels_last: bool) -> NumpyRows | TorchRows:
    return NumpyRows(value, channels_last) if isinstance(value, np.ndarray) else TorchRows(value, channels_last)


def _holds_floats(value: Any) -> bool:
    return not isinstance(value, np.ndarray) or value.dtype.kind == "f" or value.dtype == BFLOAT16


def _size_in_bytes(value: Any) -> int:
    return value.nbytes if isinstance(value, np.ndarray) else int(math.prod(value.shape) * value.element_size())
