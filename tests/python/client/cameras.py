"""One process per camera, sharing a client. Prints each camera's answer, or its error, as JSON.

A program of its own, because what a fork may do depends on all that its parent has done.
"""

import argparse
import asyncio
import json
import multiprocessing

import winnow
from winnow import _fork


def count(client, n):
    """How many of n separate boxes are kept."""
    result = client.nms([[i, 0, i + 1, 1] for i in range(n)], [1] * n)
    return len((asyncio.run(result) if asyncio.iscoroutine(result) else result).indices)


def camera(client, n, answers):
    try:
        answers.put(count(client, n))
    except winnow.Error as error:
        answers.put(error)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("target")
    parser.add_argument("start_method")
    parser.add_argument("kind", choices=["Client", "AsyncClient"])
    parser.add_argument("parent", choices=["idle", "connected", "disconnected", "calling"])
    arguments = parser.parse_args()

    client = getattr(winnow, arguments.kind)(arguments.target, timeout=60)
    if arguments.parent == "connected":
        assert count(client, 5) == 5
    elif arguments.parent == "disconnected":
        with winnow.Client(arguments.target) as brief:
            assert brief.health()

    context = multiprocessing.get_context(arguments.start_method)
    queues = [context.Queue() for _ in range(3)]
    cameras = [context.Process(target=camera, args=(client, n, queue), daemon=True) for n, queue in enumerate(queues)]
    # Only marks a call as in flight. Under a real one, gRPC may crash the child before any Python runs there.
    if arguments.parent == "calling":
        _fork.begin_call(arguments.target)
    for process in cameras:
        process.start()
    answers = [queue.get(timeout=90) for queue in queues]
    for process in cameras:
        process.join()
        assert process.exitcode == 0
    assert count(client, 5) == 5, "the children broke the parent's connection"
    print(json.dumps(answers, default=lambda error: f"{error.code.name}: {error}"))


if __name__ == "__main__":
    main()
