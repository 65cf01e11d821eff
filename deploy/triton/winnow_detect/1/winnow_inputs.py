"""From a request's tensors to the arrays that `winnow_ops.detect` takes."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import winnow_ops

_ON_HOST = ("image_wh", "transforms")
_BESIDE_HEAD = ("scores", "priors", "prototypes")


class Inputs:
    """The inputs that a model's configuration declares."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._declared = {each["name"]: each for each in config["input"]}
        self._batch = [1] if config["max_batch_size"] else []
        self._maps = sum(name.startswith("head_") for name in self._declared)
        needed = [f"{kind}_{level}" for level in range(self._maps) for kind in ("head", "scores")] or ["head"]
        known = dict.fromkeys([*needed, *(_BESIDE_HEAD[1:] if self._maps else _BESIDE_HEAD), *_ON_HOST])
        for name in self._declared.keys() - known.keys():
            raise winnow_ops.Error(f"unknown input {name!r}; choose from {', '.join(known)}")
        for name in needed:
            if name not in self._declared or self._declared[name].get("optional"):
                raise winnow_ops.Error(f"the input {name} must be declared, and not as optional")
        if self._maps and config["parameters"]["layout"]["string_value"] != "yolov8_strides":
            raise winnow_ops.Error("the inputs head_0, scores_0 and so on are for the layout yolov8_strides")
        self._bfloat16 = {name for name, each in self._declared.items() if each["data_type"] == "TYPE_BF16"}
        stay_on_gpu = config["parameters"].get("FORCE_CPU_ONLY_INPUT_TENSORS", {}).get("string_value") == "no"
        self._torch: Any = _import_torch() if stay_on_gpu or self._bfloat16 else None

    def __contains__(self, name: object) -> bool:
        return name in self._declared

    def read(self, tensors: Iterable[Any]) -> dict[str, Any]:
        """Gives keywords of `detect`. A head on a GPU stays there."""
        arrays = {tensor.name(): self._array(tensor) for tensor in tensors}
        head = arrays["head_0" if self._maps else "head"]
        if not all(isinstance(array, np.ndarray) for array in arrays.values()):
            # Triton places each tensor by itself, and `detect` needs them on one device.
            device = "cpu" if isinstance(head, np.ndarray) else head.device
            for name in arrays.keys() - _ON_HOST:
                arrays[name] = self._torch.as_tensor(arrays[name], device=device)
        return self._gather_maps(arrays)

    def blank(self, image_wh: Any) -> dict[str, Any] | None:
        """Keywords of `detect` for one empty image, or None if the configuration leaves a shape open."""
        arrays: dict[str, Any] = {}
        for name, each in self._declared.items():
            shape = [*self._batch, *map(int, each.get("reshape", {}).get("shape", each["dims"]))]
            if name in _ON_HOST:
                arrays[name] = image_wh if name == "image_wh" else (1, 1, 0, 0)
            elif -1 in shape:
                return None
            else:
                arrays[name] = np.zeros(shape, _numpy_type(name, each["data_type"]))
        return self._gather_maps(arrays)

    def _array(self, tensor: Any) -> Any:
        if tensor.is_cpu() and tensor.name() not in self._bfloat16:
            return tensor.as_numpy()
        return self._torch.from_dlpack(tensor.to_dlpack())

    def _gather_maps(self, arrays: dict[str, Any]) -> dict[str, Any]:
        if self._maps:
            for kind in "head", "scores":
                arrays[kind] = [arrays.pop(f"{kind}_{level}") for level in range(self._maps)]
        return arrays


def _import_torch() -> Any:
    try:
        return importlib.import_module("torch")
    except ImportError as error:
        why = 'inputs of TYPE_BF16, and FORCE_CPU_ONLY_INPUT_TENSORS set to "no", need torch'
        raise winnow_ops.Error(f"{why}: {error}") from error


def _numpy_type(name: str, data_type: str) -> str:
    """NumPy has no bfloat16, for which float32 stands in."""
    if data_type == "TYPE_STRING":
        raise winnow_ops.Error(f"the input {name} is TYPE_STRING, but must hold numbers")
    return data_type.removeprefix("TYPE_").replace("BF16", "FP32").replace("FP", "float").lower()
