"""`threads` changes nothing but the time."""

import multiprocessing
import os

import numpy as np
import pytest

import winnow_ops


def assert_equal(ours, expected):
    assert len(ours) == len(expected)
    for mine, theirs in zip(ours, expected):
        np.testing.assert_equal(tuple(mine) if isinstance(mine, tuple) else mine, theirs)
        np.testing.assert_equal(getattr(mine, "masks", None), getattr(theirs, "masks", None))


@pytest.fixture
def frames(scene):
    return [np.stack(column) for column in zip(*(scene(seed, 300) for seed in range(13)))]


@pytest.fixture
def calls(frames):
    boxes, scores, classes = frames
    random = np.random.default_rng(0)
    rows = np.float32(np.dstack([boxes, scores, classes, random.normal(size=(13, 300, 2))]))
    masks = {"prototypes": np.float32(random.normal(size=(13, 2, 8, 8))), "network_wh": (1000, 1000), "max_output": 9}
    heads = {"head": rows, "layout": "end_to_end", "suppress": True, "image_wh": (90, 70), **masks}
    offsets = [(40 * tile, 0) for tile in range(13)]
    return {
        "nms_frames": {"boxes": boxes, "scores": scores, "classes": classes, "method": "merge_union"},
        "nms_padded": {"boxes": boxes, "scores": scores, "max_output": 20, "return_keeper": True},
        "detect": heads,
        "detect_padded": {**heads, "masks": "dense"},
        "detect_scene": {"head": rows[..., :6], "layout": "end_to_end", "tile_offsets": offsets},
    }


@pytest.mark.parametrize("threads", [2, np.int64(5), 64])
def test_every_batched_call_gives_the_same_answer(calls, threads):
    for name, keywords in calls.items():
        call = getattr(winnow_ops, name)
        assert_equal(call(**keywords, threads=threads), call(**keywords))


def test_the_error_is_that_of_the_first_bad_frame(frames):
    boxes, scores, _ = frames
    scores[[4, 5, 12], 7] = np.nan
    with pytest.raises(winnow_ops.Error, match="frame 4: row 7"):
        winnow_ops.nms_frames(boxes, scores, threads=8)


@pytest.mark.parametrize("threads", [0, -1, 2.5, None, "4", 1025])
def test_a_bad_number_is_refused(calls, threads):
    for name, keywords in calls.items():
        with pytest.raises(winnow_ops.Error, match=r"threads is .*, but must be an integer from 1 to 1024"):
            getattr(winnow_ops, name)(**keywords, threads=threads)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_the_child_of_a_fork_starts_threads_of_its_own(frames):
    boxes, scores, _ = frames
    expected = winnow_ops.nms_frames(boxes, scores, threads=3)

    def in_child():
        assert_equal(winnow_ops.nms_frames(boxes, scores, threads=3), expected)
        assert len(os.listdir("/proc/self/task")) >= 3

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0
