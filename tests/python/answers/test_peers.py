"""Soft, rotated and merging NMS agree with OpenCV, supervision and SAHI, but for what docs/migrating.md lists."""

import naive_nms
import numpy as np
import pytest
import scenes
from numpy.testing import assert_allclose, assert_array_equal

SQUARE = [0, 0, 10, 10]
HALF = [0, 0, 10, 5]
MERGE = {"method": "merge_union", "return_keeper": True}


@pytest.fixture(scope="module")
def dnn():
    return pytest.importorskip("cv2").dnn


@pytest.fixture(scope="module")
def sv():
    return pytest.importorskip("supervision")


@pytest.fixture(scope="module")
def sahi():
    """`sahi(boxes, scores, classes, metric)` gives the merged boxes and their scores, best first."""
    combine = pytest.importorskip("sahi.postprocess.combine")
    prediction = pytest.importorskip("sahi.prediction").ObjectPrediction

    def merge(boxes, scores, classes, metric, kind="GreedyNMMPostprocess"):
        rows = zip(np.asarray(boxes).tolist(), np.asarray(scores).tolist(), np.asarray(classes).tolist())
        given = [prediction(box, label, str(label), score=score) for box, score, label in rows]
        merged = getattr(combine, kind)(0.5, metric.upper(), class_agnostic=False)(given)
        merged.sort(key=lambda each: -each.score.value)
        return [each.bbox.to_xyxy() for each in merged], [each.score.value for each in merged]

    return merge


def untied(seed, n, box_format="xyxy"):
    """Peers break ties in their own ways. SAHI takes no negative coordinates."""
    boxes, _, classes = scenes.frame(seed, n, box_format)
    boxes[:, naive_nms.X_COLUMNS[box_format] + naive_nms.Y_COLUMNS[box_format]] += 100
    return boxes, np.float32((np.random.default_rng(seed).permutation(n) + 1) / n), classes


# ---- OpenCV ----


def opencv_soft(dnn, boxes, scores, method, score_threshold, iou_threshold=0.5, sigma=0.5, top_k=0):
    kind = {"soft_linear": dnn.SOFT_NMSMETHOD_SOFTNMS_LINEAR, "soft_gaussian": dnn.SOFT_NMSMETHOD_SOFTNMS_GAUSSIAN}
    boxes, scores = np.asarray(boxes).tolist(), np.asarray(scores).tolist()
    decayed, rows = dnn.softNMSBoxes(boxes, scores, score_threshold, iou_threshold, top_k, sigma, kind[method])
    return np.ravel(rows).tolist(), np.ravel(decayed)


def opencv_rotated(dnn, boxes, scores, threshold):
    rectangles = [((x, y), (w, h), np.degrees(angle)) for x, y, w, h, angle in np.asarray(boxes).tolist()]
    return np.ravel(dnn.NMSBoxesRotated(rectangles, np.asarray(scores).tolist(), 0, threshold)).tolist()


@pytest.mark.parametrize("top_k", [0, 40])
@pytest.mark.parametrize(
    "options",
    [
        {"method": "soft_linear", "iou_threshold": 0.31, "score_threshold": 0.0011},
        {"method": "soft_gaussian", "score_threshold": 0.0011},
        {"method": "soft_gaussian", "sigma": 0.1, "score_threshold": 0.201},
    ],
    ids=scenes.describe,
)
def test_soft_matches_opencv(api, dnn, options, top_k):
    boxes, scores, _ = untied(1, 400, "xywh")
    boxes = np.int32(boxes)  # OpenCV takes no others.
    rows, decayed = opencv_soft(dnn, boxes, scores, top_k=top_k, **options)
    ours = api.nms(boxes, scores, box_format="xywh", max_output=top_k or None, **options)
    assert ours.indices.tolist() == rows
    assert_allclose(ours.scores, decayed, rtol=1e-4)


def test_opencv_keeps_a_score_that_decays_to_the_threshold(api, dnn):
    frame, options = (
        ([SQUARE, HALF], [1, 0.5]),
        {"method": "soft_linear", "score_threshold": 0.25, "iou_threshold": 0.3},
    )
    assert opencv_soft(dnn, *frame, **options)[0] == [0, 1]
    assert api.nms(*frame, box_format="xywh", **options).indices.tolist() == [0]


@pytest.mark.parametrize("threshold", [0.1, 0.5, 0.7])
def test_rotated_matches_opencv(api, dnn, threshold):
    boxes, scores, _ = untied(2, 400, "cxcywha")
    boxes[:, 2:4] = 80, 30  # So that none contains another.
    ours = api.nms(boxes, scores, box_format="cxcywha", iou_threshold=threshold)
    assert ours.indices.tolist() == opencv_rotated(dnn, boxes, scores, threshold)


def test_opencv_takes_containment_for_a_whole_overlap(api, dnn):
    frame = [[50, 50, 80, 60, 0.3], [52, 50, 8, 6, 1]], [0.9, 0.8]
    assert opencv_rotated(dnn, *frame, 0.5) == [0]
    assert api.nms(*frame, box_format="cxcywha").indices.tolist() == [0, 1]
    assert api.nms(*frame, box_format="cxcywha", metric="ios").indices.tolist() == [0]


# ---- supervision ----


def detections(sv, boxes, scores, classes=None):
    classes = np.zeros(len(scores), int) if classes is None else classes
    return sv.Detections(np.float32(boxes), None, np.float32(scores), classes, data={"row": np.arange(len(scores))})


