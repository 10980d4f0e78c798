"""Splits a block of CSV lines into a table of cells, with the first line of each row."""

import csv
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from windthrow.errors import InputError
from windthrow.inputs.files.csv.layout import Layout
from windthrow.inputs.limits import MAX_MESSAGE_BYTES


@dataclass(slots=True)
class CellBlock:
    """A row's message index is the index of its first line within the block."""

    cells: pl.DataFrame
    line_index: NDArray[np.int64]
    rejected: list[tuple[int, str]]
    line_count: int
    remainder: str = ""
    """The start of a row that continues in the next block."""


def split_with_polars(data: bytes, layout: Layout, numeric_types: Mapping[str, pl.DataType]) -> CellBlock | None:
    """Return None unless all rows are valid: polars is much faster than `csv`, but reports no line numbers.

    The columns in `numeric_types` get those types if all their cells parse. Otherwise every column is a string.
    """
    if len(data) > MAX_MESSAGE_BYTES or (b'"' in data and not _has_standard_quoting(data, layout.delimiter)):
        return None
    line_count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    header = layout.delimiter.join("0" * len(layout.names)).encode() + b"\n"  # polars treats the first line specially
    for types in (numeric_types, {}) if numeric_types else ({},):
        schema = {name: types.get(name, pl.String()) for name in layout.names}
        with suppress(pl.exceptions.PolarsError):
            cells = pl.read_csv(header + data, has_header=False, separator=layout.delimiter, schema=schema)[1:]
            sizes = (column.str.len_bytes() for column in cells if column.dtype == pl.String)
            if len(cells) == line_count and not any((size > csv.field_size_limit()).any() for size in sizes):
                return CellBlock(cells.cast({pl.Int64: pl.Float64}), np.arange(line_count), [], line_count)
    return None


def _has_standard_quoting(data: bytes, delimiter: str) -> bool:
    """Whether quotes enclose only whole single-line cells, which polars and `csv` parse identically."""
    terminators = rf"\x{{{ord(delimiter):x}}}\n"
    cell = rf'(?:"(?:[^"\n]|"")*"|[^"{terminators}]*)[{terminators}]'
    return pl.Series([data]).cast(pl.String).str.contains(rf"\A(?:{cell})*\z").item()


def split_with_csv_module(text: str, layout: Layout, file_name: str, first_line: int) -> CellBlock:
    lines = [line + "\n" for line in text.split("\n")]  # the last is empty, and only an unclosed quote consumes it
    reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True)
    width, rows, line_indices, rejected, start = len(layout.names), [], [], [], 0
    while start < len(lines) - 1:
        try:
            cells = next(reader)
        except csv.Error:
            if reader.line_num > start + 1:
                raise InputError(f"{file_name}, line {first_line + start}: a quoted cell never closes") from None
            rejected.append((start, f"a cell is longer than {csv.field_size_limit():,} characters"))
        else:
            if reader.line_num == len(lines):
                break
            if len(cells) > width and "".join(cells[width:]).strip():
                rejected.append((start, f"the row has {len(cells):,} cells, but the header has {width:,}"))
            else:
                rows.append(cells if len(cells) == width else (cells + [""] * width)[:width])
                line_indices.append(start)
        start = reader.line_num
    columns = dict(zip(layout.names, zip(*rows, strict=True), strict=False))
    frame = pl.DataFrame(columns, schema=dict.fromkeys(layout.names, pl.String))
    return CellBlock(frame, np.array(line_indices, np.int64), rejected, start, "".join(lines[start:-1]))
