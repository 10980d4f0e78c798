"""The stream generator of the speed benchmarks, and a detector warmed up on its records."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.signal import lfilter

from windthrow import Detector
from windthrow.stream.state.snapshot import decode_key, encode_key

STRIDE = Detector().settings.stride
# A key is warm once its window and calibration set are full and it rebuilds at its final interval.
WARM_RECORDS = 5 * STRIDE
SHAPES = [(fields, keys) for fields in (10, 1, 100) for keys in (1, 100, 10_000) if fields * keys <= 100_000]
BATCH_SIZES = (10_000, 100, 1)
# In an alert storm, one field is shifted for this many records per period. A period of a week would be a season.
STORM_LENGTH, STORM_PERIOD = 170, 1700
FRAME_ROWS = 100_000


class Records(NamedTuple):
    """The arguments of `Detector.process`."""

    values: np.ndarray
    keys: list[str] | None
    times: np.ndarray | None

    def iter_batches(self, size):
        for start in range(0, len(self.values), size):
            yield [None if column is None else column[start : start + size] for column in self]

    def to_frame(self):
        frame = pl.DataFrame(self.values, [f"x{index}" for index in range(self.values.shape[1])], orient="row")
        if self.times is not None:
            frame = frame.with_columns(time=pl.Series(self.times).dt.replace_time_zone("UTC"))
        return frame if self.keys is None else frame.with_columns(host=pl.Series(self.keys))


class Stream:
    """Generates records for `key_count` keys in round-robin order. A single key has the empty name."""

    def __init__(self, field_count, key_count=1, is_series=False, seed=0):
        self.field_count, self.key_count, self.is_series = field_count, key_count, is_series
        self._names = [f"host-{number}" for number in range(key_count)] if key_count > 1 else [""]
        self._rng, self._ages = np.random.default_rng(seed), np.zeros(key_count, int)
        self._noise = np.zeros((1, key_count, field_count))

    def take_records(self, record_count, has_storms=False):
        """Return the next records, rounded down to a multiple of the key count."""
        round_count = record_count // self.key_count
        steps = np.arange(round_count)[:, None] + self._ages
        values, times = self._rng.normal(0, 5, (round_count, self.key_count, self.field_count)), None
        self._ages = self._ages + round_count
        if self.is_series:
            values, self._noise = lfilter([1], [1, -0.7], values, axis=0, zi=self._noise)
            values += 100 * np.sin(
                2 * np.pi * (steps[..., None] / 288 + np.arange(self.field_count) / self.field_count)
            )
            times = (np.datetime64("2026-01-05", "us") + steps * np.timedelta64(5, "m")).ravel()
        if has_storms:
            values[(steps + 997 * np.arange(self.key_count)) % STORM_PERIOD < STORM_LENGTH, 0] += 1000
        keys = self._names * round_count if self.key_count > 1 else None
        return Records((values + 50).round(3).reshape(-1, self.field_count), keys, times)

    def generate_frames(self, record_count, has_storms=False):
        size = max(1, FRAME_ROWS // self.key_count) * self.key_count
        for start in range(0, record_count - record_count % self.key_count, size):
            yield self.take_records(min(size, record_count - start), has_storms).to_frame()

    def create_warm_detector(self):
        """The keys are snapshots of one key at record counts spread over a stride, so rebuilds are evenly spaced.

        The stream continues from those record counts.
        """
        model, detector, history = Detector(), Detector(), Stream(self.field_count, is_series=self.is_series, seed=1)
        self._ages = WARM_RECORDS + np.arange(self.key_count) * STRIDE // self.key_count
        for name, age_increase in zip(self._names, np.diff(self._ages, prepend=0), strict=True):
            if age_increase:
                model.process(*history.take_records(age_increase))
                saved_key = decode_key(model.export_key(""))
            detector.import_key(encode_key(saved_key._replace(key=name)))
        return detector


def process_batches(detector, batches, alert_counts):
    """Append the alert count to `alert_counts`, because a timed function's result is discarded."""
    alert_counts.append(sum(np.count_nonzero(detector.process(*batch).alert) for batch in batches))


def format_stream_name(is_series, alert_share=None):
    return ("Series" if is_series else "Independent") + ("" if alert_share is None else f", {alert_share:.0%} alerts")
