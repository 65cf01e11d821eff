"""Bad input raises winnow_ops.Error, which names the cause."""

import pickle

import numpy as np
import pytest

import winnow
import winnow_ops


def failure(call, *arguments, **options):
    with pytest.raises(winnow_ops.Error) as raised:
        call(*arguments, **options)
    return raised.value


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"iou_threshold": 50}, "iou_threshold is 50, but must be in [0, 1]"),
        ({"iou_threshold": np.nan}, "iou_threshold"),
        ({"score_threshold": np.nan}, "score_threshold is NaN"),
        ({"max_output": -1}, "max_output is -1"),
        ({"max_output": 1.5}, "must be an integer"),
        ({"box_format": "ltrb"}, "choose from xyxy, xywh, cxcywh, yxyx"),
        ({"invalid": "ignore"}, "choose from reject, drop, repair"),
        ({"metric": "giou"}, "unknown metric 'giou'"),
        ({"method": "matrix"}, "unknown method 'matrix'"),
        ({"classes": ["car", "car", "bus"]}, "expected real numbers"),
        ({"classes": [0, 1]}, "classes has shape [2]"),
        ({"classes": np.uint64([0, 1, 2**63])}, "beyond int64"),
        ({"classes": np.ma.array([0, 1, 2], mask=[0, 1, 0])}, "masked"),
        ({"class_iou_thresholds": {3: 2}}, "class 3: iou_threshold is 2"),
        ({"class_iou_thresholds": [0.5]}, "class_iou_thresholds must map classes"),
        ({"return_keeper": True}, "call nms_details"),
        ({"method": "merge_union"}, "call nms_details"),
        ({"method": "soft_linear"}, "call nms_details"),
        ({"device": "tpu"}, "unknown device 'tpu'"),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "",
)
def test_bad_nms_options(pair, options, words):
    error = failure(winnow_ops.nms, *pair, **options)
    assert error.code == "INVALID_ARGUMENT"
    assert words in str(error)


@pytest.mark.parametrize("options", [{"iou_threshold": 50}, {"metric": "giou"}, {"max_output": 1.5}], ids=str)
def test_a_bad_option_is_named_in_a_field(pair, options):
    error = failure(winnow_ops.nms, *pair, **options)
    copy = pickle.loads(pickle.dumps(error))
    assert (copy.frame, copy.row, copy.option, copy.cause) == (None, None, *options, str(error))


def test_a_misspelt_keyword_is_not_ignored(pair):
    with pytest.raises(TypeError, match="max_outputs"):
        winnow_ops.nms(*pair, max_outputs=1)


@pytest.mark.parametrize(("column", "value"), [(0, np.inf), (1, 2e9), (2, -5), (4, np.nan), (5, 0.5)])
def test_a_bad_row_is_named_in_the_services_words(place, client, pair, column, value):
    rows = np.float32([np.column_stack([*pair, np.zeros(3)])] * 2)
    rows[1, 2, column] = value
    with pytest.raises(winnow.Error) as served:
        client.nms_frames(rows[..., :4], rows[..., 4], 0.5, rows[..., 5])
    pred = place.put(rows)
    error = failure(winnow_ops.nms_frames, pred[..., :4], pred[..., 4], 0.5, pred[..., 5], device=place.device)
    assert (error.code, str(error)) == (served.value.code.name, str(served.value))
    assert (error.frame, error.row) == (served.value.frame, served.value.row) == (1, 2)
    assert (error.option, error.cause) == (served.value.option, served.value.cause)
    assert str(error) == f"frame 1: row 2: {error.cause}"
    alone = failure(winnow_ops.nms, pred[1, :, :4], pred[1, :, 4], 0.5, pred[1, :, 5], device=place.device)
    assert (alone.frame, alone.row, str(alone)) == (None, 2, f"row 2: {error.cause}")
    assert winnow_ops.nms(pred[0, :, :4], pred[0, :, 4], device=place.device).tolist() == [0, 2]


def test_bad_shapes(place, pair):
    boxes, scores = map(place.put, pair)
    for call, arguments, words in [
        (winnow_ops.nms, (boxes.T, scores), "must be [n, 4]"),
        (winnow_ops.nms, (boxes, scores[:2]), "scores has shape [2]"),
        (winnow_ops.nms, (boxes[None], scores[None]), "must be [n, 4]"),
        (winnow_ops.nms_frames, (boxes, scores), "must be [frames, n, 4]"),
        (winnow_ops.nms_frames, ([boxes, boxes], [scores]), "2 frames, but scores has 1"),
        (winnow_ops.nms_frames, ([boxes, boxes], [scores, scores[:2]]), "frame 1: scores"),
    ]:
        assert words in str(failure(call, *arguments, device=place.device))


def test_bad_reductions(place):
    for x, op, options, words in [
        ([1, 2], "median", {}, "unknown op 'median'"),
        ([1, 2], "sum", {"axis": 1}, "axis 1 is out of range"),
        ([1, 2], "sum", {"k": 1}, "k is for topk"),
        ([1, 2], "topk", {}, "topk needs k"),
        ([1, 2], "topk", {"k": 3}, "k is 3"),
        ([], "max", {}, "empty"),
        ([2**62, 2**62], "sum", {}, "overflows"),
        ([1j], "sum", {}, "expected real numbers"),
    ]:
        assert words in str(failure(winnow_ops.reduce, place.put(x), op, **options, device=place.device))


def test_a_missing_gpu_is_not_replaced_by_the_cpu(pair):
    assert failure(winnow_ops.nms, *pair, device="cuda:999").code == "UNAVAILABLE"
    assert failure(winnow_ops.reduce, [1], "sum", device="cuda:999").code == "UNAVAILABLE"


def test_errors_pickle_and_suit_existing_handlers(pair):
    error = failure(winnow_ops.nms, *pair, device="cuda:999")
    copy = pickle.loads(pickle.dumps(error))
    assert (copy.code, str(copy)) == (error.code, str(error))
    assert isinstance(copy, ValueError)
    assert isinstance(copy, RuntimeError)
