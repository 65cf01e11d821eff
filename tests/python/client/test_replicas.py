"""Several servers behind one client, and servers that stop or die."""

import asyncio
import itertools
import socket

import numpy as np
import pytest

import winnow


@pytest.fixture
def replicas(start_server):
    """Two servers that `rank` tells apart."""
    return {rank: start_server(f"--max-rank={rank}") for rank in (3, 4)}


def rank(client):
    return client.info().limits.max_rank


def reaches_both(client):
    seen = set()
    return any(seen.add(rank(client)) or len(seen) == 2 for _ in range(20_000))


@pytest.mark.parametrize("form", ["list", "commas", "names", "with_a_dead_one"])
def test_calls_take_turns(replicas, dead_target, form, request):
    if form == "names":
        request.getfixturevalue("needs_localhost")
    first, second = (replica.target for replica in replicas.values())
    target = {
        "list": [first, second],
        "commas": f"{first}, {second}",
        "names": [first.replace("127.0.0.1", "localhost"), second],
        "with_a_dead_one": (dead_target, first, second),
    }[form]
    with winnow.Client(target, timeout=120) as client:
        assert reaches_both(client)
        assert {rank(client) for _ in range(10)} == {3, 4}


def test_a_name_that_has_no_address_leaves_the_others(server, monkeypatch):
    def look_up(host, port, **options):
        if host == "gone":
            raise socket.gaierror
        return [(socket.AF_INET, 0, 0, "", ("127.0.0.1", port)), (socket.AF_INET6, 0, 0, "", ("::1", port, 0, 0))]

    # The names stay inside this test: only the addresses reach gRPC.
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    with winnow.Client(["gone:1", server.target.replace("127.0.0.1", "both")]) as client:
        assert client.health()
    with winnow.Client(["gone:1", "gone:2"]) as client, pytest.raises(winnow.Error, match="has an address"):
        client.health()


@pytest.mark.parametrize("prefix", ["", "dns:///"])
def test_a_dns_name(server, prefix):
    with winnow.Client(prefix + server.target.replace("127.0.0.1", "localhost"), timeout=120) as client:
        assert client.reduce([1, 2], "sum") == 3


def test_no_call_is_lost_with_a_replica(replicas):
    """Half of the calls, large ones among them, are inside the replica when it dies."""

    async def main():
        async with winnow.AsyncClient([replica.target for replica in replicas.values()], timeout=120) as client:
            seen = set()
            while len(seen) < 2:
                seen.add((await client.info()).limits.max_rank)
            with replicas[3].frozen():
                calls = [asyncio.create_task(client.reduce(np.ones(n), "sum")) for n in sizes]
                for answered in itertools.islice(asyncio.as_completed(calls), len(calls) // 2 - 2):
                    await answered
                assert not all(call.done() for call in calls)
                replicas[3].kill()
            return await asyncio.gather(*calls)

    sizes = [*range(100), *range(2**17, 2**17 + 4)]
    assert asyncio.run(main()) == sizes


def replica_of(stream, replicas):
    """The replica that a stream is on. Only the one with --max-rank=3 refuses four axes."""
    return replicas[3 if stream.reduce(np.ones((1, 1, 1, 1)), "sum").exception() else 4]


def test_no_message_is_lost_with_a_replica(replicas):
    with winnow.Client([replica.target for replica in replicas.values()], timeout=120) as client:
        with client.stream(max_in_flight=32) as stream:
            doomed = replica_of(stream, replicas)
            with doomed.frozen():
                futures = [stream.reduce(np.ones(n * 4096), "sum") for n in range(32)]
                doomed.kill()
            futures += [stream.reduce([n * 4096], "sum") for n in range(32, 100)]
        assert [future.result() for future in futures] == [n * 4096 for n in range(100)]


def test_a_stream_leaves_a_replica_that_gets_sigterm(replicas):
    with winnow.Client([replica.target for replica in replicas.values()], timeout=120) as client:
        with client.stream() as stream:
            leaving = replica_of(stream, replicas)
            futures = []
            while leaving.process.poll() is None:
                futures.append(stream.reduce([len(futures)], "sum"))
                if len(futures) == 100:
                    leaving.process.terminate()
            futures.append(stream.reduce([len(futures)], "sum"))
        assert [future.result() for future in futures] == list(range(len(futures)))
    assert leaving.process.returncode == 0


def test_an_idle_stream_lets_its_server_stop_and_goes_on_with_the_next(start_server):
    first = start_server()
    with winnow.Client(first.target, timeout=120) as client, client.stream() as stream:
        assert stream.reduce([1], "sum").result() == 1
        first.stop()
        start_server(listen=first.target)
        assert stream.reduce([2], "sum").result() == 2


def test_keepalive_finds_a_replica_that_fell_silent(replicas):
    sooner = {"grpc.keepalive_time_ms": 300, "grpc.keepalive_timeout_ms": 300, "grpc.http2.ping_timeout_ms": 300}
    targets = [replica.target for replica in replicas.values()]
    with winnow.Client(targets, timeout=120, channel_options=sooner) as client:
        assert reaches_both(client)
        with replicas[3].frozen():
            assert [rank(client) for _ in range(4)] == [4] * 4
