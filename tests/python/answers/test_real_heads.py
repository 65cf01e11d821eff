"""The raw output of four real detectors, against pipelines of NumPy and torchvision or shapely.

WINNOW_REAL_DATA names a folder with the files of tests/nnstreamer_decoder_boundingbox in
github.com/nnstreamer/nnstreamer. They are LGPL, and so not kept here. Their coordinates are normalised.
"""

import os
from pathlib import Path

import naive_detect
import naive_nms
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("error::winnow.InputWarning", "error::winnow_ops.InputWarning")

COLUMNS = {"yolov5": 85, "yolov8": 84, "yolov8_obb": 20, "yolov10": 6}
PREDICT = {"score_threshold": 0.25, "iou_threshold": 0.7}
VALIDATE = {"score_threshold": 0.001, "multi_label": True}


def read(model):
    if not (folder := os.environ.get("WINNOW_REAL_DATA")):
        pytest.skip("needs WINNOW_REAL_DATA")
    return np.fromfile(Path(folder) / f"{model}_decoder_input.raw", "<f4").reshape(-1, COLUMNS[model])


def candidates(table, score_threshold, multi_label=False, **_):
    passed = table > np.float32(score_threshold)
    if not multi_label:
        passed &= np.arange(table.shape[1]) == table.argmax(axis=1)[:, None]
    return *np.nonzero(passed), table[passed]


def torchvision_by_class(boxes, scores, classes, threshold):
    """One call a class, since batched_nms would shift the boxes, and so round them."""
    tensor, nms = pytest.importorskip("torch").from_numpy, pytest.importorskip("torchvision.ops").nms
    groups = [np.flatnonzero(classes == each) for each in np.unique(classes)]
    kept = [rows[nms(tensor(boxes[rows]), tensor(scores[rows]), threshold).numpy()] for rows in groups]
    return naive_nms.best_first(np.concatenate(kept), scores)


def in_a_640_by_480_photo(corners):
    """Letterboxed to 320, it is halved and has 40 rows above it."""
    return np.float32(np.clip((np.float64(corners) - [0, 40, 0, 40]) * 2, 0, [640, 480, 640, 480]))


def assert_found(found, anchors, classes, scores):
    assert len(anchors) > 0
    assert_array_equal(found.indices, anchors)
    assert_array_equal(found.classes, classes)
    assert_array_equal(found.scores, scores)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("options", [PREDICT, {**VALIDATE, "iou_threshold": 0.45}, {**VALIDATE, "iou_threshold": 0.7}])
@pytest.mark.parametrize("model", ["yolov5", "yolov8"])
def test_upright_heads(api, model, options, dtype):
    head = read(model).astype(dtype)
    rows = np.float32(head)
    anchors, classes, scores = candidates(rows[:, 5:] * rows[:, 4:5] if model == "yolov5" else rows[:, 4:], **options)
    corners = naive_nms.to_corners(rows[anchors, :4] * np.float32(320), "cxcywh")
    kept = torchvision_by_class(corners, scores, classes, options["iou_threshold"])
    sizes = {"normalized": True, "network_wh": (320, 320), "image_wh": (640, 480)}
    for given, channels_last in (head, True), (np.ascontiguousarray(head.T), False):
        (found,) = api.detect(given[None], model, channels_last=channels_last, **sizes, **options)
        assert_found(found, anchors[kept], classes[kept], scores[kept])
        assert_array_equal(found.boxes, in_a_640_by_480_photo(corners[kept]))


@pytest.mark.parametrize(
    ("model", "iou_threshold", "count"),
    [("yolov5", 0.45, 379), ("yolov5", 0.7, 841), ("yolov8", 0.45, 110), ("yolov8", 0.7, 159)],
)
def test_the_known_counts(api, model, iou_threshold, count):
    (found,) = api.detect(read(model)[None], model, channels_last=True, iou_threshold=iou_threshold, **VALIDATE)
    assert len(found.indices) == count


@pytest.mark.parametrize("suppress", [None, True])
def test_the_end_to_end_head(api, suppress):
    rows = read("yolov10")
    anchors = naive_nms.best_first(np.flatnonzero(rows[:, 4] > np.float32(0.001)), rows[:, 4])
    corners = rows[:, :4] * np.float32(320)
    if suppress:
        anchors = anchors[torchvision_by_class(corners[anchors], rows[anchors, 4], rows[anchors, 5], 0.7)]
    sizes = {"normalized": True, "network_wh": (320, 320), "image_wh": (640, 480)}
    (found,) = api.detect(rows[None], "end_to_end", score_threshold=0.001, suppress=suppress, **sizes)
    assert_found(found, anchors, rows[anchors, 5], rows[anchors, 4])
    assert_array_equal(found.boxes, in_a_640_by_480_photo(corners[anchors]))


def shapely_by_class(boxes, scores, classes, threshold):
    polygon = pytest.importorskip("shapely.geometry").Polygon
    shapes = [polygon(naive_nms.outline(box, (0, 0))) for box in boxes]

    def iou(a, b):
        shared = a.intersection(b).area
        return shared / (a.area + b.area - shared)

    kept = []
    for row in naive_nms.best_first(np.arange(len(scores)), scores):
        if not any(classes[best] == classes[row] and iou(shapes[best], shapes[row]) > threshold for best in kept):
            kept.append(row)
    return kept


@pytest.mark.parametrize("iou_threshold", [0.45, 0.7])
def test_the_rotated_head_against_shapely(api, once, iou_threshold):
    rows = read("yolov8_obb")
    anchors, classes, scores = candidates(rows[:, 4:-1], 0.25)
    boxes = np.hstack([rows[anchors, :4] * np.float32(640), rows[anchors, -1:]])
    kept = once(lambda: shapely_by_class(boxes, scores, classes, iou_threshold))
    sizes = {"normalized": True, "network_wh": (640, 640), "image_wh": (1280, 960)}
    (found,) = api.detect(rows.T[None], "yolov8_obb", iou_threshold=iou_threshold, **sizes)
    assert_found(found, anchors[kept], classes[kept], scores[kept])
    assert_allclose(found.boxes, (np.float64(boxes[kept]) - [0, 80, 0, 0, 0]) * [2, 2, 2, 2, 1], rtol=2**-24)


def test_every_candidate_of_the_rotated_head(api, once):
    head = read("yolov8_obb")[None]
    options = {"channels_last": True, "normalized": True, "network_wh": (640, 640), **VALIDATE}
    expected = once(lambda: naive_detect.detect(head, "yolov8_obb", **options))
    naive_detect.assert_same(api.detect(head, "yolov8_obb", **options), expected, options)


@pytest.mark.parametrize("model", ["yolov5", "yolov8_obb"])
def test_the_wrong_axis_order_is_noticed(api, model):
    head = read(model)
    assert "channels_last" in api.refusal("detect", (head.T if model == "yolov5" else head)[None], model)
