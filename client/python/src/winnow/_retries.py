"""Which failures are tried again, and when. docs/api.md has the policy, which the C++ client follows too.

gRPC's own retry policy goes by the status code alone, and so cannot tell a call that the server dropped from one that
it refused: both are RESOURCE_EXHAUSTED.
"""

from __future__ import annotations

import random
import time
from typing import Any

from grpc import StatusCode

from ._call import Call
from ._error import Error
from ._status import tells_of_reset

MAX_ATTEMPTS = 5

_FIRST_BACKOFF_SECONDS = 0.025
# A replica that dies fails all its calls at once, 256 by default.
_MOST_TOKENS = 2000


def backoff_seconds(failures: int) -> float:
    """With jitter, so that callers do not return together."""
    return _FIRST_BACKOFF_SECONDS * 3.0 ** (failures - 1) * random.uniform(0.8, 1.2)


class RetryBudget:
    """Stops a client's retries while most of its calls fail, so that they do not multiply an overload.

    A failure costs two tokens and a success earns one; retries need over half of them. It has no lock, which could be
    held at a fork. An update that is lost in a race does no harm.
    """

    def __init__(self) -> None:
        self._tokens = _MOST_TOKENS

    def add_success(self) -> None:
        if self._tokens < _MOST_TOKENS:
            self._tokens += 1

    def add_failure(self) -> bool:
        """Gives whether it may be retried."""
        self._tokens = max(self._tokens - 2, 0)
        return self._tokens > _MOST_TOKENS / 2


class Attempts:
    """The tries of one unary call, which share its timeout."""

    def __init__(self, call: Call[Any], most: int, timeout: float | None, budget: RetryBudget) -> None:
        self._call = call
        self._most = most
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._budget = budget
        self._failures = 0

    def seconds_left(self) -> float | None:
        return None if self._deadline is None else max(self._deadline - time.monotonic(), 0.0)

    def succeeded(self) -> None:
        self._budget.add_success()

    def pause_after(self, error: Error) -> float:
        """Gives the seconds to wait before the next attempt, or raises `error` if there is to be none."""
        if self._call.recover(error, self.seconds_left()):
            return 0.0
        self._failures += 1
        if not _is_transient(error) or not self._budget.add_failure() or self._failures >= self._most:
            raise error
        pause, left = backoff_seconds(self._failures), self.seconds_left()
        return pause if left is None else min(pause, left)


def _is_transient(error: Error) -> bool:
    """Whether a unary call that ended so may succeed if it is sent again.

    gRPC answers CANCELLED to a call that reaches a server just as it closes. A proxy whose replica has died can only
    reset the stream, which is INTERNAL. A server with too many bytes on their way in resets streams at random, which is
    RESOURCE_EXHAUSTED.
    """
    if error.code in (StatusCode.INTERNAL, StatusCode.RESOURCE_EXHAUSTED):
        return not error._is_answer and tells_of_reset(error.message)
    return error.code in (StatusCode.UNAVAILABLE, StatusCode.CANCELLED)
