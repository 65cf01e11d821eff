"""`winnow_ops.detect` as a model for Triton's Python backend. Triton puts this folder on `sys.path`."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import triton_python_backend_utils as triton  # type: ignore[import-not-found]
from winnow_inputs import Inputs
from winnow_outputs import Outputs
from winnow_parameters import keywords_of

import winnow_ops

_OPTIONS = frozenset(("layout", "image_wh", "transforms", *winnow_ops.DetectKeywords.__annotations__))


class TritonPythonModel:
    def initialize(self, arguments: Mapping[str, str]) -> None:
        config = json.loads(arguments["model_config"])
        self._name = arguments["model_name"]
        try:
            self._keywords = keywords_of(config["parameters"])
            self._inputs = Inputs(config)
            self._outputs = Outputs(config, self._keywords, self._inputs)
            self._try_blank_image()
        except (winnow_ops.Error, TypeError) as error:
            raise triton.TritonModelException(f"in the configuration of {self._name}: {error}") from None

    def execute(self, requests: Sequence[Any]) -> list[Any]:
        """Each request is a call of its own, so a bad one fails alone, and no head is copied to join a batch."""
        return [self._respond(request) for request in requests]

    def _try_blank_image(self) -> None:
        """Finds options, inputs and outputs that do not fit each other, where the inputs' shapes are known."""
        arrays = self._inputs.blank(self._keywords.get("network_wh") or (1, 1))
        if arrays is None:
            return
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", winnow_ops.InputWarning)
                self._detect(arrays)
        except winnow_ops.Error as error:
            if error.row is None:  # An error with a row is about the blank image's values.
                raise

    def _detect(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        return self._outputs.arrays(winnow_ops.detect(**{**self._keywords, **arrays}))

    def _respond(self, request: Any) -> Any:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", winnow_ops.InputWarning)
            try:
                _refuse_options(request)
                arrays = self._detect(self._inputs.read(request.inputs()))
                response = triton.InferenceResponse([triton.Tensor(name, array) for name, array in arrays.items()])
            except Exception as error:  # An exception out of `execute` would fail every request of the batch.
                response = triton.InferenceResponse([], error=_triton_error(error))
        for warning in caught:
            triton.Logger.log_warn(f"{self._name}, request {request.request_id() or 'without id'}: {warning.message}")
        return response


def _refuse_options(request: Any) -> None:
    """Other parameters are let through, since an ensemble hands those of a request to all of its models."""
    for name in sorted(_OPTIONS.intersection(json.loads(request.parameters()))):
        raise winnow_ops.Error(f"{name} cannot be a request's parameter; set it in the model's configuration")


def _triton_error(error: Exception) -> Any:
    if not isinstance(error, winnow_ops.Error):
        return triton.TritonError(f"{type(error).__name__}: {error}", triton.TritonError.INTERNAL)
    is_bad_input = error.code == "INVALID_ARGUMENT"
    return triton.TritonError(
        str(error), triton.TritonError.INVALID_ARG if is_bad_input else triton.TritonError.INTERNAL
    )
