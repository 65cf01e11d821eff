"""Small heads in the shapes that real exports have, each with its answer worked out."""

from math import log

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("error::winnow.InputWarning", "error::winnow_ops.InputWarning")

SIZES = {"network_wh": (640, 640), "image_wh": (1280, 720)}


def padded(*rows):
    return np.pad(np.float32([rows]), [(0, 0), (0, 300 - len(rows)), (0, 0)])


def assert_one(found, box, score, label):
    assert_allclose(found.boxes, [box], rtol=1e-6, atol=1e-4)
    assert_allclose(found.scores, [score], rtol=1e-6)
    assert found.classes.tolist() == [label]


def test_rows_of_normalized_centres(api):
    rows = padded([0.25, 0.25, 0.5, 0.4, 0.9, 2])
    (found,) = api.detect(rows, "end_to_end", box_format="cxcywh", normalized=True, image_wh=(1000, 500))
    assert_one(found, [0, 25, 500, 225], 0.9, 2)


def test_rotated_rows(api):
    rows = padded([300, 320, 80, 20, 0.9, 3, 0.5])
    assert_one(api.detect(rows, "end_to_end", box_format="cxcywha", **SIZES)[0], [600, 360, 160, 40, 0.5], 0.9, 3)
    assert "cxcywha" in api.refusal("detect", rows, "end_to_end", **SIZES)


def test_undecoded_yolox(api):
    head = np.zeros((1, 8400, 6), np.float32)
    head[0, 40 * 80 + 30] = 0.5, 0.5, log(10), log(5), 0.9, 0.9
    assert_one(api.detect(head, "yolox", **SIZES)[0], [408, 608, 568, 688], 0.81, 0)
    assert_one(api.detect(head, "yolox", resize="letterbox", **SIZES)[0], [408, 328, 568, 408], 0.81, 0)


def test_objectness_alone(api):
    head = np.float32([[[50, 50, 20, 20, 0.4, 0.1, 0.5, 0.5], [90, 90, 20, 20, 0.2, 0, 1, 0]]])
    assert len(api.detect(head, "yolov5")[0].scores) == 0
    assert_one(api.detect(head, "yolov5", objectness_only=True)[0], [40, 40, 60, 60], 0.4, 1)


def test_explicit_transforms(api):
    boxes, scores = np.float32([[[2, 141, 638, 499]]] * 2), np.float32([[[0.9]]] * 2)
    transforms = [(636 / 1920, 358 / 1080, 2, 141), (0.5, 1, 4, 0)]
    first, second = api.detect(boxes, "boxes_scores", scores=scores, transforms=transforms)
    assert_one(first, [0, 0, 1920, 1080], 0.9, 0)
    assert_one(second, [-4, 141, 1268, 499], 0.9, 0)
    clipped = api.detect(boxes, "boxes_scores", scores=scores, transforms=transforms[1], image_wh=(1000, 400))
    assert_one(clipped[0], [0, 141, 1000, 400], 0.9, 0)


def test_rtdetr_stretches_and_keeps_the_best_300_pairs(api):
    boxes, logits = np.float32([[[0.5, 0.3, 0.1, 0.2]]]), np.float32([[[-9, 0]]])
    assert_one(api.detect(boxes, "rtdetr", scores=logits, **SIZES)[0], [576, 144, 704, 288], 0.5, 1)
    logits = np.linspace(0, 2, 400, dtype=np.float32).reshape(1, 1, -1)
    (found,) = api.detect(boxes, "rtdetr", scores=logits)
    assert (found.classes.tolist(), found.truncated) == (list(range(399, 99, -1)), True)
    assert len(api.detect(boxes, "rtdetr", scores=logits, max_output=350)[0].classes) == 350


@pytest.mark.parametrize(
    ("options", "boxes", "score"),
    [
        ({}, [[300, 25, 700, 75]] * 2, 0.75),
        ({"normalized": None}, [[300, 25, 700, 75]] * 2, 0.75),
        ({"suppress": True}, [[300, 25, 700, 75]], 0.75),
        ({"activation": "none"}, [[300, 25, 700, 75]] * 2, log(3)),
        ({"resize": "letterbox"}, [[300, 0, 700, 100]] * 2, 0.75),
        ({"box_format": "xywh"}, [[500, 50, 900, 100]] * 2, 0.75),
        ({"normalized": False, "network_wh": (2, 2)}, [[150, 12.5, 350, 37.5]] * 2, 0.75),
    ],
)
def test_a_keyword_that_is_given_overrides_the_layouts(api, options, boxes, score):
    head, logits = np.float32([[[0.5, 0.5, 0.4, 0.5]] * 2]), np.float32([[[log(3), 0]] * 2])
    (found,) = api.detect(head, "detr", scores=logits, **{"network_wh": (500, 500), "image_wh": (1000, 100), **options})
    assert_allclose(found.boxes, boxes, atol=1e-3)
    assert_allclose(found.scores[0], score, rtol=1e-6)


