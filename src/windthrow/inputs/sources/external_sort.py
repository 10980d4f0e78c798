"""Sorts chunks by event time in bounded memory, through a temporary SQLite database."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np

from windthrow.errors import InputError
from windthrow.inputs.decoded import DecodedBatch
from windthrow.inputs.files.chunk import Chunk, RowNumbers
from windthrow.inputs.sources.json_encoding import encode_json
from windthrow.inputs.sources.order_sample import OrderSample
from windthrow.stream.batch import NO_TIME, Batch, Column

_CELL = np.dtype([("column", np.int32), ("value", np.float64)])
_CHUNK_BYTES = 2**22
_CREATE_TABLE = "CREATE TABLE records (row INTEGER PRIMARY KEY, time, start_time, key, cells, origin)"
_SELECT_SORTED = f"SELECT * FROM records ORDER BY time = {NO_TIME}, time, row * ?"


class _Origin(NamedTuple):
    """The source location and original content of one record."""

    source: dict[str, Any]
    record: Any
    fields: list[Any]
    """The part of `record` that holds the fields, as the only item. Empty if that is the whole record."""
    raw: list[bytes | None]
    """The message's key and value, only for a record that will be a dead letter."""


def sort_chunks(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Yield rejected messages, then records by time, then records without a time. Row numbers are preserved."""
    try:
        # An empty name is a temporary file that SQLite deletes on close. The generator may be closed from any thread.
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            sorter = _Sorter(database)
            for chunk in chunks:
                if unscored := sorter.add_chunk(chunk):
                    yield unscored
            yield from sorter.read_sorted()
    except sqlite3.OperationalError as error:
        raise InputError(f"cannot sort the input in the temporary directory (TMPDIR): {error}") from None


class _Sorter:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._sample = OrderSample()
        self._column_ids: dict[Column, int] = {}
        self._next_row = self._record_count = 0
        self._timezone: str | None = None
        self._time_field: str | None = None
        self._has_partial_rows = False
        database.execute(_CREATE_TABLE)

    def add_chunk(self, chunk: Chunk) -> Chunk | None:
        """Store the rows. Return the chunk without them if it has rejections, skipped messages or warnings."""
        decoded, batch = chunk.decoded, chunk.decoded.batch
        row_numbers = chunk.get_row_numbers(self._next_row)
        self._next_row += len(batch) + len(decoded.rejected)
        self._record_count += len(batch)
        self._sample.add_batch(batch)
        self._timezone, self._time_field = self._timezone or chunk.timezone, self._time_field or decoded.time_field
        self._has_partial_rows |= batch.has_partial_rows
        start_times = np.full(len(batch), NO_TIME) if batch.start_times is None else batch.start_times
        keys = map(batch.keys.__getitem__, batch.key_index.tolist())
        cells = self._encode_cells(batch)
        columns = row_numbers.records.tolist(), batch.times.tolist(), start_times.tolist(), keys, cells
        rows = zip(*columns, _encode_origins(chunk, cells), strict=True)
        self._database.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)", rows)
        if not (decoded.rejected or decoded.skipped_count or decoded.warnings):
            return None
        no_rows = np.empty(0, np.int64)
        unscored = replace(decoded, batch=batch.take(no_rows), message_index=no_rows, record_index=None)
        return replace(chunk, decoded=unscored, progress=None, row_numbers=row_numbers._replace(records=no_rows))

    def read_sorted(self) -> Iterator[Chunk]:
        # In input that is newest first, so are the records that share a time.
        tie_direction = -1 if self._sample.find_disorder() == "newest first" else 1
        rows, byte_count = [], 0
        for row_count, row in enumerate(self._database.execute(_SELECT_SORTED, [tie_direction]), 1):
            rows.append(row)
            byte_count += len(row[-2]) + len(row[-1])
            if byte_count >= _CHUNK_BYTES or row_count == self._record_count:
                yield self._build_chunk(rows, row_count / self._record_count)
                rows, byte_count = [], 0

    def _encode_cells(self, batch: Batch) -> list[bytes]:
        ids = np.array([self._column_ids.setdefault(column, len(self._column_ids)) for column in batch.columns], int)
        is_present = ~np.isnan(batch.cell_values)
        cells = np.empty(np.count_nonzero(is_present), _CELL)
        cells["column"], cells["value"] = ids[batch.cell_columns[is_present]], batch.cell_values[is_present]
        offsets = np.concatenate(([0], np.cumsum(is_present)))[batch.starts] * _CELL.itemsize
        data = cells.tobytes()
        return [data[start:end] for start, end in pairwise(offsets.tolist())]

    def _build_chunk(self, rows: list[Any], progress: float) -> Chunk:
        row_numbers, times, start_times, keys, encoded_cells, origins = zip(*rows, strict=True)
        cells = np.frombuffer(b"".join(encoded_cells), _CELL)
        column_ids, cell_columns = np.unique(cells["column"], return_inverse=True)
        all_columns = list(self._column_ids)
        batch = Batch(
            list(keys),
            np.arange(len(rows), dtype=np.int32),
            np.array(times, np.int64),
            [all_columns[column_id] for column_id in column_ids.tolist()],
            np.cumsum([0, *map(len, encoded_cells)]) // _CELL.itemsize,
            cell_columns.astype(np.int32),
            cells["value"].copy(),
            np.array(start_times, np.int64) if max(start_times) != NO_TIME else None,
            self._has_partial_rows,
        )

        def get_origin(message: int) -> _Origin:
            return msgspec.json.decode(origins[message], type=_Origin)

        def get_original(message: int, record_index: int) -> tuple[Any, Any]:
            origin = get_origin(message)
            return origin.record, origin.fields[0] if origin.fields else origin.record

        def get_raw(message: int) -> tuple[bytes | None, bytes | None]:
            key, value = get_origin(message).raw or (None, None)
            return key, value

        return Chunk(
            DecodedBatch(batch, np.arange(len(rows)), time_field=self._time_field, get_original=get_original),
            get_source=lambda message: get_origin(message).source,
            get_raw_message=get_raw,
            progress=progress,
            timezone=self._timezone,
            row_numbers=RowNumbers(np.array(row_numbers, np.int64), np.empty(0, np.int64)),
        )


def _encode_origins(chunk: Chunk, cells: list[bytes]) -> Iterator[bytes]:
    decoded = chunk.decoded
    dead_letters = dict(decoded.get_dead_letters(np.fromiter(map(bool, cells), bool, len(cells))))
    for message, (record, fields) in zip(decoded.message_index.tolist(), chunk.get_originals(), strict=True):
        raw = chunk.get_raw_message(message) if message in dead_letters else ()
        yield encode_json((chunk.get_source(message), record, () if fields is record else (fields,), raw))
