"""The server's side of shared memory, for a client that is written from docs/grpc.md and makes every mistake."""

import fcntl
import mmap
import os
import queue
import socket
import time
from pathlib import Path

import grpc
import numpy as np
import pytest
from bench.service.programs import PATIENCE_SECONDS
from grpc import StatusCode

from winnow import _wire

MIB = 1 << 20
CODES = {code.value[0]: code for code in StatusCode}


class Region:
    """A memfd, whose bytes are `floats` too."""

    def __init__(self, cleanup, size=4096, seals=fcntl.F_SEAL_SHRINK):
        self.name = os.urandom(16)
        self.file = os.memfd_create("test-region", os.MFD_ALLOW_SEALING)
        cleanup.callback(os.close, self.file)
        os.ftruncate(self.file, size)
        fcntl.fcntl(self.file, fcntl.F_ADD_SEALS, seals)
        if size and not seals & fcntl.F_SEAL_WRITE:
            self.floats = np.frombuffer(mmap.mmap(self.file, size), np.float32)

    def place(self, offset, length):
        return {"region": self.name, "offset": offset, "length": length}

    def tensor(self, offset, length, **fields):
        return {"dtype": "DTYPE_FLOAT32", "shared": self.place(offset, length), **fields}


class Peer:
    """A server, and the plainest ways to register with it and call it."""

    def __init__(self, server, path, cleanup):
        self.server, self._path, self._cleanup = server, path, cleanup
        self._channel = cleanup.enter_context(grpc.insecure_channel(server.target, [("grpc.enable_http_proxy", 0)]))

    def connect(self):
        connection = self._cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        connection.connect(str(self._path))
        connection.settimeout(PATIENCE_SECONDS)
        return connection

    def offer(self, packet, files):
        """Gives the connection, and the code and message of the answer."""
        connection = self.connect()
        socket.send_fds(connection, [packet], files)
        status = _wire.RegisterRegionResponse.FromString(connection.recv(1 << 16)).status
        assert status.code == 0 or connection.recv(1) == b"", "a refusal must close the connection"
        return connection, CODES[status.code], status.message

    def refusal(self, region, **fields):
        return self.offer(registration(region, **fields), [region.file])[1:]

    def region(self, size=4096, **fields):
        """A registered one, with its `connection`."""
        region = Region(self._cleanup, size)
        region.connection, code, message = self.offer(registration(region, **fields), [region.file])
        assert code == StatusCode.OK, message
        return region

    def sum(self, tensor, **fields):
        """The sum, or the code and message of the error."""
        request = _wire.ReduceRequest(input=tensor, op="REDUCE_OP_SUM", **fields).SerializeToString()
        try:
            reply = self._channel.unary_unary("/winnow.v1.Winnow/Reduce")(request, PATIENCE_SECONDS)
        except grpc.RpcError as error:
            return error.code(), error.details()
        return np.frombuffer(_wire.ReduceResponse.FromString(reply).values.data, np.float32).item()

    def stream(self):
        """Gives a function that sends a message, and the RPC, which yields the replies."""
        requests = queue.SimpleQueue()
        self._cleanup.callback(requests.put, None)
        stub = self._channel.stream_stream("/winnow.v1.Winnow/Stream", None, _wire.StreamResponse.FromString)
        rpc = stub(iter(requests.get, None), PATIENCE_SECONDS)
        return lambda **fields: requests.put(_wire.StreamRequest(**fields).SerializeToString()), rpc

    def held(self):
        scrape = self.server.scrape()
        return scrape.total("shared_memory_regions"), scrape.total("shared_memory_bytes")

    def mapped(self):
        return "test-region" in Path(f"/proc/{self.server.process.pid}/maps").read_text()


def registration(region, /, **fields):
    return _wire.RegisterRegionRequest(**{"region": region.name, **fields}).SerializeToString()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def assert_refused(outcome, code, words):
    assert outcome[0] == code, outcome
    assert words in outcome[1]


@pytest.fixture
def start(serve, cleanup, tmp_path_factory):
    def started(*flags):
        path = tmp_path_factory.mktemp("memory") / "socket"
        return Peer(serve("--shared-memory-listen", path, *flags), path, cleanup)

    return started


@pytest.fixture
def peer(start):
    return start()


# ---- References ----


def test_a_reference_names_exactly_its_bytes(peer):
    region = peer.region()
    region.floats[:] = np.arange(1024)
    assert peer.sum(region.tensor(40, 8)) == 10 + 11
    assert peer.sum(region.tensor(4092, 4)) == 1023
    assert peer.sum(region.tensor(4096, 0)) == 0
    assert peer.server.scrape().total("input_bytes_total", via="reference") == 12


