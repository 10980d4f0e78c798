"""Negative selection with r-contiguous matching: a row is "self" if it shares a run of discretised features."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

# The default run length is the shortest at which a row of independent inlier values matches with this probability.
_MAX_MATCH_PROBABILITY = 0.05
# A run is stored as a 64-bit polynomial hash with this odd base.
_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)


class SelfSet:
    """The runs that occur in `inliers`, with each feature discretised into `level_count` equal bins over its range."""

    def __init__(self, inliers: np.ndarray, level_count: int, run_length: int | None) -> None:
        # Bins continue beyond the inliers' range, whose ends are bin centres.
        self.minima, self.widths = inliers.min(axis=0), np.maximum(np.ptp(inliers, axis=0), 1e-6) / (level_count - 1)
        self.run_length = min(run_length or _choose_run_length(self._discretise_rows(inliers)), inliers.shape[1])
        self.hashes = np.unique(self._hash_runs(inliers))

    def match_rows(self, rows: np.ndarray) -> np.ndarray:
        hashes = self._hash_runs(rows)
        return (self.hashes.take(np.searchsorted(self.hashes, hashes), mode="clip") == hashes).max(axis=1)

    def add_rows(self, rows: np.ndarray) -> None:
        self.hashes = np.union1d(self.hashes, self._hash_runs(rows))

    def group_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's connected component in the graph of matches among `rows`."""
        hashes = self._hash_runs(rows)
        unique_hashes, hash_indices = np.unique(hashes.ravel(), return_inverse=True)
        row_indices, node_count = np.repeat(np.arange(len(rows)), hashes.shape[1]), len(rows) + unique_hashes.size
        graph = coo_array((np.ones(hashes.size), (row_indices, len(rows) + hash_indices)), (node_count, node_count))
        return connected_components(graph, directed=False)[1][: len(rows)]

    def _discretise_rows(self, rows: np.ndarray) -> np.ndarray:
        return np.rint((rows - self.minima) / self.widths).astype(np.int64)

    def _hash_runs(self, rows: np.ndarray) -> np.ndarray:
        runs = sliding_window_view(self._discretise_rows(rows).view(np.uint64), self.run_length, axis=1)
        hashes = np.einsum("rwk,k->rw", runs, np.cumprod(np.full(self.run_length, _HASH_BASE)))
        return hashes + np.arange(runs.shape[1], dtype=np.uint64)


def _choose_run_length(symbols: np.ndarray) -> int:
    """The paper assumes uniform symbols. Observed frequencies prevent matches on nearly constant features."""
    row_count, feature_count = symbols.shape
    agreement = np.array([np.square(np.bincount(column) / row_count).sum() for column in symbols.T])
    for length in range(1, feature_count):
        if row_count * sliding_window_view(agreement, length).prod(axis=1).sum() <= _MAX_MATCH_PROBABILITY:
            return length
    return feature_count
