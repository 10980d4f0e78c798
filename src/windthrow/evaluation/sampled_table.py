"""Reads an input as one matrix for the batch methods: a bounded sample of rows, with text as category numbers."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from windthrow.errors import InputError
from windthrow.inputs.files.chunk import Chunk
from windthrow.scanning.labels import read_labels
from windthrow.stream.batch import MAX_FIELDS, Column, Kind

_MAX_CATEGORIES = 64  # as in the stream, a text field with more values is an identifier
_MAX_CELLS = 1_000_000  # wide tables get fewer rows, because a Gaussian mixture's cost is quadratic in the width

log = logging.getLogger("windthrow.compare")


class SampledTable(NamedTuple):
    data: np.ndarray
    fields: list[str]
    labels: list[str | None]
    rows_read: int


def read_table(chunks: Iterable[Chunk], label_field: str | None, max_rows: int, seed: int) -> SampledTable:
    sampler = _ReservoirSampler(label_field, max_rows, seed)
    for chunk in chunks:
        sampler.add_chunk(chunk)
    return sampler.build_table()


class _ReservoirSampler:
    """Assigns each row a random priority, and keeps the rows with the lowest."""

    def __init__(self, label_field: str | None, max_rows: int, seed: int) -> None:
        self.label_field, self.max_rows, self.rng = label_field, max_rows, np.random.default_rng(seed)
        self.column_ids: dict[Column, int] = {}
        self.cells, self.priorities, self.labels = np.empty((0, 0)), np.empty(0), np.empty(0, object)
        self.rows_read, self.rejected_count, self.first_error = 0, 0, ""
        self.keys: set[str] = set()

    def add_chunk(self, chunk: Chunk) -> None:
        batch, rejected = chunk.decoded.batch, chunk.decoded.rejected
        self.rows_read, self.rejected_count = self.rows_read + len(batch), self.rejected_count + len(rejected)
        if rejected and not self.first_error:
            self.first_error = f"{chunk.format_location(rejected[0][0])}: {rejected[0][1]}"
        if len(self.keys) < 2:
            self.keys.update(batch.keys)
        columns = [Column(name, Kind.TEXT if kind == Kind.TEXT else Kind.NUMBER) for name, kind in batch.columns]
        column_ids = np.array([self.column_ids.setdefault(column, len(self.column_ids)) for column in columns], int)
        if (field_count := len({column.name for column in self.column_ids})) > MAX_FIELDS:
            raise InputError(f"the input has more than {MAX_FIELDS:,} fields; select some with --fields")
        priorities = np.concatenate([self.priorities, self.rng.random(len(batch))])
        kept_rows = np.sort(np.argsort(priorities)[: min(self.max_rows, _MAX_CELLS // max(field_count, 1))])
        old_rows, new_rows = np.split(kept_rows, [np.searchsorted(kept_rows, len(self.cells))])
        cells, sample = np.full((kept_rows.size, len(self.column_ids)), np.nan), batch.take(new_rows - len(self.cells))
        cells[: old_rows.size, : self.cells.shape[1]] = self.cells[old_rows]
        cell_rows = old_rows.size + np.repeat(np.arange(new_rows.size), np.diff(sample.starts))
        is_present = ~np.isnan(sample.cell_values)
        cells[cell_rows[is_present], column_ids[sample.cell_columns[is_present]]] = sample.cell_values[is_present]
        self.cells, self.priorities = cells, priorities[kept_rows]
        self.labels = np.concatenate([self.labels, read_labels(chunk.decoded, self.label_field)])[kept_rows]

    def build_table(self) -> SampledTable:
        if self.rejected_count:
            log.warning("records excluded as unreadable: %d; %s", self.rejected_count, self.first_error)
        if not self.rows_read:
            raise InputError("the input holds no records that can be read")
        if len(self.keys) > 1:
            log.warning("the records of all keys are compared as one table")
        names = dict.fromkeys(column.name for column in self.column_ids if column.name != self.label_field)
        if not (fields := {name: values for name in names if (values := self._encode_field(name)) is not None}):
            raise InputError("the input has no numeric or categorical field to compare on")
        return SampledTable(np.column_stack(list(fields.values())), list(fields), self.labels.tolist(), self.rows_read)

    def _get_column(self, name: str, kind: Kind) -> np.ndarray:
        index = self.column_ids.get(Column(name, kind))
        return np.full(len(self.cells), np.nan) if index is None else self.cells[:, index]

    def _encode_field(self, name: str) -> np.ndarray | None:
        """Return the field's numbers, or its categories' frequency ranks, or None if it is excluded."""
        numbers, codes = self._get_column(name, Kind.NUMBER), self._get_column(name, Kind.TEXT)
        is_text = ~np.isnan(codes)
        if is_text.sum() <= (~np.isnan(numbers)).sum():
            if is_text.any():
                log.warning("text cells that count as missing in the numeric field %r: %d", name, is_text.sum())
            if len(self.column_ids) > 1 + bool(self.label_field) and self._is_row_number(numbers):
                log.warning("the field %r is a row number, and is excluded", name)
                return None
            return numbers if np.isfinite(numbers).any() else None
        codes = np.where(is_text, codes, -np.abs(numbers) - 1)  # a number in a text field is another category
        is_present = ~np.isnan(codes)
        _, categories, counts = np.unique(codes[is_present], return_inverse=True, return_counts=True)
        if counts.size > _MAX_CATEGORIES or counts.max() == 1:
            log.warning("the text field %r looks like an identifier, and is excluded", name)
            return None
        codes[is_present] = np.argsort(np.argsort(-counts, kind="stable"))[categories]
        return codes

    def _is_row_number(self, numbers: np.ndarray) -> bool:
        is_increasing = numbers.size > 2 and np.isfinite(numbers).all() and (np.diff(numbers) >= 1).all()
        return bool(
            is_increasing and not (numbers % 1).any() and np.ptp(numbers) < self.rows_read + self.rejected_count
        )
