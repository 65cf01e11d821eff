import json
import os
import socket

import grpc
import pytest
from bench.service.programs import program
from bench.service.server import Server

import winnow

LOOPBACK = "127.0.0.1:0"
# A DetectRequest with the byte 0xFF as text in options.explicit_defaults. Protobuf itself logs that.
NOT_UTF_8 = winnow._wire.DetectRequest(options={"explicit_defaults": ["?"]}).SerializeToString().replace(b"?", b"\xff")
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_without_a_gpu_it_says_so_and_serves(run, pair_csv):
    with Server([program("winnow-server"), "--listen", LOOPBACK, "--metrics-listen", "off"], NO_GPU) as server:
        reply = json.loads(run("winnow", "nms", pair_csv, "--json", "--server", server.target).stdout)
        assert server.log().count("no GPU is in use") == 1
    assert (reply["indices"], reply["execution"]["backend"]) == ([0, 2], "cpu")


def test_backend_cuda_needs_a_gpu(refusal):
    assert "--backend cuda needs a GPU" in refusal("--backend", "cuda", **NO_GPU)


def test_a_missing_gpu_can_be_an_error_without_forcing_the_backend(refusal):
    assert "--missing-gpu fail needs a GPU" in refusal("--backend", "auto", WINNOW_MISSING_GPU="fail", **NO_GPU)


@pytest.mark.parametrize("flag", ["--listen", "--health-listen", "--metrics-listen"])
def test_a_port_in_use_is_an_error(refusal, server, flag):
    taken = server.metrics_target if flag == "--metrics-listen" else server.target
    message = refusal(flag, taken)
    assert taken in message
    assert "in use" in message


def test_one_port_in_use_among_several_is_an_error(refusal, server):
    assert "in use" in refusal("--listen", f"{LOOPBACK},{server.target}")


@pytest.mark.parametrize("address", ["127.0.0.1:0", "0.0.0.0:0", "dns:///127.0.0.1:0", "unix-abstract:winnow-{pid}"])
def test_each_kind_of_address_is_served(serve, run, address):
    server = serve(listen=address.format(pid=os.getpid()), backend="cpu", metrics="off")
    assert run("winnow", "health", "--server", server.target.replace("0.0.0.0", "127.0.0.1")).returncode == 0


def test_a_unix_socket_is_not_taken_over_until_its_owner_dies(refusal, serve, run, tmp_path_factory):
    address = f"unix:{tmp_path_factory.mktemp('unix') / 's'}"  # A socket's path must be short.
    first = serve(listen=address, backend="cpu")
    assert "in use" in refusal("--listen", address)
    assert run("winnow", "health", "--server", address).returncode == 0

    first.process.kill()
    first.process.wait()
    serve(listen=address, backend="cpu")
    assert run("winnow", "health", "--server", address).returncode == 0


def test_flags_come_from_the_environment_unless_given(run):
    variables = {
        "LISTEN": LOOPBACK,
        "METRICS_LISTEN": "off",
        "BACKEND": "cpu",
        "MAX_RANK": "3",
        "MAX_WORK_SECONDS": "9",
    }
    command = [program("winnow-server"), "--max-work-seconds", "7"]
    with Server(command, {f"WINNOW_{name}": value for name, value in variables.items()}) as server:
        limits = json.loads(run("winnow", "info", "--json", WINNOW_SERVER=server.target).stdout)["limits"]
        assert server.addresses["metrics"] == "off"
    assert (limits["max_rank"], limits["max_work_seconds"]) == (3, 7)


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--backend", "tpu"),
        ("--streams", "0"),
        ("--streams", "two"),
        ("--max-work-seconds", "nan"),
        ("--max-queued-bytes", "-1"),
        ("--log-format", "xml"),
    ],
)
def test_a_bad_value_is_a_usage_error_that_names_its_flag(refusal, flag, value):
    assert flag in refusal(f"{flag}={value}", status=2)
    assert flag in refusal(status=2, **{"WINNOW" + flag[1:].upper().replace("-", "_"): value})


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.1:65536", "127.0.0.1:http"])
def test_an_address_needs_a_port(refusal, address):
    assert "HOST:PORT" in refusal("--listen", address)


def test_missing_secrets_are_errors(refusal, tmp_path):
    absent = tmp_path / "absent"
    assert str(absent) in refusal("--token-file", absent)
    assert str(absent) in refusal("--tls-cert", absent, "--tls-key", absent)
    assert "--tls-key" in refusal("--tls-cert", absent)


def test_every_line_of_a_json_log_parses(serve, run):
    server = serve("--log-format", "json", "--log-level", "debug", backend="cpu", metrics="off")
    assert run("winnow", "nms", "-", "--server", server.target, stdin="0,0,1,1,nan\n").returncode == 1
    with grpc.insecure_channel(server.target) as channel, pytest.raises(grpc.RpcError):
        channel.unary_unary("/winnow.v1.Winnow/Detect")(NOT_UTF_8, timeout=60)
    server.process.terminate()
    assert server.process.wait(60) == 0
    records = [json.loads(line) for line in server.log().splitlines()]
    assert all(record.keys() == {"time", "level", "message"} for record in records)
    assert any("INVALID_ARGUMENT" in record["message"] for record in records)
    assert any("UTF-8" in record["message"] for record in records)
    assert records[-1]["message"] == "stopped"


def test_a_failed_start_is_logged_as_json_too(refusal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        log = refusal("--log-format", "json", "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    records = [json.loads(line) for line in log.splitlines()]
    assert records[-1]["level"] == "error"
