"""Weighted boxes fusion, against a naive reference and ensemble-boxes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.parametrize("api", ["server", "numpy"], indirect=True)

SCORINGS = ["avg", "max", "box_and_model_avg", "absent_model_aware_avg"]


def ensemble(seed, models=4, objects=40, sides=(0.03, 0.3)):
    """Each model sees an object up to twice, or misses it. Scores are distinct, and coordinates are in [0, 1]."""
    random = np.random.default_rng(seed)
    centres, halves = random.uniform(0.3, 0.7, (objects, 2)), np.exp(random.uniform(*np.log(sides), (objects, 2))) / 2
    labels = random.integers(3, size=objects)
    seen = [np.repeat(np.arange(objects), random.integers(3, size=objects)) for _ in range(models)]
    corners = np.hstack([centres - halves, centres + halves])
    boxes = [
        np.float32(corners[rows] + random.uniform(-0.3, 0.3, (len(rows), 4)) * np.tile(halves[rows], 2))
        for rows in seen
    ]
    return boxes, [np.float32(random.random(len(rows))) for rows in seen], [labels[rows] for rows in seen]


def iou(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared and shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def naive_clusters(boxes, scores, classes, weights, threshold):
    """The (model, row) pairs of each cluster, with its box."""
    rows = [(model, row) for model, each in enumerate(scores) for row in range(len(each))]
    weighted = {(model, row): float(scores[model][row]) * weights[model] for model, row in rows}
    clusters = []
    for model, row in sorted(rows, key=lambda each: -weighted[each]):
        box, label = np.float64(boxes[model][row]), classes[model][row]
        overlaps = [iou(each["box"], box) * (each["label"] == label) for each in clusters]
        if max(overlaps, default=0) <= threshold:
            clusters.append({"box": box, "label": label, "members": [(model, row)]})
            continue
        cluster = clusters[np.argmax(overlaps)]
        cluster["members"].append((model, row))
        sums = sum(weighted[m, r] * np.float64(boxes[m][r]) for m, r in cluster["members"])
        cluster["box"] = np.float64(np.float32(sums / sum(map(weighted.get, cluster["members"]))))
    return {frozenset(each["members"]): each["box"].tolist() for each in clusters}


@pytest.mark.parametrize("threshold", [0, 0.05, 0.3, 0.55, 0.8, 0.875, 1])
@pytest.mark.parametrize(
    ("scale", "sides"), [(1, (0.03, 0.3)), (5000, (0.0005, 0.6)), (np.float32([5000, 1] * 2), (0.03, 0.3))]
)
def test_against_the_reference(api, once, scale, sides, threshold):
    boxes, scores, classes = ensemble(1, sides=sides)
    boxes, scores, weights = (
        [each * scale - scale / 2 for each in boxes],
        [np.ceil(each * 8) for each in scores],
        [2, 1, 1, 0.5],
    )
    result = api.fuse(boxes, scores, classes, weights=weights, iou_threshold=threshold)
    found = {
        frozenset(
            (model, row) for model, each in enumerate(result.clusters) for row in np.flatnonzero(each == number)
        ): box
        for number, box in enumerate(result.boxes.tolist())
    }
    assert found == once(lambda: naive_clusters(boxes, scores, classes, weights, threshold))
    assert (np.diff(result.scores) <= 0).all()


@pytest.mark.parametrize("weights", [None, [2, 1, 0.5, 3]])
@pytest.mark.parametrize(("scoring", "allows_overflow"), [*((each, False) for each in SCORINGS), ("avg", True)])
@pytest.mark.parametrize("seed", range(3))
def test_against_ensemble_boxes(api, seed, scoring, allows_overflow, weights):
    peer = pytest.importorskip("ensemble_boxes")
    arrays = ensemble(seed)
    options = {"weights": weights, "allows_overflow": allows_overflow}
    boxes, scores, classes = peer.weighted_boxes_fusion(*arrays, skip_box_thr=0.1, conf_type=scoring, **options)
    result = api.fuse(*arrays, score_threshold=0.1, scoring=scoring, **options)
    assert 30 < len(scores) < sum(map(len, arrays[1])) * 0.6
    assert_array_equal(result.classes, classes)
    assert_allclose(result.scores, scores, rtol=1e-6)
    assert_allclose(result.boxes, boxes, atol=1e-6)


@pytest.mark.parametrize(
    ("scoring", "expected"), list(zip(SCORINGS, [(2.4 / 3) * 3 / 4, 1.6 / 2, 2.4 / 5 * 3 / 4, 2.4 / 6]))
)
def test_a_worked_example_in_pixels(api, scoring, expected):
    boxes, scores = [[[100, 0, 100, 50], [100, 0, 100, 50]], [[124, 0, 100, 50]], []], [[0.8, 0.2], [0.4], []]
    result = api.fuse(boxes, scores, weights=[2, 1, 1], scoring=scoring, box_format="xywh")
    assert_allclose(result.boxes, [[104, 0, 100, 50]], rtol=1e-6)
    assert_allclose(result.scores, [expected], rtol=1e-6)
    assert [each.tolist() for each in result.clusters] == [[0, 0], [0], []]


def test_ties_go_to_the_earlier_model_and_then_the_lower_row(api):
    first, second, third = ([x, 0, x + 40, 40] for x in (0, 10, 20))
    assert [each.tolist() for each in api.fuse([[first, second], [third]], [[1, 1], [1]]).clusters] == [[0, 0], [1]]
    assert [each.tolist() for each in api.fuse([[third], [second, first]], [[1], [1, 1]]).clusters] == [[0], [0, 1]]


def test_every_row_is_accounted_for(api):
    boxes = [[[0, 0, 9, 9], [0, 0, 9, 9], [0, 0, np.nan, 9], [5, 5, 5, 9], [9, 9, 0, 0]]]
    result = api.fuse(boxes, [[0.9, 0, 0.8, 0.7, 0.6]], [[2**40] * 5], invalid="repair")
    assert (result.clusters[0].tolist(), result.dropped, result.classes.tolist()) == ([0, -1, -1, 1, 0], 1, [2**40] * 2)
    assert api.fuse([[], []], [[], []]).boxes.shape == (0, 4)


TWO = {"boxes": [[[0, 0, 9, 9]], [[1, 0, 9, 9]]], "scores": [[0.9], [0.8]]}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"weights": [1]}, "weights has 1 numbers, but there are 2 models"),
        ({"weights": [1, 0]}, "weights has 0, but each must be positive"),
        ({"weights": [1, np.nan]}, "each must be positive"),
        ({"weights": []}, "weights"),
        ({"scores": [[0.9]]}, "there are 2 models of boxes but 1 of scores"),
        ({"scores": [[0.9], [0.8, 0.7]]}, "model 1: "),
        ({"scores": [[0.9], [np.inf]]}, "model 1: row 0: merge_weighted and fuse need positive, finite scores"),
        ({"boxes": [[[0, 0, 9, 9]], [[9, 0, 1, 9]]]}, "model 1: row 0: the corners are swapped"),
        ({"boxes": [[0, 0, 9, 9], [1, 0, 9, 9]]}, "model 0: boxes has shape [4]"),
        ({"classes": [[0], None]}, "model 1: it has no classes, but other models have"),
        ({"boxes": "first.json", "scores": "second.json"}, "real numbers"),
        ({"boxes": [], "scores": []}, "there are no models"),
        ({"iou_threshold": 55}, "iou_threshold is 55"),
        ({"score_threshold": -1}, "only positive scores"),
        ({"scoring": "mean"}, "choose from avg, max"),
        ({"scoring": "max", "allows_overflow": True}, "allows_overflow is for avg"),
        ({"boxes": [[[0, 0, 9, 9, 0]]] * 2, "box_format": "cxcywha"}, "cannot be fused"),
    ],
)
def test_refusals(api, changes, words):
    assert words in api.refusal("fuse", **{**TWO, **changes})
