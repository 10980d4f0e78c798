"""The base class for formats whose messages contain nested records, with or without an envelope."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from windthrow.inputs.batch_builder import RowMetadata, map_to_messages
from windthrow.inputs.cache import BoundedCache
from windthrow.inputs.decoded import DecodedBatch, merge_decoded
from windthrow.inputs.formats.base import Decoder
from windthrow.inputs.json_columns import JsonColumnReader
from windthrow.inputs.json_values import flatten_record
from windthrow.inputs.limits import InvalidMessageError
from windthrow.settings.inputs import InputSettings

_MAX_SCHEMAS = 64  # per call, where each costs as much as 100 records; beyond this, all records share one schema


class Document(msgspec.Struct, gc=False):
    fields: Any
    key: str = ""
    """The series key, if the format defines one."""
    time: Any = None
    schema_name: Hashable = None
    """Equal for documents that are likely to have the same fields, such as the rows of one table."""


def group_by_schema(schema_names: list[Hashable]) -> dict[Hashable, list[int]]:
    """Return the indices at which each name occurs in `schema_names`."""
    groups: dict[Hashable, list[int]] = {name: [] for name in dict.fromkeys(schema_names)}
    if not 1 < len(groups) <= _MAX_SCHEMAS:
        return {schema_names[0] if len(groups) == 1 else None: list(range(len(schema_names)))}
    for index, name in enumerate(schema_names):
        groups[name].append(index)
    return groups


class DocumentDecoder(Decoder):
    defines_key = False
    extracts_key_from_fields = False
    """Whether the key that the format defines comes from `builder.key_extractor` rather than `Document.key`."""
    defines_time = False

    def __init__(self, settings: InputSettings, topic: str | None = None) -> None:
        super().__init__(settings, topic)
        self.keyed_by_payload = self.defines_key or bool(settings.key)
        self.column_readers = BoundedCache(self._create_column_reader, 4 * _MAX_SCHEMAS)

    def decode_messages(self, messages: list[bytes], keys: Sequence[bytes | None]) -> DecodedBatch:
        return self.decode_subset(messages, keys, range(len(messages)))

    def parse_originals(self, message: bytes) -> list[tuple[Any, Any]]:
        return [(document.fields, document.fields) for document in self.parse_message(message)]

    def decode_subset(self, messages: list[bytes], keys: Sequence[bytes | None], subset: Iterable[int]) -> DecodedBatch:
        documents, message_indices, rejected = self.parse_messages(messages, subset)
        if not self.keyed_by_payload:
            series_keys = self.builder.key_extractor.message_keys.get_many(map(keys.__getitem__, message_indices))
            for document, key in zip(documents, series_keys, strict=True):
                document.key = key
        groups = group_by_schema([document.schema_name for document in documents])
        # In `merged` each document counts as a message, so that the merge preserves their order.
        merged = merge_decoded([*self._decode_group(documents, indices, name) for name, indices in groups.items()])
        return replace(
            merged,
            message_index=np.array(message_indices, np.int64)[merged.message_index],
            rejected=[],
            warnings=map_to_messages(merged.warnings, message_indices),
            ambiguous_dates=map_to_messages(merged.ambiguous_dates, message_indices),
        ).reject_messages(rejected + map_to_messages(merged.rejected, message_indices))

    def _decode_group(self, documents: list[Document], indices: list[int], schema_name: Hashable) -> list[DecodedBatch]:
        reader, parts = self.column_readers[schema_name], []
        columns, mismatches = reader.read_columns([documents[index].fields for index in indices], is_parsed=True)
        if len(mismatches) < len(indices):
            matches = np.delete(indices, mismatches).tolist() if mismatches else indices
            parts.append(self.builder.build_from_columns(columns, self._get_metadata(documents, matches)))
        if mismatches or not indices:
            records, rejected = {}, []
            for index in map(indices.__getitem__, mismatches):
                try:
                    records[index] = flatten_record(documents[index].fields)
                except InvalidMessageError as error:
                    rejected.append((index, str(error)))
            metadata = self._get_metadata(documents, list(records))
            parts.append(self.builder.build_from_records(list(records.values()), metadata).reject_messages(rejected))
            reader.update_schema([documents[index].fields for index in records])
        return parts

    def _get_metadata(self, documents: list[Document], indices: list[int]) -> RowMetadata:
        keys = None if self.settings.key or self.extracts_key_from_fields else [documents[i].key for i in indices]
        times = [documents[index].time for index in indices] if self.defines_time else None
        return RowMetadata(np.array(indices, np.int64), keys, times)

    def _create_column_reader(self, schema_name: Hashable) -> JsonColumnReader:
        builder = self.builder
        return JsonColumnReader(builder.key_extractor.is_key_field, lambda name: builder.field_configs[name].is_read)
