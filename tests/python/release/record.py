"""Records, into recorded/, what only the binaries of a release can say."""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path

import surfaces

sys.path.insert(0, str(Path(__file__).resolve().parents[3]))  # The benchmark is not installed.

from bench.service.server import winnow_server


def save(name: str, surface: surfaces.Surface) -> None:
    """One line for each thing offered, so that a diff shows what a new release adds."""
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(traits)}" for key, traits in surface.items())
    (surfaces.RECORDED / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


def record_benchmark(program: Path) -> None:
    path = surfaces.RECORDED / "bench.json"
    surfaces.output_of(program, "nms", "--only", "detector-1000/cpu", "--seconds", "0", "--json", path)
    run = json.loads(path.read_text())
    run["context"].update(host_name="host", executable=program.name)
    path.write_text(json.dumps(run, indent=2) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a clean checkout of the release, after `make build`")
    checkout = parser.parse_args().checkout.resolve()
    programs = checkout / "build/bin"
    if surfaces.output_of("git", "-C", checkout, "status", "--porcelain", "--untracked-files=no"):
        parser.error(f"{checkout} has uncommitted changes")

    (surfaces.RECORDED / "commit").write_text(surfaces.output_of("git", "-C", checkout, "rev-parse", "HEAD"))
    save("flags", {flag: it for name in surfaces.PROGRAMS for flag, it in surfaces.flags(programs / name).items()})
    save("winnow_ops", surfaces.results(checkout / "build/python/winnow_ops"))
    os.environ["WINNOW_BIN_DIR"] = str(programs)
    with winnow_server("cpu") as server:
        save("winnow", surfaces.results(checkout / "client/python/src/winnow", server.target))
        save("metrics", surfaces.metrics(server.addresses["metrics"]))
    record_benchmark(programs / "winnow-bench")


if __name__ == "__main__":
    main()