def test_one_list_of_rows_for_all_images(api):
    rows = np.float32([[2, 0, 140, 64, 204, 7, 0.6], [0, 10, 150, 20, 160, 1, 0.9], [2, 0, 140, 8, 148, 0, 0.8]])
    first, second, third = api.detect(rows, "yolov7_end_to_end", network_wh=(640, 640), image_wh=[(1280, 720)] * 3)
    assert_one(first, [20, 20, 40, 40], 0.9, 1)
    assert (second.indices.tolist(), third.indices.tolist(), third.classes.tolist()) == ([], [2, 0], [0, 7])
    assert "anchor 0: the row's first number" in api.refusal("detect", rows, "yolov7_end_to_end", **SIZES)
    assert len(api.detect(rows[:0], "yolov7_end_to_end", **SIZES)[0].scores) == 0


def test_only_classes_looks_at_the_best_of_all(api):
    head = np.float32([[[9, 9, 4, 4, 0.9, 0.8, 0], [30, 9, 4, 4, 0.3, 0.5, 0], [60, 9, 4, 4, 0, 0, 0.4]]])
    options = {"channels_last": True, "only_classes": {1, 2}}
    assert api.detect(head, "yolov8", **options)[0].indices.tolist() == [1, 2]
    assert api.detect(head, "yolov8", multi_label=True, **options)[0].indices.tolist() == [0, 1, 2]
    assert api.detect(head, "yolov8", class_score_thresholds={0: 0, 2: 0.5}, **options)[0].indices.tolist() == [1]
    rows = padded([0, 0, 9, 9, 0.9, 5], [0, 0, 9, 9, 0.8, 700])
    assert api.detect(rows, "end_to_end", only_classes=[700])[0].indices.tolist() == [1]


@pytest.mark.parametrize("numbers", [2, 3])
def test_keypoints_move_as_corners_do(api, numbers):
    points = np.float32([[320, 320, 0.7], [-5, 630, 9]])[:, :numbers]
    head = np.float32([[320, 320, 40, 40, 0.1, 0.9, *points.flat]]).T[None]
    options = {"keypoint_shape": (2, numbers), **SIZES}
    (found,) = api.detect(head, "yolov8", return_extras=True, **options)
    assert_one(found, [600, 320, 680, 400], 0.9, 1)
    assert_array_equal(found.keypoints, np.float32([[[640, 360, 0.7], [0, 720, 9]]])[..., :numbers])
    assert_array_equal(found.extras, points.reshape(1, -1))
    assert api.detect(head, "yolov8", clip=False, **options)[0].keypoints[0, 1, :2].tolist() == [-10, 980]
    head[0, [0, 1, 2, 3, 6, 7]] /= 640
    assert api.detect(head, "yolov8", normalized=True, **options)[0].keypoints[0, 0, :2].tolist() == [640, 360]
    assert api.detect(head, "yolov8", score_threshold=1, **options)[0].keypoints.shape == (0, 2, numbers)


def test_ultralytics_has_a_gain_for_each_axis(api):
    # 333 x 1000 becomes 213 x 640, with 213 columns of padding on the left.
    rows = padded([213, 0, 426, 640, 0.9, 0])
    (found,) = api.detect(rows, "end_to_end", network_wh=(640, 640), image_wh=(333, 1000), resize="ultralytics")
    assert found.boxes.tolist() == [[0, 0, 333, 1000]]


def test_a_scene_joins_an_object_cut_at_a_seam(api):
    left = [[620, 120, 40, 40, 0, 0.9, 630, 110], [100, 100, 20, 20, 0.5, 0, 0, 0]]
    right = [[138, 120, 100, 40, 0.6, 0, 1, 2], [138, 120, 100, 40, 0, 0.8, 0, 0]]
    heads = np.float32([left, right]).transpose(0, 2, 1)
    options = {"tile_offsets": [(0, 0), (512, 0)], "merge": {"metric": "ios", "method": "merge_union"}}
    scene = api.detect_scene(heads, "yolov8", keypoint_shape=(1, 2), **options)
    assert scene.boxes.tolist() == [[600, 100, 700, 140], [600, 100, 700, 140], [90, 90, 110, 110]]
    assert (scene.classes.tolist(), scene.tiles.tolist(), scene.indices.tolist()) == ([1, 0, 0], [0, 1, 0], [0, 0, 1])
    assert scene.keypoints.tolist() == [[[630, 110]], [[513, 2]], [[0, 0]]]
    assert len(api.detect_scene(heads, "yolov8", class_count=2, class_agnostic=True, **options).scores) == 2
    assert api.detect_scene(heads[:0], "yolov8", tile_offsets=[]).boxes.shape == (0, 4)


HEAD, BOXES, SCORES = np.zeros((1, 6, 21), np.float32), np.zeros((1, 21, 4), np.float32), np.zeros((1, 21, 2), "f")
BOX_MAPS, CLASS_MAPS = ([np.zeros((1, channels, side, side), "f") for side in (4, 2, 1)] for channels in (8, 3))
MAPS = {"scores": CLASS_MAPS}


