"""Series keys. A value gives the same key string in every format, and the empty string means no key."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from windthrow.inputs.cache import BoundedCache
from windthrow.inputs.json_values import flatten_record


def format_key(value: Any) -> str:
    """Format `value` as in JSON or CSV, normalized to NFC."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return normalize("NFC", str(value))
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if value is None or value != value else str(value)


def format_keys(values: list[Any]) -> list[str]:
    types = set(map(type, values))
    if types == {str} and "".join(values).isascii():
        return values
    return list(map(str if types == {int} else format_key, values))


def join_key_parts(parts: Sequence[str]) -> str:
    """Join `parts` with `|`, escaped so that different `parts` cannot collide."""
    if len(parts) == 1:
        return parts[0]
    return "|".join(part.replace("\\", "\\\\").replace("|", "\\|") for part in parts) if any(parts) else ""


def format_structured_key(key: Any) -> str:
    """Format a message key that is itself a record, such as a primary key."""
    return join_key_parts([format_key(part) for part in flatten_record(key).values()])


def format_series_key(name: str, labels: Mapping[str, Any]) -> str:
    """Return `name{label="value"}` as Prometheus formats it: sorted, and without empty labels."""
    escaped = ((label, format_key(labels[label]).replace("\\", "\\\\").replace('"', '\\"')) for label in sorted(labels))
    selector = ",".join(f'{label}="{value}"' for label, value in escaped if value)
    return f"{name}{{{selector}}}" if selector else name


class KeyExtractor:
    """Derives series keys from Kafka message keys, or from the values of `fields`."""

    def __init__(self, fields: Sequence[str], parse_message_key: Callable[[bytes | None], str] = format_key) -> None:
        self._fields = fields
        self.message_keys = BoundedCache(parse_message_key)
        self._joined_keys = BoundedCache(join_key_parts)

    def index_message_keys(self, keys: Sequence[bytes | None]) -> tuple[list[str], NDArray[np.int32]]:
        """Return the series key of each distinct item of `keys`, and each message's index in that list."""
        indices: defaultdict[bytes | None, int] = defaultdict(itertools.count().__next__)
        key_index = np.fromiter(map(indices.__getitem__, keys), np.int32, len(keys))
        return self.message_keys.get_many(indices), key_index

    def is_key_field(self, name: str) -> bool:
        return name in self._fields

    def extract_from_records(self, records: Sequence[Mapping[str, Any]]) -> list[str] | None:
        columns = {name: [record.get(name) for record in records] for name in self._fields}
        return self.extract_from_columns(columns, len(records))

    def extract_from_columns(self, columns: Mapping[str, Any], row_count: int) -> list[str] | None:
        if not self._fields:
            return None
        parts = [format_keys(columns.get(name, [None] * row_count)) for name in self._fields]
        return parts[0] if len(parts) == 1 else self._joined_keys.get_many(zip(*parts, strict=True))
