"""Detect agrees with Ultralytics, but for what docs/migrating.md lists."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import scenes
from numpy.testing import assert_allclose, assert_array_equal


@pytest.fixture(scope="module")
def ultralytics(torch, ultralytics_package):
    from ultralytics.utils import nms, ops

    def detect(head, **options):
        """Rows of box, score, class and extras."""
        return nms.non_max_suppression(torch.tensor(head), **{"iou_thres": 0.7, **options})[0].numpy()

    return SimpleNamespace(detect=detect, scale_boxes=ops.scale_boxes)


def head_of(*anchors):
    return np.float32([anchors]).transpose(0, 2, 1)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({}, {}),
        ({"agnostic": True, "max_det": 20}, {"class_agnostic": True, "max_output": 20}),
        ({"multi_label": True, "max_nms": 100}, {"multi_label": True, "max_candidates": 100}),
        ({"classes": [0, 2]}, {"only_classes": [0, 2]}),
        ({"nc": 5}, {"class_count": 5}),
    ],
    ids=scenes.describe,
)
def test_the_same_detections(api, ultralytics, theirs, ours):
    head, _ = scenes.head("yolov8", images=1, **ours)
    head[:, :4] = head[:, :4].round()  # So that its shift by class is exact.
    head[:, 4:9] += np.random.default_rng(0).uniform(0, 0.01, head[:, 4:9].shape)  # It breaks ties in any order.
    (found,) = api.detect(head, "yolov8", return_extras=True, **ours)
    rows = np.column_stack([found.boxes, found.scores, found.classes, found.extras])
    assert len(rows) > 10
    assert_array_equal(rows, ultralytics.detect(head, **theirs))


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (1280, 722), (810, 1080), (1000, 333), (4001, 2999)])
def test_the_letterbox_agrees_to_half_a_pixel_of_the_network(api, ultralytics, width, height):
    head, _ = scenes.head("yolov8", images=1)
    theirs = ultralytics.scale_boxes((640, 640), api.detect(head, "yolov8")[0].boxes.copy(), (height, width))
    (found,) = api.detect(head, "yolov8", network_wh=(640, 640), image_wh=(width, height))
    gain = 640 / max(width, height)
    assert_allclose(found.boxes, theirs, rtol=1e-6, atol=0 if (min(width, height) * gain).is_integer() else 0.51 / gain)
    (found,) = api.detect(head, "yolov8", network_wh=(640, 640), image_wh=(width, height), resize="ultralytics")
    assert_allclose(found.boxes, theirs, rtol=1e-6, atol=1e-4)


def test_its_shift_joins_classes_in_large_images(api, ultralytics):
    head = head_of([7800, 7800, 40, 40, 0.9, 0], [120, 120, 40, 40, 0, 0.8])
    assert len(ultralytics.detect(head)) == 1
    assert len(api.detect(head, "yolov8")[0].indices) == 2


def test_it_takes_six_anchors_for_end_to_end_output(api, ultralytics):
    head = head_of(*[[50, 50, 40, 40, 0.9]] * 6)
    assert len(ultralytics.detect(head)) == 5
    assert len(api.detect(head, "yolov8")[0].indices) == 1


def test_its_rotated_overlap_is_approximate(api, ultralytics):
    # A square and its turn by 45 degrees have one Gaussian, but an IoU of 0.71.
    head = head_of([50, 50, 40, 40, 0.9, 0], [50, 50, 40, 40, 0.8, math.pi / 4])
    assert len(ultralytics.detect(head, nc=1, rotated=True, iou_thres=0.9)) == 1
    assert len(api.detect(head, "yolov8_obb", iou_threshold=0.9)[0].indices) == 2


def test_its_suppressed_rotated_boxes_still_suppress(api, ultralytics):
    first, second, third = ([x, 50, 100, 20, score, 0] for x, score in [(0, 0.9), (25, 0.8), (50, 0.7)])
    options = {"nc": 1, "rotated": True, "iou_thres": 0.5}
    assert len(ultralytics.detect(head_of(first, third), **options)) == 2
    assert len(ultralytics.detect(head_of(first, second, third), **options)) == 1
    assert api.detect(head_of(first, second, third), "yolov8_obb", iou_threshold=0.5)[0].indices.tolist() == [0, 2]


def test_it_drops_a_nan_score_silently(api, ultralytics):
    head = head_of([50, 50, 40, 40, 0.9, np.nan])
    assert len(ultralytics.detect(head)) == 0
    assert "NaN" in api.refusal("detect", head, "yolov8")


def test_it_decodes_in_float16(api, ultralytics):
    head = np.float16(head_of([1200, 1200, 3, 3, 0.9]))
    assert ultralytics.detect(head)[0, :4].tolist() == [1198, 1198, 1202, 1202]
    assert api.detect(head, "yolov8")[0].boxes.tolist() == [[1198.5, 1198.5, 1201.5, 1201.5]]
