"""The health protocol as a probe sees it, and calls that are not well formed."""

import grpc
import pytest
from bench.service.programs import PATIENCE_SECONDS
from probes import HEALTH, NOT_SERVING, SERVICE_UNKNOWN, SERVING, check, watch


@pytest.fixture
def server(serve):
    return serve("--health-listen", "127.0.0.1:0", "--shutdown-grace-seconds", 3600, backend="cpu")


@pytest.fixture(params=["gRPC", "health"])
def channel(request, server):
    with grpc.insecure_channel(server.addresses[request.param]) as opened:
        yield opened


def code_of(call):
    with pytest.raises(grpc.RpcError) as failure:
        call()
    return failure.value.code()


def test_each_name_has_its_status(channel):
    assert [check(channel, name) for name in ("", "winnow.v1.Winnow", "liveness")] == [SERVING] * 3
    assert code_of(lambda: check(channel, "other")) == grpc.StatusCode.NOT_FOUND
    assert next(watch(channel, "other")).value == SERVICE_UNKNOWN


def test_many_watchers_hear_of_a_change_once_and_do_not_hold_up_the_exit(server, channel):
    watches, liveness = [watch(channel, "") for _ in range(100)], watch(channel, "liveness")
    assert {next(each).value for each in [*watches, liveness]} == {SERVING}
    for each in watches[::2]:
        each.cancel()
    server.process.terminate()
    assert {next(each).value for each in watches[1::2]} == {NOT_SERVING}
    server.process.terminate()
    assert server.process.wait(PATIENCE_SECONDS) == 0
    for each in [*watches[1::2], liveness]:
        assert code_of(each.__next__) == grpc.StatusCode.UNAVAILABLE


@pytest.mark.parametrize("request_bytes", [b"\xff", bytes(2**20)], ids=["broken", "long"])
def test_a_garbled_request_is_refused(channel, request_bytes):
    for call in (
        lambda: channel.unary_unary(HEALTH + "Check")(request_bytes, timeout=PATIENCE_SECONDS),
        lambda: next(channel.unary_stream(HEALTH + "Watch")(request_bytes, timeout=PATIENCE_SECONDS)),
    ):
        assert code_of(call) == grpc.StatusCode.INVALID_ARGUMENT


def test_an_unknown_method_is_unimplemented(channel):
    call = channel.unary_unary("/winnow.v1.Winnow/Other")
    assert code_of(lambda: call(b"", timeout=PATIENCE_SECONDS)) == grpc.StatusCode.UNIMPLEMENTED


@pytest.mark.parametrize("method", [HEALTH + "Check", "/winnow.v1.Winnow/Nms"])
def test_calls_without_a_message_fail_and_leave_the_server_sound(server, method):
    with grpc.insecure_channel(server.target) as channel:
        call = channel.stream_unary(method)
        codes = {code_of(lambda: call(iter([]), timeout=PATIENCE_SECONDS)) for _ in range(100)}
        assert codes == {grpc.StatusCode.INTERNAL}  # gRPC refuses these itself.
        assert check(channel, "") == SERVING
