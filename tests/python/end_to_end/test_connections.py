"""Proxies and dropped calls, by every way of calling in both languages."""

import asyncio
import os
import socket
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from bench.service.programs import PATIENCE_SECONDS

import winnow

sys.path.append(str(Path(__file__).parent))

from relays import ConnectProxy, FaultyLink

PYTHON_WAYS = ["python", "python-stream", "asyncio", "asyncio-stream"]
CPP_WAYS = ["cpp", "cpp-async", "cpp-stream", "cpp-async-stream"]
every_way = pytest.mark.parametrize("way", PYTHON_WAYS + CPP_WAYS)
both_languages = pytest.mark.parametrize("way", ["python", "cpp"])

REMOTE = "winnow.test:50051"  # Only the proxy is given this name, and it does not look it up.
PASSWORD = "not-a-real-password"


@pytest.fixture(autouse=True)
def _no_proxy_variables(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def failure(way, run, capfd):
    """`failure(target)` makes one call in that way. It gives None, or else all that a user sees of the error."""

    def in_python(target, timeout):
        ones = np.ones(1000)

        async def awaited():
            async with winnow.AsyncClient(target, timeout=timeout) as client, client.stream() as stream:
                return await (stream if "stream" in way else client).reduce(ones, "sum")

        def blocking():
            with winnow.Client(target, timeout=timeout) as client, client.stream() as stream:
                return stream.reduce(ones, "sum").result() if "stream" in way else client.reduce(ones, "sum")

        try:
            assert (asyncio.run(awaited()) if "asyncio" in way else blocking()) == len(ones)
        except winnow.Error as error:
            return f"{error.code.name} {error} {capfd.readouterr().err}"
        return None

    def in_cpp(target, timeout):
        flags = ["--server", target, "--timeout", timeout, "--workload=sum-1000", "--variants=1", "--connections=1"]
        flags += ["--calls=1", "--warmup=0", "--duration=60", "--json"]
        flags += ["--rate=100", "--arrivals=constant"] * ("async" in way) + ["--stream"] * ("stream" in way)
        done = run("winnow-loadgen", *flags)
        return done.stdout + done.stderr if done.returncode else None

    return lambda target, timeout=PATIENCE_SECONDS: (in_cpp if way in CPP_WAYS else in_python)(target, timeout)


@pytest.fixture
def proxy(cleanup, server):
    return cleanup.enter_context(ConnectProxy(server.target))


@both_languages
@pytest.mark.parametrize("variable", ["http_proxy", "https_proxy", "grpc_proxy"])
def test_loopback_and_lists_pass_a_proxy_by(failure, server, proxy, dead_target, monkeypatch, variable):
    monkeypatch.setenv(variable, f"http://{proxy.target}")
    port = server.target.rpartition(":")[2]
    alone = [server.target, f"localhost:{port}", f"dns:///localhost:{port}", f"[::ffff:127.0.0.1]:{port}"]
    lists = [f"{dead_target},{server.target}", f"ipv4:{dead_target},{server.target}"]
    for target in [*alone, f"ipv4:{server.target}", *lists]:
        assert (failure(target), proxy.requests) == (None, []), target


@both_languages
@pytest.mark.parametrize("scheme", ["unix", "unix-abstract"])
def test_a_local_socket_passes_a_proxy_by(failure, proxy, monkeypatch, scheme):
    monkeypatch.setenv("http_proxy", f"http://{proxy.target}")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own may be too long for a socket's path.
        assert "proxy at" not in failure(f"{scheme}:{folder}/nobody-listens")
    assert proxy.requests == []


@every_way
def test_a_remote_host_is_reached_through_the_proxy(failure, proxy, monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://user:{PASSWORD}@{proxy.target}/")
    monkeypatch.setenv("no_proxy", "localhost, other.test,10.0.0.0/8,")
    assert failure(REMOTE) is None
    assert proxy.requests[0].startswith(f"CONNECT {REMOTE} ")
    assert "Proxy-Authorization" in proxy.requests[0]


@pytest.mark.parametrize("way", [*PYTHON_WAYS, "cpp"])
@pytest.mark.parametrize("fault", ["refuses", "is absent", "is silent"])
def test_an_error_names_the_proxy_without_its_password(failure, cleanup, server, dead_target, monkeypatch, fault):
    address = {
        "refuses": cleanup.enter_context(ConnectProxy(server.target, refusal="403 Forbidden")).target,
        "is absent": dead_target,
        "is silent": "{}:{}".format(*cleanup.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()),
    }[fault]
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")  # The next comes first.
    monkeypatch.setenv("https_proxy", f"http://user:{PASSWORD}@{address}")
    shown = failure(REMOTE, timeout=0.3)
    assert f"the proxy at {address}, which https_proxy names" in shown
    assert PASSWORD not in shown


@both_languages
@pytest.mark.parametrize(
    ("variable", "value"),
    [("no_proxy", "other.test, .TEST"), ("grpc_proxy", ""), ("grpc_proxy", f"http://localhost:{PASSWORD}/@localhost")],
)
def test_a_proxy_that_is_not_used_is_not_named(failure, proxy, dead_target, monkeypatch, variable, value):
    monkeypatch.setenv("http_proxy", f"http://{proxy.target}")
    monkeypatch.setenv(variable, value)
    shown = failure(f"dns://{dead_target}/{REMOTE}", timeout=0.3)  # The name server too is on loopback.
    assert (proxy.requests, "proxy at" in shown, PASSWORD in shown) == ([], False, False)


def test_channel_options_may_send_loopback_through_a_proxy(server, proxy, dead_target):
    with winnow.Client(dead_target, channel_options={"grpc.http_proxy": f"http://{proxy.target}"}) as client:
        assert client.health()


@every_way
def test_a_dropped_call_is_sent_again(failure, server):
    with FaultyLink(server.target, resets=2) as link:
        assert (failure(link.target), link.calls) == (None, 3)


@every_way
def test_a_call_that_is_always_dropped_says_why(failure, server):
    with FaultyLink(server.target, resets=100) as link:
        shown = failure(link.target)
    assert all(words in shown for words in ["RESOURCE_EXHAUSTED", "--max-message-bytes", "--max-incoming-bytes"])
    assert link.calls == 5


@every_way
def test_the_timeout_covers_every_attempt(failure, server):
    with FaultyLink(server.target, resets=100) as link:
        # The pauses alone take longer. The load generator may time out as it connects, and then gives no code.
        assert "deadline" in failure(link.target, timeout=0.25).lower()


@every_way
@pytest.mark.parametrize("limit", ["--max-message-bytes=1024", "--max-queued-bytes=1024"])
def test_the_servers_own_refusal_is_not_sent_again(failure, serve, limit):
    with FaultyLink(serve(limit, backend="cpu").target) as link:
        assert limit.partition("=")[0] in failure(link.target)
    assert link.calls == 1


@pytest.mark.parametrize("options", [{"grpc.enable_retries": 0}, {"grpc.service_config": "{}"}], ids=str)
def test_channel_options_may_turn_retries_off(server, options):
    with FaultyLink(server.target, resets=1) as link, winnow.Client(link.target, channel_options=options) as client:
        with pytest.raises(winnow.Error, match="dropped"):
            client.reduce([1, 2], "sum")
        assert client.reduce([1, 2], "sum") == 3


def test_a_message_that_is_always_dropped_fails_alone_in_python(server):
    with FaultyLink(server.target, most_bytes=1 << 20) as link, winnow.Client(link.target) as client:
        with client.stream() as stream:
            large, *small = (stream.reduce(np.ones(size), "sum") for size in [1 << 18, 1, 2, 3])
        assert "dropped" in str(large.exception())
        assert [each.result() for each in small] == [1, 2, 3]


def test_a_message_that_is_always_dropped_fails_alone_in_cpp(server, load):
    flags = {"duration": 60, "calls": 20, "rate": 1e6, "connections": 1, "stream": True, "allow_errors": True}
    flags |= {"workload": "sum-100:5,sum-500000:1", "variants": 1}
    with FaultyLink(server.target, most_bytes=1 << 20) as link:
        report = load(link.target, **flags).finish().checked()
        # The same mix, in calls that cannot disturb each other.
        unary = load(link.target, **flags | {"stream": False}).finish().checked()
    assert 0 < report["ok"] == unary["ok"] < 20


def test_retries_stop_while_most_calls_fail(server, load):
    with FaultyLink(server.target, resets=10**6) as link:
        flags = {"workload": "sum-100", "variants": 1, "connections": 1, "allow_errors": True}
        assert load(link.target, duration=60, calls=600, rate=1e4, **flags).finish().checked()["calls"] == 600
    assert 600 < link.calls < 600 + 500

    with FaultyLink(server.target, resets=10**6) as link, winnow.Client(link.target) as client:
        with ThreadPoolExecutor(64) as threads:
            calls = [threads.submit(client.reduce, [1], "sum") for _ in range(600)]
        assert all(call.exception() for call in calls)
    assert 600 < link.calls < 600 + 600
