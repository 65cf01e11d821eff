"""Messages that are huge, compressed or too many, and servers under a cap on memory.

WINNOW_STORM_SECONDS lengthens the last test.
"""

import contextlib
import os
import queue
import re
import resource
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from bench.service.programs import PATIENCE_SECONDS, program
from bench.service.server import Server

import winnow

MIB = 2**20
SERVICE = "/winnow.v1.Winnow/"
GZIP, DEFLATE, PLAIN = grpc.Compression.Gzip, grpc.Compression.Deflate, grpc.Compression.NoCompression
EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED


def status_bytes(server, name):
    return int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) * 1024


def cap_address_space(server, spare):
    with winnow.Client(server.target) as client:
        client.reduce(np.ones(10**6), "sum")
    limit = status_bytes(server, "VmSize") + spare
    resource.prlimit(server.process.pid, resource.RLIMIT_AS, (limit, limit))
    time.sleep(0.3)  # For the server to notice.


def returns_to(server, most_bytes):
    deadline = time.monotonic() + 120
    while server.resident_bytes() > most_bytes and time.monotonic() < deadline:
        time.sleep(0.1)
    return server.resident_bytes() <= most_bytes


def channel_to(target):
    return grpc.insecure_channel(target, [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)])


def field(number, payload):
    """One length-delimited field of a protobuf message."""
    length, prefix = len(payload), bytearray([number << 3 | 2])
    while length > 127:
        prefix.append(length & 127 | 128)
        length >>= 7
    return bytes(prefix) + bytes([length]) + payload


def sum_request(count):
    """Of zeros, which compress a thousandfold."""
    request = winnow._wire.ReduceRequest(op=1)
    request.input.dtype = 1
    request.input.data = bytes(4 * count)
    return request.SerializeToString()


