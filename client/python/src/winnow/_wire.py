"""The messages of winnow.proto, built at import from its compiled descriptor.

Generated `_pb2` modules work with a narrow range of protobuf versions, and claim their names in a pool that the whole
process shares. A private pool has neither problem.
"""

from __future__ import annotations

import re
from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from ._error import invalid_argument

SERVICE = "winnow.v1.Winnow"


def _make_envelopes_opaque(file: descriptor_pb2.FileDescriptorProto) -> None:
    """Declares the calls inside stream messages as bytes. The wire is the same, and they are coded only once."""
    for message in file.message_type:
        if message.name in ("StreamRequest", "StreamResponse"):
            for field in message.field:
                if field.type_name.endswith(("Request", "Response")):
                    field.type = field.TYPE_BYTES
                    field.ClearField("type_name")


_pool: Any = descriptor_pool.DescriptorPool()
_descriptors = descriptor_pb2.FileDescriptorSet.FromString((resources.files(__package__) / "winnow.binpb").read_bytes())
for _file in _descriptors.file:
    _make_envelopes_opaque(_file)
    _pool.AddSerializedFile(_file.SerializeToString())


service = _pool.FindServiceByName(SERVICE)


# Before protobuf 4.22 only a factory makes classes.
_factories: Any = message_factory
message_class: Any = getattr(_factories, "GetMessageClass", None) or _factories.MessageFactory(_pool).GetPrototype


def __getattr__(name: str) -> Any:
    """Makes each message's class an attribute of this module."""
    if name not in service.file.message_types_by_name:
        raise AttributeError(f"winnow.proto has no message {name}")
    return globals().setdefault(name, message_class(service.file.message_types_by_name[name]))


class Enum:
    """An enum of the contract, by lower-case name: BOX_FORMAT_XYXY is "xyxy"."""

    def __init__(self, name: str) -> None:
        values = service.file.enum_types_by_name[name].values
        prefix = re.compile("_?".join(name.upper()) + "_")
        self._names: dict[int, str] = {value.number: prefix.sub("", value.name, 1).lower() for value in values}
        self.numbers = {name: number for number, name in self._names.items() if name != "unspecified"}

    def number(self, name: object, what: str) -> int:
        if not isinstance(name, str) or name not in self.numbers:
            raise invalid_argument(f"unknown {what} {name!r}; choose from {', '.join(self.numbers)}")
        return self.numbers[name]

    def name(self, number: int) -> str:
        return self._names.get(number, "unknown")  # A newer server may know more.
