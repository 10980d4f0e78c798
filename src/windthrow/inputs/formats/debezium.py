"""Debezium's change events. Each table is a series, and the row after each change is a record."""

import re
from typing import Any

from windthrow.inputs.cache import BoundedCache
from windthrow.inputs.formats.connect import PayloadParser
from windthrow.inputs.formats.documents import Document, DocumentDecoder
from windthrow.inputs.formats.logical_types import convert_date, unwrap_bson_types
from windthrow.inputs.json_values import parse_json
from windthrow.inputs.keys import format_key
from windthrow.inputs.limits import InvalidMessageError
from windthrow.settings.inputs import InputSettings
lazy from windthrow.inputs.formats.registry.client import RegistryClient

# `order_date`, `orderDate` and `date_of_birth`, but not `sales_to_date` or `update`.
_DATE_COLUMN = re.compile(r"(?i:(?:^|(?<!_to)_)date$|^date_of_)|[a-z](?<!To)Date$")
_SCHEMA_MARKER = b'"field":'
_MAX_DAYS = 2_932_896  # from 1970 to 9999-12-31
_NOT_AN_EVENT = "not a Debezium change event: it has no op (for unwrapped rows use format connect)"


class DebeziumDecoder(DocumentDecoder):
    defines_key = defines_time = True

    def __init__(self, settings: InputSettings, topic: str | None = None) -> None:
        super().__init__(settings, topic)
        self._parse_payloads = PayloadParser().parse_payloads
        self._table_names = BoundedCache(lambda parts: format_key(".".join(part for part in parts if part != "None")))
        self._date_columns = BoundedCache(lambda columns: list(filter(_DATE_COLUMN.search, columns)))
        self._registry = RegistryClient(settings, topic and f"{topic}-value") if settings.schema_registry else None

    def parse_message(self, message: bytes) -> list[Any]:
        return [document for _, document in self._parse_events(message)]

    def parse_originals(self, message: bytes) -> list[tuple[Any, Any]]:
        return [(event, document.fields) for event, document in self._parse_events(message)]

    def _parse_events(self, message: bytes) -> list[tuple[Any, Document]]:
        registry = self._registry if message[0] == 0 else None
        events = []
        for event in [registry.deserialize(message)] if registry else self._parse_payloads(message):
            if event is None:
                continue
            if type(event) is not dict or "op" not in event:
                raise InvalidMessageError(_NOT_AN_EVENT)
            row, source = event.get("after"), event.get("source")
            if type(row) is str:  # the MongoDB connector embeds a document as a JSON string
                row = unwrap_bson_types(next(iter(parse_json(row.encode())), None))
            elif type(row) is dict and (date_columns := self._date_columns[tuple(row)]):
                # JSON without its schema declares no types, and the Protobuf converter drops Debezium's type names.
                is_untyped = registry.is_protobuf(message) if registry else _SCHEMA_MARKER not in message
                row |= _convert_dates(row, date_columns) if is_untyped else {}
            if row is None:  # a delete or a truncate event
                continue
            get = source.get if type(source) is dict else {}.get
            table = self._table_names[str(get("db")), str(get("schema")), str(get("table") or get("collection"))]
            time = get("ts_ms") or event.get("ts_ms")
            events.append((event, Document(row, table, time if type(time) is int else None, table)))
        return events


def _convert_dates(row: dict[str, Any], columns: list[str]) -> dict[str, Any]:
    """Only the names of `columns` indicate that their integers are days since 1970."""
    return {name: convert_date(days) for name in columns if type(days := row[name]) is int and abs(days) <= _MAX_DAYS}
