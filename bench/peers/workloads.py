"""The named workloads, such as `detector-1000`, that every NMS figure refers to. All are synthetic."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]

IOU_THRESHOLD = 0.5
SCORE_THRESHOLD = 0.25  # For heads.
SOFT_SCORE_THRESHOLD = 0.001
SIGMA = 0.5


class Frame(NamedTuple):
    boxes: Array  # [n, 4] float32, xyxy; of `rotated`, [n, 5] cxcywha
    scores: Array  # [n] float32
    classes: Array  # [n] int32


def _shuffled(rng: Generator, boxes: Array, scores: Array, classes: Array) -> Frame:
    order = rng.permutation(len(boxes))
    return Frame(boxes[order].astype(np.float32), scores[order].astype(np.float32), classes[order].astype(np.int32))


def uniform(rng: Generator, n: int) -> Frame:
    """Two random corners in the unit square: large boxes, many overlaps, no locality."""
    a, b = rng.random((2, n, 2))
    return _shuffled(rng, np.hstack([np.minimum(a, b), np.maximum(a, b)]), rng.random(n), np.zeros(n))


def sparse(rng: Generator, n: int) -> Frame:
    """As uniform, but three boxes in four have no area, so about nine in ten survive."""
    a, b = rng.random((2, n, 2))
    return _shuffled(rng, np.hstack([np.minimum(a, b), b]), rng.random(n), np.zeros(n))


def _clusters(
    rng: Generator, n: int, per_object: int, canvas: float, sizes: tuple[float, float], classes: int
) -> Frame:
    objects = max(1, n // per_object)
    smallest, largest = np.log(sizes)
    centre = rng.random((objects, 2)) * canvas
    size = np.exp(rng.uniform(smallest, largest, (objects, 1))) * rng.uniform(0.7, 1.4, (objects, 2))
    label = np.minimum(rng.zipf(1.5, objects), classes) - 1
    confidence = rng.uniform(0.3, 0.98, objects)
    of = rng.integers(objects, size=n)
    jitter = rng.normal(0, 0.07, (n, 4))
    c, s = centre[of] + jitter[:, :2] * size[of], size[of] * np.exp(jitter[:, 2:])
    scores = confidence[of] * np.exp(-3 * np.linalg.norm(jitter, axis=1))
    return _shuffled(rng, np.hstack([c - s / 2, c + s / 2]), scores, label[of])


def detector(rng: Generator, n: int) -> Frame:
    """A camera frame: about 20 candidates an object, 80 unevenly used classes."""
    return _clusters(rng, n, 20, 1280, (16, 300), 80)


def rotated(rng: Generator, n: int) -> Frame:
    """As detector, but of one class, with each object at its own angle and up to five times as long as wide."""
    objects = max(1, n // 20)
    centre = rng.random((objects, 2)) * 1280
    size = np.exp(rng.uniform(np.log(16), np.log(300), (objects, 1))) * rng.uniform([1, 0.3], [1.5, 1], (objects, 2))
    angle, confidence = rng.uniform(-np.pi / 2, np.pi / 2, objects), rng.uniform(0.3, 0.98, objects)
    of = rng.integers(objects, size=n)
    jitter = rng.normal(0, 0.07, (n, 5))
    shift = (jitter[:, :2] * size[of]) @ [1, 1j] * np.exp(1j * angle[of])
    columns = [centre[of] + np.column_stack([shift.real, shift.imag]), size[of] * np.exp(jitter[:, 2:4])]
    scores = confidence[of] * np.exp(-3 * np.linalg.norm(jitter, axis=1))
    return _shuffled(rng, np.column_stack([*columns, angle[of] + jitter[:, 4]]), scores, np.zeros(n))


def aerial(rng: Generator, n: int) -> Frame:
    """Merged tiles of a large image: small objects of one class at a constant density."""
    return _clusters(rng, n, 5, 40 * n**0.5, (12, 60), 1)


def chain(rng: Generator, n: int) -> Frame:
    """Each box overlaps only its neighbours and scores fall along the row: the longest dependency."""
    x = np.arange(n) * 2.0
    boxes = np.stack([x, np.zeros(n), x + 8, np.full(n, 8)], axis=1)
    return _shuffled(rng, boxes, np.linspace(1, 0.01, n), np.zeros(n))


def pile(rng: Generator, n: int) -> Frame:
    """Every box overlaps every other: the most overlapping pairs."""
    return _shuffled(rng, np.array([100, 100, 300, 300]) + rng.normal(0, 2, (n, 4)), rng.random(n), np.zeros(n))


def lines(rng: Generator, n: int) -> Frame:
    """Lines of text as wide as the scene, each found about twice."""
    y = rng.integers(n // 2, size=n) * 12 + rng.normal(0, 1, n)
    x = rng.uniform([0, 9], [1, 10], (n, 2)) * n
    return _shuffled(rng, np.column_stack([x[:, 0], y, x[:, 1], y + 10]), rng.random(n), np.zeros(n))


def columns(rng: Generator, n: int) -> Frame:
    """Those lines on their side."""
    upright = lines(rng, n)
    return upright._replace(boxes=upright.boxes[:, [1, 0, 3, 2]].copy())


_GENERATORS = {
    make.__name__: make for make in (uniform, sparse, detector, rotated, aerial, chain, pile, lines, columns)
}


@cache
def frame(workload: str, seed: int, index: int = 0) -> Frame:
    """The workload named `KIND-BOXES`. Further frames of the same kind have an `index` above 0."""
    kind, boxes = workload.split("-")
    n = int(boxes)
    return _GENERATORS[kind](np.random.default_rng([seed, n, index] if index else [seed, n]), n)


def yolov8_anchors() -> tuple[Array, Array]:
    """The centres [8400, 2] and strides [8400] of a 640 x 640 input."""
    grids = {stride: np.mgrid[stride / 2 : 640 : stride, stride / 2 : 640 : stride] for stride in (8, 16, 32)}
    centres = np.vstack([grid[::-1].reshape(2, -1).T for grid in grids.values()])
    return centres, np.repeat(list(grids), [grid[0].size for grid in grids.values()])


@cache
def yolov8_head(images: int, seed: int) -> Array:
    """[images, 84, 8400] float32. An image has 20 to 50 objects, each seen by the 12 nearest anchors of its level.

    So about 300 anchors pass the score threshold. All other class scores are below 0.01.
    """
    rng = np.random.default_rng([seed, images])
    centres, strides = yolov8_anchors()
    head = rng.random((images, 84, len(strides)), dtype=np.float32)
    head[:, :2] = centres.T + (head[:, :2] - 0.5) * strides
    head[:, 2:4] = (2 + 4 * head[:, 2:4]) * strides
    head[:, 4:] *= 0.01
    for image in head:
        for _ in range(rng.integers(20, 51)):
            centre, side = rng.random(2) * 640, np.exp(rng.uniform(np.log(24), np.log(300)))
            level = np.flatnonzero(strides == (8 if side < 64 else 16 if side < 128 else 32))
            anchors = level[np.argsort(np.linalg.norm(centres[level] - centre, axis=1))[:12]]
            size, jitter = side * rng.uniform(0.7, 1.4, 2), rng.normal(0, 0.07, (12, 4))
            image[:4, anchors] = np.hstack([centre + jitter[:, :2] * size, size * np.exp(jitter[:, 2:])]).T
            scores = rng.uniform(0.3, 0.98) * np.exp(-2 * np.linalg.norm(jitter, axis=1))
            image[4 + min(rng.zipf(1.5), 80) - 1, anchors] = scores
    return head
