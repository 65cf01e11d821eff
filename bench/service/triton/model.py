"""The model that Triton loads: from a head to its detections, or from boxes and scores to the kept indices."""

from typing import Any

from ...peers.libraries import require, torch_on_one_thread
from ...peers.workloads import IOU_THRESHOLD
from ..python_calls import torch_postprocessor


class TritonPythonModel:
    def initialize(self, arguments: object) -> None:
        self._backend = require("triton_python_backend_utils")
        self._from_numpy = torch_on_one_thread().from_numpy
        self._nms = require("torchvision.ops").nms
        self._detect = torch_postprocessor()

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._answer(request) for request in requests]

    def _answer(self, request: Any) -> Any:
        """Every tensor has a first axis of one, Triton's batch."""
        inputs = {tensor.name(): self._from_numpy(tensor.as_numpy()[0]) for tensor in request.inputs()}
        if "head" in inputs:
            outputs = {f"kept_{name}": column for name, column in self._detect(inputs["head"])._asdict().items()}
        else:
            outputs = {"kept_indices": self._nms(inputs["boxes"], inputs["scores"], IOU_THRESHOLD)}
        tensors = [self._backend.Tensor(name, output.numpy()[None]) for name, output in outputs.items()]
        return self._backend.InferenceResponse(tensors)
