"""The one stream policy of docs/grpc.md, for the streams of both Python clients and of the C++ client.

The server is a fake, since a real one cannot be made to give these replies on cue. Each call sums copies of its own
number, by which the fake knows it.
"""

import asyncio
import collections
import contextlib
import itertools
import os
import subprocess
import threading
import time
from concurrent.futures import Future

import numpy as np
import pytest
from grpc import StatusCode

import winnow
from winnow import _pipeline, _wire

pytestmark = pytest.mark.usefixtures("short_backoff")

ATTEMPTS = 5
PATIENCE_SECONDS = 60


# ---- Three clients. Each yields `start(number, elements, timeout)`, which gives a Future. ----


@contextlib.contextmanager
def python_stream(target, max_in_flight):
    with winnow.Client(target) as client, client.stream(max_in_flight) as stream:
        yield lambda number, elements, timeout: stream.reduce(np.full(elements, number), "sum", timeout=timeout)


@contextlib.contextmanager
def asyncio_stream(target, max_in_flight):
    async def call(number, elements, timeout):
        return await stream.reduce(np.full(elements, number), "sum", timeout=timeout)

    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    client = winnow.AsyncClient(target)
    stream = client.stream(max_in_flight)
    try:
        yield lambda *arguments: asyncio.run_coroutine_threadsafe(call(*arguments), loop)
    finally:
        for closing in client.close(), stream.close():
            asyncio.run_coroutine_threadsafe(closing, loop).result(PATIENCE_SECONDS)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextlib.contextmanager
