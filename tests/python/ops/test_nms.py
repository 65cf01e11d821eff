"""What NMS takes and gives, wherever the arrays lie."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import winnow
import winnow_ops

OPTIONS = [
    {},
    {"iou_threshold": 0.2},
    {"score_threshold": 0.6},
    {"max_candidates": 100},
    {"max_per_class": 3},
    {"max_output": 7},
    {"max_output": 0},
    {"box_format": "xywh"},
    {"box_format": "cxcywh"},
    {"box_format": "yxyx"},
    {"invalid": "drop"},
    {"invalid": "repair"},
    {"metric": "iou", "method": "greedy"},
    {"class_iou_thresholds": {0: 0.1, 3: 0.9}},
    {"class_score_thresholds": {1: 0.8}, "class_iou_thresholds": {1: 0.2, 2: 1}, "score_threshold": 0.1},
    {"metric": "ios", "method": "merge_union"},
    {"method": "soft_gaussian", "sigma": 0.2},
    {"return_keeper": True},
    {"return_keeper": True, "return_overlap": True},
    {"return_keeper": True, "max_output": 20, "score_threshold": 0.3},
]


def assert_same(place, ours, served):
    assert place.get(ours.indices).dtype == np.int64
    assert_array_equal(place.get(ours.indices), served.indices)
    assert (ours.truncated, ours.dropped) == (served.truncated, served.dropped)
    for name in "keeper", "boxes", "scores", "overlap":
        mine, expected = getattr(ours, name), getattr(served, name)
        assert (mine is None) == (expected is None)
        if expected is not None:
            assert place.get(mine).dtype == expected.dtype
            assert_array_equal(place.get(mine), expected)


def test_every_keyword_is_compared_with_the_service():
    assert {name for options in OPTIONS for name in options} == {
        "iou_threshold",
        *winnow_ops.NmsKeywords.__annotations__,
    }


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "+".join(options) or "none")
def test_agrees_with_the_service(place, client, scene, options):
    boxes, scores, classes = scene(1, 400)
    if "invalid" in options:
        scores[5], boxes[6, 0], boxes[7] = np.nan, np.inf, boxes[7, [2, 3, 0, 1]]
    served = client.nms(boxes, scores, classes=classes, **options)
    arguments = {"boxes": place.put(boxes), "scores": place.put(scores), "classes": place.put(classes), **options}
    assert_same(place, winnow_ops.nms_details(**arguments, device=place.device), served)
    if served.keeper is None and served.boxes is None:
        assert_array_equal(place.get(winnow_ops.nms(**arguments, device=place.device)), served.indices)


@pytest.mark.parametrize("stacked", [False, True], ids=["lists", "stacked"])
@pytest.mark.parametrize("with_classes", [False, True])
def test_many_frames(place, client, scene, stacked, with_classes):
    sizes = [200] * 4 if stacked else [200, 0, 1, 3000]
    boxes, scores, classes = zip(*(scene(seed, n) for seed, n in enumerate(sizes)))
    arrays = {"boxes": boxes, "scores": scores, **({"classes": classes} if with_classes else {})}
    options = {"iou_threshold": 0.4, "max_output": 50, "return_keeper": True}
    placed = {name: place.put(each) if stacked else list(map(place.put, each)) for name, each in arrays.items()}
    ours = winnow_ops.nms_frames(**placed, **options, device=place.device)
    served = client.nms_frames(**arrays, **options)
    assert len(ours) == 4
    for mine, expected in [*zip(ours, served), (ours[-1], served[-1]), *zip(ours[1:3], served[1:3])]:
        assert_same(place, mine, expected)


@pytest.mark.parametrize(("frames", "rows"), [(0, 5), (3, 0)])
def test_an_empty_stack(place, frames, rows):
    boxes, scores = place.put(np.zeros((frames, rows, 4))), place.put(np.zeros((frames, rows)))
    results = winnow_ops.nms_frames(boxes, scores, device=place.device)
    assert [place.get(result.indices).tolist() for result in results] == [[]] * frames


@pytest.mark.parametrize("dtype", ["float16", "float64", "int16", "int32", "int64"])
def test_other_types_are_computed_as_float32(place, scene, dtype):
    boxes, scores, classes = scene(2, 500)
    frame = boxes.astype(dtype), (scores * 1000).astype(dtype), classes.astype(dtype)
    expected = winnow_ops.batched_nms(np.float32(frame[0]), np.float32(frame[1]), classes)
    assert_array_equal(place.get(winnow_ops.batched_nms(*map(place.put, frame), device=place.device)), expected)


def test_columns_of_one_array_are_read_and_left_alone(place, scene):
    frame = scene(3, 500)
    rows = np.float32(np.column_stack(frame))
    pred = place.put(rows)
    ours = winnow_ops.batched_nms(pred[:, :4], pred[:, 4], pred[:, 5], device=place.device)
    assert_array_equal(place.get(ours), winnow_ops.batched_nms(*frame))
    assert_array_equal(place.get(pred), rows)


def test_what_else_numpy_callers_hold(pair):
    boxes, scores = pair
    unaligned = np.frombuffer(b"\0" + boxes.tobytes(), np.float32, offset=1).reshape(3, 4)
    for held in boxes.tolist(), np.asfortranarray(boxes), boxes.astype(">f4"), unaligned:
        assert winnow_ops.nms(held, scores).tolist() == [0, 2]
    assert winnow_ops.nms(boxes[::-1], scores[::-1]).tolist() == [2, 0]
    assert winnow_ops.nms([], []).tolist() == []
    assert list(winnow_ops.nms_frames([], [])) == []
    assert winnow_ops.nms([], [], box_format="cxcywha").tolist() == []
    assert winnow_ops.nms_details([], [], tile_offsets=[]).boxes.shape == (0, 4)
    assert winnow_ops.nms([boxes.tolist(), []], [scores.tolist(), []], tile_offsets=[(1, 1)] * 2).tolist() == [0, 2]
    assert winnow_ops.detect([[[0, 0, 1, 1, 0.9, 3]]], "end_to_end")[0].classes.tolist() == [3]


def test_what_else_torch_callers_hold(torch, pair):
    boxes, scores = map(torch.from_numpy, pair)
    for held in boxes.bfloat16(), boxes.clone().requires_grad_(), torch.nn.Parameter(boxes):
        assert winnow_ops.nms(held, scores).tolist() == [0, 2]
    with torch.inference_mode():
        assert winnow_ops.nms(boxes * 2, scores).tolist() == [0, 2]


def test_what_else_torch_callers_detect_on(place, torch):
    head = torch.tensor([[[10, 150, 96, 240, 0.5, 3]]], device=place.torch_device)
    sizes = {"network_wh": torch.Size([640, 640]), "image_wh": torch.tensor([[1280, 720]], device=place.torch_device)}
    for held in head.bfloat16(), head.clone().requires_grad_(), head.expand(2, 1, 6):
        found = winnow_ops.detect(held, "end_to_end", **sizes, device=place.device)[-1]
        assert (found.boxes.tolist(), found.boxes.device) == ([[20, 20, 192, 200]], head.device)


def test_detect_has_the_keywords_and_defaults_of_the_client():
    ours, theirs = (
        {name: each.default for name, each in inspect.signature(function).parameters.items()}
        for function in (winnow_ops.detect, winnow.Client.detect)
    )
    assert [ours[name] for name in ("normalized", "multi_label", "activation", "resize")] == [0, 0, "none", "letterbox"]
    shared = ours.keys() - {"device", "threads", "options"}
    assert {name: theirs[name] for name in shared} == {name: ours[name] for name in shared}
    assert theirs.keys() - shared - {"self", "timeout", "sift"} <= winnow_ops.DetectKeywords.__annotations__.keys()


def test_a_result_outlives_later_calls(place, scene):
    first = winnow_ops.nms(*map(place.put, scene(4, 300)[:2]), device=place.device)
    before = place.get(first).copy()
    winnow_ops.nms(*map(place.put, scene(5, 300)[:2]), device=place.device)
    assert_array_equal(place.get(first), before)


def test_replacing_a_field_of_detections_keeps_their_keypoints():
    (found,) = winnow_ops.detect([[[0, 0, 9, 9, 0.9, 0, 3, 4]]], "end_to_end", keypoint_shape=(1, 2))
    moved = found._replace(boxes=found.boxes + 1)
    assert (moved.boxes.tolist(), moved.keypoints.tolist()) == ([[1, 1, 10, 10]], [[[3, 4]]])
    assert found._replace(keypoints=None).keypoints is None
