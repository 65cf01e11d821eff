"""NMS as docs/api.md defines it, written for plainness and sharing nothing with the kernels."""

import math
from collections import Counter
from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

F32 = np.float32
X_COLUMNS = {"xyxy": [0, 2], "yxyx": [1, 3], "xywh": [0], "cxcywh": [0], "cxcywha": [0]}
Y_COLUMNS = {"xyxy": [1, 3], "yxyx": [0, 2], "xywh": [1], "cxcywh": [1], "cxcywha": [1]}


def to_corners(boxes, box_format):
    """Rotated boxes stay as they are."""
    first, second = boxes[:, :2], boxes[:, 2:4]
    if box_format == "xywh":
        return np.hstack([first, first + second])
    if box_format == "cxcywh":
        return np.hstack([first - second / 2, first + second / 2])
    return boxes[:, [1, 0, 3, 2]] if box_format == "yxyx" else boxes.copy()


def from_corners(corners, box_format):
    low, high = corners[:, :2], corners[:, 2:4]
    if box_format == "xywh":
        return np.hstack([low, high - low])
    if box_format == "cxcywh":
        return np.hstack([(low + high) / 2, high - low])
    return corners[:, [1, 0, 3, 2]] if box_format == "yxyx" else corners


def upright_overlaps(box, others, metric):
    sides = np.maximum(0, np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]))
    shared = sides[:, 0] * sides[:, 1]
    area = (box[2] - box[0]) * (box[3] - box[1])
    areas = (others[:, 2] - others[:, 0]) * (others[:, 3] - others[:, 1])
    whole = (area + areas) - shared if metric == "iou" else np.minimum(area, areas)
    return np.divide(shared, whole, out=np.zeros_like(shared), where=whole > 0)


