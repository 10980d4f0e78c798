"""The framing of all internal records: a magic number, a version, a checksum and a MessagePack body."""

import struct
from typing import Any
from zlib import crc32

import msgspec

from windthrow.errors import StateError

MAGIC = b"WTS"
VERSION = 1
_HEADER = struct.Struct(">3sBI")


def encode_envelope(key: bytes, body: Any) -> bytes:
    """The checksum also covers the Kafka `key`, so a value under another key is rejected."""
    payload = msgspec.msgpack.encode(body)
    return _HEADER.pack(MAGIC, VERSION, crc32(payload, crc32(key))) + payload


def decode_envelope[Body](key: bytes, value: bytes, body_type: type[Body]) -> Body:
    if len(value) < _HEADER.size or not value.startswith(MAGIC):
        raise StateError("it was not written by Windthrow")
    _, version, checksum = _HEADER.unpack_from(value)
    if version > VERSION:
        raise StateError(f"it has format {version}, from a later Windthrow; this one reads up to {VERSION}")
    payload = memoryview(value)[_HEADER.size :]
    if not version or crc32(payload, crc32(key)) != checksum:
        raise StateError("it is damaged: the checksum does not match")
    try:
        return msgspec.msgpack.decode(payload, type=body_type)
    except msgspec.DecodeError as error:
        raise StateError(f"it is damaged: {error}") from None
