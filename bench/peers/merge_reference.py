"""Checks merging by `ios` on one class, in plain NumPy and in linear time for a scene of small objects.

In greedy merging just one set of keepers is consistent: the one in which a row is kept exactly if no better keeper
overlaps it. So it is enough to derive the groups from the keepers that an answer claims, and to compare them.
"""

from collections.abc import Iterator

import numpy as np

from .nms_reference import intersection_and_areas
from .workloads import IOU_THRESHOLD, Array, Frame


def _neighbours(boxes: Array, kept: Array) -> Iterator[tuple[Array, Array]]:
    """Rows and keepers, which pair up all that may touch. No row comes twice in one batch."""
    corners = boxes[:, :2].astype(np.float64)
    x, y = ((corners - corners.min(axis=0)) // (boxes[:, 2:] - corners).max()).astype(np.int64).T + 1
    across = x.max() + 2
    cells = y * across + x
    kept = kept[np.argsort(cells[kept])]
    first = np.searchsorted(cells[kept], np.arange((y.max() + 2) * across + 1))
    by_cell = np.argsort(cells)
    for shift in (-across, 0, across):  # Three cells side by side are one run of `kept`.
        rows, at, end = by_cell, first[cells[by_cell] + shift - 1], first[cells[by_cell] + shift + 2]
        while (more := at < end).any():
            rows, at, end = rows[more], at[more], end[more]
            yield rows, kept[at]
            at += 1


def keepers(frame: Frame, kept: Array, at_threshold: bool = False) -> Array:
    """For each row, the best of `kept` that is better and overlaps it, or else itself.

    With `at_threshold` an overlap that equals the threshold counts, as it does in SAHI and supervision.
    """
    order = np.argsort(-frame.scores, kind="stable")
    rank = np.argsort(order)
    best = rank.copy()
    exceeds = np.greater_equal if at_threshold else np.greater
    for rows, others in _neighbours(frame.boxes, kept):
        shared, own, theirs = intersection_and_areas(frame.boxes.take(rows, 0), frame.boxes.take(others, 0))
        hit = exceeds(shared / np.minimum(own, theirs), IOU_THRESHOLD)
        best[rows[hit]] = np.minimum(best[rows[hit]], rank[others[hit]])
    return order[best]


def connected_keepers(frame: Frame) -> Array:
    """For each row, the best that a chain of overlaps leads to."""
    pairs = []
    for rows, others in _neighbours(frame.boxes, np.arange(len(frame.scores))):
        shared, own, theirs = intersection_and_areas(frame.boxes.take(rows, 0), frame.boxes.take(others, 0))
        pairs.append(np.stack([rows, others])[:, shared / np.minimum(own, theirs) > IOU_THRESHOLD])
    rows, others = np.hstack(pairs)
    order = np.argsort(-frame.scores, kind="stable")
    best = np.argsort(order)
    while (best[others] < best[rows]).any():
        np.minimum.at(best, rows, best[others])
    return order[best]


def enclosing_boxes(frame: Frame, keeper: Array) -> Frame:
    """The frame with each keeper's box grown round its group."""
    columns = frame.boxes.T.copy()
    for extreme, grown, given in zip([np.minimum] * 2 + [np.maximum] * 2, columns, frame.boxes.T, strict=True):
        extreme.at(grown, keeper, given)
    return frame._replace(boxes=columns.T)