def outline(box, origin):
    """The four corners of a rotated box, in float64."""
    x, y, width, height, angle = map(float, box)
    x, y, cos, sin = x - float(origin[0]), y - float(origin[1]), math.cos(angle), math.sin(angle)
    steps = [(i * width / 2, j * height / 2) for i, j in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    return [(x + along * cos - across * sin, y + along * sin + across * cos) for along, across in steps]


def edges(points):
    return zip(points, points[1:] + points[:1])


def shared_area(points, window):
    """Sutherland-Hodgman clipping, then the shoelace formula."""
    for (x0, y0), (x1, y1) in edges(window):
        with_depth = [(x, y, (x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)) for x, y in points]
        points = []
        for (x, y, depth), (next_x, next_y, next_depth) in edges(with_depth):
            if depth >= 0:
                points.append((x, y))
            if (depth >= 0) != (next_depth >= 0):
                share = depth / (depth - next_depth)
                points.append((x + share * (next_x - x), y + share * (next_y - y)))
    return abs(sum(x * next_y - next_x * y for (x, y), (next_x, next_y) in edges(points))) / 2


def rotated_overlap(a, b, metric, intersect=shared_area):
    areas = float(a[2]) * float(a[3]), float(b[2]) * float(b[3])
    if min(areas) == 0:
        return 0.0
    shared = intersect(outline(a, a), outline(b, a))
    return shared / (sum(areas) - shared if metric == "iou" else min(areas))


def rotated_overlaps(box, others, metric):
    reach = (np.hypot(*box[2:4]) + np.hypot(others[:, 2], others[:, 3])) / 2
    near = np.hypot(*(others[:, :2] - box[:2]).T) <= 1.01 * reach
    overlaps = np.zeros(len(others), F32)
    overlaps[near] = [rotated_overlap(box, other, metric) for other in others[near]]
    return np.where(overlaps >= 1 - 2**-15, F32(1), overlaps)


def by_row(classes, common, table):
    return F32([(table or {}).get(each, common) for each in classes.tolist()])


def best_first(rows, scores):
    return rows[np.lexsort((rows, -scores[rows]))]


def nms(
    boxes,
    scores,
    classes=None,
    *,
    iou_threshold=0.5,
    score_threshold=None,
    class_iou_thresholds=None,
    class_score_thresholds=None,
    max_candidates=None,
    max_per_class=None,
    max_output=None,
    box_format="xyxy",
    invalid="reject",
    metric="iou",
    method="greedy",
    sigma=0.5,
    return_keeper=False,
    return_overlap=False,
    tile_offsets=None,
    tile_rows=None,
    rivals=None,
):
    """Rows with equal `rivals` suppress each other; unless given, those are the classes. Also gives `corners`."""
    boxes, scores = np.array(boxes, F32), np.array(scores, F32)
    classes = np.zeros(len(scores), int) if classes is None else np.asarray(classes)
    rivals = classes if rivals is None else rivals
    rotated, soft = box_format == "cxcywha", method.startswith("soft")
    if tile_offsets is not None:
        offsets = np.repeat(F32(tile_offsets), tile_rows, axis=0)
        boxes[:, X_COLUMNS[box_format]] += offsets[:, :1]
        boxes[:, Y_COLUMNS[box_format]] += offsets[:, 1:]
    with np.errstate(invalid="ignore"):
        corners = to_corners(boxes, box_format)
    valid = repair_and_check(corners, rotated, invalid == "repair") & ~np.isnan(scores)
    assert valid.all() or invalid != "reject"

    if score_threshold is None:
        score_threshold = 0.001 if soft else np.nan
    floors = by_row(classes, score_threshold, class_score_thresholds)
    thresholds = by_row(classes, iou_threshold, class_iou_thresholds)
    passed = best_first(np.flatnonzero(valid & ~(scores <= floors)), scores)
    candidates = passed[:max_candidates]

    keeper, overlap, kept = np.full(len(scores), -1), np.zeros(len(scores), F32), []
    for group in np.unique(rivals[candidates]):
        left = candidates[rivals[candidates] == group]
        while len(left):
            best, left = left[0], left[1:]
            kept.append(best)
            keeper[best] = best
            overlaps = (rotated_overlaps if rotated else upright_overlaps)(corners[best], corners[left], metric)
            above = overlaps > thresholds[best]
            if method == "soft_linear":
                scores[left[above]] *= 1 - overlaps[above]
            elif method == "soft_gaussian":
                scores[left] *= F32(np.exp(-(np.float64(overlaps) ** 2) / float(F32(sigma))))
            else:
                unvisited = list(left[above]) if method == "merge_connected" else []
                while unvisited:
                    reached = upright_overlaps(corners[unvisited.pop()], corners[left], metric) > thresholds[best]
                    unvisited += list(left[reached & ~above])
                    above |= reached
                keeper[left[above]], overlap[left[above]] = best, overlaps[above]
            left = best_first(left[scores[left] > floors[left]], scores) if soft else left[~above]

    rows = apply_caps(best_first(np.array(kept, int), scores), classes, max_per_class, max_output)
    cut = ~np.isin(keeper, rows)
    keeper[cut], overlap[cut] = -1, 0
    out = merged(corners, scores, keeper, rows, method)
    gives_boxes = method != "greedy" or tile_offsets is not None
    return SimpleNamespace(
        indices=rows,
        truncated=len(candidates) < len(passed) or len(rows) < len(kept),
        dropped=int((~valid).sum()),
        keeper=keeper if return_keeper else None,
        overlap=overlap if return_overlap else None,
        boxes=from_corners(out, box_format) if gives_boxes else None,
        scores=scores[rows] if gives_boxes else None,
        corners=out,
    )


def repair_and_check(corners, rotated, repair):
    """Which rows are valid, once repaired in place."""
    in_range = (np.abs(corners) <= 1e9).all(axis=1)
    low, high = corners[:, :2], corners[:, 2:4]
    if repair and rotated:
        corners[:, 2:4] = np.abs(high)
    elif repair:
        corners[:] = np.hstack([np.minimum(low, high), np.maximum(low, high)])
    return in_range & (high >= (0 if rotated else low)).all(axis=1)


def apply_caps(rows, classes, max_per_class, max_output):
    seen, allowed = Counter(), []
    for row in rows:
        seen[classes[row]] += 1
        if max_per_class is None or seen[classes[row]] <= max_per_class:
            allowed.append(row)
    return np.array(allowed[:max_output], int)


def merged(corners, scores, keeper, rows, method):
    out = corners[rows]
    if method.startswith("merge"):
        for i, row in enumerate(rows):
            members, weights = np.float64(corners[keeper == row]), np.float64(scores[keeper == row])
            enclosing = [*members[:, :2].min(axis=0), *members[:, 2:].max(axis=0)]
            out[i] = weights @ members / weights.sum() if method == "merge_weighted" else enclosing
    return out


def assert_same(ours, expected, options):
    """To the bit, but where the manual leaves room: exp, polygon overlap and the weighted mean."""
    method, rotated = options.get("method", "greedy"), options.get("box_format") == "cxcywha"
    assert_array_equal(ours.indices, expected.indices)
    assert (ours.truncated, ours.dropped) == (expected.truncated, expected.dropped)
    inexact_decay = method == "soft_gaussian" or (rotated and method == "soft_linear")
    tolerances = {
        "keeper": {},
        "overlap": {"atol": 1e-4} if rotated else {},
        "scores": {"rtol": 1e-4 if rotated else 1e-5} if inexact_decay else {},
        "boxes": {"rtol": 2**-23, "atol": 2**-13} if method == "merge_weighted" else {},
    }
    for name, tolerance in tolerances.items():
        assert_close(getattr(ours, name), getattr(expected, name), name, **tolerance)


def assert_close(ours, expected, name, rtol=0, atol=0):
    assert (ours is None) == (expected is None), name
    if expected is not None:
        assert ours.shape == expected.shape, name
        assert_allclose(ours, expected, rtol=rtol, atol=atol, err_msg=name)
