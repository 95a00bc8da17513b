"""JSON at msgspec's speed, with the standard library for what only it accepts.

Model output and foreign files hold NaN and lone surrogates, which msgspec refuses.
"""

from __future__ import annotations

import json
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


def loads(data: bytes | str) -> Any:
    try:
        return _decode(data)
    except (msgspec.DecodeError, UnicodeError):
        return json.loads(data)


def loads_as(data: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, UnicodeError):
        record: T = msgspec.convert(json.loads(data), decoder.type)
        return record


def dumps(value: object) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def dumps_indented(value: object) -> bytes:
    try:
        return msgspec.json.format(_encode(value), indent=2) + b"\n"
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value), indent=2).encode() + b"\n"


def clone(value: T) -> T:
    """Return a deep copy of JSON data, many times faster than `copy.deepcopy`."""
    copy: T = loads(dumps(value))
    return copy
