"""Inputs on which a plain NMS is quadratic: Winnow on one CPU thread, beside itself on a tenth of the boxes."""

from collections.abc import Callable
from functools import partial

from . import nms_calls, nms_reference, variant_cases, workloads
from .case import Case, Contender, Table
from .compare import kept_difference


def _greedy(workload: str, seed: int) -> Contender:
    expected = nms_reference.one_class(workload, seed).kept
    return Contender(nms_calls.winnow_cpu(workloads.frame(workload, seed)), partial(kept_difference, expected=expected))


def _case(method: str, prepare: Callable[[str, int], Contender], kind: str) -> Case:
    smaller = {"Winnow on 5,000": partial(prepare, f"{kind}-5000")}
    return Case(f"{method}, {kind}-50000", 25, partial(prepare, f"{kind}-50000"), smaller, growth=True)


def tables() -> list[Table]:
    soft = partial(variant_cases.winnow_soft, "soft_gaussian", None)
    cases = [
        _case("greedy", _greedy, "lines"),
        _case("greedy", _greedy, "columns"),
        _case("soft_gaussian", soft, "aerial"),
    ]
    return [Table("growth", "Ten times the boxes, on the CPU", cases)]
