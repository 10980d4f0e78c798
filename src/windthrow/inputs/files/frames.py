"""Converts polars frames to batches. Parquet, pandas and CSV inputs become polars frames first."""

import logging
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from windthrow.errors import InputError
from windthrow.inputs.batch_builder import BatchBuilder, RowMetadata
from windthrow.inputs.cells import NUMBER_LITERAL, Values
from windthrow.inputs.files.chunk import Chunk, SourceGetter
from windthrow.inputs.files.columns import flatten_column, index_keys, mask_out_of_range_times, parse_iso_column
from windthrow.inputs.text import quote_value
from windthrow.settings.inputs import InputSettings, compile_field_patterns

_CHUNK_CELLS = 2**19  # 4 MB of numbers
_CHUNK_ROWS = 2**16
_SERIAL_DATE_RANGE = (32_874, 54_789)  # the years 1990 to 2050 as spreadsheet serial dates

log = logging.getLogger(__name__)


def get_rows_per_chunk(column_count: int) -> int:
    return max(1, min(_CHUNK_ROWS, _CHUNK_CELLS // max(column_count, 1)))


class FrameReader:
    """Reads the consecutive frames of one table. With `is_csv`, the types of a record's values are inferred."""

    def __init__(self, name: str, settings: InputSettings, is_csv: bool = False) -> None:
        self._name, self._settings, self._is_csv = name, settings, is_csv
        self._builder = BatchBuilder(settings)
        self._field_names: dict[str, str] = {}  # for columns that match a setting only if case is ignored
        self._has_matched_columns = False
        self._timezone: str | None = None

    def is_field(self, name: str) -> bool:
        """Whether the column `name` is read as a field, rather than as the key or the time."""
        field = self._builder.field_configs[self._field_names.get(name, name)]
        return bool(field.is_read and not field.is_time)

    def match_columns(self, names: list[str]) -> None:
        """Match the settings to the column `names`, ignoring case. A typo must not silently change what is scored."""
        settings, self._has_matched_columns = self._settings, True
        for expected in [*settings.key, *filter(None, [settings.time]), *settings.fields, *settings.ignore]:
            is_pattern = expected not in settings.key and expected != settings.time
            if expected in names or (is_pattern and any(map(compile_field_patterns([expected]), names))):
                continue
            if len(matches := [name for name in names if name.casefold() == expected.casefold()]) == 1:
                self._field_names[matches[0]] = expected
                continue
            hint = f"it has {quote_value(', '.join(names), 200)}"
            if similar := get_close_matches(expected, names, n=1):
                hint = f"did you mean {quote_value(similar[0])}?"
            if not (is_pattern and expected in settings.ignore):
                raise InputError(f"{self._name} has no column {quote_value(expected)} ({hint})")
            log.warning("%s has no column %s to ignore (%s)", self._name, quote_value(expected), hint)

    def read_chunk(self, frame: pl.DataFrame, get_source: SourceGetter, message_index: NDArray[np.int64]) -> Chunk:
        """`message_index` has one ascending item per row of `frame`."""
        leaves = {leaf.name: leaf for column in frame for leaf in flatten_column(column)}
        if not self._has_matched_columns:
            self.match_columns(list(leaves))
        leaves, configs = self._rename_columns(leaves), self._builder.field_configs
        columns = {name: self._convert_column(name, leaf) for name, leaf in leaves.items() if configs[name].is_read}
        key_columns = [leaves[name] for name in self._settings.key]
        keys, key_index = index_keys(key_columns) if key_columns else (None, None)
        decoded = self._builder.build_from_columns(columns, RowMetadata(message_index, keys, None, key_index))
        get_record_frame = cache(lambda: pl.DataFrame([mask_out_of_range_times(column) for column in frame]))

        def get_rows(indices: NDArray[np.int64]) -> list[dict[str, Any]]:
            rows, table = np.searchsorted(message_index, indices), get_record_frame()
            records = [table.row(int(rows[0]), named=True)] if len(rows) == 1 else table[rows].rows(named=True)
            for name in filter(self.is_field, frame.columns) if self._is_csv else ():
                for record in records:
                    record[name] = _infer_cell_value(record[name])
            return records

        def get_original(index: int, record_index: int) -> tuple[Any, Any]:
            (record,) = get_rows(np.array([index]))
            return record, self._rename_columns(record)

        chunk = Chunk(replace(decoded, get_original=get_original), get_source, timezone=self._timezone)
        return replace(chunk, get_table_rows=get_rows, rename_columns=self._rename_columns)

    def warn_of_serial_dates(self, numbers: pl.Series) -> None:
        is_time = self._builder.field_configs[numbers.name].is_time and not self._settings.time_unit
        if is_time and len(numbers) and numbers.is_between(*_SERIAL_DATE_RANGE).all():
            cell = f"{numbers[0]} in {quote_value(numbers.name)}"
            hint = "if it holds a spreadsheet's serial dates, set time_unit to spreadsheet"
            log.warning("%s: %s is not read as a date; %s", self._name, cell, hint)

    def _rename_columns(self, record: dict[str, Any]) -> dict[str, Any]:
        field_names = self._field_names
        return {field_names.get(name, name): value for name, value in record.items()} if field_names else record

    def _convert_column(self, name: str, column: pl.Series) -> Values:
        dtype, is_utc = column.dtype, self._settings.timezone == "UTC"
        if isinstance(dtype, pl.Datetime) and (dtype.time_zone or is_utc):
            self._timezone = self._timezone or dtype.time_zone
            return column.cast(pl.Datetime("us", dtype.time_zone), strict=False).to_numpy()
        if isinstance(dtype, pl.Duration):
            return column.dt.total_microseconds().to_numpy() / 1e6
        if dtype.is_numeric() or dtype == pl.Boolean:
            return column.cast(pl.Float64).to_numpy()
        if dtype == pl.String and not self._builder.field_configs[name].is_time:
            numbers = column.cast(pl.Float64, strict=False)
            if numbers.null_count() == column.null_count():
                return numbers.to_numpy()
        times = parse_iso_column(column, is_utc) if dtype == pl.String and not self._settings.time_format else None
        return mask_out_of_range_times(column).to_list() if times is None else times.to_numpy()


def _infer_cell_value(cell: Any) -> Any:
    """Convert a CSV cell for an alert's record. The result does not depend on the other cells of its column."""
    if isinstance(cell, str) and NUMBER_LITERAL.fullmatch(cell.lower()):
        cell = float(cell)
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return {"true": True, "false": False}.get(cell.lower(), cell) if isinstance(cell, str) else cell
