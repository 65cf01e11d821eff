"""Arrays in shared memory give the bits and the errors of arrays sent by value."""

import asyncio
import os
import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.append(str(Path(__file__).parents[1] / "client"))

from random_calls import EXPORTS, FLOATS, LAYOUTS, detect_call, export_call, is_error, nms_call, outcome, reduce_call

import winnow
from winnow import _call, _loan

CALLS = int(os.environ.get("WINNOW_SHARED_CALLS", 24))
OPS = ["sum", "mean", "min", "max", "argmin", "argmax", "topk", "softmax", "logsumexp"]
# More than any request here needs for its options and references, and less than its arrays.
REFERENCES_BYTES = 1000


@pytest.fixture
def settings(serve, tmp_path_factory):
    """The arguments of a client that shares memory with its server."""
    path = tmp_path_factory.mktemp("memory") / "socket"
    return {"target": serve("--shared-memory-listen", path).target, "shared_memory": path, "timeout": 120}


@pytest.fixture
def sharing(settings):
    with winnow.Client(**settings) as connected:
        yield connected


@pytest.fixture
def sizes(monkeypatch):
    """The bytes of the last request and reply."""
    noted, decode = {}, _call.Call.result

    def noting(call, reply):
        noted.update(request=call.size, reply=len(reply))
        return decode(call, reply)

    monkeypatch.setattr(_call.Call, "result", noting)
    return noted


def random_calls():
    """Yields a method's name, its arrays and its options."""
    for seed in range(CALLS):
        random = np.random.default_rng(seed)
        yield "nms_frames", *nms_call(random, 20_000 if seed % 12 == 0 else 300)
        for op in OPS:
            yield "reduce", *reduce_call(random, op, 40_000 if seed % 4 == 0 else 2000)
        for layout in LAYOUTS:
            head, options = detect_call(random, layout, FLOATS[seed % 4], anchors=300)
            scores = {"scores": options.pop("scores")} if "scores" in options else {}
            yield "detect", {"head": head, **scores}, {**options, "sift": False}


def packed(region, arrays):
    """Copies of the arrays in `region`, each aligned to its elements and no further."""
    copies, end = {}, 1
    for name, array in arrays.items():
        start = end + -end % array.itemsize
        end = start + array.nbytes
        copies[name] = region[start:end].view(array.dtype).reshape(array.shape)
        copies[name][...] = array
    return copies


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("way", ["shared arrays", "shared arrays on a stream", "scratch"])
def test_random_calls(client, sharing, sizes, monkeypatch, way):
    if way == "scratch":
        monkeypatch.setattr(_loan, "_LEAST_COPIED_BYTES", 1)
        monkeypatch.setattr(_loan, "_LEAST_ARRAY_BYTES", 1)
    region, errors = sharing.shared_array(4 << 20, "uint8"), []
    with sharing.stream() as stream:
        caller = stream if "stream" in way else sharing
        for index, (method, arrays, options) in enumerate(random_calls()):
            by_value = outcome(getattr(client, method), **arrays, **options)
            placed = arrays if way == "scratch" else packed(region, arrays)
            assert outcome(getattr(caller, method), **placed, **options) == by_value, f"call {index}"
            assert is_error(by_value) or sizes["request"] < REFERENCES_BYTES
            errors.append(is_error(by_value))
    assert 0 < np.mean(errors) < 0.5


def large_results():
    """Calls whose every array, in and out, is large."""
    random = np.random.default_rng(0)
    rows = 20_000
    boxes, scores = np.float32(np.arange(rows)[:, None] * [2, 0, 2, 0] + [0, 0, 1, 1]), random.random(rows)
    yield "nms", (boxes, scores), {"method": "merge_union", "return_keeper": True, "return_overlap": True}
    yield "reduce", (random.random((20_000, 4)), "softmax"), {}
    yield "reduce", (random.random((20_000, 4)), "topk"), {"axis": 1, "k": 2}
    yield "reduce", (random.random((20_000, 4)), "argmax"), {"axis": -1}
    head = random.uniform(1, 2, (1, 7, rows)).astype(np.float32)
    yield "detect", (head, "yolov8"), {"class_count": 1, "return_extras": True, "suppress": False}


