"""Measures how far an input is from time order, on a bounded sample of its records.

Each record is compared with the record halfway back in its key's sequence. Such a pair is inverted never in sorted
input, half the time in shuffled input and always in reversed input. Jitter, a few late records and a wrong clock
affect few pairs, however long the input is.
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from windthrow.stream.batch import NO_TIME, Batch

Disorder = Literal["newest first", "not in time order"]

_MAX_SAMPLE_SIZE = 2**16
_UNORDERED_SHARE = 0.3  # of inverted pairs; shuffled input has 0.5
_REVERSED_SHARE = 0.9
_MIN_INVERSIONS = 8  # fewer are late records, unless every pair is inverted
_MIN_KEY_INVERSIONS = 32  # for one key to make the whole input unordered


class OrderSample:
    """The key and time of every `stride`-th record that has a time. The stride doubles when the sample is full."""

    def __init__(self) -> None:
        self.record_count = 0
        self._stride = 1
        self._key_hashes = self._times = np.empty(0, np.int64)

    def add_batch(self, batch: Batch) -> None:
        rows = np.flatnonzero(batch.times != NO_TIME)
        first_index, self.record_count = self.record_count, self.record_count + len(rows)
        while self.record_count > self._stride * _MAX_SAMPLE_SIZE:
            self._stride, self._key_hashes, self._times = 2 * self._stride, self._key_hashes[::2], self._times[::2]
        rows = rows[-first_index % self._stride :: self._stride]
        if len(batch.keys) <= len(rows):
            hashes = np.fromiter(map(hash, batch.keys), np.int64)[batch.key_index[rows]]
        else:
            hashes = np.fromiter(map(hash, map(batch.keys.__getitem__, batch.key_index[rows].tolist())), np.int64)
        self._key_hashes = np.concatenate([self._key_hashes, hashes])
        self._times = np.concatenate([self._times, batch.times[rows]])

    def find_disorder(self, *, in_any_key: bool = False, tolerance_us: int = 0) -> Disorder | None:
        """None for arrival order. A record at most `tolerance_us` before its predecessor is not an inversion."""
        if (np.diff(self._times) >= 0).all():
            return None
        key_starts, differences = self._compare_pairs()
        is_inverted, is_compared = differences < -tolerance_us, differences != 0
        inversions, comparisons = int(is_inverted.sum()), int(is_compared.sum())
        if inversions >= _MIN_INVERSIONS or inversions == comparisons > 2:
            if inversions > _REVERSED_SHARE * comparisons:
                return "newest first"
            if inversions > _UNORDERED_SHARE * comparisons:
                return "not in time order"
        if in_any_key:
            key_inversions, key_comparisons = (np.bincount(key_starts, flags) for flags in (is_inverted, is_compared))
            if ((key_inversions >= _MIN_KEY_INVERSIONS) & (key_inversions > _UNORDERED_SHARE * key_comparisons)).any():
                return "not in time order"
        return None

    def _compare_pairs(self) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
        """With records grouped by key: the index of each one's first record, and its time minus the halfway one's."""
        order = np.argsort(self._key_hashes, kind="stable")
        hashes, times = self._key_hashes[order], self._times[order]
        key_starts = np.searchsorted(hashes, hashes)
        return key_starts, times - times[(key_starts + np.arange(len(times))) // 2]
