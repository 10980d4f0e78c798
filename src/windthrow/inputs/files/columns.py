"""Vectorized operations on polars columns: flattening, keys and timestamps."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from windthrow.errors import InputError
from windthrow.inputs.keys import format_keys, join_key_parts
from windthrow.inputs.limits import MAX_VALUES
from windthrow.inputs.text import quote_value

_ISO_TIME = re.compile(r"[12][0-9-]{9}([T ])[0-9:]{6}[0-5][0-9](?:\.[0-9]{1,6})?(Z|[+-][01][0-9]:[0-5][0-9]|)")
_DATETIME_DAY_RANGE = (-719_161, 2_932_895)  # since 1970: the years 1 to 9999, minus a day at each end for time zones
_TICKS_PER_DAY = {"ms": 86_400_000, "us": 86_400_000_000}  # nanoseconds cannot exceed that range


def mask_out_of_range_times(column: pl.Series) -> pl.Series:
    """Set times that `datetime` cannot represent, such as a database's `infinity`, to null. They make polars panic."""
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_unit in _TICKS_PER_DAY:
        days = column.to_physical() // _TICKS_PER_DAY[column.dtype.time_unit]
    elif column.dtype == pl.Date:
        days = column.to_physical()
    else:
        return column
    return column.zip_with(days.is_between(*_DATETIME_DAY_RANGE), column.clear(len(column)))


def flatten_column(column: pl.Series) -> Iterator[pl.Series]:
    """Yield the leaves of `column`, with the same dotted names as nested JSON."""
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    if column.dtype == pl.Object:
        column = pl.Series(column.name, [None if cell is None else str(cell) for cell in column], pl.String)
    if isinstance(column.dtype, pl.Struct):
        children = [(child.name, child) for child in column.struct.unnest()]
    elif isinstance(column.dtype, (pl.List, pl.Array)):
        lists = column.arr.to_list() if isinstance(column.dtype, pl.Array) else column
        max_length: Any = lists.list.len().max() or 0
        if max_length > MAX_VALUES:
            raise InputError(f"the column {quote_value(column.name)} holds a list of more than {MAX_VALUES:,} values")
        children = [(str(index), lists.list.get(index, null_on_oob=True)) for index in range(max_length)]
    else:
        yield column
        return
    for label, child in children:
        yield from flatten_column(child.alias(f"{column.name}.{label}"))


def index_keys(columns: list[pl.Series]) -> tuple[list[str], NDArray[np.int32]]:
    """Return the distinct keys in `columns`, and each row's index among them. All per-row work runs in polars."""
    if len(columns) == 1 and columns[0].dtype == pl.String:
        column = columns[0].fill_null("")
        unique = column.unique(maintain_order=True)
        return format_keys(unique.to_list()), column.cast(pl.Enum(unique)).to_physical().to_numpy().astype(np.int32)
    frame = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
    distinct = frame.unique(maintain_order=True)
    indexed = frame.join(distinct.with_row_index("key"), frame.columns, "left", nulls_equal=True, maintain_order="left")
    parts = [format_keys(column.to_list()) for column in distinct]
    keys = parts[0] if len(parts) == 1 else list(map(join_key_parts, zip(*parts, strict=True)))
    return keys, indexed["key"].to_numpy().astype(np.int32)


def parse_iso_column(column: pl.Series, naive_is_utc: bool) -> pl.Series | None:
    """Parse `column` if all its cells have one ISO 8601 format, for which polars agrees with `CellParser`."""
    match = _ISO_TIME.fullmatch(next(iter(column.drop_nulls().head(1)), ""))
    if not match or not (match[2] or naive_is_utc) or not column.str.contains(f"^{_ISO_TIME.pattern}$").all():
        return None
    zone = "%:z" if len(match[2]) > 1 else match[2]
    times = column.str.to_datetime(f"%Y-%m-%d{match[1]}%H:%M:%S%.f{zone}", time_unit="us", strict=False, cache=False)
    return times if times.null_count() == column.null_count() else None
