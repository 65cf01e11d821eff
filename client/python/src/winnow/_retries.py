"""Which failures are tried again, and when.

gRPC's own retry policy goes by the status code alone, and so cannot tell a call that the server dropped from one that
it refused: both are RESOURCE_EXHAUSTED.
"""

from __future__ import annotations

import math
import random
import time

from grpc import StatusCode

from ._error import Error, was_dropped

_FIRST_BACKOFF_SECONDS = 0.05
_MAX_BACKOFF_SECONDS = 1.0
# A replica that dies fails all its calls at once, 256 by default.
_MOST_TOKENS = 1000.0


def is_transient(error: Error) -> bool:
    """Whether an RPC that ended so may succeed if it is sent again.

    gRPC answers CANCELLED to a call that reaches a server just as it closes. A proxy whose replica has died can only
    reset the stream, which gRPC reports as INTERNAL.
    """
    was_reset = error.code == StatusCode.INTERNAL and "RST_STREAM" in error.message
    return error.code in (StatusCode.UNAVAILABLE, StatusCode.CANCELLED) or was_reset or was_dropped(error)


def backoff_seconds(failures: int) -> float:
    """With jitter, so that callers do not return together."""
    return min(_FIRST_BACKOFF_SECONDS * 2.0 ** (failures - 1), _MAX_BACKOFF_SECONDS) * random.uniform(0.8, 1.2)


class RetryBudget:
    """Stops a client's retries while most of its calls fail, so that they do not multiply an overload.

    It has no lock, which could be held at a fork. An update that is lost in a race does no harm.
    """

    def __init__(self) -> None:
        self._tokens = _MOST_TOKENS

    def add_success(self) -> None:
        self._tokens = min(self._tokens + 0.1, _MOST_TOKENS)

    def add_failure(self) -> bool:
        """Gives whether it may be retried."""
        self._tokens = max(self._tokens - 1, 0)
        return self._tokens > _MOST_TOKENS / 2


class Attempts:
    """The tries of one unary call, which share its timeout."""

    def __init__(self, most: int, timeout: float | None, budget: RetryBudget) -> None:
        self._most = most
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._budget = budget
        self._failures = 0

    def seconds_left(self) -> float | None:
        return None if self._deadline == math.inf else max(self._deadline - time.monotonic(), 0.0)

    def succeeded(self) -> None:
        self._budget.add_success()

    def pause_after(self, error: Error) -> float:
        """Gives the seconds to wait before the next attempt, or raises `error` if there is to be none."""
        self._failures += 1
        if not is_transient(error) or self._failures >= self._most or not self._budget.add_failure():
            raise error
        return max(min(backoff_seconds(self._failures), self._deadline - time.monotonic()), 0.0)
