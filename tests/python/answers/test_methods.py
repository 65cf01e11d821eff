"""Every method, metric and kind of box, with every option, against the naive reference."""

import naive_nms
import numpy as np
import pytest
import scenes
from numpy.testing import assert_allclose, assert_array_equal

MERGING = ["merge_union", "merge_weighted", "merge_connected"]
SOFT = ["soft_linear", "soft_gaussian"]
METHODS = ["greedy", *MERGING, *SOFT]
KINDS = [(method, "xyxy") for method in METHODS] + [(method, "cxcywha") for method in ["greedy", *SOFT]]
OPTIONS = [
    {},
    {"metric": "ios", "iou_threshold": 0.8},
    {"iou_threshold": 0},
    {"iou_threshold": 1, "metric": "ios"},
    {"score_threshold": 0.3, "max_candidates": 90},
    {"max_per_class": 5},
    {"max_output": 9},
    {"max_output": 0},
    {"class_iou_thresholds": {2: 0.1, 70000: 0.9}, "class_score_thresholds": {0: 0.6, 2: 0.2}},
]


def complete(method, box_format="xyxy", **options):
    """With all that the method can return."""
    groups = {} if method in SOFT else {"return_keeper": True, "return_overlap": True}
    return {"method": method, "box_format": box_format, **groups, **options}


def check(api, once, boxes, scores, classes, options):
    expected = once(lambda: naive_nms.nms(boxes, scores, classes, **options))
    naive_nms.assert_same(api.nms(boxes, scores, classes=classes, **options), expected, options)
    return expected


@pytest.mark.parametrize("options", OPTIONS, ids=scenes.describe)
@pytest.mark.parametrize(("method", "box_format"), KINDS)
def test_options(api, once, method, box_format, options):
    check(api, once, *scenes.frame(1, 200, box_format), complete(method, box_format, **options))


@pytest.mark.parametrize("n", [1, 65, 1025, 5000])
@pytest.mark.parametrize(("method", "box_format"), KINDS)
def test_sizes_in_one_class(api, once, method, box_format, n):
    boxes, scores, _ = scenes.frame(n, n, box_format, extent=(100 * n**0.5,) * 2)
    check(api, once, boxes, scores, None, complete(method, box_format, score_threshold=0.2))


@pytest.mark.parametrize("method", ["greedy", "merge_union"])
def test_ios_finds_specks_inside_boxes_of_any_size(api, once, method):
    random = np.random.default_rng(2)
    sides = 2 ** random.uniform(-2, 6, (3000, 1)) * random.uniform(0.5, 2, (3000, 2))
    sides[::400] *= 20
    boxes = np.float32(np.hstack([random.uniform(0, 4000, (3000, 2)), sides]))
    options = complete(method, "cxcywh", metric="ios", iou_threshold=0.9)
    expected = check(api, once, boxes, np.float32(random.random(3000)), None, options)
    assert (sides.prod(axis=1) * 1000 < sides[expected.keeper].prod(axis=1)).any()


@pytest.mark.parametrize("sigma", [1e-3, 0.1, 7])
def test_sigma(api, once, sigma):
    check(api, once, *scenes.frame(3, 200), complete("soft_gaussian", sigma=sigma))


@pytest.mark.parametrize("invalid", ["drop", "repair"])
@pytest.mark.parametrize(("method", "box_format"), KINDS)
def test_invalid_rows(api, once, method, box_format, invalid):
    boxes, scores, classes = scenes.frame(4, 100, box_format)
    scores[3], boxes[4, -1], boxes[5, 0], boxes[6, 1] = np.nan, np.nan, np.inf, -2e9
    boxes[7:30] = boxes[7:30] * [1, 1, -1, 1, 1] if box_format == "cxcywha" else boxes[7:30, [2, 1, 0, 3]]
    expected = check(api, once, boxes, scores, classes, complete(method, box_format, invalid=invalid))
    assert expected.dropped == (4 if invalid == "repair" else 27)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int32"])
@pytest.mark.parametrize(("method", "box_format"), [("merge_weighted", "xywh"), ("soft_linear", "cxcywha")])
def test_other_types(api, once, method, box_format, dtype):
    boxes, scores, classes = scenes.frame(5, 100, box_format)
    check(api, once, boxes.astype(dtype), (scores * 200).astype(dtype), classes, complete(method, box_format))


@pytest.mark.parametrize("stacked", [False, True], ids=["lists", "stacked"])
@pytest.mark.parametrize(("method", "box_format"), KINDS)
def test_frames_have_the_bits_of_single_calls(api, method, box_format, stacked):
    frames = [scenes.frame(seed, n, box_format) for seed, n in enumerate([70] * 3 if stacked else [70, 0, 1, 1200])]
    boxes, scores, classes = map(np.stack if stacked else list, zip(*frames))
    options = complete(method, box_format, max_output=400)
    results = api.nms_frames(boxes, scores, classes=classes, **options)
    assert len(results) == len(frames)
    for result, (b, s, c) in zip(results, frames):
        naive_nms.assert_same(result, api.nms(b, s, classes=c, **options), {})


