"""The decoder for messages that start with a Schema Registry id."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from windthrow.errors import SettingsError
from windthrow.inputs.cells import Values
from windthrow.inputs.formats.documents import Document, group_by_schema
from windthrow.inputs.formats.plain_json import PlainJsonDecoder, extract_records
from windthrow.inputs.formats.registry.client import HEADER_BYTES, RegistryClient, read_json
from windthrow.inputs.formats.registry.protobuf import ProtobufReader
from windthrow.inputs.keys import KeyExtractor, format_key, format_structured_key
from windthrow.inputs.limits import InvalidMessageError
from windthrow.settings.inputs import InputSettings


class RegistryDecoder(PlainJsonDecoder):
    def __init__(self, settings: InputSettings, topic: str | None = None) -> None:
        if not settings.schema_registry:
            raise SettingsError("the format schema-registry needs the setting schema_registry, the registry's URL")
        super().__init__(settings, topic)
        self._value_client = RegistryClient(settings, topic and f"{topic}-value")
        self._key_client = RegistryClient(settings, f"{topic}-key") if topic else self._value_client
        self.builder.key_extractor = KeyExtractor(settings.key, self._parse_message_key)

    def group_messages(self, messages: list[bytes]) -> Mapping[Hashable, Sequence[int]]:
        return group_by_schema([message[:HEADER_BYTES] for message in messages])

    def read_columns(self, schema_name: Hashable, messages: list[bytes]) -> tuple[dict[str, Values], list[int]]:
        reader = self._value_client.readers.get(schema_name)
        if reader is read_json:
            return super().read_columns(schema_name, [message[HEADER_BYTES:] for message in messages])
        columns = isinstance(reader, ProtobufReader) and reader.read_columns(messages, HEADER_BYTES)
        return (columns, []) if columns else ({}, list(range(len(messages))))

    def parse_message(self, message: bytes) -> list[Any]:
        record = self._value_client.deserialize(message)
        if type(record) is dict and not self.settings.unnest:
            return [Document(record, "", None, message[:HEADER_BYTES])]
        return list(map(Document, extract_records([record], self.settings.unnest)))

    def _parse_message_key(self, key: bytes | None) -> str:
        # Binary keys can also start with a zero byte. Requiring an id from 1 to 2**24 - 1 excludes nearly all of them.
        if key and len(key) > HEADER_BYTES and key.startswith(b"\0\0") and any(key[:HEADER_BYTES]):
            with suppress(InvalidMessageError):
                return format_structured_key(self._key_client.deserialize(key))
        return format_key(key)
