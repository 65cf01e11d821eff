"""What makes no sense is refused, in words that name the cause."""

import re

import numpy as np
import pytest
import scenes

from winnow import _wire

NETWORK = {"network_wh": (640, 640)}


def assert_says(message, pattern):
    assert re.search(pattern, message), message


@pytest.mark.parametrize("rows", [0, 3])
@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"method": "merge_union", "box_format": "cxcywha"}, "rotated"),
        ({"method": "merge_weighted", "box_format": "cxcywha"}, "rotated"),
        ({"method": "soft_linear", "return_keeper": True}, "keeper"),
        ({"method": "soft_gaussian", "return_keeper": True}, "keeper"),
        ({"return_overlap": True}, "return_keeper"),
        ({"sigma": 0.3}, "sigma.*soft_gaussian"),
        ({"sigma": 0.3, "method": "soft_linear"}, "sigma.*soft_gaussian"),
        *(({"sigma": sigma, "method": "soft_gaussian"}, "sigma") for sigma in (0, -1, np.nan, np.inf)),
        ({"method": "soft_linear", "score_threshold": -0.1}, "score_threshold"),
        ({"method": "soft_gaussian", "class_score_thresholds": {2: -1}}, "class 2.*score_threshold"),
        ({"metric": "giou"}, "choose from iou, ios"),
        ({"method": "matrix"}, "choose from greedy, merge_union, merge_weighted, soft_linear, soft_gaussian"),
    ],
    ids=scenes.describe,
)
def test_nms_options(api, options, pattern, rows):
    boxes, scores, _ = scenes.frame(0, rows, options.get("box_format", "xyxy"))
    assert_says(api.refusal("nms", boxes, scores, **options), pattern)
    assert_says(api.refusal("nms_frames", [boxes], [scores], **options), pattern)


def test_boxes_of_the_other_width(api):
    assert_says(api.refusal("nms", np.ones((4, 5)), np.ones(4)), r"\[n, 4\]")
    assert_says(api.refusal("nms", np.ones((5, 4)), np.ones(5), box_format="cxcywha"), r"\[n, 5\]")
    assert_says(api.refusal("nms", np.ones((5, 4)), np.ones(4), box_format="cxcywha"), r"\[n, 5\]")


@pytest.mark.parametrize(("column", "value"), [(0, 2e9), (2, -1), (3, -1), (3, np.inf), (4, np.nan), (4, 2e9)])
def test_a_bad_rotated_box_is_named(api, column, value):
    boxes, scores, _ = scenes.frame(0, 9, "cxcywha")
    boxes[6, column] = value
    message = api.refusal("nms", boxes, scores, box_format="cxcywha")
    assert "row 6" in message
    assert "xywh" not in message.replace("cxcywh", ""), "that hint is for swapped corners"


@pytest.mark.parametrize("invalid", ["reject", "drop", "repair"])
@pytest.mark.parametrize("score", [0, -1, np.inf])
def test_weights_must_be_positive_and_finite(api, score, invalid):
    boxes, scores, _ = scenes.frame(0, 9)
    scores[6] = score
    options = {"method": "merge_weighted", "invalid": invalid}
    assert_says(api.refusal("nms", boxes, scores, **options), "row 6.*positive")
    if score <= 0:
        assert 6 not in api.nms(boxes, scores, score_threshold=0, **options).indices


@pytest.mark.parametrize(
    ("tiles", "pattern"),
    [
        ({"tile_rows": [2, 3]}, "tile_offsets"),
        ({"tile_rows": [2, 2], "tile_offsets": [(0, 0)] * 2}, "4.*5|5.*4"),
        ({"tile_rows": [2, 4], "tile_offsets": [(0, 0)] * 2}, "tile"),
        ({"tile_rows": [], "tile_offsets": []}, "tile"),
        ({"tile_rows": [6, -1], "tile_offsets": [(0, 0)] * 2}, "tile"),
        ({"tile_rows": [2.5, 2.5], "tile_offsets": [(0, 0)] * 2}, "tile"),
        ({"tile_rows": [2**63 - 1, 2**63 - 1, 7], "tile_offsets": [(0, 0)] * 3}, "tile"),
        ({"tile_rows": [2, 3], "tile_offsets": [(0, 0)]}, "tile"),
        ({"tile_rows": [2, 3], "tile_offsets": [(0, 0, 0)] * 2}, "tile_offsets"),
        ({"tile_rows": [2, 3], "tile_offsets": [0, 0]}, "tile_offsets"),
        ({"tile_rows": [2, 3], "tile_offsets": [(0, 0), (np.nan, 0)]}, "tile 1"),
        ({"tile_rows": [2, 3], "tile_offsets": [(0, 0), (0, 1e300)], "invalid": "drop"}, "tile 1"),
        ({"tile_rows": [2, 3], "tile_offsets": [(0, 0), (5e8, 0)]}, "row [234].*origin"),
        ({"tile_offsets": [(0, 0)] * 5}, "tile"),
    ],
    ids=scenes.describe,
)
def test_tiles_of_whole_arrays(api, tiles, pattern):
    boxes, scores, _ = scenes.frame(0, 5)
    assert_says(api.refusal("nms", boxes, scores, **tiles), pattern)


