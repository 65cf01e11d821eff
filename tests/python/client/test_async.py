"""What is particular to AsyncClient. Encoding and decoding are Client's."""

import asyncio
import inspect
import pickle

import pytest
from grpc import StatusCode

import winnow


def test_has_the_calls_of_client():
    def calls(kind):
        names = [name for name in dir(kind) if not name.startswith("_") and name not in ("stream", "shared_array")]
        return {name: inspect.signature(getattr(kind(), name)) for name in names}

    assert calls(winnow.AsyncClient) == calls(winnow.Client)
    assert all(inspect.iscoroutinefunction(getattr(winnow.AsyncClient, name)) for name in calls(winnow.Client))
    assert list(calls(winnow.Client)["reduce"].parameters) == ["x", "op", "axis", "k", "timeout"]


def test_each_call(server, pair):
    async def main():
        async with winnow.AsyncClient(server.target) as client:
            assert (await client.nms(*pair)).indices.tolist() == [0, 2]
            assert len(await client.nms_frames([[], []], [[], []])) == 2
            assert await client.reduce([1, 5, 2], "argmax") == 1
            assert (await client.info()).limits.max_rank == 8
            assert await client.health()

    asyncio.run(main())


def test_concurrent_calls_get_their_own_answers(server, client, scene):
    frames = [scene(seed, 50 + 20 * seed)[:2] for seed in range(40)]

    async def main():
        async with winnow.AsyncClient(server.target) as concurrent:
            return await asyncio.gather(*(concurrent.nms(*frame) for frame in frames))

    expected = [client.nms(*frame).indices.tolist() for frame in frames]
    assert [result.indices.tolist() for result in asyncio.run(main())] == expected


def test_errors(server, dead_target, stall):
    async def failure(target, op, timeout=None):
        async with winnow.AsyncClient(target, timeout=timeout) as client:
            with pytest.raises(winnow.Error) as raised:
                await client.reduce([], op)
        return raised.value

    async def main():
        assert "empty axis" in str(await failure(server.target, "max"))
        assert "unknown op" in str(await failure(server.target, "median"))
        assert "winnow-server" in str(await failure(dead_target, "sum"))
        assert (await failure(stall.target, "sum", timeout=0.05)).code == StatusCode.DEADLINE_EXCEEDED

    asyncio.run(main())


def test_cancelling_a_task_cancels_its_call(stall):
    async def main():
        async with winnow.AsyncClient(stall.target) as client:
            task = asyncio.create_task(client.info())
            assert await asyncio.to_thread(stall.began.wait, 120)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()
            assert await asyncio.to_thread(stall.ended.wait, 120)

    asyncio.run(main())


def test_closing_fails_calls_without_cancelling_their_tasks(stall):
    async def main():
        async with winnow.AsyncClient(stall.target) as client:
            task = asyncio.create_task(client.info())
            assert await asyncio.to_thread(stall.began.wait, 120)
        await asyncio.wait([task])
        assert task.exception().code == StatusCode.CANCELLED
        with pytest.raises(winnow.Error, match="closed"):
            await client.info()

    asyncio.run(main())


def test_serves_one_loop_after_another(server):
    client = winnow.AsyncClient(server.target)
    assert asyncio.run(client.health())
    assert asyncio.run(client.health())
    assert asyncio.run(pickle.loads(pickle.dumps(client)).health())
    asyncio.run(client.close())


def test_refuses_a_second_live_loop(server):
    async def main():
        async with winnow.AsyncClient(server.target) as client:
            assert await client.health()
            with pytest.raises(winnow.Error, match="another event loop"):
                await asyncio.to_thread(asyncio.run, client.health())

    asyncio.run(main())
