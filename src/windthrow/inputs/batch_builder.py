"""Builds a batch from named values, separating key and event time from the fields. Every reader ends here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windthrow.inputs.cache import BoundedCache
from windthrow.inputs.cells import AMBIGUOUS_DATE, TEXT, TIME_OF_DAY, TIMESTAMP, CellParser, Values
from windthrow.inputs.decoded import DecodedBatch, IndexedTexts, count_row_cells
from windthrow.inputs.keys import KeyExtractor
from windthrow.inputs.limits import KEY_TOO_LONG, MAX_KEY_LENGTH, MAX_NAME_LENGTH, NAME_TOO_LONG
from windthrow.inputs.text import quote_value
from windthrow.inputs.times import TimeParser, normalize_name, rank_time_field
from windthrow.settings.inputs import InputSettings, compile_field_patterns
from windthrow.stream.batch import MAX_FIELDS, NO_TIME, Batch, Column, Kind

AMBIGUOUS_DATE_REASON = "the date could have its day or its month first; set date_order to dmy or mdy"
_TIME_FORMAT_HINT = "such records are scored without one, unless time_format matches it"


class FieldConfig(NamedTuple):
    """How the settings apply to one field name."""

    column: Column
    is_read: bool
    is_scored: bool
    is_time: bool


class RowMetadata(NamedTuple):
    """What the format supplies for each row besides its fields."""

    message_index: NDArray[np.int64]
    keys: list[str] | None = None
    """If None, the keys come from the fields in the setting `key`, if any."""
    times: list[Any] | None = None
    """Unparsed."""
    key_index: NDArray[np.int32] | None = None
    """If None, `keys` has one item per row."""
    start_times: NDArray[np.int64] | None = None
    has_partial_rows: bool = False
    """Both as in `Batch`."""


@dataclass(slots=True)
class _CellTable:
    """Typed cells in the sparse layout of a `Batch`."""

    fields: list[FieldConfig]
    starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: NDArray[np.float64]
    types: NDArray[np.uint8]
    get_input_value: Callable[[int], Any]
    time_field: str | None = None

    def find_cells(self, cell_type: int) -> NDArray[np.intp]:
        return (self.types == cell_type).nonzero()[0]

    def get_rows(self, cells: NDArray[np.intp]) -> NDArray[np.intp]:
        return self.starts.searchsorted(cells, "right") - 1


class BatchBuilder:
    def __init__(self, settings: InputSettings, get_kind: Callable[[str], Kind] = lambda name: Kind.NUMBER) -> None:
        self._settings = settings
        self.key_extractor = KeyExtractor(settings.key)
        self.field_configs = BoundedCache(self._configure_field)
        self.normalizers: dict[str, Callable[[Any], Any]] = {}  # by field name; applied to each value before parsing
        self._time_parser = TimeParser(settings)
        self._cell_parser = CellParser(self._time_parser.timezone)
        self._get_kind = get_kind
        self._is_ignored = compile_field_patterns(settings.ignore)
        self._is_selected = compile_field_patterns(settings.fields or ["*"])
        self._has_key_warning = self._has_time_warning = False

    def build_from_columns(self, columns: Mapping[str, Values], metadata: RowMetadata) -> DecodedBatch:
        """For rows that all have the same fields. The `columns` of key fields must be lists."""
        for name, normalize in self.normalizers.items():
            if isinstance(values := columns.get(name), list):
                columns = {**columns, name: list(map(normalize, values))}
        row_count = len(metadata.message_index)
        selected = [
            (field, values)
            for name, values in columns.items()
            if (field := self.field_configs[name]).is_read
            if field.is_scored or field.is_time or not _is_float_array(values)
        ]
        width = len(selected)
        numbers, types = np.empty((row_count, width)), np.zeros((row_count, width), np.uint8)
        for index, (field, values) in enumerate(selected):
            if _is_float_array(values) and not field.is_time:
                numbers[:, index] = values
            else:
                parser = self._time_parser if field.is_time else self._cell_parser
                numbers[:, index], types[:, index] = parser.parse_values(values)
        table = _CellTable(
            [field for field, _ in selected],
            np.arange(row_count + 1, dtype=np.int64) * width,
            np.arange(width, dtype=np.int32)[None].repeat(row_count, 0).ravel(),
            numbers.ravel(),
            types.ravel(),
            lambda cell: selected[cell % width][1][cell // width],
        )
        keys = metadata.keys or self.key_extractor.extract_from_columns(columns, row_count)
        return self._build_batch(table, metadata, keys)

    def build_from_records(self, records: Sequence[Mapping[Any, Any]], metadata: RowMetadata) -> DecodedBatch:
        """For flat `records` with different fields. A field name is a string, or a `Column` that declares its kind."""
        for name, normalize in self.normalizers.items():
            records = [{**record, name: normalize(record[name])} if name in record else record for record in records]
        values = list(chain.from_iterable([record.values() for record in records]))
        starts = np.zeros(len(records) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, records), np.int64, len(records)), out=starts[1:])
        table = self._parse_sparse_cells(list(chain.from_iterable(records)), values, starts)
        return self._build_batch(table, metadata, metadata.keys or self.key_extractor.extract_from_records(records))

    def build_from_points(self, names: list[Any], values: list[Any], metadata: RowMetadata) -> DecodedBatch:
        """For rows with one field each."""
        table = self._parse_sparse_cells(names, values, np.arange(len(names) + 1))
        return self._build_batch(table, metadata, metadata.keys)

    def _parse_sparse_cells(self, names: list[Any], values: list[Any], starts: NDArray[np.int64]) -> _CellTable:
        column_indices = {name: index for index, name in enumerate(dict.fromkeys(names))}
        fields = self.field_configs.get_many(column_indices)
        columns = np.fromiter(map(column_indices.__getitem__, names), np.int32, len(names))
        if not all(field.is_read for field in fields):
            is_read = np.array([field.is_read for field in fields])[columns]
            starts = np.concatenate(([0], np.cumsum(is_read)))[starts]
            columns, values = columns[is_read], list(compress(values, is_read.tolist()))
        numbers, types = np.empty(len(values)), np.empty(len(values), np.uint8)
        is_time = np.array([field.is_time for field in fields], bool)[columns]
        if is_time.any():
            for parser, mask in ((self._time_parser, is_time), (self._cell_parser, ~is_time)):
                numbers[mask], types[mask] = parser.parse_values(list(compress(values, mask.tolist())))
        else:
            numbers[:], types[:] = self._cell_parser.parse_values(values)
        return _CellTable(fields, starts, columns, numbers, types, values.__getitem__)

    def _configure_field(self, field: str | Column) -> FieldConfig:
        column = field if isinstance(field, Column) else Column(field, self._get_kind(field))
        name, time_field = column.name, self._settings.time
        is_read = name == time_field or not (self.key_extractor.is_key_field(name) or self._is_ignored(name))
        is_scored = is_read and name != time_field and bool(self._is_selected(name))
        return FieldConfig(column, is_read, is_scored, is_read and self._time_parser.is_time_field(name))

    def _build_batch(self, table: _CellTable, metadata: RowMetadata, keys: list[str] | None) -> DecodedBatch:
        message_index, key_index = metadata.message_index, metadata.key_index
        row_count = len(message_index)
        if key_index is None:
            key_index = np.zeros(row_count, np.int32) if keys is None else np.arange(row_count, dtype=np.int32)
        keys = keys or [""]
        warnings: IndexedTexts = []
        if self._settings.key and row_count and not self._has_key_warning and "" in keys:
            self._has_key_warning = True
            text = f"no value for the key {quote_value(', '.join(self._settings.key))}; such records share one series"
            warnings.append((int((key_index == keys.index("")).argmax()), text))
        times, time_warning = self._get_event_times(table, metadata.times)
        if time_warning and not self._has_time_warning:
            self._has_time_warning = True
            warnings.append(time_warning)
        if not all(field.is_scored or not field.is_read for field in table.fields):
            table.values[~np.array([field.is_scored for field in table.fields])[table.columns]] = np.nan
        dates = [(int(table.get_rows(cell)), table.get_input_value(cell)) for cell in table.find_cells(AMBIGUOUS_DATE)]
        rejected = [(row, f"{quote_value(text)}: {AMBIGUOUS_DATE_REASON}") for row, text in dates]
        rejected += _find_limit_violations(table, keys, key_index)
        batch = Batch(keys, key_index, times, _split_text_columns(table), table.starts, table.columns, table.values)
        batch.start_times, batch.has_partial_rows = metadata.start_times, metadata.has_partial_rows
        warnings, dates, rejected = (map_to_messages(items, message_index) for items in (warnings, dates, rejected))
        decoded = DecodedBatch(batch, message_index, [], 0, warnings, table.time_field, ambiguous_dates=dates)
        return decoded.reject_messages(rejected)

    def _get_event_times(
        self, table: _CellTable, format_times: list[Any] | None
    ) -> tuple[NDArray[np.int64], tuple[int, str] | None]:
        """Return the times, and a warning for the first row without one. Only the setting `time` overrides a format."""
        times, warning = self._extract_field_times(table), None
        if format_times is not None:
            table.time_field = table.time_field if self._settings.time else None
            microseconds, types = self._time_parser.parse_values(format_times)
            parsed = np.where(types == TIMESTAMP, microseconds, NO_TIME).astype(np.int64)
            times = np.where(times == NO_TIME if self._settings.time else parsed != NO_TIME, parsed, times)
            if len(rows := np.flatnonzero((types == TEXT) | (types == AMBIGUOUS_DATE))):
                warning = rows[0], f"cannot read the time {quote_value(format_times[rows[0]])}; {_TIME_FORMAT_HINT}"
        if not self._has_time_warning and (self._settings.time or any(field.is_time for field in table.fields)):
            warning = warning or self._describe_missing_time(table, times == NO_TIME)
        return times, warning

    def _extract_field_times(self, table: _CellTable) -> NDArray[np.int64]:
        """Return each row's best-ranked timestamp, and clear all time cells: as fields they would always be new."""
        times = np.full(len(table.starts) - 1, NO_TIME)
        timestamp_cells, time_of_day_cells = table.find_cells(TIMESTAMP), table.find_cells(TIME_OF_DAY)
        columns = table.columns[timestamp_cells]
        names = {index: table.fields[index].column.name for index in np.bincount(columns).nonzero()[0].tolist()}
        for index in sorted(names, key=lambda index: rank_time_field(names[index]))[::-1]:
            if table.fields[index].is_time or not self._settings.time:
                table.time_field = names[index]
                cells = timestamp_cells if len(names) == 1 else timestamp_cells[columns == index]
                times[slice(None) if len(cells) == len(times) else table.get_rows(cells)] = table.values[cells]
                if len(time_of_day_cells) and normalize_name(names[index]) in ("date", "day"):
                    offset_cells = time_of_day_cells[np.isin(table.get_rows(time_of_day_cells), table.get_rows(cells))]
                    times[table.get_rows(offset_cells)] += table.values[offset_cells].astype(np.int64)
        table.values[timestamp_cells] = table.values[time_of_day_cells] = np.nan
        return times

    def _describe_missing_time(self, table: _CellTable, is_missing: NDArray[np.bool_]) -> tuple[int, str] | None:
        if not is_missing.any():
            return None
        is_time = np.array([field.is_time for field in table.fields], bool)[table.columns]
        cells = np.flatnonzero(is_time & (table.types == TEXT))
        if len(cells := cells[is_missing[table.get_rows(cells)]]):
            name, text = table.fields[table.columns[cells[0]]].column.name, table.get_input_value(cells[0])
            cause = f"cannot read {quote_value(text)} in {quote_value(name)} as a time"
            return table.get_rows(cells)[0], f"{cause}; {_TIME_FORMAT_HINT}"
        if (name := self._settings.time or "") and not (table.types == AMBIGUOUS_DATE).any():
            return int(is_missing.argmax()), f"no time in {quote_value(name)}; such records are scored without one"
        return None


