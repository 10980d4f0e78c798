"""The result of decoding: a batch for the detector, and the outcome of every message."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from windthrow.inputs.json_values import flatten_record, make_json_safe
from windthrow.stream.batch import Batch, Column

NO_USABLE_FIELD = "the record has no usable field"

type IndexedTexts = list[tuple[int, str]]
"""Pairs of a message's or a row's index and a text about it, such as a reason for rejection."""


@dataclass(frozen=True, slots=True)
class DecodedBatch:
    """Each message has exactly one outcome: it produces rows, is rejected, or is skipped. Indices are ascending."""

    batch: Batch
    message_index: NDArray[np.int64]
    """The source message of each row."""
    rejected: IndexedTexts = field(default_factory=list)
    skipped_count: int = 0
    """Tombstones, empty messages, and messages without a measurement in formats that allow them."""
    warnings: IndexedTexts = field(default_factory=list)
    """For the caller to log. A decoder reports each category of warning only once."""
    time_field: str | None = None
    """The field that supplied the event times, if any."""
    get_original: Callable[[int, int], tuple[Any, Any]] = lambda message_index, record_index: (None, None)
    """Returns an input record, and the object within it that contains the fields."""
    record_index: NDArray[np.int64] | None = None
    """The index of each row's record within its message. If None, the rows of a message count from 0."""
    ambiguous_dates: IndexedTexts = field(default_factory=list)
    """The dates that were rejected because they need `date_order`."""

    def get_record(self, row: int) -> Any:
        """Return the input record of `row`, with non-finite numbers as strings so that it is valid JSON."""
        return make_json_safe(self._get_row_original(row)[0])

    def get_field_value(self, row: int, name: str) -> Any:
        """Return the input value of the field `name`, such as the text of a category, from within any envelope."""
        fields = self._get_row_original(row)[1]
        # The metrics formats have flat fields, whose number may exceed the limit of `flatten_record`.
        is_flat = isinstance(fields, dict) and not any(isinstance(value, (dict, list)) for value in fields.values())
        return make_json_safe((fields if is_flat and name in fields else flatten_record(fields)).get(name))

    def get_dead_letters(self, usable: NDArray[np.bool_], rows: NDArray[np.intp] | None = None) -> IndexedTexts:
        """Return the messages with no scored row, and the reasons. `usable` is a mask of `rows`, or of all rows."""
        if np.count_nonzero(usable) == len(usable):
            return self.rejected
        message_index = self.message_index if rows is None else self.message_index[rows]
        unscored = np.setdiff1d(message_index, message_index[usable]).tolist()
        return sorted([*self.rejected, *((index, NO_USABLE_FIELD) for index in unscored)])

    def get_record_index(self, rows: Any) -> Any:
        """Return the index within its message of the record of `rows`, which is one row or an array of rows."""
        if self.record_index is not None:
            return self.record_index[rows]
        return rows - np.searchsorted(self.message_index, self.message_index[rows])

    def _get_row_original(self, row: int) -> tuple[Any, Any]:
        return self.get_original(int(self.message_index[row]), int(self.get_record_index(row)))

    def drop_empty_rows(self) -> Self:
        """Must be the last step: `reject_messages` does not update `record_index`."""
        rows = np.flatnonzero(count_row_cells(self.batch.cell_values, self.batch.starts))
        if len(rows) == len(self.batch):
            return self
        return self._take_rows(rows, record_index=self.get_record_index(rows))

    def reject_messages(self, rejected: Sequence[tuple[int, str]]) -> Self:
        """Add `rejected` and remove the rows of those messages. A message keeps its first reason."""
        if not rejected:
            return self
        reasons = dict(reversed([*self.rejected, *rejected]))
        rows = np.flatnonzero(~np.isin(self.message_index, list(reasons)))
        return self._take_rows(rows, rejected=sorted(reasons.items()))

    def _take_rows(self, rows: NDArray[np.intp], **changes: Any) -> Self:
        return replace(self, batch=self.batch.take(rows), message_index=self.message_index[rows], **changes)


def count_row_cells(values: NDArray[np.float64], starts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the number of cells that are not NaN in each row."""
    return np.diff(np.concatenate(([0], np.cumsum(~np.isnan(values))))[starts])


def merge_decoded(parts: Sequence[DecodedBatch]) -> DecodedBatch:
    """Merge `parts` in message order. Only for document formats, which have no start times or partial rows."""
    if len(parts) == 1:
        return parts[0]
    message_index = np.concatenate([part.message_index for part in parts])
    order = np.argsort(message_index, kind="stable")
    return DecodedBatch(
        _concatenate_batches([part.batch for part in parts]).take(order),
        message_index[order],
        rejected=sorted([*part.rejected for part in parts]),
        warnings=sorted([*part.warnings for part in parts]),
        time_field=next((part.time_field for part in parts if part.time_field), None),
        ambiguous_dates=sorted([*part.ambiguous_dates for part in parts]),
    )


def _concatenate_batches(batches: Sequence[Batch]) -> Batch:
    keys: list[str] = []
    columns: dict[Column, int] = {}
    key_index, cell_columns = [], []
    for batch in batches:
        key_index.append(batch.key_index + len(keys))
        keys += batch.keys
        column_indices = np.array([columns.setdefault(column, len(columns)) for column in batch.columns], np.int32)
        cell_columns.append(column_indices[batch.cell_columns])
    return Batch(
        keys,
        np.concatenate(key_index),
        np.concatenate([batch.times for batch in batches]),
        list(columns),
        np.cumsum(np.concatenate([[0], *(np.diff(batch.starts) for batch in batches)])),
        np.concatenate(cell_columns),
        np.concatenate([batch.cell_values for batch in batches]),
    )
