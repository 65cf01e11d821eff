"""Stream against real servers."""

import inspect
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace

import numpy as np
import pytest
from grpc import StatusCode

import winnow
from winnow import _pipeline, _wire


@pytest.mark.parametrize("kind", [winnow.Stream, winnow.AsyncStream])
@pytest.mark.parametrize("name", ["nms", "nms_frames", "detect", "detect_scene", "fuse", "reduce"])
def test_takes_the_arguments_of_client(kind, name):
    assert (
        inspect.signature(getattr(kind, name)).parameters == inspect.signature(getattr(winnow.Client, name)).parameters
    )


def test_each_call_gets_its_own_answer_by_the_end_of_the_block(client, scene):
    frames = [scene(seed, 10 + 300 * (seed % 7))[:2] for seed in range(100)]
    with client.stream(max_in_flight=8) as stream:
        kept = [stream.nms(*frame, 0.4) for frame in frames]
        many = stream.nms_frames(*zip(*frames), 0.4)
        best = stream.reduce([1, 5, 2], "topk", k=2)
    expected = [client.nms(*frame, 0.4).indices.tolist() for frame in frames]
    assert [future.result(0).indices.tolist() for future in kept] == expected
    assert [result.indices.tolist() for result in many.result(0)] == expected
    assert [array.tolist() for array in best.result(0)] == [[5, 2], [1, 2]]


def test_threads_share_a_stream_wider_than_the_server_reads(start_server):
    client = winnow.Client(start_server("--max-stream-in-flight=2").target, timeout=120)
    with client, client.stream() as stream, ThreadPoolExecutor(8) as threads:
        futures = list(threads.map(lambda n: stream.reduce(np.ones(n), "sum"), range(300)))
    assert [future.result(0) for future in futures] == list(range(300))


def test_an_array_may_be_reused_at_once(client):
    buffer = np.zeros(1)
    with client.stream() as stream:
        futures = [stream.reduce(np.add(buffer, 1, out=buffer), "sum") for _ in range(50)]
    assert [future.result() for future in futures] == list(range(1, 51))


@pytest.mark.parametrize(
    ("size", "code", "words"),
    [
        (0, StatusCode.INVALID_ARGUMENT, "empty axis"),
        (8192, StatusCode.RESOURCE_EXHAUSTED, "--max-message-bytes"),
        (2**25, StatusCode.RESOURCE_EXHAUSTED, "--max-message-bytes"),  # So large that gRPC ends the RPC.
    ],
)
def test_a_bad_message_fails_alone(start_server, size, code, words):
    with winnow.Client(start_server("--max-message-bytes=4096").target) as client, client.stream() as stream:
        futures = [stream.reduce(np.zeros(size, np.uint8) if n == 5 else [n], "max") for n in range(20)]
    error = futures.pop(5).exception()
    assert (error.code, words in str(error)) == (code, True)
    assert [future.result() for future in futures] == [n for n in range(20) if n != 5]


def test_what_cannot_be_sent_raises_at_once(client):
    with client.stream() as stream, pytest.raises(winnow.Error, match="unknown op"):
        stream.reduce([1], "median")
    with pytest.raises(winnow.Error, match="the stream is closed"):
        stream.reduce([1], "sum")
    with pytest.raises(winnow.Error, match="max_in_flight"):
        client.stream(0)


def test_each_message_has_its_own_deadline(start_server):
    server = start_server()
    with winnow.Client(server.target, timeout=0.05) as client, client.stream(max_in_flight=2) as stream:
        with server.frozen():
            patient = [stream.reduce([1], "sum", timeout=120)]
            assert stream.reduce([2], "sum").exception().code == StatusCode.DEADLINE_EXCEEDED
            patient.append(stream.reduce([3], "sum", timeout=float("inf")))
            without_room = stream.reduce([4], "sum", timeout=0.01)
            assert without_room.exception().code == StatusCode.DEADLINE_EXCEEDED
        assert [future.result() for future in patient] == [1, 3]


def test_cancelling_frees_a_place(start_server):
    server = start_server()
    with winnow.Client(server.target, timeout=120) as client, client.stream(max_in_flight=1) as stream:
        with server.frozen():
            first = stream.reduce([1], "sum")
            assert first.cancel()
            assert wait([first], 120).done == {first}
            second = stream.reduce([2], "sum")
        assert second.result() == 2


def test_an_exception_in_the_block_does_not_wait(start_server):
    server = start_server()
    with winnow.Client(server.target) as client, server.frozen():
        stream = client.stream()
        future = stream.reduce([1], "sum")
        with pytest.raises(KeyError), stream:
            raise KeyError
        assert future.exception(0).code == StatusCode.CANCELLED
    assert "winnow-stream" not in [thread.name for thread in threading.enumerate()]


def test_closing_the_client_fails_its_streams(start_server):
    server = start_server()
    with winnow.Client(server.target) as client, client.stream() as stream:
        assert stream.reduce([1], "sum").result() == 1
        with server.frozen():
            future = stream.reduce([1], "sum")
            client.close()
            assert future.exception(120).code in (StatusCode.CANCELLED, StatusCode.FAILED_PRECONDITION)
        assert "the client is closed" in str(stream.reduce([1], "sum").exception(120))


def test_a_callback_may_call_again_on_a_full_stream(client):
    later = queue.Queue()

    def call_thrice(_):
        for n in range(3):
            later.put(stream.reduce([n], "sum"))

    with client.stream(max_in_flight=1) as stream:
        stream.reduce(np.zeros(2**20), "logsumexp").add_done_callback(call_thrice)
        assert [later.get(timeout=120).result() for _ in range(3)] == [0, 1, 2]


def test_an_absent_server_fails_every_message(dead_target, short_backoff):
    with winnow.Client(dead_target) as client, client.stream() as stream:
        futures = [stream.reduce([n], "sum") for n in range(5)]
    for future in futures:
        assert future.exception().code == StatusCode.UNAVAILABLE
        assert dead_target in str(future.exception())


def test_a_message_that_waited_long_is_sent_with_the_time_that_it_has_left(fake_server, monkeypatch):
    told = []

    def busy_until_time_has_passed(requests, context):
        for request in map(_wire.StreamRequest.FromString, requests):
            told.append(request.timeout_seconds)
            monkeypatch.setattr(_pipeline, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 600))
            yield _wire.StreamResponse(id=request.id, error={"code": 14 if len(told) == 1 else 3}).SerializeToString()

    with winnow.Client(fake_server(busy_until_time_has_passed, streaming=True)) as client, client.stream() as stream:
        assert stream.reduce([1], "sum", timeout=1000).exception().code == StatusCode.INVALID_ARGUMENT
    assert told[0] > 800 > 400 >= told[1]
