"""The Python client's shared memory, while servers and clients come and go."""

import asyncio
import contextlib
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import grpc
import numpy as np
import pytest
from bench.service.programs import PATIENCE_SECONDS
from grpc import StatusCode

import winnow

MIB = 1 << 20
LARGE = np.ones(MIB // 8, np.float32)  # Large enough to go through scratch.


@pytest.fixture
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("memory") / "socket"


@pytest.fixture
def serve(serve, path):
    return lambda *flags, socket=path, **options: serve("--shared-memory-listen", socket, *flags, **options)


@pytest.fixture
def connect(cleanup, path):
    def connected(server, **options):
        options = {"shared_memory": path, "timeout": PATIENCE_SECONDS, **options}
        return cleanup.enter_context(winnow.Client(server.target, **options))

    return connected


@pytest.fixture
def python(cleanup, path):
    """`python(server, code)` starts a process in which the code has a `client`."""

    def started(server, code):
        client = f"winnow.Client({server.target!r}, shared_memory={str(path)!r}, timeout={PATIENCE_SECONDS})"
        command = [sys.executable, "-c", f"import os, sys, numpy as np, winnow\nclient = {client}\n{code}"]
        variables = {**os.environ, "PYTHONPATH": str(Path(winnow.__file__).parents[1])}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = cleanup.enter_context(subprocess.Popen(command, env=variables, **pipes))
        cleanup.callback(process.kill)
        return process

    return started


def regions(server):
    return server.scrape().total("shared_memory_regions")


def bytes_by_reference(server):
    return server.scrape().total("input_bytes_total", via="reference")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def failure(call, *arguments, **options):
    with pytest.raises(winnow.Error) as raised:
        call(*arguments, **options)
    return raised.value


def ones(client, count=1000):
    array = client.shared_array(count)
    array[:] = 1
    return array


def is_up(client):
    with contextlib.suppress(winnow.Error):
        return client.health()


def test_the_manuals_example(serve, repo_root, path):
    """Its block is marked `py`, since the server on which the `python` blocks are run takes no shared memory."""
    server = serve()
    (code,) = re.findall(r"^```py\n(.*?)^```", (repo_root / "docs/python.md").read_text(), re.MULTILINE | re.DOTALL)
    address, socket = "127.0.0.1:50051", "/run/winnow/memory.sock"
    assert address in code
    assert socket in code
    exec(code.replace(address, server.target).replace(socket, str(path)), {})
    assert bytes_by_reference(server) == 4 * 84 * 8400


# ---- The life of a region ----


def test_a_region_lasts_as_long_as_its_views_and_its_client(serve, connect):
    server = serve()
    client = connect(server)
    view, other = ones(client)[10:], ones(client)
    assert (client.reduce(view, "sum"), regions(server)) == (990, 2)
    del view
    wait_until(lambda: regions(server) == 1)
    client.close()
    wait_until(lambda: regions(server) == 0)
    assert other.sum() == 1000
    assert failure(client.shared_array, 1).code == StatusCode.FAILED_PRECONDITION


def test_a_stream_keeps_the_region_of_an_array_that_the_caller_let_go(serve, connect):
    client = connect(serve())
    with client.stream(2) as stream:
        futures = [stream.reduce(ones(client, count), "sum") for count in range(1, 20)]
    assert [future.result() for future in futures] == list(range(1, 20))


def test_scratch_is_reused_after_answers_and_refusals(serve, connect):
    server = serve()
    client = connect(server)
    client.reduce(LARGE, "sum")
    (scratch,) = client._memory._idle
    with client.stream() as stream:
        assert stream.reduce(LARGE, "sum").result() == LARGE.size
        assert stream.reduce(LARGE, "topk").exception().code == StatusCode.INVALID_ARGUMENT
    assert failure(client.reduce, LARGE, "topk").code == StatusCode.INVALID_ARGUMENT
    assert (client._memory._idle, regions(server)) == ([scratch], 1)
    assert bytes_by_reference(server) >= 2 * LARGE.nbytes


@pytest.mark.parametrize("way", ["call", "stream", "cancelled task"])
def test_scratch_that_the_server_may_yet_write_is_never_reused(serve, connect, path, way):
    server = serve()
    client = winnow.AsyncClient(server.target, shared_memory=path) if way == "cancelled task" else connect(server)

    def softmax(timeout):
        if way == "call":
            return client.reduce(LARGE, "softmax", timeout=timeout)
        if way == "stream":
            with client.stream() as stream:
                return stream.reduce(LARGE, "softmax", timeout=timeout).result()
        return asyncio.run(asyncio.wait_for(client.reduce(LARGE, "softmax"), timeout))

    expected = softmax(PATIENCE_SECONDS)
    (scratch,) = client._memory._idle
    server.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, server.process.pid, os.WSTOPPED | os.WNOWAIT)
    with pytest.raises((winnow.Error, asyncio.TimeoutError)):
        softmax(0.05)
    server.process.send_signal(signal.SIGCONT)
    assert np.array_equal(softmax(PATIENCE_SECONDS), expected)
    assert scratch not in client._memory._idle
    wait_until(lambda: regions(server) == 1)