@pytest.mark.parametrize(("method", "box_format"), KINDS)
def test_every_way_has_the_bits_of_the_server(api, client, method, box_format):
    boxes, scores, classes = scenes.frame(6, 3000, box_format, extent=(2000, 2000))
    options = complete(method, box_format, classes=classes)
    naive_nms.assert_same(api.nms(boxes, scores, **options), client.nms(boxes, scores, **options), {})


# ---- Merging ----


@pytest.mark.parametrize("method", MERGING)
def test_a_box_alone_in_its_group_comes_back_unchanged(api, method):
    boxes, scores, _ = scenes.frame(7, 300)
    result = api.nms(boxes, scores, classes=np.arange(300), method=method)
    assert_array_equal(result.boxes, boxes[result.indices])


def test_the_weighted_mean_does_not_depend_on_the_order_of_rows(api):
    random = np.random.default_rng(8)
    boxes = np.float32(np.add([1e4, -500, 1.1e4, 500], random.uniform(-50, 50, (20_000, 4))))
    scores = np.float32(random.uniform(1e-3, 1, 20_000))
    order = random.permutation(20_000)
    first, second = (api.nms(boxes[rows], scores[rows], method="merge_weighted") for rows in (order, np.sort(order)))
    assert_array_equal(first.boxes, second.boxes)
    assert_allclose(first.boxes, [np.average(np.float64(boxes), axis=0, weights=np.float64(scores))], rtol=2**-23)


@pytest.mark.parametrize("scale", [1e-42, 1e-30, 1, 1e38])
def test_the_weighted_mean_takes_scores_of_any_size(api, scale):
    scores = np.float32([3, 1]) * np.float32(scale)
    result = api.nms(np.float32([[0, 0, 100, 100], [4, 8, 104, 108]]), scores, method="merge_weighted")
    assert_allclose(result.boxes, [[1, 2, 101, 102]], rtol=1e-6)
    assert result.scores.tolist() == [scores[0]]


def test_an_object_cut_across_three_tiles_becomes_one(api):
    pieces = np.float32([[60, 10, 100, 30], [0, 10, 100, 30], [0, 10, 30, 30]])
    options = {"tile_offsets": [(0, 0), (70, 0), (150, 0)], "tile_rows": [1, 1, 1], "metric": "ios"}
    assert len(api.nms(pieces, [0.9, 0.8, 0.7], method="merge_union", **options).boxes) == 2
    result = api.nms(pieces, [0.9, 0.8, 0.7], **complete("merge_connected"), **options)
    assert (result.boxes.tolist(), result.keeper.tolist()) == ([[60, 10, 180, 30]], [0, 0, 0])
    assert result.overlap.tolist() == [0, 0.75, 0]


def test_groups_form_on_the_given_boxes_and_not_on_grown_ones(api):
    boxes = np.float32([[0, 0, 10, 10], [0, 0, 30, 10], [20, 0, 30, 10]])
    result = api.nms(boxes, [3.0, 2, 1], metric="ios", method="merge_union", return_keeper=True)
    assert (result.keeper.tolist(), result.boxes.tolist()) == ([0, 0, 2], [[0, 0, 30, 10], [20, 0, 30, 10]])


# ---- Soft ----


@pytest.mark.parametrize("method", SOFT)
def test_soft_methods_drop_scores_up_to_a_thousandth_unless_told(api, method):
    boxes, scores = np.float32([[0, 0, 1, 1], [5, 5, 6, 6], [8, 8, 9, 9]]), np.float32([0.001, 0.0011, -1])
    assert api.nms(boxes, scores, method=method).indices.tolist() == [1]
    assert api.nms(boxes, scores, method=method, score_threshold=0).indices.tolist() == [1, 0]


def test_a_score_that_decays_to_the_threshold_is_dropped(api):
    frame = np.float32([[0, 0, 10, 10], [0, 0, 10, 5]]), np.float32([1, 0.5])
    options = {"method": "soft_linear", "iou_threshold": 0.25}
    assert api.nms(*frame, score_threshold=0.25, **options).scores.tolist() == [1]
    assert api.nms(*frame, score_threshold=0.24, **options).scores.tolist() == [1, 0.25]


def test_decayed_scores_tie_by_row(api):
    boxes = np.float32([[50, 50, 60, 60], [0, 0, 10, 10], [0, 0, 10, 5], [80, 80, 90, 90]])
    result = api.nms(boxes, [0.25, 1, 0.5, 0.25], method="soft_linear", iou_threshold=0.25)
    assert result.indices.tolist() == [1, 0, 2, 3]


