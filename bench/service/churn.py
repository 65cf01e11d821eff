"""Clients that come and go with shared memory, half of them killed in mid-call, and what the server keeps of them."""

import mmap
import random
import re
import time
from collections.abc import Mapping
from pathlib import Path

from .loadgen import Load
from .race import Runs
from .report import Report, mebibytes, number
from .server import SharingServer
from .settings import Settings
from .soak import memory_in_use, memory_row

# The softmax has a large result, which the server writes to the client's region.
_MIX = "detector-1000:4,detector-8400:2,yolov8-8400:2,sum-1000000:1,softmax-256x1000:1"
_VISIT_SECONDS = 0.3
_MOST_SECONDS = 30  # Of a client that is to be killed.
_SETTLING_SECONDS = 10  # For the server to see that connections have closed, and finish their calls.
_WARMUP_PAIRS = 4
_CALLERS = 4


def _pair(server: SharingServer, callers: int, seed: int) -> int:
    """One client is killed while another calls. Gives how many calls that other one got right, which must be all."""
    flags = {"workload": _MIX, "variants": 1, "concurrency": callers, "connections": 2, "max_attempts": 1, "warmup": 0}

    def client(seconds: float, stream: bool) -> Load:
        return Load(server.target, duration=seconds, stream=stream, shared_memory=server.socket, seed=seed, **flags)

    before = server.scrape()
    with client(_MOST_SECONDS, stream=seed % 2 == 0) as victim:
        # More calls than the previous victim can have left behind show that this one is under way.
        server.await_gain(before, "routed_total", 4 * callers)
        with client(_VISIT_SECONDS, stream=seed % 4 < 2) as survivor:
            time.sleep(random.Random(seed).uniform(0, _VISIT_SECONDS))
            if not victim.is_running():
                raise RuntimeError(f"a client ended before it was killed: {victim.finish().complaint}")
            victim.kill()
            return int(survivor.finish().checked()["ok"])


def _held(server: SharingServer) -> dict[str, float]:
    """What clients make the server hold, and it must give back in full."""
    process = Path(f"/proc/{server.process.pid}")
    descriptors = len(list((process / "fd").iterdir()))  # First, since a scrape takes one.
    scrape = server.scrape()
    return {
        "Descriptors": descriptors,
        "Mappings of memfds": (process / "maps").read_text().count("/memfd:"),
        "`winnow_shared_memory_regions`": scrape.total("shared_memory_regions"),
        "`winnow_shared_memory_bytes`": scrape.total("shared_memory_bytes"),
    }


def _held_once_settled(server: SharingServer, most: Mapping[str, float]) -> dict[str, float]:
    deadline = time.monotonic() + _SETTLING_SECONDS
    while True:
        time.sleep(0.1)
        held = _held(server)
        if all(held[kind] <= most[kind] for kind in held) or time.monotonic() > deadline:
            return held


def _pinned_memory() -> dict[str, float]:
    """Bytes on the whole machine, or nothing if its kernel keeps no count.

    A region that stays registered with CUDA shows here even after it is unmapped.
    """
    statistics = Path("/proc/vmstat")
    pages = dict(re.findall(r"nr_foll_pin_(\w+) (\d+)", statistics.read_text() if statistics.exists() else ""))
    if not pages:
        return {}
    return {"Host, pinned by all processes": (int(pages["acquired"]) - int(pages["released"])) * mmap.PAGESIZE}


def run(settings: Settings, report: Report) -> None:
    backend, half = settings.gpu_backend(), (settings.soak_clients + 3) // 4
    legend = f"With `--backend {backend}`, in pairs, of which one is killed and one has its answers checked: `{_MIX}`."
    report.table("Clients that come and go", legend, "Phase", "Clients", "Calls checked", "MiB by reference")
    with SharingServer(backend) as server:
        _ = server.target
        most = _held(server)

        def phase(name: str, seeds: range, callers: int) -> Runs:
            runs = Runs(name)
            with runs.recording_errors():
                before = server.scrape()
                checked = sum(_pair(server, callers, seed) for seed in seeds)
                held = _held_once_settled(server, most)
                shared = server.scrape().gain(before, "input_bytes_total", via="reference")
                memory = memory_in_use(server) | _pinned_memory()
                runs.figures.append({"ok": checked, "shared": shared, "held": held, "memory": memory})
            cells = number(2 * len(seeds)), number(runs.median("ok")), mebibytes(runs.median("shared"))
            report.row(name, *cells, runs=[runs], met=runs.median("shared") > 0)
            return runs

        warm = phase("warm-up", range(_WARMUP_PAIRS), 4 * _CALLERS)  # Buffers grow to the largest batch so far.
        # The CUDA driver may open files of its own on first use.
        most["Descriptors"] = max(most["Descriptors"], warm.median("held", "Descriptors"))
        phases = [
            warm,
            phase("first half", range(half), _CALLERS),
            phase("second half", range(half, 2 * half), _CALLERS),
        ]

    columns = "What", "After the warm-up", "Halfway", "At the end", "Target"
    report.table("What the server holds after them", "Memory is in MiB.", *columns)
    for kind, limit in most.items():
        counts = [runs.median("held", kind) for runs in phases]
        report.row(kind, *map(number, counts), f"at most {number(limit)}", runs=phases, met=counts[-1] <= limit)
    for kind in warm.figures[0]["memory"] if warm.figures else []:
        memory_row(report, kind, phases)
