"""Connecting, deadlines, retries, threads and closing."""

import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc import StatusCode

import winnow
from winnow import _wire


def test_info(start_server, backend):
    with winnow.Client(start_server("--max-rank", "3", "--max-work-seconds", "7").target) as client:
        info = client.info()
    assert info.version == winnow.__version__
    assert backend in (info.backend, "auto")
    assert (info.device is not None) == (info.backend == "cuda")
    assert (info.limits.max_rank, info.limits.max_work_seconds) == (3, 7)


def test_info_of_a_gpu(fake_server):
    reply = _wire.GetServerInfoResponse(backend=2, device={"name": "Big", "max_block_size": [8, 4, 2], "ecc": True})
    with winnow.Client(fake_server(lambda request, context: reply.SerializeToString())) as client:
        info = client.info()
    assert (info.backend, info.device.name, info.device.max_block_size) == ("cuda", "Big", (8, 4, 2))


def test_health(client, fake_server):
    assert client.health() is True
    not_serving = b"\x08\x02"
    with winnow.Client(fake_server(lambda request, context: not_serving)) as draining:
        assert draining.health() is False


def test_messages_beyond_grpcs_default_limit_pass_both_ways(client):
    n = 2**22
    assert np.array_equal(client.reduce(np.zeros(n, np.float32), "softmax"), np.full(n, 1 / n))


def test_channel_options_override_the_defaults(server):
    client = winnow.Client(server.target, channel_options={"grpc.max_receive_message_length": 1})
    with client, pytest.raises(winnow.Error) as raised:
        client.info()
    assert raised.value.code == StatusCode.RESOURCE_EXHAUSTED


def test_credentials_never_fall_back_to_plain_text(server):
    client = winnow.Client(server.target, credentials=grpc.ssl_channel_credentials())
    with client, pytest.raises(winnow.Error) as raised:
        client.health()
    assert raised.value.code == StatusCode.UNAVAILABLE


@pytest.mark.parametrize(("of_client", "of_call"), [(0.05, None), (None, 0.05), (1e6, 0.05), (None, 0), (None, -1)])
def test_deadlines(stall, pair, of_client, of_call):
    with winnow.Client(stall.target, timeout=of_client) as client:
        for call in [
            lambda: client.nms(*pair, timeout=of_call),
            lambda: client.nms_frames([[]], [[]], timeout=of_call),
            lambda: client.reduce([1], "sum", timeout=of_call),
            lambda: client.info(timeout=of_call),
            lambda: client.health(timeout=of_call),
        ]:
            with pytest.raises(winnow.Error) as raised:
                call()
            assert raised.value.code == StatusCode.DEADLINE_EXCEEDED


@pytest.mark.parametrize("timeout", [120, 1e18, float("inf")])
def test_a_call_may_outwait_its_client(server, timeout):
    with winnow.Client(server.target, timeout=0) as client:
        assert client.health(timeout=timeout)


def test_a_busy_server_is_retried_even_with_a_large_request(fake_server):
    attempts = []

    def busy_twice(request, context):
        attempts.append(request)
        if len(attempts) <= 2:
            context.abort(StatusCode.UNAVAILABLE, "busy")
        return _wire.ReduceResponse(values={"dtype": 7, "data": b"\x2a"}).SerializeToString()

    with winnow.Client(fake_server(busy_twice)) as client:
        assert client.reduce(np.zeros(2**21, np.uint8), "max") == 42
    assert len(attempts) == 3


@pytest.mark.parametrize(("code", "expected"), [(StatusCode.UNAVAILABLE, 5), (StatusCode.RESOURCE_EXHAUSTED, 1)])
def test_retries_end_with_the_servers_words(fake_server, short_backoff, code, expected):
    attempts = []

    def refuse(request, context):
        attempts.append(request)
        context.abort(code, "not today")

    with winnow.Client(fake_server(refuse)) as client, pytest.raises(winnow.Error) as raised:
        client.info()
    assert (raised.value.code, str(raised.value), len(attempts)) == (code, "not today", expected)


def test_a_client_finds_a_restarted_server(start_server):
    def healthy():
        try:
            return client.health()
        except winnow.Error:
            return False

    first = start_server()
    with winnow.Client(first.target) as client:
        assert healthy()
        first.stop()
        assert not healthy()
        start_server(listen=first.target)
        assert any(healthy() or time.sleep(0.05) for _ in range(2000))


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(8) as threads:
        sums = list(threads.map(lambda n: client.reduce(np.ones(n), "sum"), range(200)))
    assert sums == list(range(200))


def test_closing_cancels_calls_in_flight_and_refuses_later_ones(stall):
    with ThreadPoolExecutor(1) as thread, winnow.Client(stall.target) as client:
        call = thread.submit(client.info)
        assert stall.began.wait(120)
    assert call.exception().code == StatusCode.CANCELLED
    client.close()
    with pytest.raises(winnow.Error, match="closed"):
        client.info()
