"""A scan's results as JSON lines, CSV or Parquet, written incrementally."""

import io
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Literal

import numpy as np
import polars as pl

from windthrow.errors import InputError
from windthrow.inputs.sources.json_encoding import encode_json
from windthrow.outputs.builders import describe_rejection
from windthrow.outputs.scored_chunk import RESULT_SCHEMA, ScoredChunk

type Writer = Callable[[ScoredChunk], None]
type Encoder = Callable[[ScoredChunk], bytes]
type FileType = Literal["jsonl", "csv", "parquet"]

_FILE_TYPES: dict[str, FileType] = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".parquet": "parquet"}
_FORMATTED_TIMES = pl.col(RESULT_SCHEMA["time"]).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
# A spreadsheet evaluates a cell that starts like a formula, unless an apostrophe precedes it.
_ESCAPED_TEXTS = pl.col("key", "field").str.replace(r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])", "'$1")  # noqa: RUF001
_EMPTY_FRAME = pl.DataFrame(schema=RESULT_SCHEMA)


def encode_json_lines(scored: ScoredChunk, every_row: bool) -> bytes:
    """The result columns and, for an alert, also `source`, `fields` and `record`."""
    chunk, rows = scored.chunk, np.flatnonzero(scored.verdicts.alert)
    if not every_row and not len(rows):
        return b""
    frame = scored.build_frame(only_alerts=not every_row).with_columns(_FORMATTED_TIMES)
    buffer = io.BytesIO()
    frame.write_ndjson(buffer)
    if not len(rows):
        return buffer.getvalue()
    lines = buffer.getvalue().split(b"\n")
    # polars writes infinity as null.
    for line in (frame["alert"] & (frame["score"].is_infinite() | frame["density_ratio"].is_infinite())).arg_true():
        lines[line] = encode_json(frame.row(line, named=True))
    indexes = frame["alert"].arg_true().to_list(), rows.tolist(), chunk.decoded.message_index[rows].tolist()
    for line, row, message, record in zip(*indexes, scored.get_records(rows), strict=True):
        fields = list(map(vars, scored.get_evidence(row)))
        details = encode_json({"source": chunk.get_source(message), "fields": fields, "record": record})
        lines[line] = b"%b,%b" % (lines[line][:-1], details[1:])
    return b"\n".join(lines)


def encode_dead_letters(scored: ScoredChunk) -> bytes:
    lines = []
    for message, reason in scored.get_dead_letters():
        rejection = describe_rejection(*scored.chunk.get_raw_message(message), reason, scored.redactor)
        lines.append(encode_json({"source": scored.chunk.get_source(message), **rejection}))
    return b"\n".join([*lines, b""])


def create_stream_writer(get_stream: Callable[[], IO[bytes]], encode: Encoder) -> Writer:
    def write_chunk(scored: ScoredChunk) -> None:
        get_stream().write(encode(scored))
        get_stream().flush()

    return write_chunk


@contextmanager
def open_file_writer(path: Path, encode: Encoder, header: bytes = b"") -> Iterator[Writer]:
    """Opens the file at the first chunk, so that a scan that fails to start preserves an earlier result."""
    with ExitStack() as stack:

        @cache
        def open_file() -> IO[bytes]:
            file = path.open("wb")
            stack.callback(translate_write_errors(path)(file.close))  # closing retries a failed flush
            file.write(header)
            return file

        yield translate_write_errors(path)(create_stream_writer(open_file, encode))


def get_file_type(path: Path) -> FileType:
    if (file_type := _FILE_TYPES.get(path.suffix.lower())) is None:
        raise InputError(f"cannot infer the output format of {path}: its name must end in .jsonl, .csv or .parquet")
    return file_type


def encode_frame(frame: pl.DataFrame, file_type: FileType, include_header: bool = True) -> bytes:
    """`frame` has the columns `key` and `field`, and its times are in UTC."""
    buffer = io.BytesIO()
    match file_type:
        case "jsonl":
            frame.with_columns(_FORMATTED_TIMES).write_ndjson(buffer)
        case "csv":
            frame.with_columns(_FORMATTED_TIMES, _ESCAPED_TEXTS).write_csv(buffer, include_header=include_header)
        case "parquet":
            frame.write_parquet(buffer)
    return buffer.getvalue()


def open_result_writer(path: Path, every_row: bool) -> AbstractContextManager[Writer]:
    def encode_csv_rows(scored: ScoredChunk) -> bytes:
        return encode_frame(scored.build_frame(only_alerts=not every_row), "csv", include_header=False)

    match get_file_type(path):
        case "jsonl":
            return open_file_writer(path, lambda scored: encode_json_lines(scored, every_row))
        case "csv":
            return open_file_writer(path, encode_csv_rows, encode_frame(_EMPTY_FRAME, "csv"))
        case "parquet":
            return _open_parquet_writer(path, every_row)


@contextmanager
def _open_parquet_writer(path: Path, every_row: bool) -> Iterator[Writer]:
    """polars cannot append to a Parquet file, so the chunks are first written to temporary files in its directory."""
    with translate_write_errors(path):
        temporary_directory = tempfile.TemporaryDirectory(dir=path.parent)
    with temporary_directory as directory:
        part_paths: list[Path] = []

        def write_chunk(scored: ScoredChunk) -> None:
            frame = scored.build_frame(only_alerts=not every_row)
            if len(frame) or not part_paths:
                part_paths.append(Path(directory, f"{len(part_paths)}.parquet").resolve())
                with translate_write_errors(path):
                    frame.write_parquet(part_paths[-1], compression="lz4", statistics=False)

        yield write_chunk
        with translate_write_errors(path):
            (pl.scan_parquet(part_paths, glob=False) if part_paths else _EMPTY_FRAME.lazy()).sink_parquet(
                path.resolve()
            )


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    except pl.exceptions.ComputeError as error:  # how polars reports some I/O errors
        raise InputError(f"cannot write {path}: {str(error).splitlines()[0]}") from None


def write_text_file(path: Path, text: str) -> None:
    """If the write fails, a file that it created is removed, so that no truncated file remains."""
    with translate_write_errors(path):
        is_new = not path.exists()
        try:
            path.write_text(text, encoding="utf-8")
        except OSError:
            if is_new:
                path.unlink(missing_ok=True)
            raise
