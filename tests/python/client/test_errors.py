"""Every failure is a winnow.Error with a code and a cause."""

import asyncio
import dataclasses
import pickle

import numpy as np
import pytest
from grpc import StatusCode

import winnow
from winnow import _wire


def failure(call, *arguments, **options):
    with pytest.raises(winnow.Error) as raised:
        call(*arguments, **options)
    return raised.value


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"iou_threshold": 50}, "iou_threshold is 50, but must be in [0, 1]"),
        ({"iou_threshold": "0.5"}, "iou_threshold must be a number"),
        ({"score_threshold": np.nan}, "score_threshold is NaN"),
        ({"score_threshold": [0.1, 0.2]}, "score_threshold must be a number"),
        ({"max_output": -1}, "max_output is -1"),
        ({"max_output": 1.5}, "max_output must be an integer"),
        ({"max_per_class": 2**63}, "does not fit in int64"),
        ({"box_format": "ltrb"}, "choose from xyxy, xywh, cxcywh, yxyx"),
        ({"invalid": None}, "choose from reject, drop, repair"),
        ({"metric": "giou"}, "unknown metric 'giou'; choose from iou"),
        ({"method": "matrix"}, "unknown method 'matrix'; choose from greedy"),
        ({"classes": [0, 0.5, 1]}, "row 1: the class is not a whole number"),
        ({"classes": ["car", "car", "bus"]}, "classes must be a rectangular array of real numbers: it holds text"),
        ({"classes": [0, 1]}, "classes"),
        ({"classes": [[0], [1], [2]]}, "classes has shape [3, 1], but must be [n]"),
        ({"class_iou_thresholds": [0.5]}, "class_iou_thresholds must map classes"),
        ({"class_iou_thresholds": {3: 2}}, "class 3: iou_threshold is 2"),
        ({"class_score_thresholds": {"car": 0.5}}, "a class in class_score_thresholds must be an integer"),
        ({"timeout": "soon"}, "timeout must be a number"),
        ({"timeout": np.nan}, "timeout is NaN"),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_bad_nms_options(client, pair, options, words):
    error = failure(client.nms, *pair, **options)
    assert error.code == StatusCode.INVALID_ARGUMENT
    assert words in str(error)


@pytest.mark.parametrize(
    ("op", "options", "words"),
    [
        ("median", {}, "unknown op 'median'; choose from sum, mean"),
        ("unspecified", {}, "unknown op"),
        ("sum", {"axis": 1}, "axis 1 is out of range"),
        ("sum", {"axis": (0, 1)}, "axis must be an integer"),
        ("sum", {"k": 1}, "k is for topk"),
        ("topk", {}, "topk needs k"),
        ("topk", {"k": 3}, "k is 3"),
    ],
)
def test_bad_reduce_options(client, op, options, words):
    error = failure(client.reduce, [1, 2], op, **options)
    assert error.code == StatusCode.INVALID_ARGUMENT
    assert words in str(error)


def test_bad_shapes(client, pair):
    boxes, scores = pair
    assert "[4, 3]" in str(failure(client.nms, boxes.T, scores))
    assert "scores" in str(failure(client.nms, boxes, scores[:2]))
    assert "nms_frames takes many" in str(failure(client.nms, boxes[None], scores[None]))
    assert "nms takes one frame" in str(failure(client.nms_frames, boxes, scores))
    assert "2 frames of boxes but 1 of scores" in str(failure(client.nms_frames, [boxes, boxes], [scores]))
    assert "1 frames of boxes but 0 of classes" in str(failure(client.nms_frames, [boxes], [scores], classes=[]))
    assert "one entry a frame" in str(failure(client.nms_frames, [boxes], 0.5))


def test_a_bad_frame_is_named(client, pair):
    boxes, scores = pair
    assert str(failure(client.nms_frames, [boxes, boxes], [scores, [1, 2, np.nan]])).startswith("frame 1: row 2")
    assert str(failure(client.nms_frames, [boxes, boxes], [scores, None])).startswith("frame 1: scores")


@pytest.mark.parametrize(
    "settings",
    [
        {"target": 50051},
        {"target": ""},
        {"target": "http://127.0.0.1:50051"},
        {"target": []},
        {"target": ["127.0.0.1:1", 2]},
        {"target": "127.0.0.1:1,127.0.0.1"},
        {"target": ["127.0.0.1:1", "127.0.0.1:70000"]},
        {"target": ["unix:/a", "unix:/b"]},
        {"timeout": "1s"},
        {"token": " "},
        {"tls": "ca.pem"},
        {"tls_ca": "missing.pem"},
        {"tls_ca": b"not PEM"},
        {"tls_ca": 3},
        {"tls_cert": "without-a-key.pem"},
        {"tls_server_name": ""},
        {"credentials": "ca.pem"},
        {"channel_options": {"grpc.keepalive_time_ms": 1.5}},
    ],
    ids=str,
)
def test_bad_settings(settings):
    error = failure(winnow.Client, **settings)
    assert error.code == StatusCode.INVALID_ARGUMENT
    assert str(error).startswith(next(iter(settings)))


