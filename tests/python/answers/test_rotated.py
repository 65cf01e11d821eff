"""The overlap of rotated boxes, on the pairs that break polygon code."""

import naive_nms
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore:angles are beyond a full turn")

PAIRS = 400


def rectangles(random):
    centres, sizes = random.uniform(-500, 500, (PAIRS, 2)), random.uniform(4, 200, (PAIRS, 2))
    angles = np.where(
        np.arange(PAIRS) % 4, random.uniform(-np.pi, np.pi, PAIRS), random.integers(-4, 5, PAIRS) * np.pi / 4
    )
    return np.float64(np.float32(np.column_stack([centres, sizes, angles])))


def moved(boxes, along, across):
    """Along their own axes."""
    cos, sin = np.cos(boxes[:, 4]), np.sin(boxes[:, 4])
    return boxes + np.column_stack([along * cos - across * sin, along * sin + across * cos, np.zeros((PAIRS, 3))])


def anywhere_near(random, a):
    b = rectangles(random)
    b[:, :2] = a[:, :2] + random.normal(0, 40, (PAIRS, 2))
    return a, b


def respelled(random, a):
    quarters = random.integers(-4, 5, PAIRS)
    b = np.where(quarters[:, None] % 2, a[:, [0, 1, 3, 2, 4]], a)
    b[:, 4] += quarters * np.pi / 2
    return a, b


def almost_the_same(random, a):
    return a, a + random.normal(size=a.shape) * 10 ** random.uniform(-8, -2, (PAIRS, 1))


def side_by_side(random, a):
    return a, moved(a, a[:, 2], a[:, 3] * random.choice([0, 0.5, 1], PAIRS))


def slid_along_an_edge(random, a):
    return respelled(random, a)[1], moved(a, a[:, 2] * random.random(PAIRS), 0)


def inside_sharing_edges(random, a):
    b = a.copy()
    b[:, 2:4] *= random.choice([0.25, 0.5, 1], (PAIRS, 2))
    return a, moved(b, (a[:, 2] - b[:, 2]) / 2, (a[:, 3] - b[:, 3]) / 2)


def contained(random, a):
    b = rectangles(random)
    b[:, 2:4] = a[:, 2:4].min(axis=1, keepdims=True) * 10 ** random.uniform(-4, -0.4, (PAIRS, 2))
    b[:, :2] = moved(a, a[:, 2] / 5, -a[:, 3] / 5)[:, :2]
    return a, b


def octagons(random, a):
    a[:, 3] = a[:, 2]
    return a, a + np.outer(random.uniform(0, np.pi / 2, PAIRS), [0, 0, 0, 0, 1])


def slivers(random, a):
    a[:, 3] = a[:, 2] * 10 ** random.uniform(-6, -2, PAIRS)
    b = moved(a, a[:, 2] * random.uniform(-0.5, 0.5, PAIRS), a[:, 3] * random.uniform(-1, 1, PAIRS))
    b[:, 4] += random.normal(size=PAIRS) * a[:, 3] / a[:, 2]
    return a, b


def a_sliver_across_a_box(random, a):
    a, b = anywhere_near(random, a)
    b[:, 2:4] *= [10, 1e-6]
    return a, b


def far_from_the_origin(random, a):
    shift = np.zeros_like(a)
    shift[:, :2] = random.choice([-1, 1], (PAIRS, 2)) * 10 ** random.uniform(4, 8, (PAIRS, 2))
    return tuple(boxes + shift for boxes in anywhere_near(random, a))


def tiny_or_huge(random, a):
    scale = np.ones_like(a)
    scale[:, :4] = 10 ** random.uniform(-12, 5.5, (PAIRS, 1))
    return tuple(boxes * scale for boxes in anywhere_near(random, a))


def many_turns(random, a):
    a, b = anywhere_near(random, a)
    b[:, 4] = random.choice([-1, 1], PAIRS) * 10 ** random.uniform(1, 9, PAIRS)
    return a, b


def without_area(random, a):
    a, b = anywhere_near(random, a)
    b[:, 2:4] *= random.permuted(np.tile([0, 1], (PAIRS, 1)), axis=1)
    return np.where(random.random((PAIRS, 1)) < 0.5, a, b), b


FAMILIES = [
    anywhere_near,
    respelled,
    almost_the_same,
    side_by_side,
    slid_along_an_edge,
    inside_sharing_edges,
    contained,
    octagons,
    slivers,
    a_sliver_across_a_box,
    far_from_the_origin,
    tiny_or_huge,
    many_turns,
    without_area,
]


def pairs(family):
    random = np.random.default_rng(1)
    return tuple(map(np.float32, family(random, rectangles(random))))


def overlaps(api, a, b, metric="iou"):
    """Each pair is a class. At threshold 0, any overlap makes the first box the second's keeper."""
    options = {"box_format": "cxcywha", "iou_threshold": 0, "return_keeper": True, "return_overlap": True}
    scores, classes = np.repeat([2.0, 1.0], len(a)), np.tile(np.arange(len(a)), 2)
    return api.nms(np.vstack([a, b]), scores, classes=classes, metric=metric, **options).overlap[len(a) :]


@pytest.fixture(params=["shapely", "clipping"])
def intersect(request):
    if request.param == "clipping":
        return naive_nms.shared_area
    polygon = pytest.importorskip("shapely.geometry").Polygon
    return lambda first, second: polygon(first).intersection(polygon(second)).area


@pytest.mark.parametrize("metric", ["iou", "ios"])
@pytest.mark.parametrize("family", FAMILIES)
def test_overlap_is_true_and_symmetric(api, once, intersect, family, metric):
    a, b = pairs(family)
    expected = once(lambda: [naive_nms.rotated_overlap(*pair, metric, intersect) for pair in zip(a, b)])
    ours = overlaps(api, a, b, metric)
    assert_allclose(ours, expected, rtol=0, atol=1e-4)
    assert_array_equal(overlaps(api, b, a, metric), ours)
    assert ((ours >= 0) & (ours <= 1)).all()


@pytest.mark.parametrize(("family", "metric"), [(respelled, "iou"), (respelled, "ios"), (contained, "ios")])
def test_a_whole_overlap_is_exactly_one(api, family, metric):
    assert_array_equal(overlaps(api, *pairs(family), metric), 1)


@pytest.mark.parametrize("family", [slivers, far_from_the_origin, tiny_or_huge, many_turns])
def test_any_box_overlaps_its_copy_by_one(api, family):
    boxes = pairs(family)[1]
    assert_array_equal(overlaps(api, boxes, boxes), 1)


def test_upright_boxes_that_touch_do_not_overlap(api):
    others = np.float32([[10, 0, 10, 4, 0], [0, 4, 10, 4, 0], [10, 4, 10, 4, 0], [-6, 1, 2, 2, 0]])
    assert_array_equal(overlaps(api, np.float32([[0, 0, 10, 4, 0]] * 4), others), 0)


def test_long_boxes_meet_far_from_their_centres(api, once):
    random = np.random.default_rng(2)
    sizes = np.column_stack([2 ** random.uniform(3, 10, 1500), random.uniform(1, 6, 1500)])
    boxes = np.float32(np.column_stack([random.uniform(0, 9000, (1500, 2)), sizes, random.uniform(-4, 4, 1500)]))
    scores = np.float32(random.random(1500))
    options = {"box_format": "cxcywha", "iou_threshold": 1e-4, "return_keeper": True}
    expected = once(lambda: naive_nms.nms(boxes, scores, **options))
    naive_nms.assert_same(api.nms(boxes, scores, **options), expected, options)
    assert len(expected.indices) < 1400
