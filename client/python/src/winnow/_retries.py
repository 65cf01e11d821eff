"""Which failures are tried again, and when. docs/operations.md has the policy, which the C++ client follows too.

gRPC's own retry policy goes by the status code alone, and so cannot tell a call that the server dropped from one that
it refused: both are RESOURCE_EXHAUSTED.
"""

from __future__ import annotations

import random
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
    """The pause after so many failures. It has jitter, so that callers do not return together."""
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
        """Counts a failure, and gives whether the budget still allows a retry."""
        self._tokens = max(self._tokens - 2, 0)
        return self._tokens > _MOST_TOKENS / 2


def pause_after(error: Error, call: Call[Any], most_attempts: int, budget: RetryBudget) -> float:
    """Gives the seconds to wait before a unary call's next attempt, or raises `error` if there is to be none."""
    if call.recover(error):
        return 0.0
    call.failures += 1
    if not (call.rpc.is_retried and _is_transient(error) and budget.add_failure() and call.failures < most_attempts):
        raise error
    pause, left = backoff_seconds(call.failures), call.seconds_left()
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
