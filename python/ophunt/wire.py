"""Writes protobuf's wire format, since the user's Python need not have a library for it."""

from __future__ import annotations

from array import array
from typing import Iterable, Union

Value = Union[int, str, bytes, bytearray, "array[int]"]
_VARINT, _DELIMITED = 0, 2


def varint(number: int) -> bytes:
    number &= 2**64 - 1
    digits = bytearray()
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    digits.append(number)
    return bytes(digits)


def _field(number: int, value: Value) -> bytes:
    if isinstance(value, int):
        return varint(number << 3 | _VARINT) + varint(value)
    # An array is a packed column of fixed width: CUDA's hosts are all little-endian.
    content = value.encode(errors="replace") if isinstance(value, str) else bytes(value)
    return varint(number << 3 | _DELIMITED) + varint(len(content)) + content


def packed(numbers: Iterable[int]) -> bytes:
    return b"".join(map(varint, numbers))


def message(*fields: Value | list[int] | list[str] | list[bytes]) -> bytes:
    """A message whose fields are numbered from 1, in this order. A list is a repeated field."""
    parts: list[bytes] = []
    for number, value in enumerate(fields, 1):
        if isinstance(value, list):
            parts.extend(_field(number, item) for item in value)
        elif value:
            parts.append(_field(number, value))
    return b"".join(parts)
