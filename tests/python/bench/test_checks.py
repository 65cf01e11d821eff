"""The checks of the detect, variants and merge sections: they pass right answers and catch wrong ones."""

import importlib.util
from types import SimpleNamespace

import numpy as np
import pytest
from bench.peers import (
    detect_cases,
    fuse_cases,
    merge_cases,
    merge_reference,
    variant_cases,
    variant_reference,
    workloads,
)
from bench.peers.case import Table
from bench.peers.compare import detections_difference
from bench.peers.measure import measure
from bench.peers.workloads import Frame

SCENE = "aerial-2000"


def frame_of(boxes, scores):
    return Frame(np.float32(boxes), np.float32(scores), np.zeros(len(scores), np.int32))


@pytest.mark.parametrize(
    ("other", "area"),
    [
        ([5, 7, 2, 2, 0.3], 4),
        ([5, 7, 2, 2, 0.3 + np.pi / 2], 4),
        ([5, 7, 2, 2, 0.3 + np.pi / 4], 8 * (2**0.5 - 1)),  # A regular octagon.
        ([5 + np.cos(0.3), 7 + np.sin(0.3), 2, 2, 0.3], 2),
        ([5, 7, 1, 0.5, 1], 0.5),
        ([5, 7, 9, 9, 1], 4),
        ([9, 7, 2, 2, 1], 0),
    ],
)
def test_rotated_intersection(other, area):
    box = np.float64([5, 7, 2, 2, 0.3])
    assert variant_reference.rotated_intersection(box, np.float64([other])) == pytest.approx([area])


def test_only_opencvs_rule_suppresses_a_small_box_inside_a_large_one():
    frame = frame_of([[0, 0, 10, 10, 0], [0, 0, 10, 9, 0.1], [1, 1, 2, 2, 1]], [0.9, 0.8, 0.7])
    assert variant_reference.rotated_kept(frame).tolist() == [0, 2]
    assert variant_reference.rotated_kept(frame, containment_suppresses=True).tolist() == [0]


@pytest.mark.parametrize(("method", "decayed"), [("soft_linear", 0.32), ("soft_gaussian", 0.8 * np.exp(-0.72))])
def test_soft_answers_are_replayed(method, decayed):
    frame = frame_of([[0, 0, 8, 8], [2, 0, 10, 8], [20, 0, 28, 8]], [0.9, 0.8, 0.5])  # The first two have IoU 0.6.

    def difference(rows, scores):
        return variant_reference.soft_difference(frame, method, rows, scores)

    assert difference([0, 2, 1], [0.9, 0.5, decayed]) is None
    assert "step 1 takes row 1" in difference([0, 1, 2], [0.9, decayed, 0.5])
    assert "step 2 takes row 2" in difference([0, 2, 2], [0.9, 0.5, 0.5])
    assert "step 2 gives a score" in difference([0, 2, 1], [0.9, 0.5, decayed * 1.001])
    assert "leaves out 1" in difference([0, 2], [0.9, 0.5])


@pytest.fixture
def merged():
    """The right answer for SCENE, by all pairs."""
    boxes, scores, _ = workloads.frame(SCENE, 0)
    areas, keeper, kept, grown = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1), np.full(len(boxes), -1), [], []
    for row in np.argsort(-scores, kind="stable"):
        if keeper[row] < 0:
            sides = np.minimum(boxes[row, 2:], boxes[:, 2:]) - np.maximum(boxes[row, :2], boxes[:, :2])
            members = (keeper < 0) & (sides.clip(0).prod(axis=1) / np.minimum(areas[row], areas) > 0.5)
            keeper[members] = row
            kept.append(row)
            grown.append([*boxes[members, :2].min(axis=0), *boxes[members, 2:].max(axis=0)])
    return SimpleNamespace(indices=np.array(kept), keeper=keeper, boxes=np.array(grown), scores=scores[kept])


def test_the_right_merge_passes(merged):
    assert merge_cases.result_difference(SCENE, 0, merged) is None


@pytest.mark.parametrize("field", ["indices", "keeper", "boxes", "scores"])
def test_a_merge_with_one_wrong_value_is_caught(merged, field):
    getattr(merged, field)[7] += 1
    assert merge_cases.result_difference(SCENE, 0, merged)


def test_a_keeper_too_many_or_too_few_is_caught(merged):
    frame = workloads.frame(SCENE, 0)
    member = np.setdiff1d(np.arange(len(merged.keeper)), merged.indices)[0]
    assert merge_reference.keepers(frame, np.append(merged.indices, member))[member] != member
    assert merge_reference.keepers(frame, merged.indices[1:])[merged.indices[0]] == merged.indices[0]


def test_only_the_peers_merge_at_the_threshold():
    frame = frame_of([[0, 0, 8, 8], [4, 0, 12, 8]], [0.9, 0.8])
    assert merge_reference.keepers(frame, np.array([0])).tolist() == [0, 1]
    assert merge_reference.keepers(frame, np.array([0]), at_threshold=True).tolist() == [0, 0]


def test_a_head_has_a_few_hundred_candidates_an_image():
    candidates = (workloads.yolov8_head(2, 0)[:, 4:].max(axis=1) > workloads.SCORE_THRESHOLD).sum(axis=1)
    assert all(150 < count <= 600 for count in candidates)


def test_a_wrong_detection_is_named():
    right = frame_of([[0, 0, 8, 8]], [0.9])
    assert detections_difference([right, right], [right, right]) is None
    assert "classes of image 1" in detections_difference([right, right._replace(classes=[3])], [right, right])
    assert detections_difference([right], [right, right]) == "1 images for 2"


CPU_CASES = [
    *(case for case in detect_cases.tables()[0].cases if "CPU" in case.name),
    *variant_cases.cases(None, 0, boxes=400),
    merge_cases.case(None, SCENE, None, merge_cases.PEERS),
    fuse_cases.case(200),
]


@pytest.mark.skipif(importlib.util.find_spec("winnow_ops") is None, reason="needs winnow_ops")
@pytest.mark.parametrize("case", CPU_CASES, ids=lambda case: case.name)
def test_winnow_and_the_installed_peers_pass_their_checks(case):
    row = measure(Table("", "", [case]), case, seeds=[0], seconds=0)
    assert row.winnow.ran
    for name, entry in {"Winnow": row.winnow, **row.peers}.items():
        assert (entry.difference, entry.failure) == (None, None), name
