"""Stores a scan's batches in a temporary file for rescans, because the input may be a pipe."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from windthrow.stream.batch import Batch, Column
from windthrow.stream.detector import Detector
from windthrow.stream.verdicts import Verdicts


class SpoolEntry(NamedTuple):
    batch: Batch
    slots: NDArray[np.int32]
    """Each row's slot in the scan's original detector."""
    record_numbers: NDArray[np.int64]
    """Each row's position among its key's rows, from 1."""
    scores: NDArray[np.float32]
    is_alert: NDArray[np.bool_]


class Spool:
    def __init__(self, directory: Path, detector: Detector) -> None:
        self._file = TemporaryFile(dir=directory)  # noqa: SIM115
        self._detector, self._batch_count = detector, 0

    def close(self) -> None:
        self._file.close()

    def add_batch(self, batch: Batch, verdicts: Verdicts, record_numbers: NDArray[np.int64]) -> None:
        header = msgspec.json.encode((list(batch.columns), batch.start_times is not None, bool(batch.has_partial_rows)))
        times = [batch.times] if batch.start_times is None else [batch.times, batch.start_times]
        cells = batch.starts, batch.cell_columns, batch.cell_values
        scores = np.where(verdicts.usable, verdicts.score, np.nan).astype(np.float32)
        results = verdicts.slot, record_numbers, scores, verdicts.alert
        for array in (np.frombuffer(header, np.uint8), *times, *cells, *results):
            np.save(self._file, np.ascontiguousarray(array), allow_pickle=False)
        self._batch_count += 1

    def __iter__(self) -> Iterator[SpoolEntry]:
        self._file.seek(0)
        for _ in range(self._batch_count):
            header, times = np.load(self._file).tobytes(), np.load(self._file)
            columns, has_start_times, is_partial = msgspec.json.decode(header, type=tuple[list[Column], bool, bool])
            start_times = np.load(self._file) if has_start_times else None
            starts, cell_columns, values, slots, *results = (np.load(self._file) for _ in range(7))
            distinct_slots, inverse = np.unique(slots, return_inverse=True)
            keys, key_index = list(map(self._detector.get_key, distinct_slots.tolist())), inverse.astype(np.int32)
            batch = Batch(keys, key_index, times, columns, starts, cell_columns, values, start_times, is_partial)
            yield SpoolEntry(batch, slots, *results)
