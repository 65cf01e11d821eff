"""Sifting: a smaller head that gives the answer of the whole one, because it lacks only anchors that cannot matter."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arrays import BFLOAT16, to_array, widen_bfloat16
from ._sift_grids import cells_of
from ._sift_plan import Outline, Plan, Quantization, plan_for
from ._sift_rows import NumpyRows, QuantizedRows, Rows, TorchRows

# A smaller head is sent sooner than it is sifted.
_LEAST_PAYING_BYTES = 64 * 1024


class Inputs(NamedTuple):
    """The tensors of a call, from `to_array_in_place`."""

    boxes: list[Any]  # The one head, or with `are_maps` a box map for each stride.
    scores: list[Any]
    priors: Any
    prototypes: Any  # Prototypes are never sifted.
    are_maps: bool


class Sifted(NamedTuple):
    tensors: dict[str, NDArray[Any]]
    options: bytes
    anchors: NDArray[np.int64]  # [images, kept]: the number in the whole head of each anchor that is sent.


def to_array_in_place(value: Any, name: str) -> Any:
    """As `to_array`, but a tensor that can be sifted on its GPU stays there."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor) and _is_on_gpu(value):
        is_dense = value.layout == torch.strided and not value.is_nested
        if is_dense and (
            value.dtype in (torch.int8, torch.uint8) or (value.is_floating_point() and value.element_size() > 1)
        ):
            return value
    return to_array(value, name, is_head=True)


def sift(inputs: Inputs, options: bytes, *, only_where_it_pays: bool) -> Sifted | None:
    """The anchors that may matter, as a smaller head with its own options, or None if the head should go whole."""
    boxes, scores, priors, prototypes, are_maps = inputs
    tensors = [*boxes, *scores]
    if not all(map(_can_be_read, tensors)) or not (priors is None or _can_be_read(priors)):
        return None
    if only_where_it_pays and sum(map(_size_in_bytes, tensors)) < _LEAST_PAYING_BYTES:
        return None
    outlines = tuple(map(_outline, tensors))
    count = len(boxes)
    others = (None if each is None else _outline(each) for each in (priors, prototypes))
    plan = plan_for(options, outlines[:count], outlines[count:], *others, are_maps)
    if plan is None:
        return None

    orders = [plan.boxes_last] * count + [plan.channels_last] * len(scores)
    rows = list(map(_rows_of, tensors, orders, plan.quantizations))
    flags = [_flag(each, plan) for each in rows[-count:]]
    may_matter = flags[0] if count == 1 else np.concatenate(flags, 1)
    flagged = [may_matter[image].nonzero()[0] for image in range(len(may_matter))]
    # Quantized anchors are sent as float32 once sifted, so a quarter of them weighs as much as the whole head.
    whole = may_matter.shape[1] / (1 if plan.quantizations[len(rows) - 1] is None else 4)
    kept = max(1, *map(len, flagged))
    if kept >= whole or (only_where_it_pays and kept > whole / 2):
        return None

    # Flagged anchors keep their order, which breaks ties. An image with fewer is filled with one that cannot matter.
    anchors = np.empty((len(flagged), kept), np.int64)
    for image, own in enumerate(flagged):
        anchors[image, : len(own)] = own
        if len(own) < kept:
            anchors[image, len(own) :] = may_matter[image].argmin()
    lengths = [each.shape[1] for each in flags]
    sent = {"head": _take(rows[:count], lengths, anchors)}
    if scores:
        sent["scores"] = _take(rows[count:], lengths, anchors)
    if plan.grids:
        sent["priors"] = cells_of(plan.grids, anchors)
    elif priors is not None:
        listed = priors.reshape(-1, *priors.shape[-2:])
        own_anchors = anchors if len(listed) > 1 else anchors.reshape(1, -1)
        sent["priors"] = _rows_of(listed, True, None).take(own_anchors).reshape(*anchors.shape, 4)
    return Sifted(sent, plan.options, anchors)


def _take(levels: Sequence[Rows], lengths: Sequence[int], anchors: NDArray[np.int64]) -> NDArray[Any]:
    """The rows of these anchors, which are numbered through all levels. `lengths` has each level's anchor count."""
    taken, first = levels[0].take(anchors if len(levels) == 1 else anchors.clip(0, lengths[0] - 1)), lengths[0]
    for level, length in zip(levels[1:], lengths[1:]):
        own = level.take((anchors - first).clip(0, length - 1))
        taken = np.where((anchors >= first)[:, :, None], widen_bfloat16(own), widen_bfloat16(taken))
        first += length
    return taken


def _flag(rows: Rows, plan: Plan) -> NDArray[np.bool_]:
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


def _rows_of(value: Any, channels_last: bool, quantization: Quantization | None) -> Rows:
    if value.ndim == 4:  # A map, whose cells are its anchors.
        value = value.reshape(len(value), -1, value.shape[3]) if channels_last else value.reshape(*value.shape[:2], -1)
    rows = NumpyRows(value, channels_last) if isinstance(value, np.ndarray) else TorchRows(value, channels_last)
    return rows if quantization is None else QuantizedRows(rows, *quantization)


def _can_be_read(value: Any) -> bool:
    return (
        not isinstance(value, np.ndarray) or value.dtype.kind == "f" or value.dtype == BFLOAT16 or value.itemsize == 1
    )


def _outline(value: Any) -> Outline:
    if isinstance(value, np.ndarray):
        return Outline(value.shape, {"i": -128, "u": 0}.get(value.dtype.kind))
    return Outline(tuple(value.shape), None if value.is_floating_point() else -128 * value.is_signed())


def _size_in_bytes(value: Any) -> int:
    return value.nbytes if isinstance(value, np.ndarray) else int(math.prod(value.shape) * value.element_size())
