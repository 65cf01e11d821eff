"""A sifted head gives the bits and the errors of the whole head."""

import asyncio
import os
from pathlib import Path

import numpy as np
import pytest
from random_calls import FLOATS, LAYOUTS, detect_call, is_error, outcome, plain

import winnow


def sparse_head(images=1, anchors=8400, channels=84):
    """A YOLOv8 head in which anchors 7 and the last but one of each image hold an object."""
    head = np.zeros((images, channels, anchors), np.float32)
    head[:, :5, 7], head[:, :5, -2] = (100, 200, 40, 40, 0.8), (300, 300, 9, 9, 0.9)
    return head


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_heads(client, kept, hold, layout, dtype):
    calls = int(os.environ.get("WINNOW_SIFT_CALLS", 60)) * (3 if layout == "boxes_scores" else 1)
    errors = 0
    for seed in range(calls):
        random = np.random.default_rng([seed, LAYOUTS.index(layout), FLOATS.index(dtype)])
        head, options = detect_call(random, layout, dtype)
        whole = outcome(client.detect, head, sift=False, **options)
        held = {name: hold(value) if name == "scores" else value for name, value in options.items()}
        assert outcome(client.detect, hold(head), sift=True, **held) == whole, f"seed {seed}"
        errors += is_error(whole) and whole["fields"][1] is not None
    assert sum(count is not None for count in kept) > calls / 3
    assert 0 < errors < calls / 2


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("options", [{}, {"score_threshold": 0.001, "multi_label": True}], ids=["predict", "validate"])
@pytest.mark.parametrize(
    ("model", "layout", "columns"),
    [
        ("yolov5", "yolov5", 85),
        ("yolov8", "yolov8", 84),
        ("yolov8_obb", "yolov8_obb", 20),
        ("yolov10", "end_to_end", 6),
    ],
)
def test_real_heads(client, kept, hold, model, layout, columns, options, dtype):
    if not (folder := os.environ.get("WINNOW_REAL_DATA")):
        pytest.skip("needs WINNOW_REAL_DATA")
    head = np.fromfile(Path(folder) / f"{model}_decoder_input.raw", "<f4").reshape(1, -1, columns).astype(dtype)
    options = {"score_threshold": 0.25} if layout == "end_to_end" else {**options, "channels_last": True}
    whole = client.detect(head, layout, sift=False, **options)
    assert plain(client.detect(hold(head), layout, sift=True, **options)) == plain(whole)
    assert 0 < len(whole[0].indices) < head.shape[1] / 2
    assert kept[0] < head.shape[1] / 2


def test_every_way_of_calling_names_the_whole_heads_anchors(server, client, kept, hold):
    good, bad = sparse_head(2), sparse_head(2)
    bad[1, 30, 5000] = np.nan

    def awaited(head, streams):
        async def main():
            async with winnow.AsyncClient(server.target) as other, other.stream() as stream:
                return await (stream if streams else other).detect(head, "yolov8")

        return asyncio.run(main())

    with client.stream() as stream:
        for call in (
            lambda head: client.detect(head, "yolov8"),
            lambda head: stream.detect(head, "yolov8").result(),
            lambda head: awaited(head, streams=False),
            lambda head: awaited(head, streams=True),
        ):
            assert [found.indices.tolist() for found in call(hold(good))] == [[8398, 7]] * 2
            with pytest.raises(winnow.Error, match=r"^image 1: anchor 5000: the score is NaN") as raised:
                call(hold(bad))
            assert (raised.value.frame, raised.value.row, raised.value.args[1]) == (1, 5000, str(raised.value))
    assert kept == [2, 3] * 4


def test_when_a_head_is_sifted(client, kept, hold):
    small, crowded, empty = sparse_head(anchors=100), sparse_head(anchors=1000), np.zeros((2, 84, 1000), np.float32)
    crowded[0, 4, :501] = 0.5
    for head in small, crowded, empty:
        whole = outcome(client.detect, hold(head), "yolov8", sift=False)
        assert [outcome(client.detect, hold(head), "yolov8", sift=sift) for sift in (None, True)] == [whole] * 2
    assert kept == [None, 2, None, 502, 1, 1]


def test_many_classes_of_few_anchors_are_not_taken_for_swapped_axes(client, kept):
    (found,) = client.detect(sparse_head(anchors=1300, channels=1207), "yolov8")
    assert (found.indices.tolist(), kept) == ([1298, 7], [2])


HEAD = sparse_head(anchors=1100)
ROWS = HEAD.transpose(0, 2, 1)
WRONG = {
    "swapped axes": (ROWS, "yolov8", {}),
    "rank": (HEAD[0], "yolov8", {}),
    "integers": (np.int32(HEAD), "yolov8", {}),
    "no classes": (HEAD[:, :4], "yolov8", {}),
    "too many classes": (HEAD, "yolov8", {"class_count": 81}),
    "no room for the angle": (HEAD, "yolov8_obb", {"class_count": 80}),
    "class_count": (HEAD, "yolov8", {"class_count": 0}),
    "unasked extras": (ROWS, "end_to_end", {}),
    "threshold": (HEAD, "yolov8", {"score_threshold": np.nan}),
    "class threshold": (HEAD, "yolov8", {"class_score_thresholds": {0: np.nan}}),
    "needless scores": (HEAD, "yolov8", {"scores": HEAD}),
    "needless activation": (HEAD, "yolov8", {"activation": "sigmoid"}),
    "needless background": (HEAD, "yolov8", {"background_class": 0}),
    "image sizes": (HEAD, "yolov8", {"network_wh": (9, 9), "image_wh": [(9, 9)] * 2}),
    "missing scores": (ROWS[..., :4], "boxes_scores", {}),
    "fewer boxes": (ROWS[:, :99, :4], "boxes_scores", {"scores": ROWS}),
    "integer boxes": (np.int32(ROWS[..., :4]), "boxes_scores", {"scores": ROWS}),
    "boxes without angles": (ROWS[..., :4], "boxes_scores", {"scores": ROWS, "box_format": "cxcywha"}),
    "fewer classes": (ROWS[..., :4], "boxes_scores", {"scores": ROWS, "class_count": 3}),
    "background": (ROWS[..., :4], "boxes_scores", {"scores": ROWS, "background_class": 84}),
    "background alone": (ROWS[..., :4], "boxes_scores", {"scores": ROWS[..., :1], "background_class": 0}),
}


@pytest.mark.parametrize(("head", "layout", "options"), WRONG.values(), ids=WRONG)
def test_a_wrong_call_gets_the_whole_heads_error(client, head, layout, options):
    whole = outcome(client.detect, head, layout, sift=False, **options)
    assert is_error(whole)
    assert outcome(client.detect, head, layout, sift=True, **options) == whole


@pytest.mark.parametrize("shape", [(0, 84, 100), (2, 84, 0)])
def test_an_empty_head(client, hold, shape):
    found = client.detect(hold(np.zeros(shape, np.float32)), "yolov8", sift=True)
    assert [len(each.indices) for each in found] == [0] * shape[0]


def test_limits_count_the_same_candidates(start_server, kept):
    with winnow.Client(start_server("--max-boxes-per-frame=1").target) as client:
        whole, sifted = (outcome(client.detect, sparse_head(), "yolov8", sift=sift) for sift in (False, True))
    assert (sifted, "--max-boxes-per-frame" in whole["text"], kept) == (whole, True, [2])


def test_sift_must_be_a_truth_value(client):
    with pytest.raises(winnow.Error, match="sift must be True, False or None, but is 'never'"):
        client.detect(HEAD, "yolov8", sift="never")
