"""Says in a few words how an answer differs from the expected one, or returns None."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .workloads import Array, Frame


def on_host(array: Any) -> Array:
    return np.asarray(array.cpu() if hasattr(array, "cpu") else array)


def kept_difference(answer: Any, expected: Array) -> str | None:
    kept = on_host(answer).astype(np.int64)
    if np.array_equal(kept, expected):
        return None
    if kept.ndim == 1 and np.array_equal(np.sort(kept), np.sort(expected)):
        return "same boxes in another order"
    extra, missing = np.setdiff1d(kept, expected).size, np.setdiff1d(expected, kept).size
    return f"keeps {kept.size:,} for {expected.size:,}, with {extra:,} extra and {missing:,} missing"


def frames_difference(answers: Sequence[Any], expected: Sequence[Array]) -> str | None:
    if len(answers) != len(expected):
        return f"{len(answers)} frames for {len(expected)}"
    found = [difference for difference in map(kept_difference, answers, expected) if difference]
    return f"in {len(found)} of {len(expected)} frames, first: {found[0]}" if found else None


def values_difference(answer: Any, expected: Any, tolerance: float = 0, slack: float = 0) -> str | None:
    """The tolerance is relative to each expected element, and the slack is absolute."""
    got, wanted = on_host(answer), on_host(expected)
    if got.shape != wanted.shape:
        return f"shape {got.shape} for {wanted.shape}"
    off = np.count_nonzero(~np.isclose(got, wanted, rtol=tolerance, atol=slack))
    if not off:
        return None
    return f"{off:,} of {wanted.size:,} elements " + (
        f"off by over {tolerance or slack:g}" if tolerance or slack else "unequal"
    )


def detections_difference(answers: Sequence[Any], expected: Sequence[Frame], pixels: float = 0) -> str | None:
    if len(answers) != len(expected):
        return f"{len(answers)} images for {len(expected)}"
    for image, (answer, wanted) in enumerate(zip(answers, expected, strict=True)):
        for name, column in wanted._asdict().items():
            if difference := values_difference(getattr(answer, name), column, slack=pixels if name == "boxes" else 0):
                return f"{name} of image {image}: {difference}"
    return None


def top_k_difference(answer: Any, expected: Any) -> str | None:
    if difference := values_difference(answer[0], expected[0]):
        return difference
    difference = values_difference(answer[1], expected[1])
    return difference and f"same values, but of the indices {difference}"
