"""Reads inputs with typed columns as chunks: Parquet files, and polars and pandas frames."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from windthrow.errors import InputError
from windthrow.inputs.files.chunk import Chunk, create_source_getter
from windthrow.inputs.files.frames import FrameReader, get_rows_per_chunk
from windthrow.inputs.files.stream import InputStream
from windthrow.settings.inputs import InputSettings

_CHUNKS_PER_SLICE = 16  # 64 MB, which spans several typical row groups, so that few are decoded twice


def read_frame(source: Any, settings: InputSettings) -> Iterator[Chunk]:
    if isinstance(source, pl.LazyFrame):
        frames = source.collect_batches(chunk_size=get_rows_per_chunk(len(source.collect_schema())))
        return _read_chunks(None, frames, None, settings)
    if not (isinstance(source, (pl.DataFrame, pl.Series)) or hasattr(source, "reset_index")):
        raise InputError(f"cannot scan a {type(source).__name__}; give a path, or a polars or pandas frame")
    frame = _convert_pandas_frame(source) if hasattr(source, "reset_index") else pl.DataFrame(source)
    return _read_chunks(None, frame.iter_slices(get_rows_per_chunk(frame.width)), len(frame), settings)


def read_parquet(stream: InputStream, settings: InputSettings) -> Iterator[Chunk]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(stream.name)
        if stream.is_compressed or not path.is_file():  # Parquet's metadata is at the end, so it must be seekable
            path = Path(directory, "input.parquet")
            with path.open("wb") as copy:
                shutil.copyfileobj(stream.file, copy)
        try:
            table = pl.scan_parquet(path.resolve(), glob=False)
            row_count = table.select(pl.len()).collect().item()
            yield from _read_chunks(stream.name, _slice_parquet(table, row_count), row_count, settings)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"cannot read {stream.name} as Parquet: {str(error).splitlines()[0]}") from None


def _slice_parquet(table: pl.LazyFrame, row_count: int) -> Iterator[pl.DataFrame]:
    """Replaces `collect_batches`, whose read-ahead is unbounded if the consumer is slower."""
    chunk_rows = get_rows_per_chunk(len(table.collect_schema()))
    for start in range(0, row_count, _CHUNKS_PER_SLICE * chunk_rows):
        yield from table.slice(start, _CHUNKS_PER_SLICE * chunk_rows).collect().iter_slices(chunk_rows)


def _read_chunks(
    name: str | None, frames: Iterable[pl.DataFrame], row_count: int | None, settings: InputSettings
) -> Iterator[Chunk]:
    reader, rows = FrameReader(name or "the frame", settings), range(0)
    for frame in frames:
        rows = range(rows.stop, rows.stop + len(frame))
        chunk = reader.read_chunk(frame, create_source_getter(name, "row", rows), np.arange(len(frame)))
        yield replace(chunk, progress=rows.stop / row_count if row_count else None)


def _convert_pandas_frame(frame: Any) -> pl.DataFrame:
    """The index becomes a column if it contains datetimes or has a name. pandas is not imported."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    if frame.index.dtype.kind == "M" or all(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index()
    if len(set(map(str, frame.columns))) < len(frame.columns):
        raise InputError("the frame has two columns of the same name")
    return pl.DataFrame([_convert_pandas_column(column).alias(str(name)) for name, column in frame.items()])


def _convert_pandas_column(column: Any) -> pl.Series:
    try:
        return pl.Series(column, nan_to_null=True)
    except TypeError, ValueError, NotImplementedError, ImportError:  # mixed types, or no pyarrow
        cells = zip(column.notna(), column, strict=True)
        return pl.Series([str(value) if is_present else None for is_present, value in cells], dtype=pl.String)