def test_a_place_beyond_its_region_is_refused(peer):
    region = peer.region()
    past_the_end = [(0, 4100), (4092, 8), (4100, 0), (2**40, 4)]
    wrapping = [(2**64 - 4, 8), (8, 2**64 - 4), (2**63, 2**63)]
    for place in past_the_end + wrapping:
        as_input = peer.sum(region.tensor(*place))
        as_room = peer.sum(region.tensor(0, 4), result_room=region.place(*place))
        for outcome, field in (as_input, "input"), (as_room, "result_room"):
            assert_refused(outcome, StatusCode.INVALID_ARGUMENT, "beyond the region's 4096 bytes")
            assert field in outcome[1]


def test_a_reference_that_does_not_fit_its_tensor_is_refused(peer):
    region = peer.region()
    for tensor, words in [
        (region.tensor(2, 4), "not a multiple of 4"),
        (region.tensor(0, 6), "not a whole number"),
        (region.tensor(0, 8, shape=[1024]), "shape"),
        (region.tensor(0, 8, shape=[2**62, 2**62, 2]), "shape"),
        (region.tensor(0, 4, dtype=0), "needs a dtype"),
        (region.tensor(0, 4, data=bytes(4)), "both shared and data"),
        (region.tensor(0, 4, values=[1]), "both shared and values"),
    ]:
        assert_refused(peer.sum(tensor), StatusCode.INVALID_ARGUMENT, words)


def test_only_its_whole_name_finds_a_region(peer):
    region = peer.region()
    for name in b"", region.name[:-1], region.name + b"\0", os.urandom(16), b"/memfd:test-region":
        outcome = peer.sum({"dtype": 1, "shared": {"region": name, "length": 4}})
        assert_refused(outcome, StatusCode.NOT_FOUND, "no region")


def test_no_message_or_log_tells_a_name(start, cleanup):
    peer = start("--log-level", "debug")
    region = Region(cleanup)
    region.name = b"a-secret-of-16-b"
    assert peer.refusal(region)[0] == StatusCode.OK
    told = [peer.refusal(region), peer.sum(region.tensor(0, 8192)), peer.server.scrape().text, peer.server.log()]
    assert "secret" not in str(told)
    assert region.name.hex() not in str(told)


def test_shared_memory_is_off_by_default(serve, cleanup):
    outcome = Peer(serve(), None, cleanup).sum(Region(cleanup).tensor(0, 4))
    assert_refused(outcome, StatusCode.FAILED_PRECONDITION, "--shared-memory-listen")


# ---- Registering ----


def test_a_file_that_could_fault_is_refused(peer, cleanup, tmp_path):
    name = registration(Region(cleanup))
    ordinary = cleanup.enter_context((tmp_path / "file").open("w+b"))
    ordinary.truncate(4096)
    for file, words in [
        (Region(cleanup, seals=0).file, "F_SEAL_SHRINK"),
        (Region(cleanup, seals=fcntl.F_SEAL_GROW).file, "F_SEAL_SHRINK"),
        (Region(cleanup, seals=fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_WRITE).file, "writing"),
        (Region(cleanup, size=0).file, "empty"),
        (ordinary.fileno(), "memfd"),
        (cleanup.enter_context(socket.socket(socket.AF_UNIX)).fileno(), "memfd"),
    ]:
        assert_refused(peer.offer(name, [file])[1:], StatusCode.INVALID_ARGUMENT, words)
    assert peer.held() == (0, 0)


def test_a_region_keeps_the_size_that_its_file_had(peer):
    region = peer.region()
    with pytest.raises(PermissionError):
        os.ftruncate(region.file, 0)
    os.ftruncate(region.file, MIB)
    assert_refused(peer.sum(region.tensor(0, MIB)), StatusCode.INVALID_ARGUMENT, "beyond the region's 4096 bytes")


def test_a_wrong_packet_is_refused_and_leaves_no_descriptor(peer, cleanup):
    def open_memfds():
        links = Path(f"/proc/{peer.server.process.pid}/fd").iterdir()
        return [link for link in links if "test-region" in os.path.realpath(link)]

    region = Region(cleanup)
    for packet, files, words in [
        (registration(region), 0, "exactly one descriptor"),
        (registration(region), 2, "exactly one descriptor"),
        (registration(region), 9, "exactly one descriptor"),
        (registration(region, region=b"short"), 1, "16 random bytes"),
        (registration(region, token="x" * 20_000), 1, "too long"),
        (registration(region) + b"\x78\x01", 1, "field"),
        (b"\xff", 1, "not a RegisterRegionRequest"),
    ]:
        assert_refused(peer.offer(packet, [region.file] * files)[1:], StatusCode.INVALID_ARGUMENT, words)
    assert (open_memfds(), peer.mapped()) == ([], False)


def test_a_connection_that_says_nothing_holds_up_no_other(peer):
    peer.connect()
    assert peer.sum(peer.region().tensor(0, 4)) == 0


