"""Encodes input records as JSON."""

from typing import Any

import msgspec

from windthrow.inputs.json_values import make_json_safe

_ENCODER = msgspec.json.Encoder(enc_hook=str)


def encode_json(value: Any) -> bytes:
    """Non-finite numbers become strings. msgspec writes them as null, so only output with a null is encoded again."""
    text = _ENCODER.encode(value)
    return _ENCODER.encode(make_json_safe(value)) if b"null" in text else text