def test_a_client_that_dies_in_the_middle_of_calls_leaves_nothing(serve, python):
    server = serve()
    before = server.scrape()
    process = python(
        server,
        """
array, stream = client.shared_array(1 << 18), client.stream(4)
while True:
    stream.reduce(array, "softmax")
""",
    )
    server.await_gain(before, "input_bytes_total", 10 * MIB, via="reference")
    process.kill()
    wait_until(lambda: regions(server) == 0)
    assert server.scrape().total("shared_memory_bytes") == 0
    assert "memfd:winnow" not in Path(f"/proc/{server.process.pid}/maps").read_text()


# ---- Other processes ----


@pytest.mark.skipif(tuple(map(int, grpc.__version__.split(".")[:2])) < (1, 71), reason="needs grpcio 1.71")
def test_a_forked_child_has_its_own_scratch_and_outlives_its_parent(serve, python):
    server = serve()
    process = python(
        server,
        """
array = client.shared_array(10)
client.reduce(np.ones(1 << 17), "sum")
if os.fork() == 0:
    for line in sys.stdin:
        array += 1
        print(client.reduce(array, "sum"), client.reduce(np.ones(1 << 17), "sum"), flush=True)
    os._exit(0)
os.wait()
""",
    )

    def ask_child():
        print(file=process.stdin, flush=True)
        return process.stdout.readline().split()

    assert (ask_child(), regions(server)) == (["10.0", "131072.0"], 3)
    process.kill()
    wait_until(lambda: regions(server) == 1)
    assert (ask_child(), regions(server)) == (["20.0", "131072.0"], 2)
    process.stdin.close()
    wait_until(lambda: regions(server) == 0)


def test_a_pickled_client_has_regions_of_its_own(serve, connect):
    server = serve()
    client = connect(server)
    array = ones(client)
    with pickle.loads(pickle.dumps(client)) as copy:
        assert (copy.reduce(ones(copy), "sum"), copy.reduce(array, "sum")) == (1000, 1000)
    assert (client.reduce(array, "sum"), bytes_by_reference(server)) == (1000, 8000)


# ---- The server ----


@pytest.mark.parametrize("way", ["call", "stream", "awaited call"])
def test_after_a_restart_the_client_registers_again(serve, connect, cleanup, path, way):
    first = serve(listen=f"unix:{path.with_name('grpc')}")
    client = winnow.AsyncClient(first.target, shared_memory=path) if way == "awaited call" else connect(first)
    stream = cleanup.enter_context(client.stream()) if way == "stream" else None
    arrays = [ones(client), ones(client, 2000), LARGE]

    async def awaited():
        return await asyncio.gather(*(client.reduce(array, "sum") for array in arrays * 2))

    def sums():
        if way == "stream":
            return [future.result() for future in [stream.reduce(array, "sum") for array in arrays * 2]]
        return [client.reduce(array, "sum") for array in arrays * 2] if way == "call" else asyncio.run(awaited())

    expected = [array.size for array in arrays * 2]
    assert sums() == expected
    first.process.kill()
    first.process.wait()
    second = serve(listen=first.target)
    if way != "awaited call":  # There each run has a new channel.
        wait_until(lambda: is_up(client))
    assert sums() == expected
    assert bytes_by_reference(second) == 4 * sum(expected)


def test_the_client_sends_its_token(serve, connect, tmp_path):
    (tmp_path / "token").write_text("the-right-token\n")
    server = serve("--token-file", tmp_path / "token")
    assert failure(connect(server).shared_array, 1).code == StatusCode.UNAUTHENTICATED
    client = connect(server, token="the-right-token")
    assert (client.reduce(ones(client), "sum"), bytes_by_reference(server)) == (1000, 4000)


