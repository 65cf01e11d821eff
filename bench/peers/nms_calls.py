"""Each library's NMS of one class, from host memory to host memory.

A function here puts the frame in the library's native form, and returns the call to time, which yields kept indices.
"""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .libraries import opencv_on_one_thread, require, torch_on_one_thread, torch_with_gpu, winnow_on
from .workloads import IOU_THRESHOLD, Frame

Call = Callable[[], Any]
Library = Callable[[Frame], Call]

_NO_SCORE_THRESHOLD = 0.0  # Every workload's scores are positive.


def winnow_cpu(frame: Frame) -> Call:
    nms, (boxes, scores, _) = require("winnow_ops").nms, frame
    return lambda: nms(boxes, scores, IOU_THRESHOLD)


def winnow_cuda(frame: Frame) -> Call:
    nms, (boxes, scores, _) = winnow_on("cuda").nms, frame
    return lambda: nms(boxes, scores, IOU_THRESHOLD, device="cuda")


def torchvision_cpu(frame: Frame) -> Call:
    from_numpy, nms = torch_on_one_thread().from_numpy, require("torchvision").ops.nms
    boxes, scores = from_numpy(frame.boxes), from_numpy(frame.scores)
    return lambda: nms(boxes, scores, IOU_THRESHOLD)


def torchvision_cuda(frame: Frame) -> Call:
    """Not for over 370,000 boxes: its mask's indices overflow, which can ruin the process's CUDA context."""
    from_numpy, nms, (boxes, scores, _) = torch_with_gpu().from_numpy, require("torchvision").ops.nms, frame
    return lambda: nms(from_numpy(boxes).cuda(), from_numpy(scores).cuda(), IOU_THRESHOLD).cpu().numpy()


@cache
def _onnx_session() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnx, runtime = require("onnx"), require("onnxruntime")
    helper, real, integer = onnx.helper, onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
    graph = helper.make_graph(
        [helper.make_node("NonMaxSuppression", ["boxes", "scores", "limit", "threshold"], ["kept"])],
        "nms",
        [
            helper.make_tensor_value_info("boxes", real, [1, "n", 4]),
            helper.make_tensor_value_info("scores", real, [1, 1, "n"]),
        ],
        [helper.make_tensor_value_info("kept", integer, ["k", 3])],
        [
            helper.make_tensor("limit", integer, [1], [2**31 - 1]),
            helper.make_tensor("threshold", real, [1], [IOU_THRESHOLD]),
        ],
    )
    # By default onnx writes its own IR version, which the runtime may not know yet.
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=8)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return runtime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def onnx_runtime(frame: Frame) -> Call:
    # ONNX names the columns yxyx, but overlap is the same with the axes exchanged.
    run, inputs = _onnx_session().run, {"boxes": frame.boxes[None], "scores": frame.scores[None, None]}
    return lambda: run(["kept"], inputs)[0][:, 2]


def opencv(frame: Frame) -> Call:
    xywh = frame.boxes.astype(np.float64)
    xywh[:, 2:] -= xywh[:, :2]
    # OpenCV's binding reads rectangles from a list several times faster than from an array.
    nms, rectangles, scores = opencv_on_one_thread().dnn.NMSBoxes, xywh.tolist(), frame.scores
    return lambda: nms(rectangles, scores, _NO_SCORE_THRESHOLD, IOU_THRESHOLD)


def lsnms(frame: Frame) -> Call:
    """The Rust core of `lsnms.nms`, without the input checks that Python wraps it in."""
    nms, (boxes, scores, _) = require("lsnms.lsnms_rs").rtree_nms_rs, frame
    return lambda: nms(boxes, scores, IOU_THRESHOLD, _NO_SCORE_THRESHOLD, rtree_leaf_size=32)


def powerboxes(frame: Frame) -> Call:
    nms, boxes, scores = require("powerboxes").rtree_nms, frame.boxes, frame.scores.astype(np.float64)
    return lambda: nms(boxes, scores, IOU_THRESHOLD, _NO_SCORE_THRESHOLD)