def map_to_messages(items: IndexedTexts, message_index: Any) -> IndexedTexts:
    """Replace the row index of each of `items` with the index of that row's message."""
    return [(int(message_index[row]), text) for row, text in items]


def _is_float_array(values: Values) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind == "f"


def _split_text_columns(table: _CellTable) -> list[Column]:
    """Move text cells to separate columns of kind `TEXT`, and return all columns."""
    columns = [field.column for field in table.fields]
    if len(cells := table.find_cells(TEXT)):
        has_text = np.bincount(table.columns[cells]) > 0
        table.columns[cells] = (len(columns) + np.cumsum(has_text) - 1)[table.columns[cells]]
        columns += [Column(column.name, Kind.TEXT) for column in compress(columns, has_text)]
    return columns


def _find_limit_violations(table: _CellTable, keys: list[str], key_index: NDArray[np.int32]) -> IndexedTexts:
    violations = []
    if max(map(len, keys), default=0) > MAX_KEY_LENGTH:
        violations += [(row, KEY_TOO_LONG) for row, index in enumerate(key_index) if len(keys[index]) > MAX_KEY_LENGTH]
    if any(is_too_long := [len(field.column.name) > MAX_NAME_LENGTH for field in table.fields]):
        rows = table.get_rows(np.flatnonzero(np.array(is_too_long)[table.columns] & ~np.isnan(table.values)))
        violations += [(row, NAME_TOO_LONG) for row in rows.tolist()]
    if len(table.fields) > MAX_FIELDS:
        rows = np.flatnonzero(count_row_cells(table.values, table.starts) > MAX_FIELDS)
        reason = f"a record has more than {MAX_FIELDS:,} fields; choose some with fields or ignore"
        violations += [(row, reason) for row in rows.tolist()]
    return violations