@pytest.mark.parametrize("way", ["call", "stream", "awaited call", "awaited stream"])
def test_large_arrays_and_results_use_shared_memory_by_themselves(client, sharing, settings, sizes, way):
    async def awaited(method, arguments, options):
        async with winnow.AsyncClient(**settings) as other, other.stream() as stream:
            return await getattr(stream if "stream" in way else other, method)(*arguments, **options)

    def call(method, arguments, options):
        if "awaited" in way:
            return asyncio.run(awaited(method, arguments, options))
        with sharing.stream() as stream:
            return getattr(stream if way == "stream" else sharing, method)(*arguments, **options)

    for method, arguments, options in large_results():
        by_value = outcome(getattr(client, method), *arguments, **options)
        assert not is_error(by_value)
        assert outcome(call, method, arguments, options) == by_value
        assert max(sizes.values()) < REFERENCES_BYTES


def test_calls_in_flight_and_their_results_do_not_share_scratch(sharing):
    array = np.empty((2, 40_000))
    with sharing.stream(8) as stream:
        futures = []
        for number in range(40):
            array[...] = number  # The stream has copied what was there.
            futures.append(stream.reduce(array, "max", axis=0))
    assert [set(future.result()) for future in futures] == [{number} for number in range(40)]


def test_a_small_call_goes_by_value(sharing, sizes):
    assert sharing.reduce(np.ones(10_000), "sum") == 10_000
    assert sizes["request"] > 80_000


def test_a_shared_head_is_sifted_only_on_request(sharing, sizes):
    head = sharing.shared_array((1, 84, 8400))
    head[0, :5, 7000:7003] = 0.9
    for sift in None, True:
        assert sharing.detect(head, "yolov8", sift=sift)[0].indices.tolist() == [7000]
        assert (sizes["request"] > REFERENCES_BYTES) == bool(sift)


VIEWS = {
    "whole": (lambda array: array, True),
    "rows": (lambda array: array[3:7], True),
    "reshaped": (lambda array: array.reshape(-1)[1:], True),
    "another type": (lambda array: array.view(np.int32), True),
    "columns": (lambda array: array[:, ::2], False),
    "transposed": (lambda array: array.T, False),
    "misaligned": (lambda array: array.reshape(-1).view(np.uint8)[1:-3].view(np.int32), False),
    "a copy": (np.copy, False),
}


@pytest.mark.parametrize(("view", "by_reference"), VIEWS.values(), ids=VIEWS)
def test_views_of_a_shared_array(sharing, sizes, view, by_reference):
    array = sharing.shared_array((10, 100), "float32")
    assert not array.any()
    array[...] = np.random.default_rng(0).random(array.shape)
    assert np.array_equal(sharing.reduce(view(array), "argmax", axis=0), view(array).argmax(0))
    assert (sizes["request"] < REFERENCES_BYTES) == by_reference


def test_a_torch_view_of_a_shared_array_goes_by_reference(sharing, sizes, torch):
    tensor = torch.from_numpy(sharing.shared_array(1000)).fill_(2)
    assert sharing.reduce(tensor, "sum") == 2000
    assert sizes["request"] < REFERENCES_BYTES


def test_empty_shared_arrays(sharing):
    assert sharing.nms(sharing.shared_array((0, 4)), sharing.shared_array(0)).indices.size == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [((-1,), "negative"), ((1.5,), "must be an integer"), ((1, "int16"), "dtype is"), ((2**60,), "cannot make")],
)
def test_a_shared_array_that_cannot_be_made(arguments, words, dead_target, tmp_path):
    with pytest.raises(winnow.Error, match=words):
        winnow.Client(dead_target, shared_memory=tmp_path / "none").shared_array(*arguments)


def test_shared_array_needs_the_socket(client):
    with pytest.raises(winnow.Error, match="shared_memory=PATH"):
        client.shared_array(1)


@pytest.mark.parametrize("layout", EXPORTS)
def test_exports(sharing, sizes, layout):
    def shared(value):
        if isinstance(value, list):
            return list(map(shared, value))
        copy = sharing.shared_array(value.shape, value.dtype)
        copy[...] = value
        return copy

    for seed in range(8):
        head, options = export_call(np.random.default_rng(seed), layout)
        call = sharing.detect_scene if "tile_offsets" in options else sharing.detect
        by_value = outcome(call, head, sift=False, **options)
        tensors = {name: shared(options[name]) for name in options.keys() & {"scores", "priors"}}
        assert outcome(call, shared(head), **{**options, **tensors}) == by_value, f"seed {seed}"
        assert is_error(by_value) or sizes["request"] < REFERENCES_BYTES
