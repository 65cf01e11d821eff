"""An undecoded or quantized head gives the detections of the same head decoded in NumPy."""

import naive_detect
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

NETWORK = (200, 136)  # Neither side is a multiple of every stride.


def grids(strides):
    return [(-(-NETWORK[1] // stride), -(-NETWORK[0] // stride)) for stride in strides]


def cells(strides):
    """The (column, row) [N, 2] and the stride [N, 1] of each anchor."""
    places = [np.indices(grid).reshape(2, -1)[::-1].T for grid in grids(strides)]
    return np.vstack(places), np.repeat(strides, list(map(len, places)))[:, None]


def quantized(array, dtype):
    """The integers, their pair, and the numbers that they stand for."""
    if dtype is None:
        return np.float32(array), None, np.float32(array)
    scale, least = np.float32((max(array.max(), 0) - min(array.min(), 0)) / 254), np.iinfo(dtype).min
    zero = least - int(np.floor(min(array.min(), 0) / scale))
    integers = np.round(array / scale) + zero
    return integers.astype(dtype), (float(scale), zero), np.float32(integers - zero) * scale


def assert_same(found, boxes, scores, **options):
    expected = naive_detect.detect(boxes, "boxes_scores", scores=scores, **options)
    for ours, wanted in zip(found, expected):
        assert len(wanted.indices) > 10
        assert_array_equal(ours.indices, wanted.indices)
        assert_array_equal(ours.classes, wanted.classes)
        assert_allclose(ours.scores, wanted.scores, rtol=1e-6)
        assert_allclose(ours.boxes, wanted.boxes, rtol=1e-5, atol=1e-4)
    assert len(found) == len(expected)


@pytest.mark.parametrize("dtype", [None, "int8", "uint8"])
@pytest.mark.parametrize(
    ("bins", "activation", "channels_last"), [(16, "none", False), (17, "sigmoid", False), (1, "sigmoid", True)]
)
@pytest.mark.parametrize("strides", [(8, 16, 32), (64, 4)])
def test_maps(api, strides, bins, activation, channels_last, dtype):
    random = np.random.default_rng(bins)

    def scores_of(grid):
        chances = random.random((2, 5, *grid)) ** 200 * 0.98 + 0.01
        return chances if activation == "none" else np.log(chances / (1 - chances))

    maps = [random.uniform(0, 6, (2, 4 * bins, *grid)) for grid in grids(strides)] + list(
        map(scores_of, grids(strides))
    )
    given, pairs, values = zip(*(quantized(each, dtype) for each in maps))
    given, count = [np.moveaxis(each, 1, -1) if channels_last else each for each in given], len(strides)
    options = {"activation": activation, "network_wh": NETWORK, "image_wh": (400, 272)}
    found = api.detect(
        given[:count],
        "yolov8_strides",
        scores=given[count:],
        channels_last=channels_last,
        quantization=dtype and pairs,
        **options,
    )

    rows = [each.reshape(*each.shape[:2], -1).transpose(0, 2, 1) for each in values]
    sides = np.float64(np.hstack(rows[:count])).reshape(2, -1, 4, bins)
    sides = sides[..., 0] if bins == 1 else np.exp(sides) @ np.arange(bins) / np.exp(sides).sum(-1)
    places, stride = cells(strides)
    boxes = np.dstack([places + 0.5 - sides[..., :2], places + 0.5 + sides[..., 2:]]) * stride
    assert_same(found, boxes, np.hstack(rows[count:]), **options)


@pytest.mark.parametrize("dtype", [None, "int8"])
@pytest.mark.parametrize("strides", [None, (4, 50)])
def test_yolox(api, strides, dtype):
    places, stride = cells(strides or (8, 16, 32))
    random = np.random.default_rng(0)
    head = np.dstack([random.uniform(-0.5, 1.5, (2, len(places), 4)), random.random((2, len(places), 4)) ** 6])
    given, pair, head = quantized(head, dtype)
    found = api.detect(given, "yolox", strides=strides, quantization=pair, network_wh=NETWORK, image_wh=(300, 300))
    boxes = np.dstack([head[..., :2] + places, np.exp(np.float64(head[..., 2:4]))]) * stride
    sizes = {"network_wh": NETWORK, "image_wh": (300, 300), "resize": "top_left"}
    assert_same(found, boxes, head[..., 4:5] * head[..., 5:], box_format="cxcywh", **sizes)


@pytest.mark.parametrize("images", [(), (1,), (2,)])
@pytest.mark.parametrize("box_format", [None, "xyxy", "xywh", "yxyx"])
def test_priors(api, box_format, images):
    random = np.random.default_rng(0)
    centres, sides = np.float32(random.integers(10, 200, (2, *images, 300, 2)))
    deltas, scores = np.float32(random.normal(0, 2, (2, 300, 4))), np.float32(random.random((2, 300, 3)) ** 9)
    deltas[:, 0, 2], scores[:, 0] = 1000, 1  # Past the limit on growth.
    corners = [centres - sides / 2, centres + sides / 2]
    priors = np.concatenate({None: [centres, sides], "xywh": [corners[0], sides]}.get(box_format, corners), -1)
    options = {"box_format": box_format} if box_format else {}
    found = api.detect(deltas, "priors", scores=scores, priors=priors, delta_weights=(10, 9, 5, 4), **options)

    moves = np.float64(deltas) / [10, 9, 5, 4]
    boxes = np.dstack([centres + moves[..., :2] * sides, np.minimum(np.exp(moves[..., 2:]), 1000 / 16) * sides])
    assert_same(found, boxes[..., [1, 0, 3, 2]] if box_format == "yxyx" else boxes, scores, box_format="cxcywh")


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("layout", ["yolov8", "yolov5"])
def test_a_quantized_head_gives_the_bits_of_its_numbers(api, layout, channels_last, dtype):
    head = np.random.default_rng(0).random((2, 500, 12)) ** [1, 1, 3, 3, 2, 9, 9, 9, 9, 9, 1, 1]
    given, pair, values = quantized(head if channels_last else head.transpose(0, 2, 1), dtype)
    options = {"channels_last": channels_last, "keypoint_shape": (1, 2), "normalized": True, "image_wh": (99, 77)}
    for ours, wanted in zip(
        api.detect(given, layout, quantization=pair, **options), api.detect(values, layout, **options)
    ):
        assert len(wanted.scores) > 10
        for name in "indices", "classes", "scores", "boxes", "keypoints":
            assert_array_equal(getattr(ours, name), getattr(wanted, name))


@pytest.mark.parametrize("merge", [{}, {"metric": "ios", "method": "merge_weighted", "max_output": 40}])
def test_a_scene_is_detect_and_then_nms(api, merge):
    heads = np.float32(np.random.default_rng(0).random((4, 7, 200)) ** [[1], [1], [1], [1], [9], [9], [9]])
    offsets, options = [(0, 0), (50, 0), (0, 50), (50.5, 50)], {"normalized": True, "image_wh": (100, 100)}
    tiles = api.detect(heads, "yolov8", **options)
    fields = {name: [getattr(tile, name) for tile in tiles] for name in ("boxes", "scores", "classes", "indices")}
    merged = api.nms(fields["boxes"], fields["scores"], classes=fields["classes"], tile_offsets=offsets, **merge)
    scene = api.detect_scene(heads, "yolov8", tile_offsets=offsets, merge=merge, **options)
    assert 10 < len(scene.scores) < sum(map(len, fields["scores"]))
    assert_array_equal(scene.boxes, merged.boxes)
    assert_array_equal(scene.scores, merged.scores)
    assert_array_equal(scene.classes, np.concatenate(fields["classes"])[merged.indices])
    assert_array_equal(scene.indices, np.concatenate(fields["indices"])[merged.indices])
    assert_array_equal(scene.tiles, np.repeat(range(4), list(map(len, fields["scores"])))[merged.indices])
    assert scene.truncated == merged.truncated
