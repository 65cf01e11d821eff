"""The merging tables and their targets: greedy groups by `ios`, one class, from host memory to host memory.

The peers are timed on finding the groups alone. Winnow also gives each group's enclosing box.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from . import merge_reference, workloads
from .case import Case, Contender, Table
from .compare import kept_difference, values_difference
from .libraries import require, winnow_on
from .workloads import IOU_THRESHOLD, Array

Groups = Iterable[Sequence[int]]  # Each with its keeper first.
Peer = Callable[[str, int], Contender]

_SMALL, _LARGE, _LARGEST = "aerial-10000", "aerial-100000", "aerial-1000000"
_GREEDY, _CONNECTED = "merge_union", "merge_connected"
_WARM_UP = "aerial-2000"  # The least for which SAHI takes its sparse path.


@cache
def _keepers(workload: str, seed: int, kept: bytes, at_threshold: bool) -> Array:
    return merge_reference.keepers(workloads.frame(workload, seed), np.frombuffer(kept, np.int64), at_threshold)


def _keeper_difference(workload: str, seed: int, keeper: Array, at_threshold: bool) -> str | None:
    kept = np.flatnonzero(keeper == np.arange(len(keeper)))
    difference = values_difference(keeper, _keepers(workload, seed, kept.tobytes(), at_threshold))
    return difference and f"keepers: {difference}"


@cache
def _connected_keepers(workload: str, seed: int) -> Array:
    return merge_reference.connected_keepers(workloads.frame(workload, seed))


def result_difference(workload: str, seed: int, result: Any, method: str = _GREEDY) -> str | None:
    if difference := (
        _keeper_difference(workload, seed, result.keeper, at_threshold=False)
        if method == _GREEDY
        else values_difference(result.keeper, _connected_keepers(workload, seed))
    ):
        return difference
    merged = merge_reference.enclosing_boxes(workloads.frame(workload, seed), result.keeper)
    kept = np.flatnonzero(result.keeper == np.arange(len(result.keeper)))
    kept = kept[np.argsort(-merged.scores[kept], kind="stable")]
    return (
        kept_difference(result.indices, kept)
        or values_difference(result.boxes, merged.boxes[kept])
        or values_difference(result.scores, merged.scores[kept])
    )


def _groups_difference(workload: str, seed: int, groups: Groups) -> str | None:
    """The peers order equal scores in their own ways, so the order of the groups does not count."""
    keeper = [-1] * len(workloads.frame(workload, seed).scores)
    for group in groups:
        for row in group:
            keeper[row] = group[0]
    return _keeper_difference(workload, seed, np.array(keeper), at_threshold=True)


def _winnow(device: str | None, workload: str, seed: int, method: str = _GREEDY) -> Contender:
    boxes, scores, _ = workloads.frame(workload, seed)
    options = {"metric": "ios", "method": method, "return_keeper": True, "device": device}
    call = partial(winnow_on(device).nms_details, boxes, scores, IOU_THRESHOLD, **options)
    return Contender(call, partial(result_difference, workload, seed, method=method))


def _peer(merge: Callable[[Array], Any], groups: Callable[[Any], Groups], workload: str, seed: int) -> Contender:
    """Both libraries take rows of x1, y1, x2, y2, score, class."""
    small, rows = (np.column_stack(workloads.frame(name, seed)).astype(np.float32) for name in (_WARM_UP, workload))
    merge(small)
    return Contender(partial(merge, rows), lambda found: _groups_difference(workload, seed, groups(found)), once=True)


def _sahi(backend: str, workload: str, seed: int) -> Contender:
    """What `greedy_nmm` calls. Choosing the back end its way would change it for every contender."""
    greedy_nmm = getattr(require(f"sahi.postprocess._{backend}_backend"), f"greedy_nmm_{backend}")
    merge = partial(greedy_nmm, match_metric="IOS", match_threshold=IOU_THRESHOLD)
    return _peer(merge, lambda found: ([keeper, *rest] for keeper, rest in found.items()), workload, seed)


def _supervision(workload: str, seed: int) -> Contender:
    sv = require("supervision")
    merge = partial(sv.box_non_max_merge, iou_threshold=IOU_THRESHOLD, overlap_metric=sv.OverlapMetric.IOS)
    return _peer(merge, iter, workload, seed)


PEERS: Mapping[str, Peer] = {
    "SAHI": partial(_sahi, "numpy"),
    "SAHI numba": partial(_sahi, "numba"),
    "supervision": _supervision,
}
# On a large, sparse scene all of SAHI's back ends end in the same R-tree code, which the NumPy one reaches soonest.
# supervision takes quadratic time, and over ten times as long as that on 100,000 boxes.
_FASTEST_PEER = {"SAHI": PEERS["SAHI"]}


def case(device: str | None, workload: str, target: float | None, peers: Mapping[str, Peer]) -> Case:
    prepared = {name: partial(peer, workload) for name, peer in peers.items()}
    return Case(_name(device, workload), target, partial(_winnow, device, workload), prepared)


def _name(device: str | None, workload: str) -> str:
    return f"{workload} on the {'GPU' if device else 'CPU'}"


def _growth_case(device: str | None) -> Case:
    smaller = {f"Winnow on {_LARGE}": partial(_winnow, device, _LARGE)}
    return Case(_name(device, _LARGEST), None, partial(_winnow, device, _LARGEST), smaller, growth=True)


def _connected_case(device: str | None, workload: str) -> Case:
    greedy = partial(_winnow, device, workload)
    return Case(
        f"{_name(device, workload)}, connected",
        None,
        partial(greedy, method=_CONNECTED),
        {_GREEDY: greedy},
        growth=True,
    )


def tables() -> list[Table]:
    devices = ("cuda", None)
    return [
        Table(
            "merge",
            "Merging: a large scene",
            [case("cuda", _LARGE, 100, _FASTEST_PEER), case(None, _LARGE, None, _FASTEST_PEER)],
        ),
        Table("merge", "Merging: a smaller scene, with the slower peers", [case(None, _SMALL, None, PEERS)]),
        Table("merge", "Merging: ten times the boxes", [_growth_case(device) for device in devices]),
        Table(
            "merge",
            "Merging along chains",
            [_connected_case(device, each) for device in devices for each in (_LARGE, _LARGEST)],
        ),
    ]
