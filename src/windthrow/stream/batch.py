"""The detector's input: sparse rows in compressed sparse row form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

NO_TIME = np.iinfo(np.int64).min  # the bits of NaT
MAX_FIELDS = 1000
"""The maximum number of fields of a key."""


class Kind(IntEnum):
    """The type that the source declares for a field. For `NUMBER` and `TEXT`, the detector infers a role per key."""

    NUMBER = 0
    GAUGE = 1
    COUNTER = 2
    TEXT = 3


class Column(NamedTuple):
    """A name may occur twice in a batch, as text and as a number, because each cell has its own type."""

    name: str
    kind: Kind = Kind.NUMBER


def encode_texts(texts: Iterable[str]) -> NDArray[np.float64]:
    """Return the cell value of each text: a hash that is equal in every process, so that it can be saved."""
    return np.fromiter(map(crc32, map(str.encode, texts)), np.float64)


def _create_dense_indices(row_count: int, column_count: int) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    starts = np.arange(row_count + 1, dtype=np.int64) * column_count
    columns = np.tile(np.arange(column_count, dtype=np.int32), row_count)
    starts.flags.writeable = columns.flags.writeable = False  # batches share cached ones
    return starts, columns


# Up to this many cells, building the indices would cost as much as scoring, so they are cached.
_MAX_CACHED_CELLS = 1024
_get_cached_indices = lru_cache(maxsize=64)(_create_dense_indices)


@dataclass(slots=True)
class Batch:
    """Row `i` has key `keys[key_index[i]]` and the cells `starts[i]` to `starts[i + 1]`.

    A cell that is NaN is the same as one that is absent. The order of columns, and of a row's cells, changes no
    verdict.
    """

    keys: Sequence[str]
    """May contain duplicates. The empty string means no key."""
    key_index: NDArray[np.int32]
    times: NDArray[np.int64]
    """Event time in microseconds since 1970 UTC, or `NO_TIME`."""
    columns: Sequence[Column]
    starts: NDArray[np.int64]
    cell_columns: NDArray[np.int32]
    cell_values: NDArray[np.float64]
    start_times: NDArray[np.int64] | None = None
    """Like `times`: since when a row's values have accumulated. Gauges are then deltas, and are scored per second."""
    has_partial_rows: bool = False
    """Whether the source splits one sample of a key over several rows, so that no row is expected to be complete."""

    @classmethod
    def from_matrix(
        cls,
        values: NDArray[np.float64],
        columns: Sequence[Column],
        keys: Sequence[str],
        key_index: NDArray[np.int32],
        times: NDArray[np.int64],
    ) -> Self:
        row_count, column_count = values.shape
        is_small = row_count * max(column_count, 1) <= _MAX_CACHED_CELLS
        indices = (_get_cached_indices if is_small else _create_dense_indices)(row_count, column_count)
        return cls(keys, key_index, times, columns, *indices, values.ravel())

    def __len__(self) -> int:
        return len(self.key_index)

    def get_key(self, row: int) -> str:
        return self.keys[self.key_index[row]]

    def take(self, rows: NDArray[np.integer]) -> Self:
        """Return a batch of the rows with the indices `rows`."""
        lengths = self.starts[rows + 1] - self.starts[rows]
        starts = np.concatenate(([0], np.cumsum(lengths)))
        cells = np.repeat(self.starts[rows] - starts[:-1], lengths) + np.arange(starts[-1])
        return type(self)(
            self.keys,
            self.key_index[rows],
            self.times[rows],
            self.columns,
            starts,
            self.cell_columns[cells],
            self.cell_values[cells],
            None if self.start_times is None else self.start_times[rows],
            self.has_partial_rows,
        )
