"""The latest records of all keys, in two ring buffers of fixed size. Appending a batch is a few array copies."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from windthrow.stream.batch import NO_TIME, Batch
from windthrow.stream.columns import hash_field_name
from windthrow.stream.verdicts import Verdicts
from windthrow.web.charts import Trace

# With `_TYPICAL_WIDTH` cells per record, both buffers fill at the same rate.
_ROW_BYTES, _CELL_BYTES, _TYPICAL_WIDTH = 29, 32, 3


class RingBuffer:
    """Columns of equal length. A position counts all entries ever appended."""

    def __init__(self, capacity: int, **dtypes: str) -> None:
        self.capacity, self.start, self.end = capacity, 0, 0
        self._columns = {name: np.empty(capacity, dtype) for name, dtype in dtypes.items()}

    def append_columns(self, count: int, **columns: np.ndarray) -> None:
        skip_count = max(0, count - self.capacity)
        first_index = (self.end + skip_count) % self.capacity
        wrap_index = min(count, skip_count + self.capacity - first_index)
        for name, values in columns.items():
            self._columns[name][first_index : first_index + wrap_index - skip_count] = values[skip_count:wrap_index]
            if wrap_index < count:
                self._columns[name][: count - wrap_index] = values[wrap_index:]
        self.start, self.end = max(0, self.end + count - self.capacity), self.end + count

    def get_column(self, name: str) -> np.ndarray:
        """All current entries, in storage order."""
        return self._columns[name][: self.end]

    def get_values(self, name: str, positions: NDArray[np.int64]) -> np.ndarray:
        return self._columns[name][positions % self.capacity]


class KeyHistory(NamedTuple):
    times: NDArray[np.int64]
    alerts: NDArray[np.bool_]
    cell_rows: NDArray[np.int64]
    cell_fields: NDArray[np.int64]
    bands: NDArray[np.float64]

    def get_trace(self, field: str, key_record_count: int) -> Trace:
        """A cell whose signal is NaN is omitted, unless its record is an alert."""
        cells = np.flatnonzero(self.cell_fields == hash_field_name(field))
        cells = cells[~np.isnan(self.bands[cells, 0]) | self.alerts[self.cell_rows[cells]]]
        rows, first_number = self.cell_rows[cells], key_record_count - len(self.times) + 1
        return Trace(first_number + rows, self.times[rows], self.bands[cells], self.alerts[rows])


class RecordHistory:
    def __init__(self, size_in_bytes: int) -> None:
        row_count = size_in_bytes // (_ROW_BYTES + _TYPICAL_WIDTH * _CELL_BYTES)
        self.rows = RingBuffer(row_count, key_id="i8", time="i8", first_cell="i8", width="i4", alert="?")
        self.cells = RingBuffer(row_count * _TYPICAL_WIDTH, field="i8", bands="3f8")

    def append_batch(self, key_ids: np.ndarray, batch: Batch, verdicts: Verdicts, timestamps: np.ndarray) -> None:
        """A record without an event time gets its Kafka timestamp."""
        self.rows.append_columns(
            len(batch),
            key_id=key_ids,
            time=np.where(batch.times == NO_TIME, timestamps * 1000, batch.times),
            first_cell=batch.starts[:-1] + self.cells.end,
            width=batch.starts[1:] - batch.starts[:-1],
            alert=verdicts.alert,
        )
        hashes = np.array([hash_field_name(name) for name, _ in batch.columns], np.int64)
        self.cells.append_columns(len(verdicts.bands), field=hashes.take(batch.cell_columns), bands=verdicts.bands)

    def copy_key_history(self, key_id: int, min_position: int, max_count: int) -> KeyHistory:
        rows, get_rows = self.rows, self.rows.get_values
        indexes = np.flatnonzero(rows.get_column("key_id") == key_id)
        positions = np.sort(rows.start + (indexes - rows.start) % rows.capacity)[-max_count:]
        positions = positions[(positions >= min_position) & (get_rows("first_cell", positions) >= self.cells.start)]
        widths = get_rows("width", positions)
        cell_rows = np.repeat(np.arange(len(positions)), widths)
        cells = (get_rows("first_cell", positions) - np.cumsum(widths) + widths)[cell_rows] + np.arange(len(cell_rows))
        fields, bands = self.cells.get_values("field", cells), self.cells.get_values("bands", cells)
        return KeyHistory(get_rows("time", positions), get_rows("alert", positions), cell_rows, fields, bands)
