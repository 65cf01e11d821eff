"""Many calls over the Stream RPC: the machinery under both Stream and AsyncStream.

A message is unsent, sent on one leg, which is one RPC, or pausing after a failed attempt. At most one leg takes new
messages. When its server is busy or gone it is retired, and the next leg goes to the next replica. One thread keeps
time, and one reads each leg. docs/grpc.md has the policy, which the C++ client follows too.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from grpc import StatusCode

from . import _envelope, _fork
from ._call import Call, Result
from ._error import Error, invalid_argument
from ._retries import MAX_ATTEMPTS, backoff_seconds
from ._scalars import to_int
from ._shared_memory import SharedMemory
from ._warning import InputWarning

# An RPC stays with its replica, so only a new one can find a replica that has joined since.
_LEG_SECONDS = 60.0
# The codes with which a leg may end through no fault of its messages.
_TRANSIENT = (StatusCode.UNAVAILABLE, StatusCode.INTERNAL, StatusCode.CANCELLED)

# Starts an RPC that sends the given messages. Its value yields the replies and has cancel(). It fails with Error.
OpenRpc = Callable[[Iterator[bytes]], AbstractContextManager[Any]]


@dataclass(eq=False)
class _Leg:
    retire_at: float
    rpc: Any = None
    answered: bool = False
    is_writing: bool = False  # gRPC has taken a message, and has not come back for the next.
    moved_at: float = 0.0  # When it last finished a write or gave a reply.
    given_up: bool = False  # This client has cancelled it, which costs its messages no attempt.


@dataclass(eq=False)
class _Message:
    id: int
    call: Call[Any]
    encoded: bytes = b""
    timeout: float | None = None  # The timeout that is written in `encoded`.
    future: Future[Any] = field(default_factory=Future)
    made_at: float = field(default_factory=time.monotonic)
    leg: _Leg | None = None
    resume_at: float = 0.0

    @property
    def deadline(self) -> float:
        return math.inf if self.call.deadline is None else self.call.deadline

    def envelope(self, request_size: int) -> bytes:
        self.timeout = self.call.seconds_left()
        return _envelope.header(self.id, self.timeout, self.call.rpc.stream_field, request_size)

    def to_send(self) -> bytes | None:
        """The bytes to send, or None if expired. Updating the timeout copies them, so only a long wait does that."""
        if self.timeout is None:
            return self.encoded
        seconds = self.deadline - time.monotonic()
        if seconds <= 0:
            return None
        return self.encoded if seconds > 0.9 * self.timeout else _envelope.with_timeout(self.encoded, seconds)

    def settle(self, outcome: _envelope.Answer | Error) -> None:
        """Completes the future. That runs the caller's callbacks, so no lock may be held."""
        result: Any
        try:
            # Messages may share an error, but each needs a traceback of its own.
            result = self.call.failure(copy.copy(outcome)) if isinstance(outcome, Error) else self._result(outcome)
        except (Error, InputWarning) as raised:  # A warning is raised where a filter says "error".
            result = raised
        with contextlib.suppress(InvalidStateError):  # Cancellation, expiry and the reply may race.
            if isinstance(result, Exception):
                self.future.set_exception(result)
            else:
                self.future.set_result(result)

    def _result(self, answer: _envelope.Answer) -> Any:
        if answer.field != self.call.rpc.stream_field:
            raise Error(StatusCode.INTERNAL, f"the reply on a stream holds no answer to {self.call.rpc.path}")
        return self.call.result(answer.response)


class _Worker(threading.Thread):
    """A thread of a pipeline. Callbacks run on it, and must not wait for what only it can bring."""


