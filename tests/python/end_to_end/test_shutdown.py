import queue
import signal

import grpc
import pytest
from bench.service.programs import PATIENCE_SECONDS
from probes import NOT_SERVING, SERVING, watch


@pytest.fixture
def connect(cleanup):
    return lambda server: cleanup.enter_context(grpc.insecure_channel(server.target))


def watch_health(channel):
    return (reply.value for reply in watch(channel, ""))


def open_idle_stream(channel, cleanup):
    requests = queue.SimpleQueue()
    cleanup.callback(requests.put, None)
    stream = channel.stream_stream("/winnow.v1.Winnow/Stream")(iter(requests.get, None), timeout=PATIENCE_SECONDS)
    requests.put(b"")
    next(stream)  # An empty message is refused, and the stream stays open.
    return stream


def test_the_grace_period_serves_but_is_not_ready(serve, run, connect, pair_csv):
    server = serve("--shutdown-grace-seconds", 3600, metrics="off")
    health = watch_health(connect(server))
    assert next(health) == SERVING
    server.process.terminate()
    assert next(health) == NOT_SERVING

    assert run("winnow", "health", "--server", server.target).stdout == "NOT_SERVING\n"
    assert run("winnow", "health", "--liveness", "--server", server.target).returncode == 0
    assert run("winnow", "nms", pair_csv, "--server", server.target).returncode == 0

    server.process.send_signal(signal.SIGINT)  # A second signal cuts it short.
    assert server.process.wait(PATIENCE_SECONDS) == 0


def test_sigterm_under_load_answers_or_refuses_every_call(serve, load, connect, cleanup):
    server = serve("--shutdown-grace-seconds", 0.2)
    channel = connect(server)
    health, idle_stream = watch_health(channel), open_idle_stream(channel, cleanup)
    assert next(health) == SERVING
    loads = []
    for stream, workload, operation in ((False, "detector-300", "nms"), (True, "softmax-2x1000", "reduce")):
        before = server.scrape()
        flags = {"workload": workload, "stream": stream, "variants": 2, "max_attempts": 1, "allow_errors": True}
        loads.append(load(server.target, duration=1.5, rate=1000, **flags))
        server.await_gain(before, "routed_total", 5, operation=operation)

    server.process.terminate()
    assert server.process.wait(PATIENCE_SECONDS) == 0
    assert next(health) == NOT_SERVING
    with pytest.raises(grpc.RpcError) as ending:
        next(idle_stream)
    assert ending.value.code() == grpc.StatusCode.UNAVAILABLE
    for each in loads:
        report = each.finish().checked()
        assert report["ok"] >= 5
        assert report["errors"].keys() == {"UNAVAILABLE"}  # Clients retry nothing else.


@pytest.mark.parametrize("stream", [False, True], ids=["unary", "stream"])
def test_sigterm_loses_no_accepted_call(serve, load, stream):
    calls = 32  # Far more work than one thread does while they arrive, so most are queued at the signal.
    # A call is counted as routed an instant before it is admitted, which the grace period covers.
    server = serve("--cpu-threads", 1, "--shutdown-grace-seconds", 0.02, backend="cpu")
    before = server.scrape()
    flags = {"workload": "uniform-16384", "variants": 1, "max_attempts": 1, "stream": stream}
    running = load(server.target, duration=PATIENCE_SECONDS, calls=calls, concurrency=calls, **flags)
    server.await_gain(before, "routed_total", calls)
    server.process.terminate()
    assert running.finish().checked()["ok"] == calls
    assert server.process.wait(PATIENCE_SECONDS) == 0
