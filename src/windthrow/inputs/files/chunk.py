"""A decoded part of an input, with the source location of each message."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windthrow.inputs.decoded import DecodedBatch

type SourceGetter = Callable[[int], dict[str, Any]]
"""Returns the location of a message, such as `{"file": "a.csv", "line": 7}`."""


class RowNumbers(NamedTuple):
    """The zero-based positions in the input of the batch's rows, and of the rejected messages."""

    records: NDArray[np.int64]
    rejected: NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Chunk:
    decoded: DecodedBatch
    get_source: SourceGetter
    get_raw_message: Callable[[int], tuple[bytes | None, bytes | None]] = lambda message_index: (None, None)
    """Returns a message's key and value as they were read, if the input consists of bytes."""
    progress: float | None = None
    """The fraction of the input read so far, if its size is known."""
    timezone: str | None = None
    """The time zone of a typed datetime column."""
    get_table_rows: Callable[[NDArray[np.int64]], list[dict[str, Any]]] | None = None
    """For a table: returns the records of several messages, much faster than one at a time."""
    rename_columns: Callable[[dict[str, Any]], dict[str, Any]] = lambda record: record
    """Converts the column names of a table's record to field names."""
    row_numbers: RowNumbers | None = None
    """Set if the input was sorted."""

    def get_row_numbers(self, first_row: int) -> RowNumbers:
        """`first_row` is the number of records and rejected messages in earlier chunks."""
        if self.row_numbers is not None:
            return self.row_numbers
        message_index = self.decoded.message_index
        rejected = np.array([index for index, _ in self.decoded.rejected], np.int64)
        rows = np.arange(first_row, first_row + len(message_index))
        rejected_rows = first_row + np.arange(len(rejected)) + np.searchsorted(message_index, rejected)
        return RowNumbers(rows + np.searchsorted(rejected, message_index), rejected_rows)

    def get_originals(self) -> Iterable[tuple[Any, Any]]:
        """Return each row's input record, and the object within it that contains the fields."""
        decoded = self.decoded
        if self.get_table_rows:
            return ((record, self.rename_columns(record)) for record in self.get_table_rows(decoded.message_index))
        record_index = decoded.get_record_index(np.arange(len(decoded.message_index)))
        return map(decoded.get_original, decoded.message_index.tolist(), record_index.tolist(), strict=True)

    def get_records(self, rows: NDArray[np.int64]) -> list[Any]:
        """Return the input records of `rows`, which are indices into the batch."""
        if self.get_table_rows:
            return self.get_table_rows(self.decoded.message_index[rows])
        return list(map(self.decoded.get_record, rows.tolist()))

    def format_location(self, message_index: int) -> str:
        """Return a location such as `a.csv, line 7`."""
        parts = self.get_source(message_index).items()
        return ", ".join(str(value) if name in ("file", "topic") else f"{name} {value}" for name, value in parts)


def create_source_getter(file_name: str | None, unit: str, numbers: Sequence[int]) -> SourceGetter:
    file = {"file": file_name} if file_name else {}
    return lambda message_index: {**file, unit: int(numbers[message_index])}
