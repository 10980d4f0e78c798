"""Plain JSON: a record, an array of records or JSON Lines, flat or nested."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from windthrow.inputs.batch_builder import RowMetadata
from windthrow.inputs.cells import Values
from windthrow.inputs.decoded import DecodedBatch, merge_decoded
from windthrow.inputs.formats.documents import Document, DocumentDecoder
from windthrow.inputs.json_values import flatten_record, parse_json
from windthrow.inputs.limits import MAX_VALUES, InvalidMessageError, check_record_count

_MAX_UNNESTED_VALUES = 100 * MAX_VALUES  # unnesting copies the shared fields, so a small message could exhaust memory


class PlainJsonDecoder(DocumentDecoder):
    def decode_messages(self, messages: list[bytes], keys: Sequence[bytes | None]) -> DecodedBatch:
        """A message that is a single record of the inferred schema bypasses `parse_message`."""
        if self.settings.unnest or not messages:
            return super().decode_messages(messages, keys)
        parts: list[DecodedBatch] = []
        remaining: list[int] = []
        for schema_name, indices in self.group_messages(messages).items():
            is_all = len(indices) == len(messages)
            columns, mismatches = self.read_columns(schema_name, messages if is_all else [messages[i] for i in indices])
            remaining += map(indices.__getitem__, mismatches)
            if len(mismatches) < len(indices):
                group = np.arange(len(messages)) if is_all else np.array(indices)
                metadata = self._get_message_metadata(np.delete(group, mismatches) if mismatches else group, keys)
                parts.append(self.builder.build_from_columns(columns, metadata))
        return merge_decoded([*parts, self.decode_subset(messages, keys, sorted(remaining))] if remaining else parts)

    def group_messages(self, messages: list[bytes]) -> Mapping[Hashable, Sequence[int]]:
        """Return the indices of `messages` by their likely schema."""
        return {None: range(len(messages))}

    def read_columns(self, schema_name: Hashable, messages: list[bytes]) -> tuple[dict[str, Values], list[int]]:
        """Return the columns of one group's `messages`, and the indices of those that need `parse_message`."""
        return self.column_readers[schema_name].read_columns(messages, is_parsed=False)

    def _get_message_metadata(self, indices: NDArray[np.int64], keys: Sequence[bytes | None]) -> RowMetadata:
        if self.keyed_by_payload:
            return RowMetadata(indices)
        message_keys = keys if len(indices) == len(keys) else [keys[index] for index in indices.tolist()]
        series_keys, key_index = self.builder.key_extractor.index_message_keys(message_keys)
        return RowMetadata(indices, series_keys, key_index=key_index)

    def parse_message(self, message: bytes) -> list[Any]:
        return list(map(Document, extract_records(parse_json(message), self.settings.unnest)))


def extract_records(documents: list[Any], unnest: str | None = None) -> list[Any]:
    """An array of objects gives one record per item. Any other array is one record with numbered fields."""
    records: list[Any] = []
    for document in documents:
        if isinstance(document, str):
            raise InvalidMessageError("the message is a JSON string, not a record; it may have been encoded twice")
        if isinstance(document, list) and all(isinstance(item, dict) for item in document):
            records += document
        elif document is not None:
            records.append(document)
    check_record_count(len(records))
    return [*_unnest_array(record, unnest.split(".")) for record in records] if unnest else records


def _unnest_array(node: Any, path: list[str]) -> list[Any]:
    if not path:
        return node if isinstance(node, list) else [node]
    if not isinstance(node, dict) or path[0] not in node:
        return [node]
    items = _unnest_array(node[path[0]], path[1:])
    check_record_count(len(items))
    if len(items) * len(flatten_record(node | {path[0]: None})) > _MAX_UNNESTED_VALUES:
        raise InvalidMessageError(f"the unnested records hold more than {_MAX_UNNESTED_VALUES:,} values")
    return [node | {path[0]: item} for item in items]