def test_limits_name_their_flags(start_server, pair):
    limits = ["--max-boxes-per-frame=2", "--max-frames-per-call=1", "--max-rank=2", "--max-message-bytes=4096"]
    with winnow.Client(start_server(*limits).target) as client:
        for flag, error in [
            ("--max-boxes-per-frame", failure(client.nms, *pair)),
            ("--max-frames-per-call", failure(client.nms_frames, [[], []], [[], []])),
            ("--max-rank", failure(client.reduce, [[[1]]], "sum")),
            ("--max-message-bytes", failure(client.reduce, np.zeros(1000), "sum")),
            ("--max-message-bytes", failure(client.reduce, np.zeros(1_000_000), "sum")),
        ]:
            assert error.code == StatusCode.RESOURCE_EXHAUSTED
            assert flag in str(error)
        assert client.reduce([1, 2], "sum") == 3


def test_what_no_message_holds_is_refused_before_it_is_copied(client):
    error = failure(client.reduce, np.broadcast_to(np.float32(1), (2**40,)), "sum")
    assert error.code == StatusCode.RESOURCE_EXHAUSTED


@pytest.mark.parametrize("call", ["info", "health"])
def test_an_absent_server_says_how_to_start_one(dead_target, call):
    with winnow.Client(dead_target) as client:
        error = failure(getattr(client, call))
    assert error.code == StatusCode.UNAVAILABLE
    assert dead_target in str(error)
    assert "start one with `winnow-server`" in str(error)


@pytest.mark.parametrize("reply", [b"", b"\xff"])
def test_a_malformed_reply(fake_server, pair, reply):
    with winnow.Client(fake_server(lambda request, context: reply)) as client:
        assert failure(client.nms, *pair).code == StatusCode.INTERNAL
        assert failure(client.reduce, [1], "sum").code == StatusCode.INTERNAL


def fields(error):
    return error.frame, error.row, error.option, error.cause


def test_every_way_of_calling_gives_the_fields_of_an_error(server, client, pair):
    frames = [pair[0]] * 2, [pair[1], [1, 2, np.nan]]

    async def awaited():
        async with winnow.AsyncClient(server.target) as other:
            return await other.nms_frames(*frames)

    with client.stream() as stream:
        streamed = stream.nms_frames(*frames)
    for error in failure(client.nms_frames, *frames), streamed.exception(), failure(asyncio.run, awaited()):
        assert (error.frame, error.row, error.option) == (1, 2, "invalid")
        assert str(error) == f"frame 1: row 2: {error.cause}"
        assert error.cause.startswith("the score is NaN")


@pytest.mark.parametrize("options", [{"iou_threshold": 50}, {"iou_threshold": "0.5"}], ids=["server", "client"])
def test_a_bad_option_is_named(client, pair, options):
    error = failure(client.nms, *pair, **options)
    assert fields(error) == (None, None, "iou_threshold", str(error))


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("frame 3: row 0: bad: very", (3, 0, "", "bad: very")),
        ("image 0: anchor 8399: bad", (0, 8399, "", "bad")),
        ("image 2: too many", (2, None, "", "too many")),
        ("there is no frame 1: none", (None, None, "", "there is no frame 1: none")),
    ],
)
@pytest.mark.parametrize("trailer", [None, b"\xff", b"\x08\x03"], ids=["none", "garbled", "a proxy's"])
def test_a_server_without_details_gives_frame_and_row_by_its_message(fake_server, message, expected, trailer):
    def refuse(request, context):
        context.set_trailing_metadata([("grpc-status-details-bin", trailer)] if trailer else [])
        context.abort(StatusCode.INVALID_ARGUMENT, message)

    with winnow.Client(fake_server(refuse)) as client:
        error = failure(client.reduce, [1], "sum")
    assert (str(error), fields(error)) == (message, expected)


def test_details_count_for_more_than_the_message(fake_server):
    details = {"row": 0, "option": "k", "cause": "why"}
    detail = {"type_url": "type.googleapis.com/winnow.v1.ErrorDetails", "value": details}
    status = _wire.Status(code=13, message="frame 5: RST_STREAM", details=[detail])
    attempts = []

    def refuse(request, context):
        attempts.append(request)
        context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        context.abort(StatusCode.INTERNAL, status.message)

    with winnow.Client(fake_server(refuse)) as client:
        error = failure(client.reduce, [1], "sum")
    assert (fields(error), len(attempts)) == ((None, 0, "k", "why"), 1)


def test_errors_and_results_pickle(client, pair):
    error = failure(client.nms, pair[0], [1, np.nan, 2])
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), copy.code, copy.message, str(copy)) == (winnow.Error, error.code, str(error), str(error))
    assert fields(copy) == fields(error)
    result = client.nms(*pair)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(dataclasses.replace(result))
