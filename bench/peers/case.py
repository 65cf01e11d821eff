"""What there is to measure: tables of cases, each a race between Winnow and some peers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Contender:
    """One library, holding one input in its native form."""

    call: Callable[[], Any]  # The timed part.
    difference: Callable[[Any], str | None]  # How a result of `call` departs from the reference, if it does.
    device_us: Callable[[], float] | None = None  # Measures the time that one call occupies the GPU.
    caveat: str | None = None  # A weakness of the check.
    once: bool = False  # For a slow peer, warmed up on a smaller input: a single call is timed.


Prepare = Callable[[int], Contender]  # Takes the seed. Never timed.


@dataclass(frozen=True)
class Case:
    name: str
    target: float | None  # The least speed-up over the best peer; with `growth`, the greatest slow-down.
    winnow: Prepare
    peers: Mapping[str, Prepare]
    growth: bool = False  # The one "peer" is Winnow itself, on an easier input.


@dataclass(frozen=True)
class Table:
    section: str
    title: str
    cases: Sequence[Case]  # All with the same peers.
