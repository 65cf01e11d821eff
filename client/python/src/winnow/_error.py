"""The one exception that the client raises."""

from __future__ import annotations

import copy
import re

import grpc

_PLACE = re.compile(r"(?:(?:frame|image) (\d+): )?(?:(?:row|anchor) (\d+): )?(.*)", re.DOTALL)


class Error(Exception):
    """A failed call. `message`, which is also `str(error)`, is for people, and the other attributes for programs.

    Attributes:
        code: A `grpc.StatusCode`.
        frame: The frame or image at fault, or None.
        row: The row or anchor at fault, or None.
        option: The field of the options that is wrong, or that would mend the fault. Empty if there is none.
        cause: All of the message that follows the frame and the row.
    """

    __module__ = "winnow"  # For tracebacks and pickles.

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)  # Pickling rebuilds an exception from these and its attributes.
        self.code = code
        self.message = message
        # The details that a server sends replace these. The client's own errors, and a 0.1.0 server's, have none.
        frame, row, cause = _PLACE.findall(message)[0]
        self.frame = int(frame) if frame else None
        self.row = int(row) if row else None
        self.option = ""
        self.cause: str = cause
        self._is_answer = False  # True if the server sent details, which proves that it has finished with the call.

    def __str__(self) -> str:
        return self.message


def invalid_argument(message: str) -> Error:
    return Error(grpc.StatusCode.INVALID_ARGUMENT, message)


def closed_error() -> Error:
    return Error(grpc.StatusCode.FAILED_PRECONDITION, "the client is closed")


def with_row(error: Error, row: int) -> Error:
    """The same error about another row."""
    moved = copy.copy(error)
    moved.row = row
    moved.message = re.sub(rf"\b(row|anchor) {error.row}: ", rf"\1 {row}: ", error.message, count=1)
    moved.args = moved.code, moved.message
    return moved
