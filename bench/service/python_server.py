"""The server that one would write in an afternoon: grpcio around torchvision. It serves only Nms, of one class.

python -m bench.service.python_server cpu|cuda
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import numpy as np
import torch
import torchvision

from .contract import SERVICE, NmsRequest, NmsResponse


def serve(device: str) -> None:
    def floats(tensor: Any) -> Any:
        return torch.frombuffer(bytearray(tensor.data), dtype=torch.float32).to(device)

    def nms(request: Any, context: grpc.ServicerContext) -> Any:
        threshold = request.options.iou_threshold if request.options.HasField("iou_threshold") else 0.5
        response = NmsResponse(execution={"backend": f"BACKEND_{device.upper()}", "batch_size": 1})
        for frame in request.frames:
            kept = torchvision.ops.nms(floats(frame.boxes).view(-1, 4), floats(frame.scores), threshold)
            data = kept.cpu().numpy().astype(np.int32).tobytes()
            response.results.add(indices={"dtype": "DTYPE_INT32", "shape": [len(kept)], "data": data})
        return response

    torch.set_num_threads(1)
    torchvision.ops.nms(torch.rand(1000, 4, device=device), torch.rand(1000, device=device), 0.5)  # Warms up.
    method = grpc.unary_unary_rpc_method_handler(nms, NmsRequest.FromString, NmsResponse.SerializeToString)
    service = grpc.method_handlers_generic_handler(SERVICE, {"Nms": method})
    server = grpc.server(ThreadPoolExecutor(4), [service], options=[("grpc.so_reuseport", 0)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"ready: gRPC on 127.0.0.1:{port}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    serve(sys.argv[1])
