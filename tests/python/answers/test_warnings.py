"""Input that is very probably a mistake is answered, with a warning whose advice mends it."""

from math import log

import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("error::winnow.InputWarning", "error::winnow_ops.InputWarning")

SIZES = {"network_wh": (640, 640), "image_wh": (1280, 720)}


def head_with(anchors, channels, anchor, numbers, channels_last):
    head = np.zeros((2, anchors, channels), np.float32)
    head[1, anchor, : len(numbers)] = numbers
    return head if channels_last else np.ascontiguousarray(head.transpose(0, 2, 1))


SEGMENT = head_with(8400, 116, 7, [100, 200, 40, 40, *np.eye(112)[16] * 0.9 + np.eye(112)[85] * 1.7], False)
POSE = head_with(8400, 56, 7, [100, 200, 40, 40, 0.9, 90, 190, 0.8], False)
ROWS = head_with(300, 6, 0, [100, 200, 180, 260, 0.9, 2], True)
FRACTIONS = head_with(8400, 5, 7, [0.5, 0.5, 0.2, 0.2, 0.9], False)
PIXELS = head_with(8400, 5, 7, [100, 200, 40, 40, 0.9], False)
YOLOX = head_with(8400, 6, 3230, [0.5, 0.5, log(10), log(5), 0.9, 0.9], True)
DEGREES = head_with(8400, 6, 7, [100, 100, 100, 20, 0.9, 30], False)
LOGITS = {"head": head_with(100, 4, 7, [0, 0, 90, 90], True), "scores": head_with(100, 3, 7, [4], True) - 2}


@pytest.mark.parametrize(
    ("call", "kind", "option", "words", "mend"),
    [
        ({"head": SEGMENT}, "extra_columns", "class_count", "class_count", {"class_count": 80}),
        ({"head": POSE}, "extra_columns", "class_count", "keypoint_shape", {"keypoint_shape": (17, 3)}),
        ({"head": ROWS}, "end_to_end", "layout", "end_to_end", {"layout": "end_to_end"}),
        ({"head": ROWS, "layout": "yolov5"}, "end_to_end", "layout", "end_to_end", {"layout": "end_to_end"}),
        (
            {"head": PIXELS, "layout": "end_to_end", "return_extras": True},
            "raw_head",
            "layout",
            "yolov8",
            {"layout": "yolov8"},
        ),
        ({"head": np.minimum(YOLOX, 1), "layout": "yolov5"}, "fractions", "normalized", "yolox", {"layout": "yolox"}),
        ({"head": FRACTIONS}, "fractions", "normalized", "set normalized", {"normalized": True}),
        ({"head": PIXELS, "normalized": True}, "pixels", "normalized", "to false", {"normalized": False}),
        ({"head": YOLOX, "layout": "yolov5"}, "undecoded", "layout", "yolox", {"layout": "yolox"}),
        ({"head": DEGREES, "layout": "yolov8_obb"}, "degrees", "", "radians", {"head": np.minimum(DEGREES, 6)}),
        ({**LOGITS, "layout": "boxes_scores"}, "logits", "activation", "sigmoid", {"activation": "sigmoid"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_heads(api, call, kind, option, words, mend):
    call = {"layout": "yolov8", **SIZES, **call}
    with pytest.warns(api.InputWarning, match=words) as caught:
        assert len(api.detect(**call)) == 2
    (warning,) = (each.message for each in caught)
    assert (warning.kind, warning.option, warning.frame) == (
        kind,
        option,
        0 if kind in ("end_to_end", "raw_head") else 1,
    )
    assert caught[0].filename.startswith(__file__.rpartition("/")[0])
    assert [len(each.scores) for each in api.detect(**{**call, **mend})] == [0, 1]


def test_the_answer_is_what_it_would_be_without_the_warning(api):
    with pytest.warns(api.InputWarning):
        _, found = api.detect(SEGMENT, "yolov8", return_extras=True)
    assert (found.scores.tolist(), found.classes.tolist()) == ([np.float32(1.7)], [85])


def test_a_scene_warns_once(api):
    with pytest.warns(api.InputWarning, match="class_count") as caught:
        api.detect_scene(SEGMENT[[1, 1]], "yolov8", tile_offsets=[(0, 0), (500, 0)])
    assert len(caught) == 1


def test_what_may_be_meant_gets_no_warning(api):
    api.detect(FRACTIONS, "yolov8")  # No size says that pixels are expected.
    api.detect(**LOGITS, layout="boxes_scores", score_threshold=0)
    api.detect(ROWS, "yolov8", channels_last=False, score_threshold=1000)


def test_degrees(api):
    boxes = np.float32([[100, 100, 100, 20, 30], [100, 100, 100, 20, 35]])
    with pytest.warns(api.InputWarning, match="radians"):
        assert api.nms(boxes, [0.9, 0.8], box_format="cxcywha").indices.tolist() == [0, 1]
    boxes[:, 4] = np.radians(boxes[:, 4])
    assert api.nms(boxes, [0.9, 0.8], box_format="cxcywha").indices.tolist() == [0]


def test_longitude_and_latitude(api):
    box = np.float64([151.200002, -33.8, 151.200032, -33.79997])
    boxes = np.stack([box, box + np.float64([3e-6, 0, 3e-6, 0])])
    with pytest.warns(api.InputWarning, match="subtract an origin"):
        api.nms(boxes, [0.9, 0.8], iou_threshold=0.7)
    assert api.nms(boxes - [151.2, -33.8] * 2, [0.9, 0.8], iou_threshold=0.7).indices.tolist() == [0]