def test_a_name_in_use_can_be_neither_taken_nor_dropped(peer, cleanup):
    first, second = peer.region(), Region(cleanup)
    first.floats[0], second.floats[0], second.name = 1, 2, first.name
    assert_refused(peer.refusal(second), StatusCode.ALREADY_EXISTS, "another connection")
    assert peer.sum(first.tensor(0, 4)) == 1
    first.connection.close()
    assert peer.refusal(second)[0] == StatusCode.OK
    assert peer.sum(first.tensor(0, 4)) == 2


def test_registering_needs_the_token(start, cleanup, tmp_path):
    (tmp_path / "token").write_text("the-right-token\n")
    peer = start("--token-file", tmp_path / "token")
    for token in "", "the-wrong-token":
        assert_refused(peer.refusal(Region(cleanup), token=token), StatusCode.UNAUTHENTICATED, "token")
    region = peer.region(token="the-right-token")
    assert_refused(peer.sum(region.tensor(0, 4)), StatusCode.UNAUTHENTICATED, "token")


def test_regions_count_against_the_limit_until_they_are_closed(start, cleanup):
    peer = start("--max-shared-bytes", 3 * MIB)
    first, _ = peer.region(2 * MIB), peer.region(MIB)
    assert peer.held() == (2, 3 * MIB)
    assert_refused(peer.refusal(Region(cleanup)), StatusCode.RESOURCE_EXHAUSTED, "--max-shared-bytes")
    first.connection.close()
    peer.region(2 * MIB)
    assert peer.held() == (2, 3 * MIB)


# ---- A region's life, and its calls' ----


def test_a_region_that_is_closed_during_a_call_stays_until_the_call_ends(start):
    peer, rows = start("--max-work-seconds", 10 * PATIENCE_SECONDS), 100_000
    region = peer.region(20 * rows)
    # Every box overlaps every other, and soft NMS keeps them all: billions of steps.
    region.floats[: 4 * rows], region.floats[4 * rows :] = np.tile([0, 0, 9, 9], rows), 1
    frame = {"boxes": region.tensor(0, 16 * rows), "scores": region.tensor(16 * rows, 4 * rows)}
    endless = _wire.NmsRequest(frames=[frame] * 50, options={"method": "METHOD_SOFT_GAUSSIAN", "sigma": 1e9})
    send, rpc = peer.stream()
    send(id=1, nms=endless.SerializeToString())
    wait_until(lambda: peer.server.scrape().total("queued_bytes") > 0)

    region.connection.close()
    wait_until(lambda: peer.sum(region.tensor(0, 4)) != 0)
    assert_refused(peer.sum(region.tensor(0, 4)), StatusCode.NOT_FOUND, "no region")
    assert (peer.held(), peer.mapped()) == ((1, 20 * rows), True)
    rpc.cancel()
    wait_until(lambda: peer.held() == (0, 0))
    assert not peer.mapped()


def softmax(region, size, room):
    return _wire.ReduceRequest(input=region.tensor(0, size), op="REDUCE_OP_SOFTMAX", result_room=region.place(*room))


def test_results_stay_within_their_room(peer):
    region, size = peer.region(MIB), 1 << 16
    send, rpc = peer.stream()
    for room, offset in [
        ((size, size), size),
        ((size + 1, size + 63), size + 64),
        ((size + 1, size + 62), None),
        ((size, size - 1), None),
        ((MIB, 0), None),
        ((0, size), 0),  # Over its own input.
    ]:
        region.floats[:] = 7
        send(id=1, reduce=softmax(region, size, room).SerializeToString())
        values = _wire.ReduceResponse.FromString(next(rpc).reduce).values
        expected = np.full(MIB // 4, 7, np.float32)
        if offset is None:
            assert (len(values.data), values.HasField("shared")) == (size, False)
        else:
            assert values.shared == _wire.SharedBytes(**region.place(offset, size))
            expected[offset // 4 : (offset + size) // 4] = 4 / size
        assert np.array_equal(region.floats, expected)


def test_nothing_is_written_after_the_answer_wherever_the_deadline_falls(peer):
    size, codes = 8 * MIB, set()
    send, rpc = peer.stream()
    # The timeout closes in on the moment at which the results are written.
    seconds, factor = 1e-3, 2.0
    for _ in range(16):
        region = peer.region(2 * size)
        room = region.floats[size // 4 :]
        send(id=1, timeout_seconds=seconds, reduce=softmax(region, size, (size, size)).SerializeToString())
        code = CODES[next(rpc).error.code]
        room[::-1024] = 7
        region.connection.close()
        wait_until(lambda: peer.held() == (0, 0))  # So the work has ended.
        assert (room[::-1024] == 7).all()
        codes.add(code)
        factor = 1.1 if StatusCode.OK in codes else factor
        seconds = seconds / factor if code == StatusCode.OK else seconds * factor
    assert codes <= {StatusCode.OK, StatusCode.DEADLINE_EXCEEDED}
