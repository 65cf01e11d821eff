"""winnow_ops and the client read a keyword's value alike, and every form of Detect has the same defaults."""

import numpy as np
import pytest

import winnow
import winnow_ops

# Boxes of one class, best first. Row 1 overlaps row 0 by an IoU of 0.71, row 2 by 0.69, and row 4 overlaps row 3 by
# 0.51. Row 5 overlaps row 3 by 0.49, and row 4 by less. Rows 6 and 7 stand alone, with scores either side of 0.25.
BOXES = np.float32(
    [
        [0, 0, 100, 10],
        [0, 0, 71, 10],
        [31, 0, 100, 10],
        [0, 20, 100, 30],
        [0, 20, 51, 30],
        [51, 20, 100, 30],
        [0, 40, 9, 50],
        [0, 60, 9, 70],
    ]
)
SCORES = np.float32([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.26, 0.24])
HEAD = {"head": BOXES[None], "layout": "boxes_scores", "scores": SCORES[None, :, None]}
KEPT_BY_DETECT = [0, 2, 3, 4, 5, 6]


@pytest.fixture(params=["winnow_ops", "client"])
def api(request):
    return winnow_ops if request.param == "winnow_ops" else request.getfixturevalue("client")


@pytest.mark.parametrize("unset", [{}, {"iou_threshold": None, "score_threshold": None, "sigma": None}], ids=len)
def test_the_default_thresholds(api, unset):
    """Left out, a threshold comes from a signature, and as None from the kernels. The two must agree."""
    assert api.detect(**HEAD, **unset)[0].indices.tolist() == KEPT_BY_DETECT
    scene = api.detect_scene(**HEAD, **unset, tile_offsets=[(0, 0)], merge=unset)
    assert scene.indices.tolist() == [0, 3, 5, 6]
    assert api.nms_frames([BOXES], [SCORES], **unset)[0].indices.tolist() == [0, 3, 5, 6, 7]
    thresholds = {name: None for name in unset if name != "sigma"}
    assert api.fuse([BOXES[3:]], [SCORES[3:]], **thresholds).clusters[0].tolist() == [0, 1, 2, 3, 4]
    assert api.fuse([[[0, 0, 100, 1], [0, 0, 56, 1]]], [[2, 1]], **thresholds).clusters[0].tolist() == [0, 0]


def test_the_calls_that_only_winnow_ops_has_share_those_defaults():
    assert winnow_ops.detect_padded(**HEAD, max_output=7).indices.tolist() == [[*KEPT_BY_DETECT, -1]]
    assert winnow_ops.nms(BOXES, SCORES).tolist() == winnow_ops.nms(BOXES, SCORES, None).tolist() == [0, 3, 5, 6, 7]


@pytest.mark.parametrize("one", [0, 0.0, np.int64(0), np.array(0), [0], (0,), {0}], ids=repr)
def test_a_lone_number_is_a_list_of_one(api, one):
    rows = np.float32([[[0, 0, 9, 9, 0.9, 1], [20, 0, 29, 9, 0.8, 0]]])
    assert api.detect(rows, "end_to_end", only_classes=one)[0].indices.tolist() == [1]


def test_options_that_were_used_before_stand_for_no_others(api):
    head = np.int8([[[10], [10], [4], [4], [1], [0]]])
    for scale in 1.0, 0.5, 1.0:
        (found,) = api.detect(head, "yolov8", quantization=((scale, 0),), only_classes=(0, 1))
        assert found.boxes.tolist() == [[8 * scale, 8 * scale, 12 * scale, 12 * scale]]
    with pytest.raises((winnow.Error, winnow_ops.Error), match="only_classes"):
        api.detect(head, "yolov8", quantization=((1.0, 0),), only_classes=(False, True))


@pytest.mark.parametrize(
    ("value", "right"), [(False, 100), (0, 100), (np.False_, 100), (True, 50), (1, 50), (np.array([1]), 50), (None, 50)]
)
def test_a_bool_may_be_a_number(api, value, right):
    (found,) = api.detect(**HEAD, network_wh=(50, 50), image_wh=(50, 50), clip=value)
    assert found.boxes[0].tolist() == [0, 0, right, 10]


def test_nms_names_a_bad_bool_before_it_names_nms_details():
    with pytest.raises(winnow_ops.Error, match="return_keeper must be True or False") as raised:
        winnow_ops.nms(BOXES, SCORES, return_keeper="False")
    assert raised.value.option == "return_keeper"


def test_remembered_options_follow_a_list_that_changes_and_an_arrays_type():
    head = np.float32([[[10, 90], [10, 90], [4, 4], [4, 4], [0.9, 0], [0, 0.8]]])

    def classes(only):
        return winnow_ops.detect(head, "yolov8", only_classes=only)[0].classes.tolist()

    wanted = [0]
    assert classes(wanted) == [0]
    wanted[0] = 1
    assert classes(wanted) == [1]
    one = np.array([1], "<i8")
    assert (classes(one), classes(one.view("<i4"))) == ([1], [0, 1])