@pytest.mark.parametrize(("method", "options"), [("soft_linear", {}), ("soft_gaussian", {"sigma": 1e-6})])
def test_an_infinite_score_times_nothing_is_dropped(api, method, options):
    boxes = np.float32([[0, 0, 10, 10], [0, 0, 10, 10], [50, 50, 60, 60]])
    result = api.nms(boxes, [np.inf, np.inf, 1], method=method, **options)
    assert (result.indices.tolist(), result.scores.tolist()) == ([0, 2], [np.inf, 1])


# ---- Tiles ----

TILE_ROWS = [0, 120, 1, 0, 150, 29, 0]
TILE_OFFSETS = [(9, 9), (0, 0), (-40.5, 3), (1, 1), (100.1, -70.3), (30_000, 20_000), (5, 5)]


@pytest.mark.parametrize("box_format", ["xyxy", "xywh", "cxcywh", "yxyx", "cxcywha"])
@pytest.mark.parametrize("method", ["greedy", "merge_union", "soft_linear"])
def test_tiles(api, once, method, box_format):
    if (method, box_format) == ("merge_union", "cxcywha"):
        method = "soft_gaussian"
    frame = scenes.frame(9, sum(TILE_ROWS), box_format, extent=(300, 300))
    options = complete(method, box_format, metric="ios", tile_offsets=TILE_OFFSETS)
    check(api, once, *frame, {**options, "tile_rows": TILE_ROWS})
    boxes, scores, classes = (np.split(array, np.cumsum(TILE_ROWS)[:-1]) for array in frame)
    whole = api.nms(*frame[:2], classes=frame[2], tile_rows=np.array(TILE_ROWS), **options)
    naive_nms.assert_same(api.nms(boxes, scores, classes=classes, **options), whole, {})


def test_offsets_are_added_to_half_floats_in_float32(api):
    result = api.nms([np.float16([[0.5, 1, 10.25, 12]])], [np.float16([1])], tile_offsets=np.array([[70_000, 4097]]))
    assert result.boxes.tolist() == [[70_000.5, 4098, 70_010.25, 4109]]


def test_tiles_of_different_types_keep_their_values(api):
    boxes = [np.float16([[0.5, 0, 9, 9]]), np.zeros((0, 4)), np.int64([[4097, 0, 5001, 9]])]
    result = api.nms(boxes, [np.float16([0.5]), np.zeros(0), np.float32([0.3])], tile_offsets=[(0, 0)] * 3)
    assert result.boxes.tolist() == [[0.5, 0, 9, 9], [4097, 0, 5001, 9]]
    assert_array_equal(result.scores, np.float32([0.5, 0.3]))


def test_tiles_without_boxes_give_empty_arrays(api):
    boxes, scores = np.zeros((0, 4)), np.zeros(0)
    two_tiles = api.nms([boxes] * 2, [scores] * 2, tile_offsets=[(0, 0)] * 2)
    for result in two_tiles, api.nms(boxes, scores, tile_offsets=[], tile_rows=[]):
        assert (result.indices.shape, result.boxes.shape, result.scores.shape) == ((0,), (0, 4), (0,))


def test_objects_cut_by_tiles_are_made_whole(api):
    """Objects are smaller than the tiles' overlap, so some tile sees each whole, though seldom with the best score."""
    random = np.random.default_rng(10)
    low = np.mgrid[0:4000:50, 0:4000:50].reshape(2, -1).T + random.integers(0, 10, (6400, 2))
    objects = np.hstack([low, low + random.integers(15, 40, (6400, 2))])
    offsets = np.mgrid[0:4000:215, 0:4000:215].reshape(2, -1).T
    boxes, owners = [], []
    for offset in offsets:
        cut = np.clip(objects - np.tile(offset, 2), 0, 256)
        seen = np.flatnonzero((cut[:, 2:] > cut[:, :2]).all(axis=1))
        boxes.append(np.float32(cut[seen]))
        owners.append(seen)
    owner = np.concatenate(owners)
    tiles = {"tile_offsets": offsets, "tile_rows": list(map(len, boxes))}
    scores = np.float32(random.random(len(owner)))
    options = {"metric": "ios", "method": "merge_union", "iou_threshold": 0, "return_keeper": True}
    result = api.nms(np.concatenate(boxes), scores, **tiles, **options)
    assert len(owner) > 1.5 * len(objects)
    assert_array_equal(np.sort(owner[result.indices]), np.arange(len(objects)))
    assert_array_equal(result.boxes, objects[owner[result.indices]])
    assert_array_equal(owner[result.keeper], owner)
