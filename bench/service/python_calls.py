"""The ways to compute a task from Python. Each takes the task's inputs last, and runs in a caller's process."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import grpc
import numpy as np

from ..peers.compare import on_host
from ..peers.libraries import require, torch_on_one_thread, torch_with_gpu
from ..peers.workloads import IOU_THRESHOLD, SCORE_THRESHOLD, Array, Frame
from . import contract
from .python_caller import Call


class Route(NamedTuple):
    """How inputs get to Winnow."""

    target: str
    socket: str | None = None  # The client's `shared_memory`.
    memory: str = "host"  # Where the inputs lie: host, shared or cuda.


@cache
def _client(target: str, socket: str | None) -> Any:
    sharing = {"shared_memory": socket} if socket else {}  # The released client has no such argument.
    return require("winnow").Client(target, **sharing)


def _client_and_inputs(route: Route, *arrays: Array) -> tuple[Any, list[Any]]:
    client = _client(route.target, route.socket)

    def placed(array: Array) -> Any:
        if route.memory == "cuda":
            return torch_with_gpu().from_numpy(array).cuda()
        if route.memory == "shared":
            shared = client.shared_array(array.shape, array.dtype.name)
            shared[...] = array
            return shared
        return array

    return client, [placed(array) for array in arrays]


def winnow_nms(route: Route, boxes: Array, scores: Array) -> Call:
    client, inputs = _client_and_inputs(route, boxes, scores)
    return Call(partial(client.nms, *inputs, IOU_THRESHOLD), lambda result: np.array(result.indices))


def winnow_detect(route: Route, head: Array, **options: object) -> Call:
    client, inputs = _client_and_inputs(route, head)
    options |= {"score_threshold": SCORE_THRESHOLD, "iou_threshold": IOU_THRESHOLD}
    return Call(
        partial(client.detect, *inputs, "yolov8", **options),
        lambda images: Frame(*(np.array(getattr(images[0], name)) for name in Frame._fields)),
    )


def winnow_sum(route: Route, values: Array) -> Call:
    client, inputs = _client_and_inputs(route, values)
    return Call(partial(client.reduce, *inputs, "sum"), float)


def numpy_sum(values: Array) -> Call:
    return Call(values.sum, float)


def torch_postprocessor() -> Callable[[Any], Frame]:
    """Gives a function from one image's [84, anchors] tensor to its detections. It decodes only the candidates."""
    cat, batched_nms = torch_on_one_thread().cat, require("torchvision.ops").batched_nms

    def detect(image: Any) -> Frame:
        rows = image[:, image[4:].amax(0) > SCORE_THRESHOLD].T
        centres, halves = rows[:, :2], rows[:, 2:4] / 2
        candidates = cat([centres - halves, centres + halves], 1), *rows[:, 4:].max(1)
        kept = batched_nms(*candidates, IOU_THRESHOLD)
        return Frame(*(column[kept] for column in candidates))

    return detect


def torch_detect(device: str, head: Array) -> Call:
    """The head lies on `device` already, and the detections stay there."""
    torch = torch_with_gpu() if device == "cuda" else torch_on_one_thread()
    detect, image = torch_postprocessor(), torch.from_numpy(head[0]).to(device)

    def run() -> Frame:
        found = detect(image)
        if device == "cuda":
            torch.cuda.synchronize()
        return found

    return Call(run, lambda found: Frame(*map(on_host, found)))


def _request_of_the_client(boxes: Array, scores: Array) -> bytes:
    """The very bytes that Winnow's client sends, caught by a server that answers nothing."""
    requests: list[bytes] = []

    def record(request: bytes, context: grpc.ServicerContext) -> None:
        requests.append(request)
        context.abort(grpc.StatusCode.ABORTED, "recorded")

    winnow = require("winnow")
    with ThreadPoolExecutor(1) as threads:
        methods: dict[str, Any] = {"Nms": grpc.unary_unary_rpc_method_handler(record)}
        recorder = grpc.server(threads, [grpc.method_handlers_generic_handler(contract.SERVICE, methods)])
        port = recorder.add_insecure_port("127.0.0.1:0")
        recorder.start()
        with winnow.Client(f"127.0.0.1:{port}") as client, suppress(winnow.Error):
            client.nms(boxes, scores, IOU_THRESHOLD)
        recorder.stop(None).wait()
    return requests[0]


@cache
def _bare_nms(target: str) -> Any:
    return grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)]).unary_unary(f"/{contract.SERVICE}/Nms")


def bare_grpcio_nms(target: str, boxes: Array, scores: Array) -> Call:
    """Sends ready bytes, and leaves the reply as bytes."""
    return Call(
        partial(_bare_nms(target), _request_of_the_client(boxes, scores)),
        lambda reply: np.frombuffer(contract.NmsResponse.FromString(reply).results[0].indices.data, np.int32),
    )
