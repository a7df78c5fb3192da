"""Protocol 1: a 4-byte big-endian length, then one MessagePack array."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgpack  # type: ignore[import-untyped]

from ._errors import Invalid, TooLarge
from ._values import path_to_wire

PROTOCOL = 1
OPEN_CALLS = 1024
STREAM_WINDOW = 16
# For a call whose items are small.
WIDE_WINDOW = 256
ITEM_BYTES = 256 << 10
READ_BYTES = 256 << 10

_OUTGOING_BYTES = 16 << 20
_INCOMING_BYTES = 17 << 20
_DEPTH = 64
_VALUES = 1_000_000
_PLAIN = frozenset({str, bytes, int, float, bool, type(None), memoryview, bytearray})


class Malformed(Exception):
    """What has come is no frame, so nothing after it can be trusted."""


def encode(*elements: object) -> bytes:
    body: bytes = msgpack.packb(elements, default=_plain)
    if len(body) > _OUTGOING_BYTES:
        raise TooLarge(f"a frame of {len(body)} bytes is past the limit of {_OUTGOING_BYTES}")
    return len(body).to_bytes(4, "big") + body


def check(value: Any) -> None:
    """Refuses a value for which the daemon would close the connection, and so end other calls."""
    is_small = type(value) is dict and len(value) < _VALUES // 4
    if is_small and _PLAIN.issuperset(map(type, value.values())):
        return
    # With room for the frame around it.
    level, count = [value], 16
    for _ in range(_DEPTH):
        nests = [parts for part in level if (parts := _parts(part)) is not None]
        if not nests:
            return
        if (count := count + sum(map(len, nests))) > _VALUES:
            raise TooLarge(f"a frame holds more than the limit of {_VALUES} values")
        level = [part for parts in nests for part in parts]
    raise TooLarge(f"a frame nests deeper than the limit of {_DEPTH} levels")


def _parts(value: object) -> Sequence[object] | None:
    if type(value) in _PLAIN or isinstance(value, str | bytes | msgpack.ExtType):
        return None
    if isinstance(value, Mapping):
        return [part for key in value for part in (key, value[key])]
    return value if isinstance(value, Sequence) else None


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return path_to_wire(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence):
        return list(value)
    if isinstance(value, int):
        raise Invalid("a whole number must fit in 64 bits")
    raise TypeError(f"a {type(value).__name__} cannot be sent; give plain values, lists and dicts")


class Frames:
    """Cuts a stream of bytes into frames."""

    def __init__(self) -> None:
        self._unread = bytearray()

    def feed(self, data: bytes | memoryview) -> Iterator[list[Any]]:
        unread = self._unread
        unread += data
        while len(unread) >= 4:
            end = 4 + int.from_bytes(unread[:4], "big")
            if end > 4 + _INCOMING_BYTES:
                raise Malformed(f"what came is no frame: {bytes(unread[:60])!r}")
            if len(unread) < end:
                return
            body = unread[4:end]
            del unread[:end]
            yield _decode(body)


def _decode(body: bytearray) -> list[Any]:
    try:
        frame = msgpack.unpackb(body, strict_map_key=False, unicode_errors="surrogateescape")
    except (TypeError, ValueError, OverflowError):
        frame = _decode_with_care(body)
    if type(frame) is not list or len(frame) < 2 or type(frame[1]) is not int:
        raise Malformed(f"what came is no frame: {bytes(body[:60])!r}")
    return frame


def _decode_with_care(body: bytearray) -> list[Any]:
    """Any agent can store a value that Python has no type for. That must cost only its own call."""
    parts = msgpack.Unpacker(
        strict_map_key=False,
        unicode_errors="surrogateescape",
        object_pairs_hook=lambda pairs: {_hashable(key): value for key, value in pairs},
    )
    parts.feed(body)
    frame: list[Any] = []
    try:
        for _ in range(parts.read_array_header()):
            frame.append(parts.unpack())
    except (TypeError, ValueError, OverflowError, msgpack.OutOfData) as cause:
        if len(frame) < 2:
            raise Malformed(f"what came is no frame: {bytes(body[:60])!r}") from None
        return ["unreadable", frame[1], frame[0], f"Python cannot hold a value that came: {cause}"]
    return frame


def _hashable(key: object) -> object:
    if isinstance(key, dict):
        key = list(key.items())
    return tuple(map(_hashable, key)) if type(key) in (list, tuple) else key  # type: ignore[call-overload]
