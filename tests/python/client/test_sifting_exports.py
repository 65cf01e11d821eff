"""Undecoded, quantized and tiled heads are sifted too, and give the bits and the errors of the whole head."""

import numpy as np
import pytest
from random_calls import EXPORTS, export_call, is_error, outcome

import winnow


@pytest.mark.parametrize("layout", EXPORTS)
def test_random_exports(client, kept, hold, layout):
    def held(value):
        return list(map(held, value)) if isinstance(value, list) else hold(value)

    answers = 0
    for seed in range(40):
        head, options = export_call(np.random.default_rng(seed), layout)
        call = client.detect_scene if "tile_offsets" in options else client.detect
        whole = outcome(call, head, sift=False, **options)
        tensors = {name: held(options[name]) for name in options.keys() & {"scores", "priors"}}
        assert outcome(call, held(head), sift=True, **{**options, **tensors}) == whole, f"seed {seed}"
        answers += not is_error(whole)
    assert sum(count is not None for count in kept) > 20
    assert 20 < answers < 40


def test_rows_read_as_a_head_go_whole_and_are_warned_of(client, kept):
    rows = np.zeros((1, 300, 6), np.float32)
    with pytest.warns(winnow.InputWarning, match="end_to_end"):
        client.detect(rows, "yolov8", sift=True)
    assert kept == [None]


@pytest.mark.filterwarnings("error")
def test_a_warning_that_is_an_error_fails_only_its_own_call_on_a_stream(client):
    with client.stream() as stream:
        doubtful, sound = (stream.nms([[9, 9, 4, 2, angle]], [1], box_format="cxcywha") for angle in (30, 3))
        assert isinstance(doubtful.exception(30), winnow.InputWarning)
        assert sound.result(30).indices.tolist() == [0]
