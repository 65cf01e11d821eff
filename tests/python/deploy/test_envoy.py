"""The shipped Envoy configuration, with its addresses changed to loopback, in front of real servers."""

import contextlib
import copy
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import grpc
import numpy as np
import pytest
from bench.service.loadgen import run_load
from bench.service.programs import PATIENCE_SECONDS
from bench.service.server import Server, winnow_server

import winnow


def address_of(address):
    return "{address}:{port_value}".format(**address["socket_address"])


def size_limit_in(config):
    (listener,) = config["static_resources"]["listeners"]
    return listener["filter_chains"][0]["filters"][0]["typed_config"]["http_filters"][0]["typed_config"]


class Envoy:
    def __init__(self, admin):
        self._admin = admin

    def _get(self, page):
        with contextlib.closing(HTTPConnection(self._admin, timeout=PATIENCE_SECONDS)) as connection:
            connection.request("GET", f"/{page}?format=json")
            return json.load(connection.getresponse())

    def target(self):
        """None until it listens."""
        for listener in self._get("listeners").get("listener_statuses", []):
            return address_of(listener["local_address"])
        return None

    def _hosts(self):
        hosts = self._get("clusters")["cluster_statuses"][0].get("host_statuses", [])
        return {address_of(host["address"]): host for host in hosts}

    def healthy(self):
        return sum(not host["health_status"].get("failed_active_health_check") for host in self._hosts().values())

    def calls_at(self, target):
        return next(int(stat.get("value", 0)) for stat in self._hosts()[target]["stats"] if stat["name"] == "rq_active")


@pytest.fixture
def start_envoy(tool, read_yaml, cleanup, eventually, tmp_path):
    program = tool("envoy")

    def start(targets, max_request_bytes=None):
        config = read_yaml("deploy/envoy/envoy.yaml")
        if max_request_bytes:
            size_limit_in(config)["max_request_bytes"] = max_request_bytes
        (listener,) = config["static_resources"]["listeners"]
        for owner in [config["admin"], listener]:
            owner["address"]["socket_address"] = {"address": "127.0.0.1", "port_value": 0}
        (cluster,) = config["static_resources"]["clusters"]
        endpoints = cluster["load_assignment"]["endpoints"][0]["lb_endpoints"]
        endpoints[:] = [copy.deepcopy(endpoints[0]) for _ in targets]
        for endpoint, target in zip(endpoints, targets):
            host, port = target.split(":")
            endpoint["endpoint"]["address"]["socket_address"] = {"address": host, "port_value": int(port)}

        admin = tmp_path / "admin"
        flags = ["--admin-address-path", admin, "--disable-hot-restart", "--concurrency", 2]
        process = cleanup.enter_context(Server([program, "--config-yaml", json.dumps(config), *flags]))
        eventually(lambda: "starting workers" in process.log() or process.process.poll() is not None)
        assert process.process.poll() is None, process.log()
        assert "deprecated" not in process.log().lower()
        envoy = Envoy(admin.read_text())
        eventually(lambda: envoy.target() and envoy.healthy() == len(targets))
        return envoy

    return start


@pytest.fixture
def replica(cleanup):
    """Starts a server whose grace period lasts until a second signal."""
    return lambda listen="127.0.0.1:0": cleanup.enter_context(
        winnow_server("cpu", "--shutdown-grace-seconds", PATIENCE_SECONDS, listen=listen)
    )


def client_without_retries(target):
    return winnow.Client(target, timeout=PATIENCE_SECONDS, channel_options={"grpc.enable_retries": 0})


def frames(server):
    return server.scrape().total("nms_frames_total")


def test_envoy_accepts_the_file_as_it_is(tool, output_of):
    assert "OK" in output_of(tool("envoy"), "--mode", "validate", "--config-path", "deploy/envoy/envoy.yaml")


def test_envoys_limit_is_the_servers(read_yaml, client):
    limit = size_limit_in(read_yaml("deploy/envoy/envoy.yaml"))["max_request_bytes"]
    assert limit == client.info().limits.max_message_bytes + 5


def test_a_call_past_the_limit_is_refused_and_a_long_stream_is_not(start_envoy, replica):
    server = replica()
    envoy = start_envoy([server.target], max_request_bytes=1 << 20)
    with winnow.Client(envoy.target(), timeout=PATIENCE_SECONDS) as client, client.stream() as stream:
        with pytest.raises(winnow.Error, match="max_request_bytes") as raised:
            client.reduce(np.ones(1 << 24, np.uint8), "max")
        assert raised.value.code == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert server.scrape().total("routed_total") == 0
        within = np.ones(1_000_000, np.uint8)
        assert client.reduce(within, "max") == 1
        assert [stream.reduce(within, "max").result() for _ in range(4)] == [1] * 4


