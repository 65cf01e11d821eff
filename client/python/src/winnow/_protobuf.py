"""Enough of protobuf's encoding to move a tensor's bytes without the library, which would copy them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Union

from google.protobuf.message import DecodeError

Bytes = Union[bytes, memoryview]

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def header(number: int, length: int) -> bytes:
    """What comes before the `length` bytes of a field that holds a message or bytes."""
    encoded = bytearray()
    for value in number << 3 | _LENGTH_DELIMITED, length:
        while value > 127:
            encoded.append(value & 127 | 128)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def large_fields(message: Bytes, start: int, end: int, least: int) -> Iterator[tuple[int, int, int, int]]:
    """The fields of message[start:end] that hold at least `least` bytes.

    Each comes as its number, and the offsets of its header, its content and its end.
    """
    at = start
    while at < end:
        field_start = at
        tag, at = _varint(message, at)
        if tag & 7 == _VARINT:
            _, at = _varint(message, at)
        elif tag & 7 == _LENGTH_DELIMITED:
            length, content = _varint(message, at)
            at = content + length
            if length >= least and at <= end:
                yield tag >> 3, field_start, content, at
        else:
            at += _FIXED_SIZES.get(tag & 7, end)
    if at != end:
        raise DecodeError("a field runs past the end of its message")


def _varint(message: Bytes, at: int) -> tuple[int, int]:
    """The value, and the offset after it."""
    value = 0
    for index, byte in enumerate(message[at : at + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, at + index + 1
    raise DecodeError("a number has no end")
