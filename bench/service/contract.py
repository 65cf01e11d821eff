"""The Nms messages, for the peers that speak Winnow's protocol without its client."""

from typing import Any

from google.protobuf import descriptor_pb2, message_factory

from .programs import PYTHON_CLIENT

SERVICE = "winnow.v1.Winnow"

# The compiled contract that the Python client ships, so that protoc is not needed.
_CONTRACT = descriptor_pb2.FileDescriptorSet.FromString((PYTHON_CLIENT / "winnow/winnow.binpb").read_bytes())
_MESSAGES: dict[str, Any] = message_factory.GetMessages(_CONTRACT.file)
NmsRequest, NmsResponse = _MESSAGES["winnow.v1.NmsRequest"], _MESSAGES["winnow.v1.NmsResponse"]