class Pipeline:
    def __init__(
        self,
        open_rpc: OpenRpc,
        error_of: Callable[[StatusCode, str], Error],
        timeout: float | None,
        memory: SharedMemory | None,
        max_in_flight: int,
    ) -> None:
        self._max_in_flight = to_int(max_in_flight, "max_in_flight")
        if self._max_in_flight < 1:
            raise invalid_argument(f"max_in_flight is {max_in_flight}, but must be at least 1")
        self._open_rpc = open_rpc
        self._timeout = timeout
        self._error_of = error_of
        self._memory = memory
        self._process = _fork.process
        self._ids = itertools.count(1)

        self._lock = threading.RLock()  # Guards all that follows.
        self._settled = threading.Condition(self._lock)  # Callers wait on this for room, or for the last answer.
        self._sendable = threading.Condition(self._lock)  # gRPC's sending thread waits on this for a message.
        self._due = threading.Condition(self._lock)  # The timekeeper waits on this.
        self._unsent: OrderedDict[int, _Message] = OrderedDict()
        self._sent: dict[int, _Message] = {}
        self._pausing: dict[int, _Message] = {}
        self._unsettled: dict[int, _Message] = {}  # Every message whose future is not done.
        self._legs: dict[_Leg, _Worker] = {}
        self._current: _Leg | None = None
        self._timekeeper: _Worker | None = None
        self._next_expiry = math.inf  # No deadline is earlier.
        self._accepting = True
        self._stopped = False

    def submit(self, call: Call[Result], *, wait_for_room: bool) -> Future[Result]:
        if _fork.process != self._process:
            raise Error(StatusCode.FAILED_PRECONDITION, "the stream belongs to another process; open one in each")
        message = _Message(next(self._ids), call)
        message.encoded = call.encode(self._memory, self._timeout, message.envelope)
        with self._lock:
            if wait_for_room and not _on_worker():
                # If the deadline passes first, the message goes in only to expire.
                self._settled.wait_for(
                    lambda: len(self._unsettled) < self._max_in_flight or not self._accepting, call.seconds_left()
                )
            if not self._accepting:
                raise call.failure(Error(StatusCode.FAILED_PRECONDITION, "the stream is closed"))
            if self._timekeeper is None:
                self._timekeeper = _start(self._keep_time)
            message.future.add_done_callback(_forgetter(self, message.id))
            self._unsettled[message.id] = self._unsent[message.id] = message
            if message.deadline < self._next_expiry:
                self._next_expiry = message.deadline
                self._due.notify()
            self._notify_of_unsent()
        return message.future

    def refuse_more(self) -> None:
        with self._lock:
            self._accepting = False
            self._settled.notify_all()

    def close(self, *, wait: bool) -> None:
        """With `wait`, every message gets its answer first. Otherwise those without one fail with CANCELLED."""
        if _fork.process != self._process:
            return
        try:
            self.refuse_more()
            if wait and not _on_worker():
                with self._lock:
                    self._settled.wait_for(lambda: not self._unsettled)
        finally:
            self._stop()

    def forget(self, message_id: int) -> None:
        """Gives up the place of a message whose future is done. A late reply to it is ignored."""
        with self._lock:
            message = self._unsettled.pop(message_id)
            self._withdraw(message)
            self._settled.notify_all()
            if self._unsent:
                self._notify_of_unsent()
        message.call.abandon()

    def _withdraw(self, message: _Message) -> None:
        for messages in self._unsent, self._sent, self._pausing:
            messages.pop(message.id, None)

    def _may_send(self) -> bool:
        return bool(self._unsent) and len(self._sent) + len(self._pausing) < self._max_in_flight

    def _notify_of_unsent(self) -> None:
        """Wakes the leg that takes new messages, or else the timekeeper, which opens one."""
        if self._current is None:
            self._due.notify()
        else:
            self._sendable.notify_all()

    def _stop(self) -> None:
        with self._lock:
            self._stopped = True
            self._retire(self._current)
            self._due.notify()
            legs, unanswered = dict(self._legs), list(self._unsettled.values())
        _fail(unanswered, Error(StatusCode.CANCELLED, "the stream was closed before the answer came"))
        for leg in legs:
            if leg.rpc is not None:
                leg.rpc.cancel()
        for thread in (*legs.values(), self._timekeeper):
            if thread is not None and not _on_worker():
                thread.join()

    # ---- The timekeeper: deadlines, pauses, and opening legs ----

    def _keep_time(self) -> None:
        while (expired := self._wait_for_expiry()) is not None:
            _fail(expired, self._error_of(StatusCode.DEADLINE_EXCEEDED, "the deadline passed before the answer came"))

    def _wait_for_expiry(self) -> list[_Message] | None:
        with self._lock:
            while not self._stopped:
                now = time.monotonic()
                if now >= self._next_expiry:
                    return self._expire(now)
                wake_at = min(self._next_expiry, self._end_pauses(now), self._tend_legs(now))
                self._due.wait(None if wake_at == math.inf else wake_at - now)
            return None

    def _expire(self, now: float) -> list[_Message]:
        """Withdraws and gives the messages that are past their deadline.

        Their server may be frozen, so their leg is cancelled if no other message needs it, or if its write is stuck.
        """
        expired = [message for message in self._unsettled.values() if message.deadline <= now]
        others = [message for message in self._unsettled.values() if message.deadline > now]
        self._next_expiry = min((message.deadline for message in others), default=math.inf)
        needed = {message.leg for message in others if message.id in self._sent}
        if others:
            needed.add(self._current)
        for message in expired:
            leg = message.leg if message.id in self._sent else self._current
            self._withdraw(message)
            if leg is not None:
                is_stuck = leg is self._current and leg.is_writing and leg.moved_at <= message.made_at
                if is_stuck or leg not in needed:
                    self._give_up(leg)
        return expired

    def _give_up(self, leg: _Leg) -> None:
        leg.given_up = True
        self._retire(leg)
        if leg.rpc is not None:
            leg.rpc.cancel()

    def _end_pauses(self, now: float) -> float:
        """Queues the messages whose pause is over, and gives the time at which the next pause ends."""
        self._queue_again([message for message in self._pausing.values() if message.resume_at <= now])
        return min((message.resume_at for message in self._pausing.values()), default=math.inf)

    def _tend_legs(self, now: float) -> float:
        """Retires an old leg, opens a leg if messages need one, and gives the time at which the current one retires."""
        if self._current is not None and now >= self._current.retire_at:
            self._retire(self._current)
        if self._current is None and self._may_send():
            leg = self._current = _Leg(retire_at=now + _LEG_SECONDS)
            self._legs[leg] = _start(lambda: self._run(leg))
        return math.inf if self._current is None else self._current.retire_at

    def _retire(self, leg: _Leg | None) -> None:
        """The leg sends no more. It ends once its server has answered the rest."""
        if leg is self._current:
            self._current = None
            self._sendable.notify_all()
            self._due.notify()

    # ---- A leg ----

    def _run(self, leg: _Leg) -> None:
        ending = Error(StatusCode.UNAVAILABLE, "the server ended the stream without an answer")
        try:
            with self._open_rpc(self._requests(leg)) as rpc:
                leg.rpc = rpc
                if not (self._stopped or leg.given_up):
                    for reply in rpc:
                        self._receive(leg, reply)
        except Error as error:
            ending = error
        except Exception as cause:  # No caller can catch it on this thread, and their futures would hang.
            ending = Error(StatusCode.INTERNAL, f"the stream failed: {cause!r}")
        ending._is_answer = False  # Whoever ended the RPC, it says nothing of any one call.
        with self._lock:
            failed = self._end(leg, ending)
        _fail(failed, ending)
        with self._lock:
            del self._legs[leg]

    def _requests(self, leg: _Leg) -> Iterator[bytes]:
        """gRPC pulls from this as fast as the server reads, so what expires while waiting is never sent."""
        while (message := self._take(leg)) is not None:
            if (encoded := message.to_send()) is not None:
                yield encoded

    def _take(self, leg: _Leg) -> _Message | None:
        with self._lock:
            leg.is_writing, leg.moved_at = False, time.monotonic()
            self._sendable.wait_for(lambda: leg is not self._current or self._may_send())
            if leg is not self._current:
                return None
            _, message = self._unsent.popitem(last=False)
            self._sent[message.id] = message
            message.leg, leg.is_writing = leg, True
            return message

    def _receive(self, leg: _Leg, reply: bytes) -> None:
        message_id, outcome = _envelope.unwrap(reply)
        is_busy = isinstance(outcome, Error) and outcome.code == StatusCode.UNAVAILABLE
        with self._lock:
            leg.answered, leg.moved_at = True, time.monotonic()
            if is_busy:
                self._retire(leg)
            message = self._sent.get(message_id)
        if message is None or message.leg is not leg:
            return
        if isinstance(outcome, Error):
            has_recovered = message.call.recover(outcome)
            with self._lock:
                if has_recovered:
                    self._queue_again([message])
                    return
                if is_busy and not self._spend_attempt([message]):
                    return
        message.settle(outcome)

    def _end(self, leg: _Leg, ending: Error) -> list[_Message]:
        """After a leg has ended, queues again the messages that may yet succeed, and gives those that have failed."""
        sent = [message for message in self._sent.values() if message.leg is leg]
        for message in sent:
            message.call.lose_attempt()
        if leg.given_up:
            self._queue_again(sent)
            return []
        # If the leg never got a reply, unsent messages fail with it. Else an absent server would be tried for ever.
        waiting = list(self._unsent.values()) if leg is self._current and not leg.answered else []
        self._retire(leg)
        if ending.code == StatusCode.RESOURCE_EXHAUSTED and (suspects := sent or waiting):
            # One message far past the server's limit ends its RPC every time. It must fail alone.
            largest = max(suspects, key=lambda message: (message.call.size, -message.id))
            self._queue_again([message for message in sent if message is not largest])
            return self._spend_attempt([largest])
        if ending.code in _TRANSIENT:
            return self._spend_attempt(sent + waiting)
        for message in sent + waiting:
            self._withdraw(message)
        return sent + waiting

    def _spend_attempt(self, messages: list[_Message]) -> list[_Message]:
        """Counts a failure for each message. Gives those that are out of attempts, and makes the others pause."""
        # Messages that fail together return together, and so stay in order.
        resume_at = functools.cache(lambda failures: time.monotonic() + backoff_seconds(failures))
        for message in messages:
            self._withdraw(message)
            message.call.failures += 1
            if message.call.failures < MAX_ATTEMPTS and message.id in self._unsettled:
                message.resume_at = resume_at(message.call.failures)
                self._pausing[message.id] = message
        self._due.notify()
        return [message for message in messages if message.call.failures >= MAX_ATTEMPTS]

    def _queue_again(self, messages: list[_Message]) -> None:
        for message in reversed(messages):
            if message.id in self._unsettled:
                self._withdraw(message)
                self._unsent[message.id] = message
                self._unsent.move_to_end(message.id, last=False)
                self._notify_of_unsent()


def _forgetter(pipeline: Pipeline, message_id: int) -> Callable[[Future[Any]], None]:
    """Holds the id and not the message, so that a future which the caller keeps does not keep its request."""

    def forget(future: Future[Any]) -> None:
        if future.cancelled():
            future.set_running_or_notify_cancel()  # Without this, concurrent.futures.wait never sees it done.
        pipeline.forget(message_id)

    return forget


def _fail(messages: Iterable[_Message], error: Error) -> None:
    for message in messages:
        message.settle(error)


def _start(work: Callable[[], None]) -> _Worker:
    thread = _Worker(target=work, name="winnow-stream", daemon=True)
    thread.start()
    return thread


def _on_worker() -> bool:
    return isinstance(threading.current_thread(), _Worker)
