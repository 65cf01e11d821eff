"""Starts an NMS that would take very long, presses Ctrl-C from another thread, and then makes a small call.

A program of its own, so that a test can end it if the signal does not.
"""

import os
import signal
import sys
import threading

import numpy as np

import winnow_ops


def slivers(n):
    """Half as wide as the scene and half as high: all are kept, and each must be compared with all the others."""
    top = np.arange(n, dtype=np.float32)
    boxes = np.column_stack([np.zeros_like(top), top, np.full_like(top, n), top + 1])
    boxes[: n // 2] = boxes[: n // 2, [1, 0, 3, 2]]
    return boxes, np.ones_like(top)


def main(place):
    boxes, scores = slivers(4_000_000)
    if place == "torch_cuda":
        import torch

        boxes, scores = torch.from_numpy(boxes).cuda(), torch.from_numpy(scores).cuda()
    device = "cuda" if place == "numpy_via_cuda" else None
    winnow_ops.nms(boxes[:3], scores[:3], device=device)  # Starts CUDA, so that the signal does not land in that.

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIGINT as ignored.
    try:
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        winnow_ops.nms(boxes, scores, device=device)
    except KeyboardInterrupt:
        print("interrupted", winnow_ops.nms(boxes[:3], scores[:3], device=device).tolist())


if __name__ == "__main__":
    main(sys.argv[1])
