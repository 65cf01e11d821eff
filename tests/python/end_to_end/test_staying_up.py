"""Ordinary events that must not stop a server: many connections, an unread log, slow calls."""

import contextlib
import os
import re
import resource
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from bench.service.programs import PATIENCE_SECONDS, environment, program
from bench.service.scrape import Scrape
from bench.service.server import Server

import winnow

ON_LOOPBACK = ["--backend", "cpu", "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]


@contextlib.contextmanager
def idle_connections(address, count, first_bytes=b""):
    host, port = address.rsplit(":", 1)
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(socket.create_connection((host, int(port)))).sendall(first_bytes)
        yield


def eventually_answers(target, pair):
    with winnow.Client(target, timeout=5) as client:
        for _ in range(5):
            with contextlib.suppress(winnow.Error):
                return client.nms(*pair).indices.tolist() == [0, 2]
            time.sleep(0.5)
    return False


def test_more_connections_than_descriptors(run, pair):
    command = ["prlimit", "--nofile=256", program("winnow-server"), *ON_LOOPBACK, "--health-listen", "127.0.0.1:0"]
    with Server(command) as server, winnow.Client(server.target) as earlier:
        earlier.info()
        before = server.scrape()
        with idle_connections(server.target, 300):
            server.await_gain(before, "refused_connections_total", 200)
            assert earlier.nms(*pair).indices.tolist() == [0, 2]
            assert run("winnow", "health", "--liveness", "--server", server.addresses["health"]).returncode == 0
        assert eventually_answers(server.target, pair)
        assert "256 open files" in server.log()
        assert server.log().count("refusing connections") == 1


def test_descriptors_that_run_out_all_the_same(serve, pair):
    server = serve(backend="cpu")
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (64, 64))
    with idle_connections(server.target, 100):
        time.sleep(0.3)
    assert eventually_answers(server.target, pair)
    assert "Too many open files" in server.log()


def test_the_soft_limit_on_descriptors_is_raised():
    with Server(["prlimit", "--nofile=64:512", program("winnow-server"), *ON_LOOPBACK]) as server:
        assert server.target
        assert resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE) == (512, 512)


def test_connections_are_capped_by_the_flag(serve, pair):
    server = serve("--max-connections", 3, backend="cpu")
    before = server.scrape()
    with idle_connections(server.target, 5):
        assert server.await_gain(before, "refused_connections_total", 2).total("refused_connections_total") == 2
    assert eventually_answers(server.target, pair)


@pytest.mark.parametrize("first_bytes", [b"", b"GET /metr"], ids=["idle", "slow"])
def test_scrapes_go_on_beside_other_connections(serve, first_bytes):
    server = serve(backend="cpu")
    host, port = server.addresses["metrics"].rsplit(":", 1)
    with (
        idle_connections(server.addresses["metrics"], 150, first_bytes),
        socket.create_connection((host, int(port)), timeout=10) as scraper,
    ):
        scraper.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        assert b"winnow_build_info" in scraper.makefile("rb").read()


@pytest.mark.parametrize("reader", ["stalled", "gone"])
def test_a_log_that_nobody_reads(pair, reader):
    command = [program("winnow-server"), *ON_LOOPBACK, "--log-level", "debug"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment()) as process:
        try:
            ready = next(line for line in process.stderr if "ready:" in line)
            target, metrics = re.findall(r"on ([\d.:]+)", ready)
            if reader == "gone":
                process.stderr.close()
            with winnow.Client(target, timeout=10) as client:
                for _ in range(2500):
                    with pytest.raises(winnow.Error, match="NaN"):
                        client.nms(pair[0], [np.nan, 1, 1])
            assert reader == "gone" or Scrape.of(metrics).total("dropped_log_lines_total") > 0
            process.terminate()
            assert process.wait(PATIENCE_SECONDS) == 0
        finally:
            process.kill()


def lines(count):
    """Half as wide as the scene and half as high, so that every pair is compared."""
    top = np.arange(count, dtype=np.float32)
    boxes = np.column_stack([0 * top, top, 0 * top + count, top + 1])
    boxes[: count // 2] = boxes[: count // 2, [1, 0, 3, 2]]
    return boxes, np.ones_like(top)


def star(count):
    """Thin rotated boxes through one point."""
    boxes = np.tile(np.float32([0, 0, 1e5, 1, 0]), (count, 1))
    boxes[:, 4] = np.linspace(0, 3, count)
    return boxes, np.ones(count, np.float32)


@pytest.mark.parametrize("slow", ["lines", "star"])
def test_a_cameras_calls_pass_slow_ones_whatever_was_estimated(serve, scene, slow):
    server = serve("--cpu-threads", 1, backend="cpu")
    boxes, scores, _ = scene(0, 1000)
    rotated = np.column_stack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2], scores])
    head = np.zeros((1, 84, 8400), np.float32)
    before = server.scrape()
    with ThreadPoolExecutor(2) as threads, winnow.Client(server.target, timeout=PATIENCE_SECONDS) as client:
        if slow == "lines":
            wide, ones = lines(32_767)
            calls = [threads.submit(client.nms_frames, [wide] * 6, [ones] * 6) for _ in range(2)]
        else:
            calls = [threads.submit(client.nms, *star(60_000), box_format="cxcywha") for _ in range(2)]
        server.await_gain(before, "routed_total", 2)
        client.detect(head, "yolov8")
        client.nms(rotated, scores, box_format="cxcywha")
        client.nms(boxes, scores, method="soft_gaussian")
        assert not any(call.done() for call in calls)
        os.kill(server.process.pid, 9)
