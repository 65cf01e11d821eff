"""Makes calls while another thread overwrites their input. Any answer or error will do.

A program of its own, so that a crash fails one test.
"""

import contextlib
import sys
import threading

import numpy as np

import winnow_ops

ROWS = 20_000
CALLS = {
    "in_place": lambda x: winnow_ops.nms(x[:4].reshape(-1, 4), x[5]),
    "keepers": lambda x: winnow_ops.nms_details(x[:4].reshape(-1, 4), x[5], classes=classes_for(x), return_keeper=True),
    "greedy": lambda x: winnow_ops.nms_details(x[:4].reshape(-1, 4), x[5], return_keeper=True, return_overlap=True),
    "rotated": lambda x: winnow_ops.nms_details(x[:5].reshape(-1, 5)[:500], x[5, :500], box_format="cxcywha"),
    "merge_weighted": lambda x: winnow_ops.nms_details(x[:4].reshape(-1, 4), x[5], method="merge_weighted"),
    "soft_linear": lambda x: winnow_ops.nms_details(x[:4].reshape(-1, 4), x[5], method="soft_linear", max_output=99),
    "detect": lambda x: winnow_ops.detect(x[None], "yolov8", class_count=1, return_extras=True, invalid="drop"),
    "argmax": lambda x: [winnow_ops.reduce(x, "argmax", 1) for _ in range(100)],
    "topk": lambda x: winnow_ops.reduce(x, "topk", 1, k=300),
}


def classes_for(x):
    classes = np.arange(ROWS) % 3
    return classes if isinstance(x, np.ndarray) else x.new_tensor(classes).long()


def main(call, where):
    random = np.random.default_rng(0)
    corners = random.uniform(0, 5000, (ROWS, 2))
    boxes = np.hstack([corners, corners + 30]).reshape(4, ROWS)
    good = np.float32(np.vstack([boxes, random.uniform(0.1, 1, (2, ROWS))]))
    versions = [good, np.full_like(good, np.inf), good, np.full_like(good, -np.inf), good, np.full_like(good, np.nan)]
    shared = good.copy()
    own_stream = contextlib.nullcontext
    if where == "torch_cuda":
        import torch

        shared, *versions = (torch.from_numpy(each).cuda() for each in (shared, *versions))
        own_stream = lambda: torch.cuda.stream(torch.cuda.Stream())  # noqa: E731
    done = threading.Event()

    def overwrite():
        with own_stream():
            while not done.is_set():
                for version in versions:
                    shared[:] = version

    sys.setswitchinterval(1e-4)
    writer = threading.Thread(target=overwrite)
    writer.start()
    try:
        for _ in range(150):
            with contextlib.suppress(winnow_ops.Error):
                CALLS[call](shared)
    finally:
        done.set()
        writer.join()
    print("survived")


if __name__ == "__main__":
    main(*sys.argv[1:])