def test_one_connection_is_spread_over_three_replicas(start_envoy, replica):
    replicas = [replica() for _ in range(3)]
    envoy = start_envoy([each.target for each in replicas])
    flags = {"calls": 600, "concurrency": 4, "connections": 1, "warmup": 0}
    assert run_load(envoy.target(), duration=PATIENCE_SECONDS, **flags).checked()["ok"] == 600
    shares = [frames(each) for each in replicas]
    assert sum(shares) == 600
    assert min(shares) >= 60


@pytest.fixture
def calling(pair):
    """`with calling(target):` keeps calls going, and fails if one does. The client resends only the stream's."""

    @contextlib.contextmanager
    def keep_calling(target):
        done = threading.Event()

        def call(nms):
            while not done.wait(0.002):
                assert nms().indices.tolist() == [0, 2]

        with client_without_retries(target) as client, client.stream() as stream, ThreadPoolExecutor(4) as pool:
            ways = [lambda: client.nms(*pair)] * 3 + [lambda: stream.nms(*pair).result()]
            callers = [pool.submit(call, way) for way in ways]
            try:
                yield
            finally:
                done.set()
                for caller in callers:
                    caller.result()

    return keep_calling


def test_a_rolling_restart_loses_no_call(start_envoy, replica, calling, eventually):
    replicas = [replica() for _ in range(3)]
    envoy = start_envoy([each.target for each in replicas])
    with calling(envoy.target()):
        for old in replicas:
            old.process.terminate()
            eventually(lambda: envoy.healthy() == 2)
            assert old.process.poll() is None  # So Envoy learnt it from the health check.
            old.process.terminate()  # Ends the grace period.
            assert old.process.wait(PATIENCE_SECONDS) == 0
            new = replica(old.target)
            eventually(lambda new=new: frames(new) >= 10 and envoy.healthy() == 3)


def test_the_crash_of_a_replica_loses_no_call(start_envoy, replica, calling, eventually):
    replicas = [replica() for _ in range(3)]
    envoy = start_envoy([each.target for each in replicas])
    with calling(envoy.target()):
        (doomed,) = eventually(lambda: [each for each in replicas if each.scrape().total("open_streams")])
        eventually(lambda: frames(doomed) >= 50)
        doomed.process.send_signal(signal.SIGSTOP)  # So that it holds calls when it dies.
        eventually(lambda: envoy.calls_at(doomed.target) >= 2)
        doomed.process.kill()
        eventually(lambda: envoy.healthy() == 2)


def test_a_new_stream_avoids_a_replica_that_has_just_died(start_envoy, replica):
    dead, alive = replica(), replica()
    envoy = start_envoy([dead.target, alive.target])
    dead.process.kill()
    dead.process.wait()
    with grpc.insecure_channel(envoy.target()) as channel:
        for _ in range(20):
            stream = channel.stream_stream("/winnow.v1.Winnow/Stream")(iter([b""]), timeout=PATIENCE_SECONDS)
            assert len(list(stream)) == 1  # An error about the empty message, from the live server.


def test_a_large_call_that_one_replica_sheds_goes_to_another(start_envoy, replica, cleanup):
    shed = []

    def refuse(request, context):
        shed.append(len(request))
        context.abort(grpc.StatusCode.UNAVAILABLE, "the queue is full")

    serving = b"\x08\x01"
    full = grpc.server(cleanup.enter_context(ThreadPoolExecutor(2)))
    for service, method, answer in [
        ("grpc.health.v1.Health", "Check", lambda request, context: serving),
        ("winnow.v1.Winnow", "Reduce", refuse),
    ]:
        handlers = {method: grpc.unary_unary_rpc_method_handler(answer)}
        full.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])
    port = full.add_insecure_port("127.0.0.1:0")
    full.start()
    cleanup.callback(full.stop, None)

    envoy = start_envoy([f"127.0.0.1:{port}", replica().target])
    head = np.ones((84, 8400), np.float32)
    with client_without_retries(envoy.target()) as client:
        for _ in range(40):
            assert client.reduce(head, "sum") == head.size
            if shed:
                break
    assert shed[0] > head.nbytes