@pytest.mark.parametrize(
    ("head", "layout", "options", "words"),
    [
        (np.zeros((1, 84, 8400), "f"), "end_to_end", {}, "is layout yolov8"),
        (np.int8(HEAD), "yolov8", {}, "the dtype is int8, but quantization is not set"),
        (np.int32(HEAD), "yolov8", {"quantization": (1, 0)}, "must be int8 or uint8, and these are wider"),
        (HEAD, "yolov8", {"quantization": (1, 0)}, "quantization has 1 pairs, but 0 tensors"),
        (np.int8(HEAD), "yolov8", {"quantization": (1, 128)}, "zero point 128, which int8 cannot hold"),
        (np.uint8(HEAD), "yolov8", {"quantization": (0, 0)}, "the scale 0"),
        (np.uint8(HEAD), "yolov8", {"quantization": (0.1, 0.5)}, "0.5"),
        (np.uint8(HEAD), "yolov8", {"quantization": 0.1}, "(scale, zero_point)"),
        (HEAD, "yolov8", {"only_classes": [2]}, "only_classes has 2, but the classes are 0 to 1"),
        (HEAD, "yolov8", {"only_classes": []}, "only_classes"),
        (HEAD, "yolov8", {"only_classes": [True, False]}, "only_classes"),
        (np.full((1, 116, 8400), 0.5, "f"), "end_to_end", {"return_extras": True}, "which is yolov8"),
        (HEAD, "yolov8", {"objectness_only": True}, "objectness_only makes no sense with layout yolov8"),
        (HEAD, "yolov8", {"keypoint_shape": (17, 3)}, "needs [B, 4+C+17*3, N]"),
        (HEAD, "yolov8", {"keypoint_shape": (1, 4)}, "2 or 3"),
        (HEAD, "yolov8", {"strides": [8]}, "strides makes no sense"),
        (HEAD, "yolov8", {"priors": BOXES}, "priors makes no sense"),
        (HEAD, "yolov8", {"transforms": (0, 1, 0, 0)}, "transform 0 must have positive gains"),
        (HEAD, "yolov8", {"transforms": [(1, 1, 0, 0)] * 2}, "2 transforms for 1 images"),
        (HEAD, "yolov8", {"transforms": (1, 1, 0, 0), "resize": "stretch"}, "resize makes no sense with transforms"),
        (HEAD, "yolov8", {"transforms": (1, 1, 0)}, "(gain_x, gain_y, pad_x, pad_y)"),
        (HEAD, "yolov8_obb", {"transforms": (1, 2, 0, 0)}, "unequal gains"),
        (HEAD, "yolox", {"channels_last": False}, "needs the network's size"),
        (HEAD, "yolox", {"channels_last": False, "network_wh": (64, 32)}, "21 anchors, but strides [8, 16, 32]"),
        (BOXES, "priors", {"scores": SCORES}, "needs priors"),
        (BOXES, "priors", {"scores": SCORES, "priors": BOXES[0, :5]}, "priors has shape [5, 4], but must be [21, 4]"),
        (BOXES, "priors", {"scores": SCORES, "priors": BOXES, "delta_weights": [1, 1]}, "four positive"),
        (BOX_MAPS, "yolov8_strides", {"scores": CLASS_MAPS[:2]}, "as many class maps"),
        (BOX_MAPS, "yolov8_strides", {"scores": CLASS_MAPS[::-1]}, "map 0: the boxes have shape [1, 8, 4, 4]"),
        (BOX_MAPS, "yolov8_strides", {**MAPS, "channels_last": True}, "check channels_last"),
        (BOX_MAPS, "yolov8_strides", {**MAPS, "network_wh": (64, 32)}, "fit no strides at a size of 64 x 32"),
        (BOX_MAPS[::-1], "yolov8_strides", {"scores": CLASS_MAPS[::-1]}, "fit no network with strides [8, 16, 32]"),
    ],
)
def test_refusals(api, head, layout, options, words):
    assert words in api.refusal("detect", head, layout, **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tile_offsets": [(0, 0)] * 2}, "2 tile offsets for 1 tiles"),
        ({"tile_offsets": []}, "0 tile offsets for 1 tiles"),
        ({"tile_offsets": [(0, np.nan)]}, "tile 0 is not finite"),
        ({"tile_offsets": [(0, 0)], "merge": {"iou_threshold": 2}}, "merge: iou_threshold is 2"),
        ({"tile_offsets": [(0, 0)], "merge": "union"}, "merge must be a dict"),
        ({"tile_offsets": [(9e8, 0)]}, "image 0: anchor 1: merge: float32 would move"),
    ],
)
def test_refusals_of_a_scene(api, options, words):
    assert words in api.refusal("detect_scene", np.float32([[[0] * 6, [1, 1, 9, 9, 0.9, 0]]]), "end_to_end", **options)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("conf", "score_threshold"), ("classes", "only_classes"), ("max_det", "max_output"), ("normalised", "normalized")],
)
def test_an_unknown_keyword_names_the_one_that_was_meant(api, theirs, ours):
    for call, options in (api.detect, {}), (api.detect_scene, {"tile_offsets": [(0, 0)]}):
        with pytest.raises(TypeError, match=f"'{theirs}'; did you mean '{ours}'"):
            call(HEAD, "yolov8", **{theirs: [0]}, **options)