@pytest.mark.filterwarnings("error")
def test_past_the_limit_a_shared_array_is_refused_and_other_arrays_go_by_value(serve, connect):
    server = serve("--max-shared-bytes", MIB)
    client = connect(server)
    array = client.shared_array(MIB, "uint8")
    error = failure(client.shared_array, 1)
    assert (error.code, "--max-shared-bytes" in str(error)) == (StatusCode.RESOURCE_EXHAUSTED, True)
    assert (client.reduce(LARGE, "sum"), bytes_by_reference(server)) == (LARGE.size, 0)
    del array
    assert client.info().limits.max_shared_bytes == client.shared_array(MIB, "uint8").size


def test_idle_scratch_makes_way_for_a_shared_array(serve, connect):
    client = connect(serve("--max-shared-bytes", MIB))
    client.reduce(LARGE, "sum")
    assert client.reduce(ones(client), "sum") == 1000


def test_an_array_past_the_limit_on_messages_is_answered(serve, connect):
    client = connect(serve("--max-message-bytes", 1024))
    assert client.reduce(LARGE, "softmax").tolist() == [1 / LARGE.size] * LARGE.size


def test_without_the_socket_a_shared_array_is_refused_and_other_arrays_go_by_value(server, connect, path):
    client = connect(server)
    error = failure(client.shared_array, 1)
    assert (error.code, str(path) in str(error)) == (StatusCode.UNAVAILABLE, True)
    with pytest.warns(RuntimeWarning, match="by value.*--shared-memory-listen"):
        assert client.reduce(LARGE, "sum") == LARGE.size
    assert client.info().limits.max_shared_bytes == 0


def test_the_socket_of_another_server_gets_a_clear_error(serve, server, connect, path):
    serve()
    sharing = serve(socket=path.with_name("other"))
    for target, words in (sharing, "may belong to another server"), (server, "takes no shared memory"):
        client = connect(target)
        with client.stream() as stream:
            for array in ones(client), LARGE:
                assert words in str(failure(client.reduce, array, "sum"))
                assert words in str(stream.reduce(array, "sum").exception())


# ---- Input that changes ----

ROWS = 3000


def nms(client, rows, **options):
    result = client.nms(rows[:4].reshape(ROWS, 4), rows[4], classes=rows[5].view(np.int32), **options)
    return result.indices


def tiled(client, rows, **options):
    tile_rows = rows[6].view(np.int32)
    return nms(client, rows, tile_rows=tile_rows, tile_offsets=rows[:2].reshape(ROWS, 2), **options)


def detect(client, rows, **options):
    return client.detect(rows[None, :6], "yolov8", **options)[0].indices


CHANGING_CALLS = [
    lambda *given: nms(*given, return_keeper=True),
    lambda *given: nms(*given, invalid="repair", score_threshold=0.5, max_per_class=9),
    lambda *given: nms(*given, invalid="drop", method="soft_linear", max_candidates=300),
    lambda *given: tiled(*given, invalid="drop", method="merge_union"),
    lambda *given: detect(*given, invalid="drop"),
    lambda *given: detect(*given, invalid="repair", multi_label=True, max_candidates=500),
    lambda client, rows: client.reduce(rows, "topk", axis=1, k=100)[1],
    lambda client, rows: client.reduce(rows, "argmax", axis=1),
]


@pytest.mark.filterwarnings("ignore::winnow.InputWarning")
def test_input_that_changes_during_a_call_gets_an_answer_or_an_error(serve, connect, scene):
    client = connect(serve())
    rows, stop = client.shared_array((7, ROWS)), threading.Event()
    boxes, scores, classes = scene(0, ROWS)
    counts = np.ones(ROWS, np.int32).view(np.float32)
    good = np.vstack([boxes.reshape(4, ROWS), scores, np.int32(classes).view(np.float32), counts])
    noise = np.random.default_rng(0).integers(2**32, size=rows.shape, dtype=np.uint32).view(np.float32)
    versions = [good, np.zeros_like(good), good, noise, good, good[:, ::-1] * 1000, np.full_like(good, np.nan), good]

    def overwrite():
        while not stop.is_set():
            for version in versions:
                rows[...] = version

    writer, codes = threading.Thread(target=overwrite), set()
    writer.start()
    try:
        for call in CHANGING_CALLS * int(os.environ.get("WINNOW_SHARED_CALLS", 24)):
            try:
                indices = call(client, rows)
            except winnow.Error as error:
                codes.add(error.code)
            else:
                assert ((indices >= 0) & (indices < ROWS)).all()
    finally:
        stop.set()
        writer.join()
    assert codes <= {StatusCode.INVALID_ARGUMENT}
    rows[...] = good
    for call in CHANGING_CALLS:
        assert np.array_equal(call(client, rows), call(client, good))
