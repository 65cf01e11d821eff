"""The NMS tables and their targets."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from . import nms_calls, nms_reference, workloads
from .case import Case, Contender, Table
from .compare import frames_difference, kept_difference
from .gpu_timing import synchronized
from .libraries import require, torch_with_gpu
from .nms_calls import Library
from .workloads import IOU_THRESHOLD

# The least speed-ups over the best peer: (GPU, CPU).
_TARGETS = {
    "sparse-1024": (12, 15),
    "sparse-2048": (18, 15),
    "sparse-4096": (20, 20),
    "sparse-8192": (25, 20),
    "uniform-1024": (13, 20),
    "uniform-8192": (10, 20),
    "detector-300": (6, 2),
    "detector-1000": (9, 5),
    "detector-8400": (15, 15),
    "detector-30000": (15, 25),
    "chain-8192": (3, 20),
    "pile-8192": (6, 5),
}
_RESIDENT_TARGETS = {"detector-1000": 8, "detector-8400": 12, "detector-30000": 80}
_LARGE, _LARGEST = "aerial-100000", "aerial-1000000"

_GPU_PEERS = {"torchvision CUDA": nms_calls.torchvision_cuda}
_CPU_PEERS = {
    "torchvision CPU": nms_calls.torchvision_cpu,
    "ONNX Runtime": nms_calls.onnx_runtime,
    "OpenCV": nms_calls.opencv,
}
_SPATIAL_PEERS = {"lsnms": nms_calls.lsnms, "powerboxes": nms_calls.powerboxes}


def _from_host(library: Library, workload: str, seed: int) -> Contender:
    call = library(workloads.frame(workload, seed))
    reference = nms_reference.one_class(workload, seed)
    return Contender(call, partial(kept_difference, expected=reference.kept), caveat=reference.caveat)


def host_case(workload: str, target: float, winnow: Library, peers: Mapping[str, Library]) -> Case:
    prepared = {name: partial(_from_host, peer, workload) for name, peer in peers.items()}
    return Case(workload, target, partial(_from_host, winnow, workload), prepared)


def _growth_case(target: float, winnow: Library) -> Case:
    smaller = {f"Winnow on {_LARGE}": partial(_from_host, winnow, _LARGE)}
    return Case(_LARGEST, target, partial(_from_host, winnow, _LARGEST), smaller, growth=True)


def _upload(workload: str, seed: int, count: int) -> tuple[Any, Any, Any]:
    """Boxes [count, n, 4], scores [count, n] and classes [count, n], int64 as a detector's argmax leaves them."""
    from_numpy = torch_with_gpu().from_numpy
    frames = [workloads.frame(workload, seed, index) for index in range(count)]
    boxes, scores, classes = (from_numpy(np.stack(column)).cuda() for column in zip(*frames, strict=True))
    return boxes, scores, classes.long()


def _resident(module: str, workload: str, seed: int) -> Contender:
    boxes, scores, classes = (column[0] for column in _upload(workload, seed, 1))
    batched_nms = require(module).batched_nms
    call = synchronized(lambda: batched_nms(boxes, scores, classes, IOU_THRESHOLD))
    return Contender(call, partial(kept_difference, expected=nms_reference.per_class(workload, seed, 0)))


def _winnow_frames(workload: str, count: int, seed: int) -> Contender:
    boxes, scores, classes = _upload(workload, seed, count)
    nms_frames = require("winnow_ops").nms_frames
    expected = [nms_reference.per_class(workload, seed, index) for index in range(count)]
    call = synchronized(lambda: nms_frames(boxes, scores, IOU_THRESHOLD, classes=classes))
    return Contender(call, lambda frames: frames_difference([frame.indices for frame in frames], expected))


def _torchvision_frames(workload: str, count: int, seed: int) -> Contender:
    frames = list(zip(*_upload(workload, seed, count), strict=True))
    batched_nms = require("torchvision.ops").batched_nms
    expected = [nms_reference.per_class(workload, seed, index) for index in range(count)]
    call = synchronized(lambda: [batched_nms(*frame, IOU_THRESHOLD) for frame in frames])
    return Contender(call, partial(frames_difference, expected=expected))


def _resident_case(workload: str, target: float) -> Case:
    peers = {"torchvision CUDA": partial(_resident, "torchvision.ops", workload)}
    return Case(workload, target, partial(_resident, "winnow_ops", workload), peers)


def _frames_case(workload: str, count: int, target: float) -> Case:
    peers = {"torchvision CUDA": partial(_torchvision_frames, workload, count)}
    return Case(f"{count} x {workload}", target, partial(_winnow_frames, workload, count), peers)


def tables() -> list[Table]:
    cuda, cpu = nms_calls.winnow_cuda, nms_calls.winnow_cpu
    on_gpu = [host_case(workload, target, cuda, _GPU_PEERS) for workload, (target, _) in _TARGETS.items()]
    on_cpu = [host_case(workload, target, cpu, _CPU_PEERS) for workload, (_, target) in _TARGETS.items()]
    resident = [_resident_case(workload, target) for workload, target in _RESIDENT_TARGETS.items()]
    return [
        Table("gpu", "GPU NMS: host to host, one class", [*on_gpu, host_case(_LARGE, 100, cuda, _GPU_PEERS)]),
        Table("gpu", "GPU NMS: ten times the boxes", [_growth_case(12, cuda)]),
        Table("resident", "GPU NMS: resident, per class", [*resident, _frames_case("detector-1000", 256, 200)]),
        Table("cpu", "CPU NMS: one thread, one class", on_cpu),
        Table("cpu", "CPU NMS: a large scene", [host_case(_LARGE, 3, cpu, _SPATIAL_PEERS)]),
        Table("cpu", "CPU NMS: ten times the boxes", [_growth_case(15, cpu)]),
    ]