def test_tiles_in_lists(api):
    boxes, scores, classes = ([array[:2], array[2:]] for array in scenes.frame(0, 5))
    offsets = [(0, 0), (9, 9)]
    assert_says(api.refusal("nms", boxes, scores[::-1], tile_offsets=offsets), "tile 0")
    assert_says(api.refusal("nms", boxes, scores, classes=classes[::-1], tile_offsets=offsets), "tile 0")
    assert_says(api.refusal("nms", boxes, scores[:1], tile_offsets=offsets), "2 tiles")
    assert_says(api.refusal("nms", boxes, scores, tile_offsets=offsets[:1]), "tile_offsets")
    assert_says(api.refusal("nms", [boxes[0], np.ones((3, 5))], scores, tile_offsets=offsets), "tile.* 5")


@pytest.mark.parametrize(
    ("layout", "options", "pattern"),
    [
        ("yolov8", {"activation": "sigmoid"}, "activation.*yolov8"),
        ("end_to_end", {"activation": "softmax"}, "activation.*end_to_end"),
        ("yolov5", {"background_class": 0}, "background_class.*yolov5"),
        ("yolov8", {"scores": np.zeros((3, 333, 5), np.float32)}, "scores.*yolov8"),
        ("boxes_scores", {"scores": None}, "scores"),
        ("end_to_end", {"multi_label": True}, "multi_label"),
        ("end_to_end", {"class_count": 5}, "class_count"),
        ("yolov8", {"box_format": "xywh"}, "box_format"),
        ("yolov5", {"box_format": "yxyx"}, "box_format"),
        ("yolov8", {"class_agnostic": True, "max_per_class": 3}, "class_agnostic"),
        ("yolov8", {"class_agnostic": True, "class_iou_thresholds": {1: 0.2}}, "class_agnostic"),
        ("yolov8", {"class_agnostic": True, "class_score_thresholds": {1: 0}, "method": "soft_linear"}, "agnostic"),
        ("yolov8", {"image_wh": (640, 480)}, "network"),
        ("yolov8_obb", {**NETWORK, "image_wh": (640, 480), "resize": "stretch"}, "rotated"),
        ("yolov8_obb", {**NETWORK, "image_wh": [(9, 9), (9, 9), (9, 8)], "resize": "stretch"}, "rotated"),
        ("yolov8_obb", {"method": "merge_union"}, "rotated"),
        ("yolov8", {"suppress": False, "method": "soft_linear"}, "suppress"),
        ("end_to_end", {"method": "merge_union"}, "suppress"),
        ("yolov8", {"method": "soft_linear", "score_threshold": -1}, "score_threshold"),
        ("yolov8", {"sigma": 1}, "sigma"),
        ("yolov8", {"iou_threshold": 70}, "iou_threshold is 70"),
        ("yolov8", {"score_threshold": np.nan}, "score_threshold"),
        ("yolov8", {"max_output": -1}, "max_output"),
        *(("yolov8", {"class_count": count}, f"class_count is {count}") for count in (0, -1)),
        *(("yolov8", {"class_count": count}, rf"needs \[B, 4\+{count}\+") for count in (6, 2**32 + 5, 2**63 - 1)),
        ("yolov8_obb", {"class_count": 6}, r"needs \[B, 4\+6\+"),
        *(("boxes_scores", {"class_count": count}, rf"\[B, N, {count}\]") for count in (4, 6)),
        *(("boxes_scores", {"background_class": each}, "background_class") for each in (5, -6, 2**32, -(2**63))),
        ("yolov8", {**NETWORK, "image_wh": [(640, 480)] * 2}, "2.*3|3.*2"),
        ("yolov8", {**NETWORK, "image_wh": []}, "image"),
        *(("yolov8", {**NETWORK, "image_wh": size}, "image") for size in [(0, 9), (9, -1), (9.5, 9), (2**32 + 9, 9)]),
        ("yolov8", {**NETWORK, "image_wh": (480, 640, 3)}, "image_wh"),
        *(("yolov8", {"network_wh": size}, "network") for size in [(0, 0), 640, [(9, 9)] * 2, (np.nan, 9)]),
        ("yolov8", {"resize": "crop"}, "choose from letterbox, top_left, stretch"),
        ("boxes_scores", {"activation": "relu"}, "choose from none, sigmoid, softmax"),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else None,
)
def test_detect_options(api, layout, options, pattern):
    head, usual = scenes.head(layout)
    assert_says(api.refusal("detect", head, layout, **{**usual, **options}), pattern)


@pytest.mark.parametrize(
    ("layout", "shape", "scores", "pattern"),
    [
        ("yolov9", (1, 9, 9), None, "choose from yolov8, yolov8_obb, yolov5, end_to_end, boxes_scores"),
        ("", (1, 9, 9), None, "choose from"),
        ("yolov8", (84, 100), None, r"\[B, 4\+C"),
        ("yolov8", (1, 1, 84, 100), None, r"\[B, 4\+C"),
        ("yolov8", (1, 4, 100), None, r"\[B, 4\+C"),
        ("yolov8", (1, 8400, 84), None, "channels_last"),
        ("yolov8_obb", (1, 5, 100), None, r"\[B, 4\+C"),
        ("yolov5", (1, 100, 5), None, r"\[B, N, 5\+C"),
        ("yolov5", (1, 85, 6300), None, "channels_last"),
        ("end_to_end", (1, 300, 5), None, r"\[B, N, 6"),
        ("end_to_end", (1, 6, 300), None, r"\[B, N, 6"),
        ("boxes_scores", (1, 100, 5), (1, 100, 3), r"\[B, N, 4\]"),
        ("boxes_scores", (1, 100, 4), (1, 3, 100), "scores"),
        ("boxes_scores", (2, 100, 4), (1, 100, 3), "scores"),
        ("boxes_scores", (1, 100, 4), (1, 100), "scores"),
        ("boxes_scores", (1, 100, 4), (1, 100, 0), "scores"),
    ],
    ids=str,
)
def test_detect_shapes(api, layout, shape, scores, pattern):
    options = {} if scores is None else {"scores": np.zeros(scores, np.float32)}
    assert_says(api.refusal("detect", np.zeros(shape, np.float32), layout, **options), pattern)


def test_many_classes_pass_when_they_are_meant(api):
    head = np.zeros((1, 1207, 20), np.float32)
    head[0, 1206, 7] = 1
    for options in {"class_count": 1203}, {"channels_last": False}:
        assert api.detect(head, "yolov8", **options)[0].classes.tolist() == [1202]


@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_a_quantised_head(api, dtype):
    assert_says(api.refusal("detect", np.zeros((1, 6, 9), dtype), "yolov8"), "int8.*dequantize")


def test_a_head_of_bools_is_not_taken_for_a_quantised_one(api):
    boxes, scores = np.ones((1, 9, 4), np.float32), np.ones((1, 9, 2), bool)
    for options in {}, {"quantization": (1, 0)}:
        assert_says(api.refusal("detect", np.ones((1, 6, 9), bool), "yolov8", **options), "holds bool")
        assert_says(api.refusal("detect", boxes, "boxes_scores", scores=scores, **options), "holds bool")


def bool_fields(message):
    return [field.name for field in message.DESCRIPTOR.fields if field.type == field.TYPE_BOOL]


@pytest.mark.parametrize(("text", "kept"), [("true", 1), ("1", 1), ("", 2)])
def test_text_that_the_first_release_read_rightly_is_still_a_bool(api, text, kept):
    head = np.float32([[[5, 5], [5, 5], [4, 4], [4, 4], [0.9, 0], [0, 0.8]]])
    assert len(api.detect(head, "yolov8", class_agnostic=text, max_output=2)[0].scores) == kept


@pytest.mark.parametrize("value", ["False", b"no", np.array([True, False])], ids=repr)
def test_what_is_neither_true_nor_false(api, pair, value):
    head, (boxes, scores) = np.zeros((1, 6, 9), np.float32), pair
    for message, call, arguments in [
        (_wire.NmsOptions, "nms", pair),
        (_wire.DetectOptions, "detect", (head, "yolov8")),
        (_wire.FuseOptions, "fuse", ([boxes], [scores])),
    ]:
        assert bool_fields(message)
        for name in bool_fields(message):
            assert api.refusal(call, *arguments, **{name: value}) == f"{name} must be True or False, but is {value!r}"


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        *(("only_classes", each) for each in ([], "1", ["1"], [0.5], [[0, 1]], True, [np.True_], np.ones(2, bool))),
        *(("delta_weights", each) for each in ("1111", ["1"] * 4, [True] * 4)),
        ("quantization", ("1", "0")),
        ("transforms", ("1", "1", "0", "0")),
        ("class_iou_thresholds", {"car": 0.5}),
    ],
    ids=repr,
)
def test_what_is_not_a_list_of_numbers(api, keyword, value):
    message = api.refusal("detect", np.zeros((1, 6, 9), np.float32), "yolov8", **{keyword: value})
    assert_says(message, "class" if keyword == "class_iou_thresholds" else keyword)


@pytest.mark.parametrize("label", [0.5, -1, np.nan, np.inf, 2**31])
def test_an_end_to_end_class_must_be_whole(api, label):
    head = np.float32([[[0, 0, 1, 1, 0.1, label], [0, 0, 1, 1, 0.9, label]]])
    assert_says(api.refusal("detect", head, "end_to_end"), "anchor 1.*class")


@pytest.mark.parametrize("keyword", ["return_keeper", "return_overlap", "tile_offsets"])
def test_detect_has_no_keyword_for_groups_or_tiles(api, keyword):
    with pytest.raises((TypeError, api.Error), match=keyword):
        api.detect(np.zeros((1, 6, 9), np.float32), "yolov8", **{keyword: True})
