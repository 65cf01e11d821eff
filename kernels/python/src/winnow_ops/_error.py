"""The one exception and the one warning of this package. The compiled module raises and warns through them."""

from __future__ import annotations

import sys
import warnings


class Error(ValueError, RuntimeError):
    """A failure, whose message names the cause. Handlers written for NumPy or for torchvision both catch it."""

    def __init__(self, message: str, code: str = "INVALID_ARGUMENT") -> None:
        super().__init__(message)
        #: The name of the gRPC status that the server would give.
        self.code = code
        #: The frame or image at fault, and its row or anchor, where there is one.
        self.frame: int | None = None
        self.row: int | None = None
        #: The option that is wrong or that would mend the fault, or "".
        self.option = ""
        #: All of the message that follows the frame and the row.
        self.cause = message


class InputWarning(UserWarning):
    """The input was answered, but is very probably a mistake. The message names the likely cause.

    Attributes:
        kind: A name for programs, such as "degrees".
        option: The option that would mend it, or "".
        frame: The first frame or image of the call that has it.
    """

    __module__ = "winnow_ops"  # For warning filters and pickles.

    def __init__(self, message: str, kind: str = "", option: str = "", frame: int = 0) -> None:
        super().__init__(message)
        self.kind, self.option, self.frame = kind, option, frame


def warn(message: str, kind: str, option: str, frame: int) -> None:
    """Gives an InputWarning that points at the first caller outside this package."""
    caller, level = sys._getframe(), 1
    while caller.f_back is not None and caller.f_globals.get("__package__") == __package__:
        caller, level = caller.f_back, level + 1
    warnings.warn(InputWarning(message, kind, option, frame), stacklevel=level)
