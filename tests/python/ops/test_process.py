"""How winnow_ops shares a process: with threads, signals and other libraries."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import winnow_ops


def test_threads_get_their_own_answers(place, scene):
    frames = [scene(seed, 50 + 40 * seed)[:2] for seed in range(48)]

    def here(frame):
        boxes, scores = map(place.put, frame)
        kept = winnow_ops.nms(boxes, scores, device=place.device)
        return place.get(kept).tolist(), place.get(winnow_ops.reduce(boxes, "sum", device=place.device)).item()

    expected = [(winnow_ops.nms(*frame).tolist(), winnow_ops.reduce(frame[0], "sum").item()) for frame in frames]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(here, frames)) == expected


@pytest.mark.parametrize("name", ["nms", "reduce"])
def test_the_gil_is_released(scene, name):
    boxes, scores, _ = scene(0, 2000)
    arguments = (boxes, scores) if name == "nms" else (np.ones(2**18, np.float32), "logsumexp")
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now the other thread runs only when this one gives the GIL up.
    try:
        other.start()
        go.set()
        for _ in range(5000):
            getattr(winnow_ops, name)(*arguments)
            if ran.is_set():
                break
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize(("where", "needs"), [("numpy", None), ("numpy_via_cuda", "gpu"), ("torch_cuda", "cuda_torch")])
def test_ctrl_c_stops_endless_work(request, run_python, where, needs):
    if needs:
        request.getfixturevalue(needs)
    assert run_python(Path(__file__).with_name("endless.py"), where) == "interrupted [0, 1, 2]"


@pytest.mark.parametrize("where", ["numpy", "torch_cuda"])
@pytest.mark.parametrize(
    "call", ["in_place", "keepers", "greedy", "rotated", "merge_weighted", "soft_linear", "detect", "argmax", "topk"]
)
def test_input_that_changes_during_a_call_crashes_nothing(request, run_python, call, where):
    if where == "torch_cuda":
        request.getfixturevalue("cuda_torch")
    assert run_python(Path(__file__).with_name("overwritten.py"), call, where) == "survived"


def test_neither_imports_nor_links_torch(run_python):
    code = """
import pathlib, sys, winnow_ops
print(winnow_ops.nms([[0, 0, 1, 1]], [1]), winnow_ops.reduce([1, 2], "sum"), "torch" in sys.modules)
loaded = pathlib.Path("/proc/self/maps").read_text()
print([name for name in ("winnow_ops/_core", "/libtorch", "/libc10") if name in loaded])
"""
    assert run_python("-c", code).splitlines() == ["[0] 3 False", "['winnow_ops/_core']"]


def test_the_cpu_works_where_no_gpu_is_visible(run_python):
    code = 'import winnow_ops; print(winnow_ops.reduce([1, 2], "sum"), winnow_ops.build_info()["cuda"])'
    assert run_python("-c", code, CUDA_VISIBLE_DEVICES="").startswith("3 not in use: ")


def test_exit_reports_no_leak_though_another_library_keeps_the_caches_alive(cuda_torch, run_python):
    program = """if True:
        import ctypes, os, torch, winnow_ops
        os.dup2(1, 2)
        winnow_ops.reduce(torch.ones(9, device="cuda"), "sum")
        winnow_ops.detect_padded(torch.zeros(1, 6, 9, device="cuda"), "yolov8", max_output=3)
        caches = winnow_ops._reduce._plan, winnow_ops._options._cached_detect_options, winnow_ops._outputs.allocator
        for cache in caches:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(cache))
    """
    assert "leaked" not in run_python("-c", program)
