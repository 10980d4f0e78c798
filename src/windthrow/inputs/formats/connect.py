"""Kafka Connect's JSON converter: `{"schema": ..., "payload": ...}`, or the payload alone."""

from typing import Any

import msgspec

from windthrow.inputs.cache import BoundedCache
from windthrow.inputs.formats.documents import Document, DocumentDecoder
from windthrow.inputs.formats.logical_types import unwrap_bson_types
from windthrow.inputs.formats.plain_json import extract_records
from windthrow.inputs.formats.schema_converters import compile_connect_schema
from windthrow.inputs.json_values import JSON_ERRORS, parse_json
from windthrow.inputs.keys import KeyExtractor, format_key, format_structured_key
from windthrow.inputs.limits import InvalidMessageError
from windthrow.settings.inputs import InputSettings


class _Envelope(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    schema: msgspec.Raw  # most of the message and rarely different, so it serves unparsed as a cache key
    payload: Any


class PayloadParser:
    """Extracts payloads from their envelopes, and converts the logical types that their schemas declare."""

    def __init__(self) -> None:
        self._decode_envelope = msgspec.json.Decoder(_Envelope).decode
        self._converters = BoundedCache(lambda schema: compile_connect_schema(parse_json(schema)[0]))

    def parse_payloads(self, message: bytes) -> list[Any]:
        if message.startswith(b'{"schema"'):
            try:
                envelope = self._decode_envelope(message)
            except JSON_ERRORS:
                pass
            else:
                convert = self._converters[bytes(envelope.schema)]
                return [convert(envelope.payload) if convert else envelope.payload]
        # The length check saves a call for nearly every payload that has no envelope.
        return [_unwrap_envelope(doc) if type(doc) is dict and len(doc) == 2 else doc for doc in parse_json(message)]


def _unwrap_envelope(document: dict[str, Any]) -> Any:
    if document.keys() != {"schema", "payload"}:
        return document
    convert = compile_connect_schema(document["schema"])
    return convert(document["payload"]) if convert else document["payload"]


class ConnectDecoder(DocumentDecoder):
    def __init__(self, settings: InputSettings, topic: str | None = None) -> None:
        super().__init__(settings, topic)
        self._parse_payloads = PayloadParser().parse_payloads
        self.builder.key_extractor = KeyExtractor(settings.key, self._parse_message_key)

    def parse_message(self, message: bytes) -> list[Any]:
        payloads = self._parse_payloads(message)
        if 0x24 in message and b'"$' in message:  # starts a type wrapper; a search for the `$` alone is much faster
            payloads = list(map(unwrap_bson_types, payloads))
        return list(map(Document, extract_records(payloads, self.settings.unnest)))

    def _parse_message_key(self, key: bytes | None) -> str:
        try:
            return format_structured_key(self._parse_payloads(key)[0]) if key and key[0] in b'{"' else format_key(key)
        except InvalidMessageError:
            return format_key(key)
