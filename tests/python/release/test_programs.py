"""The programs keep their flags, exit codes and metrics, and winnow-bench reads the release's files."""

import json
import shlex
import signal
import subprocess

import pytest
from surfaces import PATIENCE_SECONDS, PROGRAMS, RECORDED, breaks, environment, flags, metrics, output_of, recorded


def broken_flags(program):
    released = {name: traits for name, traits in recorded("flags").items() if name.split()[0] == program.name}
    assert released
    return breaks(released, flags(program))


@pytest.mark.parametrize("name", PROGRAMS)
def test_flags(programs, name):
    assert broken_flags(programs / name) == []


def test_the_guard_sees_a_renamed_flag(programs, tmp_path):
    wrapper = tmp_path / "winnow-server"
    wrapper.write_text(f'#!/bin/sh\n{shlex.quote(str(programs / wrapper.name))} "$@" | sed s/--max-rank/--max-axes/\n')
    wrapper.chmod(0o755)
    assert broken_flags(wrapper) == ["winnow-server --max-rank is gone"]


def test_metrics(server):
    assert breaks(recorded("metrics"), metrics(server.metrics_target)) == []


LOAD = "winnow-loadgen --calls 2 --warmup 0 --workload detector-100"
SERVE = "winnow-server --listen 127.0.0.1:0"
NO_TOKEN = SERVE + " --metrics-listen off --token-file missing"


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("winnow-server --version", 0),
        (SERVE + " --backend cpu --metrics-listen {live}", 1),
        # --help does not list the server's choices. One that it no longer knew would make these 2.
        (NO_TOKEN + " --backend cpu --log-format text --log-level debug", 1),
        (NO_TOKEN + " --backend cpu --log-format json --log-level info", 1),
        (NO_TOKEN + " --backend auto --log-level warning", 1),
        (NO_TOKEN + " --backend cuda --log-level error", 1),
        (SERVE + " --metrics-listen off --max-rank 0", 2),
        (SERVE + " --metrics-listen off --no-such-flag", 2),
        ("winnow health --server {live}", 0),
        ("winnow health --server unix:absent --timeout 0.2", 1),
        ("winnow nms missing --server {live}", 1),
        ("winnow nms --server {live}", 2),
        ("winnow info --server {live} --no-such-flag", 2),
        (LOAD + " --server {live}", 0),
        (LOAD + " --server {live} --p99-budget-ms 1e-9", 1),
        (LOAD + " --server unix:absent --max-attempts 1", 1),
        (LOAD + " --server {live} --no-such-flag", 2),
        ("winnow-bench --version", 0),
        ("winnow-bench compare empty empty", 1),
        ("winnow-bench compare empty", 2),
    ],
)
def test_exit_codes(programs, server, tmp_path, command, code):
    (tmp_path / "empty").touch()
    name, *arguments = command.format(live=server.target).split()
    options = {"cwd": tmp_path, "env": environment(), "capture_output": True, "timeout": PATIENCE_SECONDS}
    done = subprocess.run([programs / name, *arguments], **options)
    assert done.returncode == code, done.stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=lambda stop: stop.name)
def test_a_signal_stops_the_server_with_exit_code_0(start_server, stop):
    process = start_server().process
    process.send_signal(stop)
    assert process.wait(PATIENCE_SECONDS) == 0


def test_compare_reads_the_released_benchmark(programs, tmp_path):
    released, today = RECORDED / "bench.json", tmp_path / "today.json"
    (row,) = json.loads(released.read_text())["benchmarks"]
    name = row["name"].partition("/iterations:")[0]
    output_of(programs / "winnow-bench", "nms", "--only", f"^{name}(/|$)", "--seconds", "0", "--json", today)
    report = output_of(programs / "winnow-bench", "compare", released, today)
    (line,) = [line for line in report.splitlines() if line.startswith(f"{name} ")]
    assert f" {row['median']:.1f} -> " in line
