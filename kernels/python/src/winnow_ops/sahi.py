"""Winnow's NMS and merging as post-processing types of SAHI."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ._error import Error
from ._nms import nms_details
from ._peers import import_peer

__all__ = ["register"]

_TESTED_VERSION = "0.12"
_METHODS = {"WINNOW_NMS": "greedy", "WINNOW_GREEDYNMM": "merge_union", "WINNOW_NMM": "merge_connected"}


def register() -> None:
    """Adds WINNOW_NMS, WINNOW_GREEDYNMM and WINNOW_NMM to the values of `postprocess_type`. SAHI's own stay."""
    sahi = import_peer("sahi", _TESTED_VERSION)
    from sahi import predict

    if not hasattr(predict, "POSTPROCESS_NAME_TO_CLASS"):
        raise Error(f"sahi {sahi.__version__} has no table of post-processing types; install sahi {_TESTED_VERSION}")
    for name, method in _METHODS.items():
        predict.POSTPROCESS_NAME_TO_CLASS[name] = functools.partial(_Postprocess, method)


class _Postprocess:
    """Maps a list of `ObjectPrediction` to those that remain, best first. The arguments after `method` are SAHI's."""

    def __init__(
        self, method: str, match_threshold: float = 0.5, match_metric: str = "IOU", class_agnostic: bool = True
    ) -> None:
        if match_metric not in ("IOU", "IOS"):
            raise Error(f"match_metric is {match_metric!r}; choose from IOU, IOS")
        if not 0 < match_threshold <= 1:
            raise Error(f"match_threshold is {match_threshold!r}, but must be above 0 and at most 1")
        self.method = method
        self.match_threshold, self.match_metric, self.class_agnostic = match_threshold, match_metric, class_agnostic

    def __call__(self, predictions: list[Any]) -> list[Any]:
        if not predictions:
            return []
        rows = np.array([(*each.bbox.to_xyxy(), each.score.value) for each in predictions], np.float32)
        # SAHI ranks equal scores by their coordinates, and Winnow by their rows.
        order = np.lexsort((*rows.T[3::-1], -rows[:, 4]))
        ranked, rows = [predictions[row] for row in order.tolist()], rows[order]
        # SAHI matches at the threshold and Winnow only above it, so Winnow gets the next float32 down.
        threshold = float(np.nextafter(np.float32(self.match_threshold), np.float32(0)))
        classes = None if self.class_agnostic else [each.category.id for each in ranked]
        merges = self.method != "greedy"
        try:
            result = nms_details(
                rows[:, :4],
                rows[:, 4],
                threshold,
                classes,
                metric=self.match_metric.lower(),
                method=self.method,
                return_keeper=merges,
            )
        except Error as error:
            if error.row is None:
                raise
            raise Error(f"prediction {order[error.row]}, {ranked[error.row].bbox}: {error.cause}") from None
        if not merges:
            return [ranked[row] for row in result.indices.tolist()]
        groups: dict[int, list[Any]] = {row: [] for row in result.indices.tolist()}
        for prediction, keeper in zip(ranked, result.keeper.tolist()):
            groups[keeper].append(prediction)
        return [group[0] if len(group) == 1 else _merged(group) for group in groups.values()]


def _merged(group: list[Any]) -> Any:
    """One prediction from several, best first. Its corners are theirs, not rounded to float32."""
    from sahi.postprocess.utils import merge_object_prediction_pair
    from sahi.prediction import ObjectPrediction

    best = group[0]
    if all(each.mask for each in group):
        merged = functools.reduce(merge_object_prediction_pair, group)
        merged.category = best.category
        return merged
    left, top, right, bottom = zip(*(each.bbox.to_xyxy() for each in group))
    return ObjectPrediction(
        bbox=[min(left), min(top), max(right), max(bottom)],
        category_id=best.category.id,
        category_name=best.category.name,
        score=best.score.value,
        shift_amount=list(best.bbox.shift_amount),
    )
