"""The health protocol's calls. Each of its messages is one field numbered 1, as these wrappers are."""

from bench.service.programs import PATIENCE_SECONDS
from google.protobuf.wrappers_pb2 import Int32Value, StringValue

HEALTH = "/grpc.health.v1.Health/"
SERVING, NOT_SERVING, SERVICE_UNKNOWN = 1, 2, 3


def check(channel, name):
    call = channel.unary_unary(HEALTH + "Check", StringValue.SerializeToString, Int32Value.FromString)
    return call(StringValue(value=name), timeout=PATIENCE_SECONDS).value


def watch(channel, name):
    call = channel.unary_stream(HEALTH + "Watch", StringValue.SerializeToString, Int32Value.FromString)
    return call(StringValue(value=name), timeout=PATIENCE_SECONDS)
