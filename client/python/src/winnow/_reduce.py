"""The Reduce call."""

from __future__ import annotations

from typing import Any

from ._arrays import to_array
from ._call import Call
from ._reply import Reply
from ._rpc import rpc_named


class ReduceCall(Call[Any]):
    rpc = rpc_named("Reduce")

    def __init__(self, arguments: dict[str, Any]) -> None:
        x = arguments.pop("x")
        super().__init__(arguments)
        array = to_array(x, "x")
        self.tensors = {"input": array}
        self._shape = array.shape

    def _result_sizes(self, tensors: Any) -> tuple[int, ...]:
        array, op, axis = tensors["input"], self._keywords["op"], self._keywords["axis"]
        if op == "softmax":
            return (array.size * (8 if array.dtype.kind in "iu" else max(array.itemsize, 4)),)
        if array.size == 0 or (axis is not None and not -array.ndim <= axis < array.ndim):
            return ()
        length = array.size if axis is None else array.shape[axis]
        rows = array.size // length
        if op != "topk":
            return (8 * rows,)
        kept = rows * min(int(self._keywords["k"] or 0), length)
        return kept * array.itemsize, 8 * kept

    def _decode(self, reply: Reply) -> Any:
        response, op = reply.message, self._keywords["op"]
        if op == "topk":
            return reply.array(response.values), reply.array(response.indices)
        result = reply.array(response.indices if op in ("argmin", "argmax") else response.values)
        if op == "softmax":
            result = result.reshape(self._shape)  # The wire takes a scalar for a list of one.
        return result[()] if result.ndim == 0 else result
