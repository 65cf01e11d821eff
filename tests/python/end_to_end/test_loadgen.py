import signal
import socket
import sys
import time
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parent))

from relays import FaultyLink

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["unary", "stream"])


@both_ways
def test_a_stalled_server_shows_in_p99(serve, load, stream):
    stall_seconds = 0.6
    server = serve(backend="cpu")
    idle = server.scrape()
    running = load(server.target, duration=1.2, rate=200, arrivals="constant", stream=stream)
    server.await_gain(idle, "nms_frames_total", 1)
    server.process.send_signal(signal.SIGSTOP)
    time.sleep(stall_seconds)
    server.process.send_signal(signal.SIGCONT)
    report = running.finish().checked()
    # A generator that waited for the server would send fewer calls, and see the stall in only a few of them.
    assert report["ok"] == 240
    assert report["latency_seconds"]["p99"] > stall_seconds / 2
    assert report["latency_seconds"]["p90"] > stall_seconds / 4


@both_ways
@pytest.mark.parametrize("loop", [{"concurrency": 1}, {"rate": 20, "arrivals": "constant"}], ids=["closed", "open"])
def test_a_full_socket_holds_no_call_past_its_timeout(server, load, stream, loop):
    """A stream has had replies by then, after which gRPC would not end a write until the connection timed out."""
    with FaultyLink(server.target, clogs_after=8.5e6 if stream else 0) as link:
        flags = {"workload": "sum-2000000", "variants": 1, "connections": 1, "allow_errors": True}
        report = load(link.target, duration=2, timeout=1, stream=stream, **loop, **flags).finish().checked()
    assert list(report["errors"]) == ["DEADLINE_EXCEEDED"]
    assert report["seconds"] < 8  # The connection would take over 10.
    assert "rate" not in loop or report["calls"] == 40  # Or else the calls held up their sender.


@both_ways
def test_a_generator_that_is_far_behind_ends_within_its_timeout(server, load, stream):
    with FaultyLink(server.target, clogs_after=0) as link:
        flags = {"workload": "sum-100", "variants": 1, "connections": 1, "allow_errors": True}
        report = load(link.target, duration=4, timeout=0.5, rate=5000, stream=stream, **flags).finish().checked()
    assert list(report["errors"]) == ["DEADLINE_EXCEEDED"]
    assert report["seconds"] < 8  # Working off the backlog would take longer.


@pytest.mark.parametrize("workload", ["detector-300", "sum-100"])
def test_wrong_answers_fail_the_run(serve, load, workload):
    null = serve(name="winnow-null-server", backend="cpu")
    flags = {"duration": 60, "calls": 20, "workload": workload, "allow_errors": True}
    outcome = load(null.target, **flags).finish()
    assert (outcome.exit_status, outcome.report["wrong"], outcome.report["ok"]) == (1, 20, 0)
    assert "wrong" in outcome.complaint
    assert load(null.target, no_check=True, **flags).finish().checked()["ok"] == 20


def test_a_missed_budget_fails_the_run(server, load):
    assert load(server.target, duration=60, calls=20, p99_budget_ms=60_000).finish().exit_status == 0
    outcome = load(server.target, duration=60, calls=20, p99_budget_ms=0.001).finish()
    assert outcome.exit_status == 1
    assert "budget" in outcome.complaint


@both_ways
def test_errors_are_counted_by_code_and_fail_the_run_unless_allowed(serve, load, stream):
    server = serve("--max-boxes-per-frame", 10, backend="cpu")
    for allowed in (False, True):
        outcome = load(server.target, duration=60, calls=5, stream=stream, allow_errors=allowed).finish()
        assert (outcome.exit_status, outcome.report["errors"]) == (0 if allowed else 1, {"RESOURCE_EXHAUSTED": 5})


def test_its_counts_are_the_servers(serve, load, backend):
    server = serve()
    idle = server.scrape()
    flags = {"workload": "detector-300:3,topk-8x100", "frames_per_call": 4, "classes": True, "cameras": 8}
    report = load(server.target, duration=0.25, rate=320, **flags).finish().checked()
    after = server.scrape()
    nms, reduce = (after.gain(idle, "routed_total", operation=name) for name in ("nms", "reduce"))
    assert report["ok"] == nms + reduce == 80
    assert nms > reduce > 0
    assert after.gain(idle, "nms_frames_total") == 4 * nms
    assert after.gain(idle, "nms_boxes_kept_total") == report["kept_boxes"]
    assert backend == "auto" or report["backends"][backend] == 80


def test_the_sweep_brackets_the_highest_rate(serve, load):
    server = serve("--cpu-threads", 1, backend="cpu")
    flags = {"workload": "uniform-8192", "variants": 1, "arrivals": "constant"}
    report = load(server.target, duration=0.1, sweep=True, rate=200, p99_budget_ms=200, **flags).finish().checked()
    held, missed = ([trial["rate"] for trial in report["sweep"] if trial["held"] == want] for want in (True, False))
    assert report["highest_rate"] == max(held) < min(missed) <= 1.1 * max(held)


def test_a_sweep_in_which_no_rate_holds_fails(server, load):
    outcome = load(server.target, duration=0.05, sweep=True, rate=80, arrivals="constant", p99_budget_ms=0.001).finish()
    assert (outcome.exit_status, outcome.report["highest_rate"]) == (1, None)


def test_without_a_server_it_says_so(run):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        done = run("winnow-loadgen", "--server", f"127.0.0.1:{reserved.getsockname()[1]}")
    assert done.returncode == 1
    assert "no Winnow server answers" in done.stderr


@pytest.mark.parametrize("flags", ["--rate 5 --concurrency 2", "--sweep", "--rate 0", "--arrivals burst"])
def test_a_usage_error_exits_with_2(server, run, flags):
    assert run("winnow-loadgen", "--server", server.target, *flags.split()).returncode == 2
