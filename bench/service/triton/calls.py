"""Calls to the model of model.py with tritonclient. Each takes a task's inputs last, and runs in a caller's process."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import cache
from multiprocessing.shared_memory import SharedMemory
from typing import Any, NamedTuple

import numpy as np

from ...peers.libraries import require
from ...peers.workloads import Array, Frame
from ..python_caller import Call


class Route(NamedTuple):
    """How inputs get to Triton."""

    target: str
    model: str
    shared: bool  # They lie in its system shared memory.


@cache
def _client(target: str) -> Any:
    return require("tritonclient.grpc").InferenceServerClient(target)


def _register(client: Any, array: Array) -> str:
    """Copies an array into a new region, which lasts as long as the server, and gives that region's name."""
    with closing(SharedMemory(create=True, size=array.nbytes)) as memory:
        try:
            np.ndarray(array.shape, array.dtype, memory.buf)[...] = array
            client.register_system_shared_memory(memory.name, f"/{memory.name}", array.nbytes)
        finally:
            memory.unlink()
        return memory.name


def _infer(route: Route, arrays: Mapping[str, Array], output_names: Sequence[str]) -> Callable[[], list[Array]]:
    triton, client = require("tritonclient.grpc"), _client(route.target)
    inputs = [triton.InferInput(name, array.shape, "FP32") for name, array in arrays.items()]
    outputs = [triton.InferRequestedOutput(name) for name in output_names]
    pairs = list(zip(inputs, arrays.values(), strict=True))
    if route.shared:
        for tensor, array in pairs:
            tensor.set_shared_memory(_register(client, array), array.nbytes)

    def infer() -> list[Array]:
        if not route.shared:
            for tensor, array in pairs:
                tensor.set_data_from_numpy(array)
        reply = client.infer(route.model, inputs, outputs=outputs)
        return [reply.as_numpy(name)[0] for name in output_names]

    return infer


def nms(route: Route, boxes: Array, scores: Array) -> Call:
    return Call(_infer(route, {"boxes": boxes[None], "scores": scores[None]}, ["kept_indices"]), lambda kept: kept[0])


def detect(route: Route, head: Array) -> Call:
    return Call(_infer(route, {"head": head}, [f"kept_{name}" for name in Frame._fields]), Frame._make)
