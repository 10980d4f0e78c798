"""Reads a CSV file as chunks, one block of lines at a time."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import batched, chain

import polars as pl

from windthrow.errors import InputError
from windthrow.inputs.files.chunk import Chunk, create_source_getter
from windthrow.inputs.files.csv.layout import HEAD_LINES, Layout, detect_layout
from windthrow.inputs.files.csv.numbers import NumberParser
from windthrow.inputs.files.csv.splitting import split_with_csv_module, split_with_polars
from windthrow.inputs.files.frames import FrameReader, get_rows_per_chunk
from windthrow.inputs.files.stream import align_to_lines
from windthrow.inputs.limits import MAX_MESSAGE_BYTES
from windthrow.settings.inputs import InputSettings

_PIPE_HEAD_LINES = 30  # a pipe with no numeric row in this many lines is read as a table of text
_FOOTER = re.compile(r'[\s",;|]*((?:grand )?totals?|sum|summe|average|mean):?"? *[,;|\t]|\s*```', re.IGNORECASE)

log = logging.getLogger(__name__)


def read_csv(name: str, texts: Iterable[str], settings: InputSettings) -> Iterator[Chunk]:
    blocks = align_to_lines(texts)
    head, layout = _read_head(name, blocks, settings)
    if not layout.names:
        return
    if layout.warning:
        log.warning("%s: %s", name, layout.warning)
    reader, remainder = _BlockReader(name, layout, settings), ""
    for text in chain(["".join(head.split("\n", layout.skipped_lines)[layout.skipped_lines :])], blocks):
        body, footer = _split_footer(remainder + text, head)
        remainder = ""
        for block in _split_block(body, get_rows_per_chunk(len(layout.names))):
            chunk, remainder = reader.read_block(remainder + block)
            yield chunk
        remainder += footer
    location = f"{name}, line {reader.next_line}"
    if _FOOTER.match(remainder):
        log.warning("%s: the last row is not data but a total or a footer, so it is skipped", location)
    elif remainder.strip():
        raise InputError(f"{location}: a quotation mark opens a cell here and never closes")


def _read_head(name: str, blocks: Iterator[str], settings: InputSettings) -> tuple[str, Layout]:
    head, layout = "", Layout(",", [], 0, is_final=False)
    for block in blocks:
        head += block
        lines = head.split("\n", HEAD_LINES)[:-1]
        _encode_utf8(name, "\n".join(lines), 1)
        layout = detect_layout(name, lines, settings.delimiter)
        if layout.is_final or len(lines) >= _PIPE_HEAD_LINES or len(head) > MAX_MESSAGE_BYTES:
            break
    if not layout.names and head.strip(",;|\t \n"):
        raise InputError(f"{name}: found no table in its first {HEAD_LINES} lines; is it CSV, JSON lines or Parquet?")
    return head, layout


def _split_footer(text: str, head: str) -> tuple[str, str]:
    """Split off the last line of `text` if it resembles a totals row. It is read as data if more lines follow."""
    start = text.rstrip(",;|\t \n").rfind("\n") + 1
    footer = _FOOTER.match(text, start)
    if footer and (not footer[1] or head.count("\n" + footer[0]) <= 1):  # a series may be named "total"
        return text[:start], text[start:]
    return text, ""


def _split_block(text: str, max_lines: int) -> Iterable[str]:
    """Bounds memory: short lines under a wide header expand to many empty cells."""
    if text.count("\n") <= 2 * max_lines:
        return [text] if text else []
    return ("\n".join(lines) + "\n" for lines in batched(text.split("\n")[:-1], max_lines, strict=False))


def _encode_utf8(name: str, text: str, first_line: int) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        line_number = first_line + text.count("\n", 0, error.start)
        hint = "save it as UTF-8, or set encoding (cp1252 or utf-16, say)"
        raise InputError(f"{name}, line {line_number}: this is not UTF-8 text; {hint}") from None


class _BlockReader:
    def __init__(self, name: str, layout: Layout, settings: InputSettings) -> None:
        self.next_line = layout.skipped_lines + 1
        self._name, self._layout = name, layout
        self._number_parser = NumberParser(layout.delimiter, settings.decimal)
        self._frame_reader = FrameReader(name, settings, is_csv=True)
        self._frame_reader.match_columns(layout.names)

    def read_block(self, text: str) -> tuple[Chunk, str]:
        """Return the chunk, and the start of a row that continues in the next block."""
        first_line, data = self.next_line, _encode_utf8(self._name, text, self.next_line)
        block = split_with_polars(data, self._layout, self._number_parser.get_numeric_types())
        block = block or split_with_csv_module(text, self._layout, self._name, first_line)
        self.next_line += block.line_count
        cells = pl.DataFrame([_strip_cells(column) if column.dtype == pl.String else column for column in block.cells])
        line_index = block.line_index
        if all(cells.null_count().row(0)):
            has_value = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
            cells, line_index = cells.filter(has_value), line_index[has_value.to_numpy()]
        if first_line == self._layout.skipped_lines + 1 and len(cells):
            for column in cells.head(HEAD_LINES).cast(pl.Float64, strict=False):
                self._frame_reader.warn_of_serial_dates(column.drop_nulls())
        texts = [column for column in cells if column.dtype == pl.String and self._frame_reader.is_field(column.name)]
        parsed = self._number_parser.parse_columns(texts, lambda i: f"{self._name}, line {first_line + line_index[i]}")
        get_source = create_source_getter(self._name, "line", range(first_line, self.next_line))
        chunk = self._frame_reader.read_chunk(cells.with_columns(parsed), get_source, line_index)
        decoded = replace(chunk.decoded.reject_messages(block.rejected), skipped_count=len(block.cells) - len(cells))
        get_lines = cache(lambda: data.split(b"\n"))
        chunk = replace(chunk, decoded=decoded, get_raw_message=lambda index: (None, get_lines()[index]))
        return chunk, block.remainder


def _strip_cells(column: pl.Series) -> pl.Series:
    column = column.str.strip_chars()
    return column.set(is_empty, None) if (is_empty := column == "").any() else column
