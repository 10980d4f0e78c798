"""Nearest-neighbour scores: the distance to the k-th neighbour, and the local outlier factor.

A training row is not its own neighbour, so it has the same score in `fit_predict` as in a later `predict`.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from windthrow.methods.base import compute_threshold, sample_rows
from windthrow.methods.scaling import ScaledDetector
from windthrow.methods.validation import Seed, check_integer, check_positive, resolve_seed
from windthrow.scoring.neighbour_search import find_nearest, transpose_and_pad
from windthrow.scoring.shapes import check_shape

MAX_REFERENCE_ROWS = 2048
"""Neighbours are searched in a sample of at most this size, which keeps the time linear in the rows scored."""

# Lower bounds on a k-distance, relative to the mean distance and absolute, so that duplicates have a finite density.
_MIN_RELATIVE_DISTANCE, _MIN_DISTANCE = 0.05, 1e-6


class NeighbourIndex:
    """Reference rows with their local reachability densities."""

    def __init__(self, rows: np.ndarray, neighbour_count: int, metric: Literal["euclidean", "braycurtis"]) -> None:
        rows = np.random.default_rng(0).permutation(rows)  # sorted rows are the worst case of the search
        self.columns, self.feature_count = transpose_and_pad(rows), rows.shape[1]
        self.neighbour_count, self.bray_curtis = max(min(neighbour_count, len(rows) - 1), 1), metric == "braycurtis"
        distances, indices = self.find_neighbours(rows)
        self.k_distances = np.maximum(distances[:, -1], max(_MIN_RELATIVE_DISTANCE * distances.mean(), _MIN_DISTANCE))
        self.densities = self._compute_densities(distances, indices)

    def find_neighbours(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the ascending distances to each query's neighbours, and their indices. One equal row is skipped."""
        check_shape("X", queries, len(queries), self.feature_count)
        shape = len(queries), self.neighbour_count
        distances, indices = np.full(shape, np.inf), np.zeros(shape, np.intp)
        find_nearest(self.columns, np.ascontiguousarray(queries), self.bray_curtis, distances, indices)
        return distances if self.bray_curtis else np.sqrt(distances), indices

    def compute_outlier_factors(self, queries: np.ndarray) -> np.ndarray:
        """Return the neighbours' density divided by the query's: near 1 inside any cluster (Breunig et al. 2000)."""
        distances, indices = self.find_neighbours(queries)
        return self.densities[indices].mean(axis=1) / self._compute_densities(distances, indices)

    def _compute_densities(self, distances: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return 1 / np.maximum(distances, self.k_distances[indices]).mean(axis=1)


@dataclass(eq=False, repr=False)
class NeighbourDistance(ScaledDetector):
    """Scores a row by the distance to its k-th nearest neighbour.

    Args:
        n_neighbors: k.
        contamination: The fraction of training rows to classify as outliers.
        random_state: The seed of the sample of reference rows.

    >>> NeighbourDistance(n_neighbors=1, contamination=0.2).fit_predict([[1.0], [2.0], [3.0], [4.0], [20.0]])
    array([ 1,  1,  1,  1, -1])
    """

    n_neighbors: int = 5
    _: KW_ONLY
    contamination: float = 0.1
    random_state: Seed = None

    def _fit_scaled(self, data: np.ndarray, y: Any) -> float:
        check_integer(self, "n_neighbors")
        check_positive(self, "contamination", maximum=0.5)
        reference_rows = sample_rows(data, MAX_REFERENCE_ROWS, resolve_seed(self.random_state))
        self.index_ = NeighbourIndex(reference_rows, self.n_neighbors, "euclidean")
        return compute_threshold(self._score_scaled(data), self.contamination)

    def _score_scaled(self, data: np.ndarray) -> np.ndarray:
        return self.index_.find_neighbours(data)[0][:, -1]


@dataclass(eq=False, repr=False)
class LocalOutliers(NeighbourDistance):
    """Scores a row by its local outlier factor.

    Args:
        n_neighbors, contamination, random_state: As for `NeighbourDistance`.

    >>> LocalOutliers(n_neighbors=2, contamination=0.2).fit_predict([[1.0], [2.0], [3.0], [4.0], [20.0]])
    array([ 1,  1,  1,  1, -1])
    """

    n_neighbors: int = 20

    def _score_scaled(self, data: np.ndarray) -> np.ndarray:
        return self.index_.compute_outlier_factors(data)
