"""The schema keeps all that it had, and today's clients can still talk to the release's server."""

import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import Message
from surfaces import PATIENCE_SECONDS, breaks, compile_proto, output_of, recorded, results, schema

import winnow

PROTO = "proto/winnow/v1/winnow.proto"


@pytest.fixture(scope="module")
def released_proto(release, tmp_path_factory):
    return compile_proto(release, tmp_path_factory.mktemp("proto"))


def test_the_schema(released_proto, repo_root, tmp_path):
    assert breaks(schema(released_proto), schema(compile_proto(repo_root, tmp_path))) == []


def test_the_guard_sees_a_renumbered_field_and_allows_a_new_one(released_proto, changed_release, tmp_path):
    changed_release(PROTO, "message Frame {", "message Frame { Tensor added = 98;")
    changed = changed_release(PROTO, "float sigma = 12;", "float sigma = 99;")
    found = breaks(schema(released_proto), schema(compile_proto(changed, tmp_path)))
    assert found == ["winnow.v1.NmsOptions.sigma has lost: number 12"]


def unknown_enum_values(message):
    for field, value in message.ListFields():
        for item in [value] if isinstance(value, (Message, bytes, str, int, float)) else value:
            if field.message_type:
                yield from unknown_enum_values(item)
            elif field.enum_type and item not in field.enum_type.values_by_number:
                yield f"{field.full_name} is {item}"


class ReleasedServer(grpc.GenericRpcHandler):
    """Stands in for the release's server: today's server answers, from behind the release's schema.

    Requests that the schema does not wholly describe are noted in `unknown`. Replies lose the fields that it lacks.
    """

    def __init__(self, files, channel):
        pool = descriptor_pool.DescriptorPool()
        for file in files.file:
            pool.Add(file)
        self._rpcs = {
            f"/winnow.v1.Winnow/{rpc.name}": rpc for rpc in pool.FindServiceByName("winnow.v1.Winnow").methods
        }
        self._channel = channel
        self.called = set()
        self.unknown = []

    def service(self, details):
        # On the wire a unary call is a stream of one message, so one kind of handler serves every RPC.
        self.called.add(details.method.rpartition("/")[2])
        if details.method in self._rpcs:
            rpc = self._rpcs[details.method]
            return grpc.stream_stream_rpc_method_handler(
                functools.partial(self._forward, details.method),
                request_deserializer=functools.partial(self._checked, rpc.input_type),
                response_serializer=lambda reply: self._known_part(rpc.output_type, reply).SerializeToString(),
            )
        if details.method.startswith("/grpc.health."):
            return grpc.stream_stream_rpc_method_handler(functools.partial(self._forward, details.method))
        self.unknown.append(f"{details.method} is no RPC of the release")
        return None

    def _forward(self, method, requests, context):
        call = self._channel.stream_stream(method)(requests, timeout=PATIENCE_SECONDS)
        context.add_callback(call.cancel)
        try:
            yield from call
        except grpc.RpcError as failure:
            context.abort(failure.code(), failure.details())

    def _checked(self, kind, request):
        known = self._known_part(kind, request)
        if known.ByteSize() != type(known).FromString(request).ByteSize():
            self.unknown.append(f"a {kind.name} has a field that the release lacks")
        self.unknown.extend(unknown_enum_values(known))
        return request

    @staticmethod
    def _known_part(kind, encoded):
        message = message_factory.GetMessageClass(kind).FromString(encoded)
        message.DiscardUnknownFields()
        return message


@pytest.fixture
def released_server(released_proto, server):
    with grpc.insecure_channel(server.target) as channel, ThreadPoolExecutor(16) as threads:
        stand_in = ReleasedServer(released_proto, channel)
        listener = grpc.server(threads, [stand_in])
        stand_in.target = f"127.0.0.1:{listener.add_insecure_port('127.0.0.1:0')}"
        listener.start()
        yield stand_in
        listener.stop(None).wait()


def test_todays_python_client_works_with_the_released_schema(released_server):
    found = results(Path(winnow.__file__).parent, released_server.target)
    assert released_server.unknown == []
    assert released_server.called >= {"Nms", "Detect", "Reduce", "Stream", "GetServerInfo"}
    assert breaks(recorded("winnow"), found) == []


NMS_FLAGS = """--iou 0.4 --score-threshold 0.1 --class-iou 1=0.6 --class-score-threshold 1=0.2 --metric ios
    --max-candidates 3 --max-per-class 2 --max-output 2 --invalid repair"""
COMMANDS = [
    "winnow nms boxes.npy",
    f"winnow nms boxes.npy --explain {NMS_FLAGS}",
    "winnow nms tiles.csv --method soft_gaussian --sigma 0.3",
    "winnow detect head.npy --layout yolov8",
    f"""winnow detect head.npy --layout yolov8 --channels-last --class-count 2 --multi-label --extras
        --network-size 64 --image-size 128x96 --resize stretch {NMS_FLAGS}""",
    """winnow detect corners.npy --layout boxes_scores --scores head.npy --activation softmax --background-class 0
        --box-format cxcywh --normalized --image-size 128x96 --class-agnostic --suppress""",
    "winnow reduce head.npy --op sum",
    "winnow reduce head.npy --op topk --k 2 --axis -1",
    "winnow info",
    "winnow health",
    "winnow-loadgen --stream --calls 2 --warmup 0 --workload detector-100",  # Only this uses the C++ Stream.
]


def test_todays_cpp_client_works_with_the_released_schema(released_server, programs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("boxes.npy", np.float32([[0, 0, 10, 10, 0.9, 1], [1, 0, 11, 10, 0.8, 1]]))
    np.save("head.npy", np.full((1, 7, 7), 0.5, np.float32))
    np.save("corners.npy", np.full((1, 7, 4), 0.5, np.float32))
    Path("tiles.csv").write_text("tile_x,tile_y,x1,y1,x2,y2,score\n0,0,0,0,9,9,0.9\n2,0,0,0,9,9,0.8\n")
    for command in COMMANDS:
        name, *arguments = command.split()
        output_of(programs / name, *arguments, "--server", released_server.target)
        assert released_server.unknown == [], command
    assert released_server.called >= {"Nms", "Detect", "Reduce", "Stream", "GetServerInfo"}


@pytest.mark.parametrize(
    ("options", "note"),
    [
        (b"\x98\x06\x01", "a NmsRequest has a field that the release lacks"),  # Field 99 is 1.
        (b"\x50\xe3\x07", "winnow.v1.NmsOptions.metric is 995"),
    ],
    ids=["field", "enum value"],
)
def test_the_guard_sees_a_request_that_the_release_would_refuse(released_server, options, note):
    with grpc.insecure_channel(released_server.target) as channel, pytest.raises(grpc.RpcError):
        channel.unary_unary("/winnow.v1.Winnow/Nms")(b"\x12\x03" + options, timeout=PATIENCE_SECONDS)
    assert released_server.unknown == [note]