def refusal(call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as failure:
        call(*arguments, timeout=PATIENCE_SECONDS, **options)
    return failure.value


@pytest.fixture
def small_server(serve):
    return lambda *flags: serve("--max-message-bytes", 4 * MIB, "--health-listen", "127.0.0.1:0", *flags, backend="cpu")


@pytest.mark.parametrize("compression", [GZIP, DEFLATE], ids=["gzip", "deflate"])
def test_compressed_calls_within_the_limit_are_answered(small_server, compression):
    server, request = small_server(), sum_request(MIB - 100)
    with channel_to(server.target) as channel:
        reduce = channel.unary_unary(SERVICE + "Reduce", response_deserializer=winnow._wire.ReduceResponse.FromString)
        assert reduce(request, compression=compression).values == reduce(request).values
        stream = channel.stream_stream(SERVICE + "Stream", response_deserializer=winnow._wire.StreamResponse.FromString)
        small, large = (
            winnow._wire.StreamRequest(id=number, reduce=inner).SerializeToString()
            for number, inner in ((1, request), (2, sum_request(4 * MIB)))
        )
        replies = {reply.id: reply for reply in stream(iter([large, small]), compression=compression)}
        assert replies[1].HasField("reduce")
        assert "--max-message-bytes" in replies[2].error.message

        # gRPC compresses only what shrinks, so these carry a field that nobody reads.
        padding = field(9, bytes(1000))
        assert channel.unary_unary(SERVICE + "GetServerInfo")(padding, compression=compression)
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(padding, compression=compression) == b"\x08\x01"
        assert (
            next(channel.unary_stream("/grpc.health.v1.Health/Watch")(padding, compression=compression)) == b"\x08\x01"
        )


@pytest.mark.parametrize("compression", [GZIP, PLAIN], ids=["gzip", "plain"])
@pytest.mark.parametrize("door", ["no_token", "token", "health", "health_port"])
def test_a_huge_message_is_refused_in_bounded_memory(small_server, tmp_path, pair, compression, door):
    (tmp_path / "token").write_text("secret")
    server = small_server("--token-file", tmp_path / "token")
    warm = server.resident_bytes()
    method = "/grpc.health.v1.Health/Check" if door.startswith("health") else SERVICE + "Reduce"
    metadata = [("authorization", "Bearer secret")] if door == "token" else []
    with channel_to(server.addresses["health" if door == "health_port" else "gRPC"]) as channel:
        error = refusal(channel.unary_unary(method), bytes(200 * MIB), compression=compression, metadata=metadata)
    assert status_bytes(server, "VmHWM") < warm + 130 * MIB
    if compression == PLAIN or door == "token":
        assert error.code() == EXHAUSTED
    elif door == "no_token":
        assert error.code() == grpc.StatusCode.UNAUTHENTICATED
    with winnow.Client(server.target, token="secret") as client:
        assert client.nms(*pair).indices.tolist() == [0, 2]


@pytest.mark.parametrize("streams", [False, True], ids=["unary", "stream"])
@pytest.mark.parametrize(("spare", "shape"), [(550, (50_000_000, 0)), (64, (1, 50_000_000))], ids=["reply", "request"])
def test_a_call_that_does_not_fit_the_cap_is_refused(serve, pair, spare, shape, streams):
    server = serve(backend="cpu")
    cap_address_space(server, spare * MIB)
    with winnow.Client(server.target, timeout=PATIENCE_SECONDS) as client, contextlib.ExitStack() as stack:
        reduce = client.reduce
        if streams:
            stream = stack.enter_context(client.stream())
            reduce = lambda *arguments: stream.reduce(*arguments).result()  # noqa: E731
        with pytest.raises(winnow.Error) as failure:
            reduce(np.zeros(shape, np.float32), "sum", 1)
        assert failure.value.code == EXHAUSTED
        assert client.nms(*pair).indices.tolist() == [0, 2]


def test_flags_that_allow_more_than_the_cap_are_pointed_out():
    def log(*flags):
        start = [program("winnow-server"), "--backend", "cpu", "--listen", "127.0.0.1:0", "--metrics-listen", "off"]
        with Server(["prlimit", f"--data={2000 * MIB}", *start, "--cpu-threads", 1, *flags]) as server:
            assert server.target
            return server.log()

    assert "RLIMIT_DATA leaves the server" in log()
    assert "leaves the server" not in log("--max-queued-bytes", 64 * MIB, "--max-message-bytes", MIB)


def test_large_buffers_outlast_a_pause_but_an_idle_server_gives_them_back(serve, scene):
    server = serve(backend="cpu")
    assert server.target
    cold = server.resident_bytes()
    tensor, (boxes, scores, _) = np.ones(60 * MIB // 4, np.float32), scene(0, 100_000)

    def call(_):
        with winnow.Client(server.target, timeout=PATIENCE_SECONDS) as client:
            client.reduce(tensor, "sum")
            client.nms(boxes, scores, max_output=10)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(call, range(8)))
    time.sleep(8)
    assert server.resident_bytes() > cold + tensor.nbytes
    assert returns_to(server, cold + 20 * MIB)


def test_a_thread_takes_little_of_a_cap_on_the_address_space(serve):
    few, many = (serve("--cpu-threads", threads, backend="cpu") for threads in (2, 52))
    more_threads = 100  # Each of --cpu-threads is a small lane, half a large one and half a long one.
    assert status_bytes(many, "VmSize") - status_bytes(few, "VmSize") < more_threads * 3 * MIB


def test_messages_past_the_cap_leave_the_server_up_while_grpc_is_late_to_reset_them(serve, pair):
    server = serve(backend="cpu", name="winnow-late-server")
    cap_address_space(server, 120 * MIB)
    huge = bytes(130 * MIB)

    def send(_):
        with channel_to(server.target) as channel:
            return {refusal(channel.unary_unary(SERVICE + "Reduce"), huge).code() for _ in range(5)}

    with ThreadPoolExecutor(8) as threads:
        codes = set().union(*threads.map(send, range(8)))
    assert server.process.poll() is None, server.log()
    assert EXHAUSTED in codes
    assert codes <= {EXHAUSTED, grpc.StatusCode.UNAVAILABLE}
    with winnow.Client(server.target) as client:
        assert client.nms(*pair).indices.tolist() == [0, 2]


def test_a_storm_under_a_cap_leaves_cameras_their_answers(serve, scene):
    server = serve("--max-message-bytes", 32 * MIB, backend="cpu")
    boxes, scores, _ = scene(1, 1000)
    head = np.float32(np.random.default_rng(0).uniform(0, 0.2501, (1, 84, 8400)))
    with winnow.Client(server.target) as client:
        expected = client.nms(boxes, scores).indices.tolist(), client.detect(head, "yolov8")[0].indices.tolist()
    cap_address_space(server, 500 * MIB)
    warm = server.resident_bytes()
    over, outcomes = threading.Event(), Counter()
    huge, large = bytes(300 * MIB), sum_request(7 * MIB)
    top = np.arange(200_000, dtype=np.float32)
    lines = np.column_stack([0 * top, top, 0 * top + len(top), top + 1]), np.ones_like(top)

    def raw(request, **options):
        def call(channel, _):
            channel.unary_unary(SERVICE + "Reduce")(request, **{"timeout": PATIENCE_SECONDS, **options})

        return call

    def never_reads(channel, _):
        requests = queue.SimpleQueue()
        replies = channel.stream_stream(SERVICE + "Stream")(iter(requests.get, None))
        softmax = winnow._wire.ReduceRequest.FromString(large)
        softmax.op = 8
        requests.put(winnow._wire.StreamRequest(id=1, reduce=softmax.SerializeToString()).SerializeToString())
        over.wait(2)
        replies.cancel()
        requests.put(None)

    def camera(_, client):
        assert client.nms(boxes, scores).indices.tolist() == expected[0]
        assert client.detect(head, "yolov8")[0].indices.tolist() == expected[1]

    def streaming_camera(_, client):
        with client.stream() as stream:
            for _ in range(10):
                assert stream.nms(boxes, scores).result().indices.tolist() == expected[0]
                time.sleep(0.03)

    callers = {
        "oversized": raw(huge),
        "compressed": raw(huge[: 100 * MIB], compression=GZIP),
        "large": raw(large),
        "cancelled": raw(large, timeout=0.02),
        "slow": lambda _, client: client.nms(*lines, timeout=1),
        "unread": never_reads,
        "camera": camera,
        "streaming camera": streaming_camera,
    }

    def repeat(name):
        with channel_to(server.target) as channel, winnow.Client(server.target, timeout=PATIENCE_SECONDS) as client:
            while not over.wait(0.03):
                try:
                    callers[name](channel, client)
                    outcomes[name, "OK"] += 1
                except grpc.RpcError as error:
                    outcomes[name, error.code().name] += 1
                except winnow.Error as error:
                    outcomes[name, error.code.name] += 1

    with ThreadPoolExecutor(len(callers)) as threads:
        running = [threads.submit(repeat, name) for name in callers]
        time.sleep(float(os.environ.get("WINNOW_STORM_SECONDS", 8)))
        over.set()
        for each in running:
            each.result()
    assert server.process.poll() is None, server.log()
    print(dict(outcomes), {name: status_bytes(server, name) // MIB for name in ("VmPeak", "VmHWM")}, warm // MIB)
    assert {key for key in outcomes if "camera" in key[0]} == {("camera", "OK"), ("streaming camera", "OK")}
    assert outcomes["oversized", "RESOURCE_EXHAUSTED"] > 0
    assert outcomes["compressed", "RESOURCE_EXHAUSTED"] + outcomes["compressed", "UNAVAILABLE"] > 0
    assert returns_to(server, warm + 20 * MIB)
