"""A caller that loops on frames of a million boxes, as the neighbour of other work."""

from collections.abc import Callable, Sequence

from .loadgen import Load
from .race import Figures
from .server import Server

LARGE = "aerial-1000000"
_START_SECONDS = 0.3  # What a load generator may take to make its frames and connect.
_SPARE_SECONDS = 0.5


def loop_beside(server: Server, loads: Sequence[Callable[[], None]], load_seconds: float, **flags: object) -> Figures:
    """Runs `loads` one after another beside the large frames, and returns the report of those, with `ended_early`."""
    before = server.scrape()
    duration = len(loads) * (load_seconds + _START_SECONDS) + _SPARE_SECONDS
    with Load(server.target, duration=duration, warmup=0, workload=LARGE, variants=1, **flags) as large:
        server.await_gain(before, "nms_frames_total", 1)
        for load in loads:
            load()
        ended_early = not large.is_running()
        return {**large.finish().checked(), "ended_early": int(ended_early)}
