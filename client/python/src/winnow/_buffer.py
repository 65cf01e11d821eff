"""A buffer for large requests that serves call after call, since touching fresh pages costs far more than a copy.

gRPC takes only `bytes`. A BytesIO gives its own without copying them, and overwrites them only if nothing else holds
them any more, so a buffer that comes back too early costs a copy and does no harm.
"""

from __future__ import annotations

import collections
import io
from collections.abc import Iterable
from typing import Any

LEAST_BYTES = 1 << 20
_MOST_KEPT_BYTES = 64 << 20

_spare: collections.deque[io.BytesIO] = collections.deque(maxlen=1)


def filled_with(pieces: Iterable[Any]) -> io.BytesIO:
    try:
        buffer = _spare.pop()
    except IndexError:
        buffer = io.BytesIO()
    buffer.seek(0)
    buffer.writelines(pieces)
    buffer.truncate()
    return buffer


def give_back(buffer: io.BytesIO) -> None:
    """Keeps a buffer for the next large request. Call it at most once for each `filled_with`."""
    if buffer.tell() <= _MOST_KEPT_BYTES:
        _spare.append(buffer)
