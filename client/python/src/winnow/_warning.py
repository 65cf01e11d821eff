"""The server's warnings, as Python's."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from typing import Any


class InputWarning(UserWarning):
    """The input was answered, but is very probably a mistake. The message names the likely cause.

    Attributes:
        kind: A name for programs, such as "degrees".
        option: The option that would mend it, or "".
        frame: The first frame or image of the call that has it.
    """

    __module__ = "winnow"  # For warning filters and pickles.

    def __init__(self, message: str, kind: str = "", option: str = "", frame: int = 0) -> None:
        super().__init__(message)
        self.kind, self.option, self.frame = kind, option, frame


def warn_of(results: Iterable[Any]) -> None:
    """Gives each kind of warning in a reply's results once, and blames the first caller outside this package."""
    found: dict[str, InputWarning] = {}
    for frame, result in enumerate(results):
        for each in result.warnings:
            found.setdefault(each.kind, InputWarning(each.message, each.kind, each.option, frame))
    for warning in found.values():
        caller, level = sys._getframe(), 1
        while caller.f_back is not None and caller.f_globals.get("__package__") == __package__:
            caller, level = caller.f_back, level + 1
        warnings.warn(warning, stacklevel=level)