@pytest.mark.parametrize("agnostic", [False, True], ids=["by_class", "agnostic"])
@pytest.mark.parametrize("metric", ["iou", "ios"])
def test_merging_and_nms_match_supervision(api, sv, metric, agnostic):
    boxes, scores, classes = untied(3, 600)
    given, options = detections(sv, boxes, scores, classes), (0.5, agnostic, sv.OverlapMetric[metric.upper()])
    ours = api.nms(boxes, scores, classes=None if agnostic else classes, metric=metric, **MERGE)
    assert given.with_nms(*options).data["row"].tolist() == sorted(ours.indices)
    theirs = given.with_nmm(*options)
    assert agnostic or (np.diff(theirs.class_id) >= 0).all()
    theirs = theirs[np.argsort(-scores[theirs.data["row"]])]
    assert_array_equal(ours.indices, theirs.data["row"])
    assert_array_equal(ours.boxes, theirs.xyxy)
    # Its confidence is the group's mean by area, and so checks every row's membership.
    areas = np.float64(given.box_area)
    means = np.bincount(ours.keeper, areas * scores)[ours.indices] / np.bincount(ours.keeper, areas)[ours.indices]
    assert_allclose(means, theirs.confidence, rtol=1e-5)
    assert_array_equal(ours.scores, scores[ours.indices])


def test_supervision_merges_at_the_threshold(api, sv):
    frame = [SQUARE, HALF], [0.9, 0.8]
    assert len(detections(sv, *frame).with_nmm(0.5)) == 1
    assert len(api.nms(*frame, **MERGE).indices) == 2


def test_supervision_does_not_prefer_the_first_of_equal_scores(api, sv):
    frame = [SQUARE] * 50, [0.9] * 50
    assert detections(sv, *frame).with_nms(0.5).data["row"].tolist() != [0]
    assert api.nms(*frame).indices.tolist() == [0]


# ---- SAHI ----


@pytest.mark.parametrize("metric", ["iou", "ios"])
def test_groups_match_sahi(api, metric):
    boxes, scores, classes = untied(4, 600)
    group = pytest.importorskip("sahi.postprocess.combine").batched_greedy_nmm
    theirs = group(np.column_stack([boxes, scores, classes]), metric.upper(), 0.5)
    keeper = api.nms(boxes, scores, classes=classes, metric=metric, **MERGE).keeper
    assert {row: best for best, others in theirs.items() for row in [best, *others]} == dict(enumerate(keeper))
    assert (np.diff(classes[list(theirs)]) >= 0).all()


def test_merged_boxes_match_sahi(api, once, sahi):
    boxes, scores, classes = untied(5, 150)
    boxes[:, 2:] = boxes[:, :2] + np.float32([50, 30])  # A growing box then never ceases to match a member.
    ours = api.nms(boxes, scores, classes=classes, metric="ios", **MERGE)
    assert (ours.boxes.tolist(), ours.scores.tolist()) == once(lambda: sahi(boxes, scores, classes, "ios"))


def test_sahi_merges_at_the_threshold(api, sahi):
    frame = [SQUARE, [5, 0, 15, 10]], [0.75, 0.5]
    assert sahi(*frame, [0, 0], "ios")[0] == [[0, 0, 15, 10]]
    assert api.nms(*frame, metric="ios", **MERGE).boxes.tolist() == frame[0]


def test_sahi_loses_a_member_that_the_grown_box_no_longer_matches(api, sahi):
    frame = [[10, 0, 20, 10], [10, 0, 29, 10], [8, 0, 18, 10]], [0.75, 0.5, 0.25]
    assert sahi(*frame, [0, 0, 0], "iou")[0] == [[10, 0, 29, 10]]
    assert api.nms(*frame, **MERGE).boxes.tolist() == [[8, 0, 29, 10]]


def test_sahi_breaks_ties_by_position(api, sahi):
    frame = [[4, 0, 14, 10], [8, 0, 18, 10], SQUARE], [0.5, 0.5, 0.5]
    assert sorted(sahi(*frame, [0, 0, 0], "ios")[0]) == [[0, 0, 14, 10], [8, 0, 18, 10]]
    assert api.nms(*frame, metric="ios", **MERGE).boxes.tolist() == [[0, 0, 18, 10]]


def test_sahi_and_winnow_merge_along_chains_if_asked(api, sahi):
    frame = [SQUARE, [4, 0, 14, 10], [8, 0, 18, 10]], [0.75, 0.5, 0.25]
    assert sahi(*frame, [0, 0, 0], "ios", "NMMPostprocess")[0] == [[0, 0, 18, 10]]
    assert api.nms(*frame, metric="ios", method="merge_connected").boxes.tolist() == [[0, 0, 18, 10]]
    assert api.nms(*frame, metric="ios", **MERGE).boxes.tolist() == [[0, 0, 14, 10], [8, 0, 18, 10]]


def test_sahi_follows_a_chain_only_while_scores_fall(api, sahi):
    frame = [SQUARE, [4, 0, 14, 10], [8, 0, 18, 10]], [0.75, 0.25, 0.5]
    assert sahi(*frame, [0, 0, 0], "ios", "NMMPostprocess")[0] == [[0, 0, 14, 10], [8, 0, 18, 10]]
    assert api.nms(*frame, metric="ios", method="merge_connected").boxes.tolist() == [[0, 0, 18, 10]]


def test_sahi_loses_the_end_of_a_chain_that_the_grown_box_does_not_match(api, sahi):
    frame = [SQUARE, [3, 0, 13, 10], [6, 0, 16, 10]], [0.75, 0.5, 0.25]
    assert sahi(*frame, [0, 0, 0], "iou", "NMMPostprocess")[0] == [[0, 0, 13, 10]]
    assert api.nms(*frame, method="merge_connected").boxes.tolist() == [[0, 0, 16, 10]]
