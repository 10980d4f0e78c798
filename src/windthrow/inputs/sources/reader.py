"""Reads any stored input as chunks: files of each type, standard input and data frames."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, starmap
from pathlib import Path
from typing import Any

from windthrow.errors import InputError
from windthrow.inputs.batch_builder import AMBIGUOUS_DATE_REASON
from windthrow.inputs.decoding import make_decoder
from windthrow.inputs.files.chunk import Chunk, create_source_getter
from windthrow.inputs.files.csv.reader import read_csv
from windthrow.inputs.files.messages import MessageBlock, read_binary_messages, read_text_messages
from windthrow.inputs.files.prometheus_response import is_query_response, read_samples
from windthrow.inputs.files.stream import STDIN, InputStream, open_stream
from windthrow.inputs.files.tables import read_frame, read_parquet
from windthrow.inputs.format_detection import detect_format
from windthrow.inputs.sources.record_order import order_chunks
from windthrow.inputs.text import quote_value
from windthrow.settings.inputs import InputSettings

_CSV_SUFFIXES, _JSON_SUFFIXES = (".csv", ".tsv"), (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r"(?:[^\n]*\n){0,3}\s*[\[{]")  # the first line may be truncated, as by `tail -c`
_DAY_AND_MONTH = re.compile(r"(\d\d?)\D+(\d\d?)")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")  # occurs in protobuf tags, but not in text
_DETECTION_LINE_COUNT = 10

log = logging.getLogger(__name__)


def read_source(source: Any, settings: InputSettings, record_limit: int | None = None) -> Iterator[Chunk]:
    """Read a path, a list of paths (`-` is standard input), or a polars or pandas frame, in scoring order."""
    chunks = _read_with_date_order(source, settings)
    chunks = limit_records(chunks, record_limit) if record_limit else chunks
    return order_chunks(chunks, settings.record_order, is_pipe=not is_rereadable(source))


def limit_records(chunks: Iterable[Chunk], record_limit: int) -> Iterator[Chunk]:
    """Yield whole chunks until they contain at least `record_limit` records."""
    for chunk in chunks:
        yield chunk
        if (record_limit := record_limit - len(chunk.decoded.batch) - len(chunk.decoded.rejected)) <= 0:
            return


def is_rereadable(source: Any) -> bool:
    """False if `source` is or includes a pipe."""
    if isinstance(source, (list, tuple)):
        return all(map(is_rereadable, source))
    return not isinstance(source, (str, os.PathLike)) or (source != STDIN and Path(source).is_file())


def _read_with_date_order(source: Any, settings: InputSettings) -> Iterator[Chunk]:
    sources = list(source) if isinstance(source, (list, tuple)) else [source]
    chunks = _read_sources(sources, settings)
    for index, chunk in enumerate(chunks):
        if chunk.decoded.ambiguous_dates:
            order = _find_date_order(chain([chunk], chunks)) if is_rereadable(sources) else None
            if order is None:
                message, text = chunk.decoded.ambiguous_dates[0]
                raise InputError(f"{chunk.format_location(message)}: {quote_value(text)}: {AMBIGUOUS_DATE_REASON}")
            yield from islice(_read_sources(sources, settings.model_copy(update={"date_order": order})), index, None)
            return
        yield chunk


def _find_date_order(chunks: Iterable[Chunk]) -> str | None:
    """Read ahead to a day after the 12th. This only selects a date format, so later records change no verdict."""
    for chunk in chunks:
        for _, text in chunk.decoded.ambiguous_dates:
            first, second = map(int, _DAY_AND_MONTH.findall(text)[0])
            if (first > 12) != (second > 12):
                return "dmy" if first > 12 else "mdy"
    return None


def _read_sources(sources: Sequence[Any], settings: InputSettings) -> Iterator[Chunk]:
    has_size = len(sources) == 1 or is_rereadable(sources)
    for index, source in enumerate(sources):
        read_chunks = _read_file if isinstance(source, (str, os.PathLike)) else read_frame
        for chunk in read_chunks(source, settings):
            progress = (index + chunk.progress) / len(sources) if has_size and chunk.progress is not None else None
            yield replace(chunk, progress=progress)


def _read_file(source: Any, settings: InputSettings) -> Iterator[Chunk]:
    with open_stream(os.fspath(source)) as stream:
        if stream.first_bytes.startswith(b"PAR1") or stream.suffix == ".parquet":
            yield from read_parquet(stream, settings)
            return
        if stream.first_bytes.startswith(b"PK\x03\x04"):
            raise InputError(f"{stream.name} is a workbook or a zip archive; save it as CSV, or extract it")
        is_json = stream.first_bytes.lstrip(b"\xef\xbb\xbf").startswith((b"{", b"["))
        if (settings.format == "otlp" or settings.schema_registry) and not (is_json or stream.suffix in _CSV_SUFFIXES):
            chunks = _decode_blocks(stream.name, "message", read_binary_messages(stream), settings)
        else:
            chunks = _read_text(stream, settings)
        for chunk in chunks:
            yield replace(chunk, progress=stream.get_progress())


def _read_text(stream: InputStream, settings: InputSettings) -> Iterator[Chunk]:
    head, texts = _peek_text(stream, settings)
    if settings.format in ("json", "prometheus") and not settings.unnest and is_query_response(stream.name, head):
        sample_settings = settings.model_copy(update={"format": "prometheus"})
        return _decode_blocks(stream.name, "sample", read_samples(stream.name, texts), sample_settings)
    if "format" not in settings.model_fields_set:
        detected = detect_format(head.encode(errors="replace").split(b"\n", _DETECTION_LINE_COUNT)[:-1])
        if detected not in (None, "json"):
            log.warning("%s looks like the format %s; set format to get its keys and counters", stream.name, detected)
    is_json = stream.suffix in _JSON_SUFFIXES or _JSON_START.match(head)
    if stream.suffix not in _CSV_SUFFIXES and (is_json or settings.format != "json"):
        return _decode_blocks(stream.name, "line", read_text_messages(stream.name, head, texts), settings)
    return read_csv(stream.name, texts, settings)


def _peek_text(stream: InputStream, settings: InputSettings) -> tuple[str, Iterator[str]]:
    """Return the first block of text, and all blocks including the first."""
    head = next(texts := stream.read_text_blocks(settings.encoding))
    return head, chain([head], texts)


def read_first_file_messages(path: str, settings: InputSettings) -> list[bytes | None]:
    """Return a sample for format detection, which is empty for CSV and Parquet."""
    with open_stream(path) as stream:
        if (prefix := stream.first_bytes).startswith(b"PAR1") or stream.suffix in _CSV_SUFFIXES:
            return []
        if prefix.startswith(b"\0") or (prefix.startswith(b"\n") and _CONTROL_BYTE.search(prefix)):
            return list(next(read_binary_messages(stream), ([], []))[0])
        head, texts = _peek_text(stream, settings)
        is_response = is_query_response(stream.name, head)
        blocks = read_samples(stream.name, texts) if is_response else read_text_messages(stream.name, head, texts)
        return list(next(blocks, ([], []))[0])


def _decode_blocks(name: str, unit: str, blocks: Iterable[MessageBlock], settings: InputSettings) -> Iterator[Chunk]:
    decoder = make_decoder(settings)

    def decode_block(values: list[bytes], numbers: Sequence[int]) -> Chunk:
        decoded = decoder.decode(values, [None] * len(values))
        return Chunk(decoded, create_source_getter(name, unit, numbers), lambda message: (None, values[message]))

    return starmap(decode_block, blocks)
