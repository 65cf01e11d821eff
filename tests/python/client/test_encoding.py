"""Requests are joined from pieces and replies are read in place, to the same effect as protobuf's own code."""

import inspect
import tracemalloc

import numpy as np
import pytest
from grpc import StatusCode

import winnow
from winnow import _buffer, _signatures, _wire

MIB = 1 << 20


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("rows", [0, 1, 7, 8, 1023, 1024, 2**17])  # Either side of where a length gains a byte.
def test_a_request_is_what_protobuf_would_write(rows):
    boxes, scores = np.float32(np.arange(rows * 5).reshape(rows, 5))[:, :4], np.arange(rows, dtype=np.uint8)
    frame = {
        "boxes": {"dtype": "DTYPE_FLOAT32", "shape": [rows, 4], "data": boxes.tobytes()},
        "scores": {"dtype": "DTYPE_UINT8", "shape": [rows], "data": scores.tobytes()},
    }
    expected = _wire.NmsRequest(frames=[frame] * 2, options={"iou_threshold": 0.25, "max_output": 3})
    encoded = _signatures.nms_frames([boxes] * 2, [scores] * 2, 0.25, max_output=3).encode(None, None)
    assert _wire.NmsRequest.FromString(encoded) == expected


@pytest.mark.parametrize("envelope", [None, lambda size: b"header"], ids=["unary", "stream"])
def test_a_request_copies_its_tensors_once(envelope):
    _buffer._spare.clear()
    call = _signatures.reduce(np.zeros(4 * MIB, np.uint8), "sum")
    assert 4 * MIB < peak_bytes(lambda: call.encode(None, None, envelope)) < 5 * MIB


def test_a_large_request_reuses_the_last_ones_memory_unless_that_is_still_held():
    def send(value, size):
        call = _signatures.reduce(np.full(size, value, np.uint8), "sum")
        request = call.encode(None, None)
        call.result(_wire.ReduceResponse(values={"dtype": 7, "data": b"\0"}).SerializeToString())
        return request

    calls = [(1, 2 * MIB), (2, 3 * MIB), (3, MIB), (4, MIB)]
    for request, (value, size) in zip([send(*call) for call in calls], calls):
        assert _wire.ReduceRequest.FromString(request).input.data == bytes([value]) * size
    send(5, 4 * MIB)
    call = _signatures.reduce(np.zeros(4 * MIB, np.uint8), "sum")
    assert peak_bytes(lambda: call.encode(None, None)) < MIB


def test_a_large_result_is_copied_once():
    values = np.arange(MIB, dtype=np.float32)
    reply = _wire.ReduceResponse(values={"dtype": 1, "shape": [MIB], "data": values.tobytes()}).SerializeToString()
    call = _signatures.reduce(values, "softmax")
    assert np.array_equal(call.result(reply), values)
    assert peak_bytes(lambda: call.result(reply)) < 5 * MIB


def test_large_and_small_results_in_one_reply(client):
    sizes = [3, 40_000, 0, 50_000]
    boxes = [np.arange(n)[:, None] * [2, 0, 2, 0] + [0, 0, 1, 1] for n in sizes]
    options = {"scores": [np.arange(n) for n in sizes], "method": "merge_union", "return_keeper": True}
    with client.stream() as stream:
        for results in client.nms_frames(boxes, **options), stream.nms_frames(boxes, **options).result():
            for given, result in zip(boxes, results):
                assert np.array_equal(result.keeper, np.arange(len(given)))
                assert np.array_equal(result.boxes, given[::-1])
                assert all(array.flags.writeable and array.flags.aligned for array in (result.keeper, result.boxes))


LARGE = {"dtype": 7, "shape": [MIB], "data": bytes(MIB)}
MALFORMED = {
    "cut short": _wire.ReduceResponse(values=LARGE).SerializeToString()[:-1],
    "an endless number": b"\xff" * MIB,
    "a wrong shape": _wire.ReduceResponse(values={**LARGE, "shape": [MIB + 1]}).SerializeToString(),
    "an unknown region": _wire.ReduceResponse(
        values={"dtype": 7, "shared": {"region": bytes(16), "length": 1}}
    ).SerializeToString(),
}


@pytest.mark.parametrize("reply", MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_tensor_in_a_reply(reply):
    with pytest.raises(winnow.Error, match="malformed") as raised:
        _signatures.reduce([1], "max").result(reply)
    assert raised.value.code == StatusCode.INTERNAL


def test_remembered_options_do_not_stand_for_equal_values_of_another_type(client, pair):
    assert len(client.nms(*pair, max_output=1).indices) == 1
    with pytest.raises(winnow.Error, match="max_output must be an integer"):
        client.nms(*pair, max_output=1.0)


def test_an_option_that_changes_in_place_is_read_again(client, pair, torch):
    threshold = torch.tensor(0.5)
    assert len(client.nms(*pair, threshold).indices) == 2
    assert len(client.nms(*pair, threshold.fill_(0.95)).indices) == 3


@pytest.mark.parametrize(
    ("call", "message", "without_keyword"),
    [
        ("nms", "NmsOptions", {"per_class"}),
        ("nms_frames", "NmsOptions", {"per_class"}),
        ("detect", "NmsOptions", {"per_class", "return_keeper", "return_overlap"}),
        ("detect", "DetectOptions", {"nms", "network_size", "merge", "explicit_defaults"}),
        ("reduce", "ReduceRequest", {"input", "result_room"}),
    ],
)
def test_every_option_of_the_proto_has_a_keyword(call, message, without_keyword):
    fields = set(getattr(_wire, message).DESCRIPTOR.fields_by_name)
    assert fields - set(inspect.signature(getattr(winnow.Client, call)).parameters) == without_keyword