def cpp_stream(program, target, max_in_flight, max_age):
    futures = collections.defaultdict(Future)

    def start(number, elements, timeout):
        future = futures[number]
        print(number, elements, timeout or 0, file=driver.stdin, flush=True)
        return future

    def read_outcomes():
        for line in driver.stdout:
            number, code, text = line.rstrip("\n").split(" ", 2)
            if code == "OK":
                futures[int(number)].set_result(int(text) if text.isdigit() else text)
            else:
                futures[int(number)].set_exception(winnow.Error(StatusCode[code], text))

    command = [program, target, str(max_in_flight), str(max_age)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as driver:
        reader = threading.Thread(target=read_outcomes)
        reader.start()
        try:
            yield start
            driver.stdin.close()
            assert driver.wait(PATIENCE_SECONDS) == 0
        finally:
            driver.kill()
            reader.join()


@pytest.fixture(params=["python", "asyncio", "cpp"])
def open_stream(request, repo_root, monkeypatch):
    """`with open_stream(target) as call` gives `call(number, elements=1, timeout=...)`, which gives a Future."""

    @contextlib.contextmanager
    def opened(target, max_in_flight=32, max_age=60):
        monkeypatch.setattr(_pipeline, "_LEG_SECONDS", max_age)
        if request.param == "cpp":
            program = repo_root / os.environ.get("WINNOW_BIN_DIR", "build/bin") / "stream-driver"
            stream = cpp_stream(program, target, max_in_flight, max_age)
        else:
            stream = (python_stream if request.param == "python" else asyncio_stream)(target, max_in_flight)
        with stream as start:
            yield lambda number, elements=1, timeout=PATIENCE_SECONDS: start(number, elements, timeout)

    return opened


def outcome(future):
    """The result, or the code of the error."""
    error = future.exception(PATIENCE_SECONDS)
    return future.result() if error is None else error.code


@pytest.fixture
def outcomes(open_stream):
    """`outcomes(target, count)` makes the calls numbered from 0 without waiting, and gives how each ended."""

    def call_all(target, count, **options):
        with open_stream(target, **options) as call:
            return [outcome(future) for future in [call(number) for number in range(count)]]

    return call_all


# ---- The fake server ----


class Message:
    def __init__(self, encoded):
        request = _wire.StreamRequest.FromString(encoded)
        self.id = request.id
        self.timeout = request.timeout_seconds if request.HasField("timeout_seconds") else None
        self._first = _wire.ReduceRequest.FromString(request.reduce).input.data[:8]
        self.number = int.from_bytes(self._first, "little")

    def echo(self):
        """Answers with the call's number."""
        response = _wire.ReduceResponse(values={"dtype": 6, "data": self._first}, execution={"backend": 1})
        return self.reply(reduce=response.SerializeToString())

    def refusal(self, code):
        return self.reply(error={"code": code.value[0], "message": "no"})

    def reply(self, **fields):
        return _wire.StreamResponse(**{"id": self.id, **fields}).SerializeToString()


@pytest.fixture
def rpcs():
    """For each RPC that has carried a call, the numbers of those that the server has read."""
    return []


@pytest.fixture
def serve(fake_server, rpcs):
    """`serve(answer)` gives the address of a server whose `answer(messages, context)` yields an RPC's replies."""

    def read(requests):
        numbers = []
        for message in map(Message, requests):
            numbers.append(message.number)
            if len(numbers) == 1:
                rpcs.append(numbers)
            yield message

    return lambda answer: fake_server(lambda requests, context: answer(read(requests), context), streaming=True)


def times_sent(rpcs, number):
    return sum(numbers.count(number) for numbers in rpcs)


# ---- Sending ----


def test_messages_are_pipelined_and_matched_by_id(serve, outcomes, rpcs):
    def backwards_in_fours(messages, context):
        while four := list(itertools.islice(messages, 4)):
            yield from map(Message.echo, reversed(four))

    assert outcomes(serve(backwards_in_fours), 12, max_in_flight=4) == list(range(12))
    assert rpcs == [list(range(12))]


def test_a_full_stream_holds_further_calls_back(serve, open_stream, rpcs):
    full, released = threading.Event(), threading.Event()

    def hold_the_first_two(messages, context):
        held = list(itertools.islice(messages, 2))
        full.set()
        released.wait(PATIENCE_SECONDS)
        yield from map(Message.echo, itertools.chain(held, messages))

    with open_stream(serve(hold_the_first_two), max_in_flight=2) as call:
        held = [call(0), call(1)]
        assert full.wait(PATIENCE_SECONDS)
        assert outcome(call(2, timeout=0.05)) == StatusCode.DEADLINE_EXCEEDED
        released.set()
        assert [outcome(future) for future in (*held, call(3))] == [0, 1, 3]
    assert rpcs == [[0, 1, 3]]


def test_the_server_is_told_each_timeout(serve, open_stream):
    told = []

    def note(messages, context):
        for message in messages:
            told.append(message.timeout)
            yield message.echo()

    with open_stream(serve(note)) as call:
        assert [outcome(call(0, timeout=500)), outcome(call(1, timeout=None))] == [0, 1]
    assert 120 < told[0] <= 500
    assert told[1] is None


def test_a_call_that_times_out_fails_alone_and_its_late_reply_is_ignored(serve, open_stream):
    def answer_when_the_last_comes(messages, context):
        held = []
        for message in messages:
            held.append(message)
            if message.number == 2:
                yield message.reply(id=10**6, error={"code": 3})
                yield from map(Message.echo, held)

    with open_stream(serve(answer_when_the_last_comes)) as call:
        patient = call(0)
        assert outcome(call(1, timeout=0.1)) == StatusCode.DEADLINE_EXCEEDED
        assert [outcome(call(2)), outcome(patient)] == [2, 0]


def test_a_timeout_cancels_an_rpc_that_no_other_call_needs(serve, open_stream, rpcs):
    cancelled = threading.Event()

    def ignore_the_second(messages, context):
        context.add_callback(cancelled.set)
        return (message.echo() for message in messages if message.number != 1)

    with open_stream(serve(ignore_the_second)) as call:
        assert [outcome(call(0)), outcome(call(1, timeout=0.1))] == [0, StatusCode.DEADLINE_EXCEEDED]
        assert cancelled.wait(PATIENCE_SECONDS)
        assert outcome(call(2)) == 2
    assert rpcs[1:] == [[2]]


def test_a_timeout_cancels_a_stuck_rpc_and_its_other_calls_go_again(serve, open_stream, rpcs):
    cancelled, count = threading.Event(), 8

    def stop_reading_once(messages, context):
        if not rpcs:
            context.add_callback(cancelled.set)
            next(messages)
            cancelled.wait(PATIENCE_SECONDS)
        else:
            yield from map(Message.echo, messages)

    with open_stream(serve(stop_reading_once)) as call:
        patient = [call(number, elements=400_000) for number in range(count)]  # More than flow control lets through.
        for number in itertools.count(count):
            outcome(call(number, timeout=0.1))
            if patient[0].done():
                break
        assert [outcome(future) for future in patient] == list(range(count))


# ---- Replies ----


@pytest.mark.parametrize("code", [StatusCode.RESOURCE_EXHAUSTED, StatusCode.INTERNAL, StatusCode.NOT_FOUND])
def test_a_refused_call_fails_alone(serve, outcomes, rpcs, code):
    target = serve(lambda messages, context: (m.refusal(code) if m.number == 1 else m.echo() for m in messages))
    assert outcomes(target, 3) == [0, code, 2]
    assert rpcs == [[0, 1, 2]]


def test_a_busy_reply_sends_the_call_to_another_rpc_but_not_for_ever(serve, open_stream, rpcs):
    def busy(messages, context):
        return (each.refusal(StatusCode.UNAVAILABLE) if each.number == 1 else each.echo() for each in messages)

    with open_stream(serve(busy)) as call:
        first, refused, last = call(0), call(1), call(2)
        assert [outcome(first), outcome(refused), outcome(last)] == [0, StatusCode.UNAVAILABLE, 2]
    assert str(refused.exception()) == "no"
    assert [numbers.count(1) for numbers in rpcs if 1 in numbers] == [1] * ATTEMPTS
    assert times_sent(rpcs, 0) == times_sent(rpcs, 2) == 1


def test_an_rpc_that_was_busy_is_half_closed_and_its_other_replies_count(serve, outcomes, rpcs):
    def busy_once(messages, context):
        first = next(messages)
        if len(rpcs) == 1:
            yield next(messages).refusal(StatusCode.UNAVAILABLE)
            yield from map(Message.echo, [*messages, first])  # Only once the client has sent its last.
        else:
            yield from map(Message.echo, itertools.chain([first], messages))

    assert outcomes(serve(busy_once), 2) == [0, 1]
    assert rpcs == [[0, 1], [1]]


def test_an_old_rpc_is_half_closed_and_its_replies_count(serve, open_stream, rpcs):
    arrived, max_age = threading.Event(), 0.2

    def answer_the_first_at_the_end(messages, context):
        for message in messages:
            arrived.set()
            yield from map(Message.echo, [message, *messages] if message.number == 0 else [message])

    with open_stream(serve(answer_the_first_at_the_end), max_age=max_age) as call:
        first = call(0)
        assert arrived.wait(PATIENCE_SECONDS)
        time.sleep(max_age)
        assert [outcome(call(1)), outcome(first)] == [1, 0]
    assert rpcs == [[0], [1]]


@pytest.mark.parametrize("fields", [{}, {"nms": b""}], ids=["none", "another operation's"])
def test_a_reply_without_the_answer_fails_its_call(serve, outcomes, rpcs, fields):
    target = serve(lambda messages, context: (m.reply(**fields) if m.number == 0 else m.echo() for m in messages))
    assert outcomes(target, 2) == [StatusCode.INTERNAL, 1]
    assert rpcs == [[0, 1]]


@pytest.mark.parametrize("reply", [b"\xff", b""], ids=["garbled", "id 0"])
def test_a_reply_that_belongs_to_no_call_ends_the_rpc(serve, outcomes, rpcs, reply):
    assert outcomes(serve(lambda messages, context: (reply for _ in messages)), 1) == [StatusCode.INTERNAL]
    assert rpcs == [[0]] * ATTEMPTS


# ---- The end of an RPC ----

RESENT = [StatusCode.UNAVAILABLE, StatusCode.INTERNAL, StatusCode.CANCELLED, StatusCode.RESOURCE_EXHAUSTED]


@pytest.mark.parametrize("code", [*RESENT, StatusCode.OK])
def test_only_unanswered_calls_are_sent_again(serve, outcomes, rpcs, code):
    def end_once(messages, context):
        for message in messages:
            if len(rpcs) > 1 or message.number == 1:
                yield message.echo()
            elif message.number == 2:
                context.set_code(code)
                return

    assert outcomes(serve(end_once), 3) == [0, 1, 2]
    assert [sorted(numbers) for numbers in rpcs] == [[0, 1, 2], [0, 2]]


@pytest.mark.parametrize(
    ("code", "attempts"),
    [(StatusCode.UNAVAILABLE, ATTEMPTS), (StatusCode.INTERNAL, ATTEMPTS), (StatusCode.UNAUTHENTICATED, 1)],
)
def test_a_call_whose_rpcs_all_end_gets_their_status(serve, open_stream, rpcs, code, attempts):
    def end(messages, context):
        next(messages)
        context.abort(code, "not today")

    with open_stream(serve(end)) as call:
        error = call(0).exception(PATIENCE_SECONDS)
    assert (error.code, "not today" in str(error), rpcs) == (code, True, [[0]] * attempts)


def test_the_largest_call_alone_pays_for_rpcs_that_end_exhausted(serve, open_stream, rpcs):
    def choke_on_the_second(messages, context):
        held = []
        for message in messages:
            if message.number == 1:
                context.abort(StatusCode.RESOURCE_EXHAUSTED, "too much")
            held.append(message)
            if len(held) == 3:  # All but the largest, in any order.
                yield from map(Message.echo, held)

    with open_stream(serve(choke_on_the_second)) as call:
        before, largest, after = call(0, elements=999), call(1, elements=1000), call(2, elements=999)
        assert outcome(largest) == StatusCode.RESOURCE_EXHAUSTED
        assert [outcome(call(3)), outcome(before), outcome(after)] == [3, 0, 2]
    assert times_sent(rpcs, 1) == ATTEMPTS


def test_an_absent_server_fails_every_call(outcomes, dead_target):
    assert outcomes(dead_target, 5) == [StatusCode.UNAVAILABLE] * 5


def test_the_timeout_covers_the_pauses(serve, open_stream, monkeypatch):
    monkeypatch.undo()  # The real pauses, which add up to a second.
    target = serve(lambda messages, context: (message.refusal(StatusCode.UNAVAILABLE) for message in messages))
    with open_stream(target) as call:
        assert outcome(call(0, timeout=0.2)) == StatusCode.DEADLINE_EXCEEDED
