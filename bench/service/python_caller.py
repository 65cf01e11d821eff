"""Times calls in Python processes of their own, so that each can import a different client."""

import multiprocessing
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..peers.libraries import UnavailableError
from ..peers.workloads import Array
from .programs import PATIENCE_SECONDS, PYTHON_CLIENT
from .race import Figures
from .tasks import Task

_WARMUP_SECONDS = 0.05


class Call(NamedTuple):
    run: Callable[[], Any]  # Only this is timed.
    answer: Callable[[Any], Any] = lambda result: result  # Turns what `run` gave into a task's answer.


Prepare = Callable[..., Call]  # Takes a task's inputs. It is pickled, and runs in the caller's process.


class _Timing(NamedTuple):
    latencies_seconds: list[float]
    calls_per_second: float
    first_and_last_answers: list[Any]


class _Timer:
    """The part that runs in the caller's process."""

    def prepare(self, prepare: Prepare, inputs: Callable[[int], tuple[Array, ...]], seed: int) -> None:
        self._call = prepare(*inputs(seed))
        self._call.run()  # Connecting and loading kernels would use up the warm-up.
        self.time(_WARMUP_SECONDS, 0)

    def time(self, seconds: float, pause_seconds: float) -> _Timing:
        """Calls at least once, however long that takes."""
        run, clock = self._call.run, time.perf_counter
        latencies: list[float] = []
        began = end = clock()
        while not latencies or end < began + seconds:
            if pause_seconds:
                time.sleep(pause_seconds)
            start = clock()
            last = run()
            end = clock()
            if not latencies:
                first = last
            latencies.append(end - start)
        return _Timing(latencies, len(latencies) / (end - began), [self._call.answer(each) for each in (first, last)])


def _serve(pipe: Any, folders: Sequence[Path]) -> None:
    sys.path[:0] = map(str, folders)
    timer = _Timer()
    while True:
        method, arguments = pipe.recv()
        try:
            pipe.send(method(timer, *arguments))
        except UnavailableError as error:
            pipe.send(error)
        except Exception as error:  # The other process may lack the module that defines this error's type.
            traceback.print_exc()
            pipe.send(RuntimeError(f"{type(error).__name__}: {error}"))


class PythonCaller:
    """A process that imports from `folders` first. Leaving a `with` block kills it."""

    def __init__(self, folders: Sequence[Path] = (PYTHON_CLIENT,)) -> None:
        context = multiprocessing.get_context("spawn")  # Neither gRPC nor CUDA survives a fork.
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, folders))
        self._process.start()
        far_end.close()

    def __enter__(self) -> "PythonCaller":
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def send(self, method: Callable[..., object], *arguments: object) -> None:
        self._pipe.send((method, arguments))

    def receive(self) -> Any:
        if not self._pipe.poll(PATIENCE_SECONDS):
            self._process.kill()  # Its late reply would be taken for the next one.
            raise TimeoutError("a Python caller gave no reply")
        return self._pipe.recv()


def _on_each(callers: Sequence[PythonCaller], method: Callable[..., object], *arguments: object) -> list[Any]:
    for caller in callers:
        caller.send(method, *arguments)
    replies = [caller.receive() for caller in callers]
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies


class Trial:
    """One call on one seed's inputs, warmed up in every caller. It lasts until a caller gets another trial."""

    def __init__(self, callers: Sequence[PythonCaller], prepare: Prepare, task: Task, seed: int) -> None:
        self._callers, self._task, self._seed = callers, task, seed
        _on_each(callers, _Timer.prepare, prepare, task.inputs, seed)

    def time(self, seconds: float, *, pause_seconds: float = 0, callers: int | None = None) -> Figures:
        """Runs that many callers at once, or all. Raises unless the first and last answers of each are right."""
        timings: list[_Timing] = _on_each(self._callers[:callers], _Timer.time, seconds, pause_seconds)
        for answer in (answer for timing in timings for answer in timing.first_and_last_answers):
            if difference := self._task.difference(self._seed, answer):
                raise RuntimeError(f"a wrong answer on seed {self._seed}: {difference}")
        latencies = [latency for timing in timings for latency in timing.latencies_seconds]
        return {
            "calls": len(latencies),
            "calls_per_second": sum(timing.calls_per_second for timing in timings),
            "latency_seconds": {"p50": statistics.median(latencies)},
        }
