from __future__ import annotations

import contextlib
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest

from winnow import _arrays, _retries, _sift

sys.path.append(str(Path(__file__).parent))  # For random_calls.py.


@pytest.fixture
def short_backoff(monkeypatch):
    """For tests in which a call uses up all its attempts."""
    monkeypatch.setattr(_retries, "_FIRST_BACKOFF_SECONDS", 0.001)


@pytest.fixture
def fake_server():
    """`fake_server(answer)` gives the address of a server that meets every call with `answer(request, context)`.

    With `streaming`, `answer` takes an iterator of requests and yields the replies. For what a real one cannot be
    made to do on cue: stall, be busy or talk nonsense.
    """

    class Everything(grpc.GenericRpcHandler):
        def __init__(self, handler):
            self.handler = handler

        def service(self, details):
            return self.handler

    with contextlib.ExitStack() as cleanup:

        def start(answer, streaming=False):
            handler_of = grpc.stream_stream_rpc_method_handler if streaming else grpc.unary_unary_rpc_method_handler
            fake = grpc.server(
                cleanup.enter_context(ThreadPoolExecutor(16)),
                [Everything(handler_of(answer))],
                # Keeps the window small. Tuned by pings, it can grow to take in tens of MB that `answer` never reads.
                options=[("grpc.http2.bdp_probe", 0)],
            )
            port = fake.add_insecure_port("127.0.0.1:0")
            fake.start()
            cleanup.callback(lambda: fake.stop(None).wait())
            return f"127.0.0.1:{port}"

        yield start


class Stall:
    """Never answers. `began` and `ended` tell when a call arrives and when its client gives it up."""

    def __init__(self):
        self.began = threading.Event()
        self.ended = threading.Event()

    def __call__(self, request, context):
        over = threading.Event()
        if context.add_callback(over.set):
            self.began.set()
            if over.wait(120):
                self.ended.set()
        return b""


@pytest.fixture
def stall(fake_server):
    """A server that never answers, at `stall.target`."""
    answer = Stall()
    answer.target = fake_server(answer)
    return answer


@pytest.fixture
def needs_localhost():
    """For tests of a list of names, which the system must look up. A bare root has no /etc/hosts."""
    try:
        socket.getaddrinfo("localhost", None)
    except OSError:
        pytest.skip("localhost has no address here")


@pytest.fixture
def kept(monkeypatch):
    """How many anchors each call that tried to sift has sent, or None if it sent them all."""
    counts, sift = [], _sift.sift

    def counting(*arguments, **options):
        sifted = sift(*arguments, **options)
        counts.append(None if sifted is None else sifted.anchors.shape[1])
        return sifted

    monkeypatch.setattr(_sift, "sift", counting)
    return counts


@pytest.fixture(params=["numpy", "torch on the CPU", "cuda"])
def hold(request, monkeypatch):
    """Turns an array into what the caller holds. On the CPU, torch runs the code that is meant for a GPU."""
    if request.param == "numpy":
        return lambda array: array
    device = "cuda" if request.param == "cuda" else "cpu"
    torch = request.getfixturevalue("cuda_torch" if device == "cuda" else "torch")
    monkeypatch.setattr(_sift, "_is_on_gpu", lambda tensor: tensor.device.type == device)

    def to_tensor(array):
        if array.dtype == _arrays.BFLOAT16:
            return torch.from_numpy(array.view(np.int16)).to(device).view(torch.bfloat16)
        return torch.from_numpy(array).to(device).requires_grad_(array.dtype.kind == "f")

    return to_tensor
