"""Detects the layout of a CSV file: its delimiter, its header, and the first line of data."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

from windthrow.errors import InputError
from windthrow.inputs.cells import KEYWORD_VALUES
from windthrow.inputs.files.csv.units import get_unit_factor
from windthrow.inputs.limits import MAX_VALUES

HEAD_LINES = 200  # far more than any title, metadata and header
_DELIMITERS = "\t;|,"  # on a tie the first wins, since a comma is the most likely to occur inside a cell
_MIN_DATA_ROWS = 3  # this many consecutive numeric rows are data rather than metadata
_NUMBER_OR_DATE = re.compile(r"\W{0,3}\d[\d\W]*(?:[eE][+-]?\d+|T\d.*|[AP]M|UTC)?|\d\d?\W[A-Z][a-z]+\W\d\d.*")
_NUMBER_WITH_SUFFIX = re.compile(r"\W{0,3}\d[\d.,]*(\s\D+[23]?)")
_TIME_COLUMN_NAME = re.compile(r"(?<![a-z])(?:date|time|datetime|timestamp)(?![a-z])", re.IGNORECASE)
_MAX_UNIT_ROWS = 3  # data loggers write units, and how each column was aggregated
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')
_NO_HEADER = "there is no header, so the columns are called x0, x1, ..."

type Row = tuple[int, list[str]]  # the number of its last line, and its cells


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    skipped_lines: int
    is_final: bool
    """Whether data rows were found, so that more lines would not change the layout."""
    warning: str | None = None


def detect_layout(file_name: str, lines: list[str], delimiter: str | None) -> Layout:
    if hint := _EXCEL_HINT.fullmatch(lines[0]):
        lines, delimiter = ["", *lines[1:]], delimiter or hint[1]
    lines = _clear_comments(lines)
    delimiter = delimiter or max(_DELIMITERS, key=lambda candidate: _count_regular_rows(_split_rows(lines, candidate)))
    if not (rows := _split_rows(lines, delimiter)):
        return Layout(delimiter, [], len(lines), is_final=False)
    if (width := _get_modal_width(rows)) > MAX_VALUES:
        raise InputError(f"{file_name} has more than {MAX_VALUES:,} columns")
    second_half = [cells for _, cells in rows[len(rows) // 2 :]]
    numeric = [i for i in range(width) if _is_numeric_column([cells[i] for cells in second_half if i < len(cells)])]
    is_data = [_is_data_row(cells, numeric) and not _is_range_header(cells) for _, cells in rows]
    start = next((row for row in range(len(rows)) if all(is_data[row : row + _MIN_DATA_ROWS])), len(rows))
    is_final = start + _MIN_DATA_ROWS <= len(rows)
    header = _find_header(rows[:start], is_data, numeric, width)
    if start == 0 and any(map(_is_text, _select_cells(rows[0][1], numeric))):
        header = 0  # such as `time,50,95,99`
    if header is None:
        last_line = rows[start - 1][0] if start else 0
        if start and len(rows[start - 1][1]) == 1 < width:
            raise InputError(f"{file_name}: line {last_line} names one column, but {width} follow; set delimiter")
        return Layout(delimiter, [f"x{index}" for index in range(width)], last_line, is_final, _NO_HEADER)
    last_line, warning = rows[header][0], None
    below_header = rows[header + 1 : start][:_MAX_UNIT_ROWS]
    if unit_rows := list(takewhile(lambda row: _is_unit_row(row[1], numeric), below_header)):
        last_line = unit_rows[-1][0]
        subject = f"line {last_line} is" if len(unit_rows) == 1 else f"lines {unit_rows[0][0]} to {last_line} are"
        warning = f"{subject} skipped as units: there is no number in the numeric columns"
    return Layout(delimiter, _deduplicate_names(rows[header][1]), last_line, is_final, warning)


def _clear_comments(lines: list[str]) -> list[str]:
    """Replace leading comment lines with empty lines, except the last, which may be the header."""
    count = max(next((index for index, line in enumerate(lines) if not line.startswith("#")), 0) - 1, 0)
    return [""] * count + lines[count:]


def _split_rows(lines: list[str], delimiter: str) -> list[Row]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    rows = []
    with suppress(csv.Error):  # reported with its line number when the rows are read
        for cells in reader:
            if "".join(cells).strip():
                rows.append((reader.line_num, [cell.strip() for cell in cells]))
    return rows


def _get_modal_width(rows: list[Row]) -> int:
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _count_regular_rows(rows: list[Row]) -> int:
    width = _get_modal_width(rows)
    row_count = sum(len(cells) == width for _, cells in rows)
    return row_count if width > 1 and 2 * row_count >= len(rows) else 0


def _select_cells(cells: list[str], indices: list[int]) -> list[str]:
    return [cells[index] for index in indices if index < len(cells)]


def _is_number(cell: str) -> bool:
    if len(cell) >= 64:
        return False
    quantity = _NUMBER_WITH_SUFFIX.fullmatch(cell)
    return bool(_NUMBER_OR_DATE.fullmatch(cell) or (quantity and get_unit_factor(quantity[1])))


def _is_text(cell: str) -> bool:
    return cell.lower() not in KEYWORD_VALUES and cell.lower() not in ("nan", "inf") and not _is_number(cell)


def _is_numeric_column(column: list[str]) -> bool:
    return sum(map(_is_number, column)) > sum(map(_is_text, column))


def _is_data_row(cells: list[str], numeric_indices: list[int]) -> bool:
    selected = _select_cells(cells, numeric_indices)
    number_count, text_count = sum(map(_is_number, selected)), sum(map(_is_text, selected))
    has_enough_cells = 2 * len(selected) >= len(numeric_indices) > 0
    return has_enough_cells and number_count >= text_count and (number_count > 0 or all(selected))


def _is_range_header(cells: list[str]) -> bool:
    """pandas names columns 0, 1, 2 by default."""
    names = cells[1:] if cells[0] == "" else cells
    return len(cells) > 1 and names == list(map(str, range(len(names))))


def _is_unit_row(cells: list[str], numeric_indices: list[int]) -> bool:
    selected = _select_cells(cells, numeric_indices)
    is_separator = not "".join(cells).strip("-:")
    return (is_separator or any(map(_is_text, selected))) and not any(map(_is_number, selected))


def _find_header(rows: list[Row], is_data: list[bool], numeric_indices: list[int], width: int) -> int | None:
    """Return the index of the row that names the columns, among the `rows` of titles, metadata and units."""
    has_data = any(is_data)

    def rank_row(row_index: int) -> tuple[int, ...]:
        cells = rows[row_index][1]
        name_count = min(width, len(set(filter(None, cells))))
        if not has_data:
            return (name_count,)
        has_no_number = not any(map(_is_number, cells))
        has_time_name = any(map(_TIME_COLUMN_NAME.search, _select_cells(cells, numeric_indices)))
        is_time_header = has_time_name and has_no_number and name_count >= max(2, width - 1)
        follows_empty_line = row_index > 0 and rows[row_index][0] > rows[row_index - 1][0] + 1
        # Metadata precedes the header and units follow it, so the last row that names a time column is the header.
        return (
            is_time_header * (row_index + 1),
            name_count,
            follows_empty_line * row_index,
            len(cells) == width,
            has_no_number,
        )

    candidates = [
        row_index
        for row_index, (_, cells) in enumerate(rows)
        if not is_data[row_index] and len(cells) >= width - 1 > -1
    ]
    return max(
        (row_index for row_index in candidates if len(rows[row_index][1]) > 1 or width == 1), key=rank_row, default=None
    )


def _deduplicate_names(cells: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for index, cell in enumerate(cells):
        name = " ".join(cell.removeprefix("# " if index == 0 else "").split()) or f"x{index}"
        while name in names:
            name += f"_{index}"
        names[name] = None
    return list(names)
