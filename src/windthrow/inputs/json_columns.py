"""Decodes JSON records to columns through an inferred schema, with no Python code executed per record."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import starmap
from math import nan
from operator import attrgetter
from struct import Struct
from typing import Any

import msgspec
import numpy as np

from windthrow.inputs.cells import Values
from windthrow.inputs.json_values import JSON_ERRORS, flatten_record
from windthrow.stream.batch import MAX_FIELDS

_SCALAR = str | int | float | bool | None
_MAX_SPARSITY = 3  # the ratio of schema size to record size; a row's cost is proportional to the schema size
_SAMPLE_SIZE = 32  # records per schema update, which bounds the cost for topics without a stable schema
_MAX_MISMATCHES = 100_000  # consecutive records, mostly mismatched, after which the schema is discarded
_BLOCK_RECORDS = 128  # so that decoded records are still in the CPU cache when their values are extracted
_INVALID_NAME = re.compile(r'["\\\x00-\x1f]')  # msgspec rejects such field names


def collect_results(iterator: Iterator[Any]) -> tuple[list[Any], list[int]]:
    """Exhaust a `map` object. Return its results, and the indices of the items that raised one of `JSON_ERRORS`."""
    results: list[Any] = []
    failed_indices: list[int] = []
    while True:
        try:
            results.extend(iterator)  # keeps the results before an exception, and resumes after it
        except JSON_ERRORS:
            failed_indices.append(len(results) + len(failed_indices))
        else:
            return results, failed_indices


class _NumberPacker:
    """Extracts the numeric fields of the object or array at `path`. `indices` maps their names to member indices."""

    def __init__(self, path: str, indices: dict[str, int], member_count: int) -> None:
        self._path, self._indices, self._member_count = path, indices, member_count
        # Packing all members at once is much faster than selecting some. The format `?` accepts any value.
        numeric = set(indices.values())
        self._pack = Struct("=" + "".join("d" if index in numeric else "?7x" for index in range(member_count))).pack

    def pack_records(self, records: Iterable[Any]) -> Iterator[bytes]:
        objects = map(attrgetter(self._path), records) if self._path else records
        return starmap(self._pack, map(msgspec.structs.astuple, objects))

    def unpack_columns(self, packed: Iterable[bytes]) -> dict[str, Values]:
        table = np.frombuffer(b"".join(packed)).reshape(-1, self._member_count).T
        return {name: table[index] for name, index in self._indices.items()}


class JsonColumnReader:
    """The schema mirrors the records: dicts and lists, with `float` or `_SCALAR` for each value.

    It affects only speed. A matching record gives the same cells as `flatten_record`; the caller handles the others.
    """

    def __init__(self, is_key_field: Callable[[str], bool], is_read: Callable[[str], bool]) -> None:
        self._is_read = is_read
        self._is_key_field = is_key_field  # these are not converted to float, since 7 and 7.0 are different keys
        self._schema: dict[str, Any] = {}
        self._packers: list[_NumberPacker] = []
        self._scalar_paths: dict[str, str] = {}  # the attribute path of each field that is not packed
        self._decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder()
        self._max_record_size = self._mismatch_count = 0

    def read_columns(self, items: Sequence[Any], is_parsed: bool) -> tuple[dict[str, Values], list[int]]:
        """Return the columns of the `items`, JSON texts or parsed records, that match, and the indices of the rest."""
        if not self._schema:
            return {}, list(range(len(items)))
        if is_parsed or self._scalar_paths or len(self._packers) != 1:
            columns, mismatches = self._read_blocks(items, is_parsed)
        else:
            # Each record is used once, so its memory is reused for the next.
            packed, mismatches = collect_results(self._packers[0].pack_records(map(self._decoder.decode, items)))
            columns = self._packers[0].unpack_columns(packed)
        self._mismatch_count = self._mismatch_count + len(mismatches) if 2 * len(mismatches) > len(items) else 0
        return columns, mismatches

    def _read_blocks(self, items: Sequence[Any], is_parsed: bool) -> tuple[dict[str, Values], list[int]]:
        columns: dict[str, Any] = {name: [] for name in self._scalar_paths}
        packed: dict[_NumberPacker, list[bytes]] = {packer: [] for packer in self._packers}
        mismatches: list[int] = []
        for start in range(0, len(items), _BLOCK_RECORDS):
            records, failed_indices = self._decode_block(items[start : start + _BLOCK_RECORDS], is_parsed)
            mismatches += [start + index for index in failed_indices]
            for name, path in self._scalar_paths.items():
                columns[name] += map(attrgetter(path), records)
            for packer, rows in packed.items():
                rows += packer.pack_records(records)
        for packer, rows in packed.items():
            columns |= packer.unpack_columns(rows)
        return columns, mismatches

    def _decode_block(self, items: Sequence[Any], is_parsed: bool) -> tuple[list[Any], list[int]]:
        if not is_parsed:
            return collect_results(map(self._decoder.decode, items))
        record_type: Any = self._decoder.type
        try:
            return msgspec.convert(items, list[record_type]), []
        except JSON_ERRORS:
            return collect_results(map(partial(msgspec.convert, type=record_type), items))

    def update_schema(self, records: Sequence[Any]) -> None:
        """Extend the schema with mismatched `records`, which `flatten_record` must have accepted."""
        if self._mismatch_count > _MAX_MISMATCHES:
            self._schema, self._max_record_size, self._mismatch_count = {}, 0, 0
        schema = self._schema
        for record in records[:: len(records) // _SAMPLE_SIZE + 1]:
            if type(record) is dict and (extended := _extend_schema(schema, record)) != schema:
                self._max_record_size = max(self._max_record_size, _count_nodes(_extend_schema({}, record)))
                max_size = min(MAX_FIELDS, _MAX_SPARSITY * self._max_record_size)
                # `{"a.b": 1}` and `{"a": {"b": 1}}` flatten to one name, so a schema must not contain both.
                if _count_nodes(extended) <= max_size and len(flatten_record(extended)) == _count_nodes(extended, 0):
                    schema = extended
        if schema is not self._schema:
            self._schema, self._packers, self._scalar_paths = schema, [], {}
            self._decoder = msgspec.json.Decoder(self._define_struct(schema, "", ""))

    def _define_struct(self, schema: dict[str, Any] | list[Any], prefix: str, path: str) -> type:
        children = schema if isinstance(schema, dict) else dict(enumerate(schema))
        members: list[tuple[str, Any, Any]] = []
        numeric_indices: dict[str, int] = {}
        for index, (label, child) in enumerate(children.items()):
            name, attribute = f"{prefix}{label}", f"f{index}"
            if isinstance(child, (dict, list)):
                child_type = self._define_struct(child, f"{name}.", f"{path}{attribute}.")
                members.append((attribute, child_type, child_type()))
                continue
            is_numeric = child is float and not self._is_key_field(name)
            members.append((attribute, float, nan) if is_numeric else (attribute, _SCALAR, None))
            if is_numeric and self._is_read(name):
                numeric_indices[name] = index
            elif self._is_key_field(name) or self._is_read(name):
                self._scalar_paths[name] = path + attribute
        if numeric_indices:
            self._packers.append(_NumberPacker(path.removesuffix("."), numeric_indices, len(members)))
        return msgspec.defstruct(
            "Record",
            members,
            rename={f"f{index}": str(label) for index, label in enumerate(children)},
            array_like=isinstance(schema, list),
            forbid_unknown_fields=True,
            frozen=True,
            gc=False,
        )


def _extend_schema(schema: Any, value: Any) -> Any:
    """A node that is an object or an array keeps its type, so the schema only grows."""
    if isinstance(value, dict) and not isinstance(schema, list):
        members = schema if isinstance(schema, dict) else {}
        names = (name for name in value if not _INVALID_NAME.search(name))
        return members | {name: _extend_schema(members.get(name), value[name]) for name in names}
    if isinstance(value, list) and not isinstance(schema, dict):
        items = schema if isinstance(schema, list) else []
        return list(map(_extend_schema, items + [None] * len(value), value, strict=False)) + items[len(value) :]
    if schema is None or schema is float:
        return float if type(value) in (int, float) else _SCALAR
    return schema


def _count_nodes(schema: Any, container_weight: int = 1) -> int:
    if not isinstance(schema, (dict, list)):
        return 1
    children = schema.values() if isinstance(schema, dict) else schema
    return container_weight + sum(_count_nodes(child, container_weight) for child in children)
