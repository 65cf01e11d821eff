"""Traffic that moves every metric on the dashboard. Run as a program, it records the scrapes of a server under it.

The GPU's panels can then be checked on a machine that has Prometheus but no GPU:

    python tests/python/deploy/scenario.py FOLDER                     # where the GPU is; needs PyYAML and torchvision
    WINNOW_GPU_SCRAPES=FOLDER pytest tests/python/deploy -k gpu
"""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3]))  # The benchmark is not installed.

from bench.service.loadgen import Load
from bench.service.programs import PATIENCE_SECONDS, ROOT, environment, program
from bench.service.server import Server, SharingServer

BOXES = "x1,y1,x2,y2,score\n0,0,10,10,0.9\n50,50,60,60,0.7\n"
SWAPPED_CORNERS = "9,9,0,0,0.5\n"


def nms(target, csv, *flags):
    command = [program("winnow"), "nms", "-", "--server", target, *flags]
    options = {"capture_output": True, "text": True, "timeout": PATIENCE_SECONDS}
    return subprocess.run(command, input=csv, env=environment(), check=False, **options)


def load_profile(server):
    """The flags of each service in compose.yaml's load profile, but with this server's socket."""
    import yaml  # Without it the tests that import this module must still be collected, to be skipped.

    for service in yaml.safe_load((ROOT / "compose.yaml").read_text())["services"].values():
        if "load" in service.get("profiles", []):
            flags = dict(word.removeprefix("--").split("=") for word in service["command"])
            yield flags | ({"shared-memory": server.socket} if "shared-memory" in flags else {})


@contextlib.contextmanager
def traffic(server):
    nms(server.target, BOXES, "--max-output", "1").check_returncode()
    nms(server.target, BOXES + SWAPPED_CORNERS, "--invalid", "drop").check_returncode()
    assert nms(server.target, BOXES + SWAPPED_CORNERS).returncode == 1
    nms(
        server.target, "cx,cy,w,h,angle,score\n9,9,4,2,30,0.9\n", "--angle-unit", "radians"
    ).check_returncode()  # A warning.
    Load(server.target, workload="segment-2", duration=0.1, warmup=0, variants=1).finish().checked()
    # Two callers share the one lane for large frames, so something is always queued.
    queueing = {"workload": "aerial-100000", "concurrency": 2, "stream": True}
    brief = {"duration": PATIENCE_SECONDS, "warmup": 0, "variants": 2}
    with contextlib.ExitStack() as cleanup:
        loads = [
            cleanup.enter_context(Load(server.target, **flags | brief)) for flags in [*load_profile(server), queueing]
        ]
        yield
        for load in loads:
            if not load.is_running():
                load.finish().checked()


def record(folder):
    """A scrape a second, first with the GPU to itself and then beside a busy process."""
    folder.mkdir(parents=True, exist_ok=True)

    def scrape(numbers):
        for number in numbers:
            time.sleep(1)
            (folder / f"{number:02}.txt").write_text(server.scrape().text)

    with SharingServer("auto") as server:
        print(server.addresses, server.log(), sep="\n")
        scrape([0])
        device = "cuda" if server.scrape().total("gpu_up") else "cpu"
        with traffic(server):
            scrape(range(1, 9))
            with Server([sys.executable, "-m", "bench.service.resnet", device, PATIENCE_SECONDS]) as resnet:
                resnet.await_log("running\n")
                scrape(range(9, 13))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    record(Path(sys.argv[1]))
