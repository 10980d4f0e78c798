"""Scores stored records with the verdicts that the service would give."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from windthrow.errors import InputError
from windthrow.inputs.files.chunk import Chunk
from windthrow.inputs.sources.detector_factory import create_detector
from windthrow.inputs.sources.reader import is_rereadable, read_source
from windthrow.inputs.sources.record_order import RecordOrderError
from windthrow.outputs.redaction import Redactor
from windthrow.outputs.scored_chunk import RESULT_SCHEMA, ScoredChunk
from windthrow.scanning.incident_table import IncidentCollector
from windthrow.scanning.scan_counts import ScanCounts
from windthrow.settings.loading import ScanSettings
from windthrow.settings.operations import OperationsSettings
from windthrow.stream.detector import Detector
from windthrow.stream.verdicts import Verdicts

type ModelPath = Path | str | None
type _CollectorFactory = Callable[[Detector], _RowCollector | IncidentCollector]

log = logging.getLogger("windthrow.scan")


class _IncidentScanSettings(ScanSettings, OperationsSettings):
    """The settings that determine the verdicts, and which incidents are sent."""


class _RowCollector:
    def __init__(self) -> None:
        self._frames: list[pl.DataFrame] = []
        self._is_reordered = False

    def add_chunk(self, scored: ScoredChunk) -> None:
        self._frames.append(scored.build_frame())
        self._is_reordered |= scored.chunk.row_numbers is not None

    def build_frame(self) -> pl.DataFrame:
        frame = pl.concat(self._frames) if self._frames else pl.DataFrame(schema=RESULT_SCHEMA)
        return frame.sort("row") if self._is_reordered else frame


def scan(source: Any, *, model: ModelPath = None, save_model: ModelPath = None, **settings: Any) -> pl.DataFrame:
    """Score each record against the earlier records of its key.

    Input that is newest first or shuffled is scored in time order. Raises `WindthrowError` if the input is unreadable
    or has no field to score.

    Parameters
    ----------
    source
        A path, a list of paths, or a polars or pandas data frame.
    model
        A saved detector to continue from.
    save_model
        The path to save the detector to after the last record.
    **settings
        Any input or detector setting of docs/settings.md, such as `key`. Environment variables are not read.

    Returns
    -------
    polars.DataFrame
        A row for each record, in input order, with the columns `row`, `key`, `time`, `score`, `p_value`, `alert`,
        `incident`, `field`, `severity` and `density_ratio`.

    Examples
    --------
    >>> scan(pl.DataFrame({"cpu": [40.0] * 700 + [95.0]})).filter("alert").select("row", "field").rows()
    [(700, 'cpu')]
    """
    return _scan_in_order(source, ScanSettings.from_mapping(settings), model, save_model, lambda _: _RowCollector())


def scan_incidents(
    source: Any, *, model: ModelPath = None, save_model: ModelPath = None, **settings: Any
) -> pl.DataFrame:
    """Score records as `scan` does, and return their incidents. Memory use does not grow with the number of records.

    Parameters
    ----------
    source, model, save_model
        As for `scan`. Incidents that are open in `model` are included.
    **settings
        As for `scan`, and the settings of notifications, such as `feed_severity`. Nothing is sent.

    Returns
    -------
    polars.DataFrame
        A row for each incident, in the order in which they opened, with the columns `incident`, `key`, `kind`, `field`,
        `severity`, `opened_at`, `resolved_at`, `resolution` and `notified`.

    Examples
    --------
    >>> frame = pl.DataFrame({"cpu": [40.0] * 700 + [95.0] * 3 + [40.0] * 100})
    >>> scan_incidents(frame, resolve_after=10, new_normal_after=100).select("field", "resolution").rows()
    [('cpu', 'recovered')]
    """
    all_settings = _IncidentScanSettings.from_mapping(settings)
    return _scan_in_order(source, all_settings, model, save_model, partial(IncidentCollector, settings=all_settings))


def _scan_in_order(
    source: Any, settings: ScanSettings, model: ModelPath, save_model: ModelPath, create_collector: _CollectorFactory
) -> pl.DataFrame:
    """If disorder is detected only after scoring has started, the scan restarts on the sorted input."""
    if save_model is not None:
        settings.require_saveable()
    try:
        return _scan_source(source, settings, model, save_model, create_collector)
    except RecordOrderError:
        if not is_rereadable(source):
            raise
    log.warning("the later records are not in time order, so the input is sorted by time and scanned again")
    settings = settings.model_copy(update={"record_order": "time"})
    return _scan_source(source, settings, model, save_model, create_collector)


def _scan_source(
    source: Any, settings: ScanSettings, model: ModelPath, save_model: ModelPath, create_collector: _CollectorFactory
) -> pl.DataFrame:
    detector, counts, timezone = create_detector(settings, model), ScanCounts(), None
    collector = create_collector(detector)
    for scored in score_chunks(read_source(source, settings), detector, counts):
        collector.add_chunk(scored)
        timezone = timezone or scored.chunk.timezone
    counts.check_outcome(detector)
    if not counts.scored:
        log.warning("%s", counts.describe_no_verdicts())
    if save_model is not None:
        detector.save(save_model)
    result, times = collector.build_frame(), pl.col(RESULT_SCHEMA["time"]).dt
    if timezone or settings.timezone != "UTC":
        return result.with_columns(times.convert_time_zone(timezone or settings.timezone))
    return result.with_columns(times.replace_time_zone(None))  # naive UTC compares equal with the input's times


def score_chunks(
    chunks: Iterable[Chunk], detector: Detector, counts: ScanCounts, redactor: Redactor | None = None
) -> Iterator[ScoredChunk]:
    """The loop of every scan. A caller that writes records or dead letters must pass `redactor`."""
    redactor = redactor or Redactor(ScanSettings())
    detector.threads = pl.thread_pool_size()  # the cores available to this process, or POLARS_MAX_THREADS
    for chunk, verdicts in _process_chunks(chunks, detector):
        scored = ScoredChunk(chunk, verdicts, first_row=counts.input_rows, redactor=redactor)
        counts.add_chunk(scored)
        yield scored


def _process_chunks(chunks: Iterable[Chunk], detector: Detector) -> Iterator[tuple[Chunk, Verdicts]]:
    """With several cores, one chunk is scored while the previous one is written and the next one is read."""
    with ThreadPoolExecutor(1, "windthrow-scan") as executor:
        pending: list[tuple[Chunk, Future[Verdicts]]] = []

        def drain_pending(keep_count: int = 0) -> Iterator[tuple[Chunk, Verdicts]]:
            while len(pending) > keep_count:
                verdicts = pending[0][1].result()
                yield pending.pop(0)[0], verdicts

        try:
            for index, chunk in enumerate(chunks):
                # The first chunk may compile kernels, which Ctrl-C must interrupt. A pipe may block on its next read.
                if index and chunk.progress is not None and detector.threads > 1:
                    pending.append((chunk, executor.submit(detector.process_batch, chunk.decoded.batch)))
                    yield from drain_pending(keep_count=1)
                else:
                    yield from drain_pending()
                    yield chunk, detector.process_batch(chunk.decoded.batch)
        except InputError:
            yield from drain_pending()  # the chunks before an input error are still reported
            raise
        yield from drain_pending()
