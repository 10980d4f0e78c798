"""Tracks the peak scores and history of the worker's keys, and runs other threads' queries on the worker thread."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from itertools import count
from queue import SimpleQueue

import numpy as np
from numpy.typing import NDArray

from windthrow.kafka.messages import IntArray
from windthrow.service.monitoring.record_history import KeyHistory, RecordHistory, RingBuffer
from windthrow.service.observer import Observer
from windthrow.settings.operations import OperationsSettings
from windthrow.stream.batch import Batch
from windthrow.stream.detector import Detector
from windthrow.stream.verdicts import Verdicts

# A score is kept for one to two periods, so that no scrape at the usual intervals misses a peak.
PEAK_PERIOD_SECONDS = 60
RANK_INTERVAL_SECONDS = 2
MAX_LISTED_KEYS = 50
MAX_P_VALUES = 50_000
# The history is paused while it would span less than this, which also saves a busy worker its cost.
MIN_HISTORY_SECONDS = 10

type ScoreAndKey = tuple[float, str]


class MonitoredPartition:
    def __init__(self, detector: Detector, serial_number: int) -> None:
        self.detector, self.key_id_base = detector, serial_number << 32
        self.peak_scores = np.empty((2, 0))
        """By slot, for the current period and the previous one."""
        self.history_starts = np.empty(0, np.int64)
        """By slot, the history position before which it belonged to another key."""

    def reserve_slots(self, slots: NDArray[np.int32]) -> None:
        if (extra_count := int(slots.max(initial=0)) + 1 - len(self.history_starts)) > 0:
            extra_count += len(self.history_starts) // 2
            self.peak_scores = np.pad(self.peak_scores, [(0, 0), (0, extra_count)], constant_values=-np.inf)
            self.history_starts = np.pad(self.history_starts, (0, extra_count))

    def get_peak_score(self, slot: int) -> float | None:
        score = self.peak_scores[:, slot : slot + 1].max(initial=-np.inf)
        return None if score == -np.inf else float(score)

    def find_top_keys(self, max_count: int) -> list[ScoreAndKey]:
        scores = np.maximum(*self.peak_scores)
        slots = np.flatnonzero(scores > -np.inf)
        if len(slots) > max_count:
            slots = slots[np.argpartition(-scores[slots], max_count)[:max_count]]
        return list(zip(scores[slots].tolist(), map(self.detector.get_key, slots.tolist()), strict=True))


class KeyMonitor(Observer):
    def __init__(self, settings: OperationsSettings, clock: Callable[[], float] = time.monotonic) -> None:
        self.needs_bands = self._has_page = settings.page
        self.p_values = RingBuffer(MAX_P_VALUES, p_value="f4")
        self.partitions: dict[tuple[str, int], MonitoredPartition] = {}
        self._history, self._history_start = RecordHistory(settings.page_history_mb << 20), 0
        self._record_count = self._cell_count = 0
        self._clock, self._serial_numbers = clock, count()
        self._queries: SimpleQueue[tuple[Callable[[], object], Future]] = SimpleQueue()
        self._period_start = self._ranked_at = clock()
        self._max_top_keys = max(settings.top_keys, MAX_LISTED_KEYS)
        self._top_keys: dict[str, list[ScoreAndKey]] = {}

    def get_top_keys(self) -> dict[str, list[ScoreAndKey]]:
        """By topic, highest score first. Thread-safe."""
        return self._top_keys if self._clock() - self._ranked_at < PEAK_PERIOD_SECONDS else {}

    def run_query[Result](self, query: Callable[[], Result], timeout: float) -> Result:
        """Run `query` on the worker thread, which alone may use the detectors. Raises `TimeoutError`."""
        future: Future[Result] = Future()
        self._queries.put((query, future))
        try:
            return future.result(timeout)
        finally:
            future.cancel()

    def copy_key_history(self, monitored: MonitoredPartition, slot: int, max_count: int) -> KeyHistory:
        min_position = int(monitored.history_starts[slot : slot + 1].max(initial=self._history_start))
        return self._history.copy_key_history(monitored.key_id_base + slot, min_position, max_count)

    def on_partition_restored(self, topic: str, partition: int, _: object, detector: Detector) -> None:
        self.partitions[topic, partition] = MonitoredPartition(detector, next(self._serial_numbers))

    def on_batch_scored(
        self, topic: str, partition: int, batch: Batch, verdicts: Verdicts, timestamps: IntArray
    ) -> None:
        monitored = self.partitions[topic, partition]
        monitored.reserve_slots(verdicts.slot)
        np.fmax.at(monitored.peak_scores[0], verdicts.slot, verdicts.score.copy())  # faster on a contiguous array
        p_values = verdicts.p_value[~np.isnan(verdicts.p_value)]
        self.p_values.append_columns(len(p_values), p_value=p_values)
        self._record_count += len(batch)
        self._cell_count += len(batch.cell_values)
        if self.needs_bands:
            self._history.append_batch(verdicts.slot + np.int64(monitored.key_id_base), batch, verdicts, timestamps)
            self._throttle_history(max(RANK_INTERVAL_SECONDS, self._clock() - self._ranked_at))

    def on_keys_dropped(self, topic: str, partition: int, slots: NDArray[np.int32]) -> None:
        monitored, slots = self.partitions[topic, partition], slots[slots >= 0]
        monitored.reserve_slots(slots)
        monitored.peak_scores[:, slots], monitored.history_starts[slots] = -np.inf, self._history.rows.end

    def on_partition_released(self, topic: str, partition: int) -> None:
        self.partitions.pop((topic, partition), None)

    def on_poll_end(self) -> None:
        if (now := self._clock()) - self._ranked_at >= RANK_INTERVAL_SECONDS:
            self._throttle_history(now - self._ranked_at)
            self._record_count = self._cell_count = 0
            self._rank_keys(now)
        for _ in range(self._queries.qsize()):
            query, future = self._queries.get()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(query())
                except Exception as error:  # it must fail the request, and not the worker
                    future.set_exception(error)

    def _throttle_history(self, elapsed_seconds: float) -> None:
        rows, cells = self._history.rows, self._history.cells
        fill_ratio = max(self._record_count / rows.capacity, self._cell_count / cells.capacity)
        self.needs_bands = self._has_page and fill_ratio * MIN_HISTORY_SECONDS <= elapsed_seconds
        if not self.needs_bands:
            self._history_start = rows.end

    def _rank_keys(self, now: float) -> None:
        period_count = (now - self._period_start) // PEAK_PERIOD_SECONDS
        self._period_start += period_count * PEAK_PERIOD_SECONDS
        top_keys: dict[str, list[ScoreAndKey]] = {}
        for (topic, _), monitored in self.partitions.items():
            if period_count:
                monitored.peak_scores[1] = monitored.peak_scores[0] if period_count == 1 else -np.inf
                monitored.peak_scores[0] = -np.inf
            top_keys.setdefault(topic, []).extend(monitored.find_top_keys(self._max_top_keys))
        self._top_keys = {topic: sorted(keys, reverse=True)[: self._max_top_keys] for topic, keys in top_keys.items()}
        self._ranked_at = now
