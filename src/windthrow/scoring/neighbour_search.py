"""Exact k-nearest-neighbour search, in which a query's result does not depend on the other queries."""

import numpy as np
from numpy import ndarray

from windthrow.jit.decorators import kernel, no_alloc_kernel

# A pass over the reference rows takes this many features, to load and store their sums less often.
_FEATURES_PER_PASS = 4
# This many queries share each pass, while its features are in the CPU cache.
_QUERIES_PER_PASS = 8


def transpose_and_pad(rows: ndarray) -> ndarray:
    """Return reference rows in the layout of `find_nearest`: feature-major, and padded with all-zero features."""
    return np.ascontiguousarray(np.pad(rows.T, [(0, -rows.shape[1] % _FEATURES_PER_PASS), (0, 0)]), np.float64)


@no_alloc_kernel
def _add_terms(columns: ndarray, query: ndarray, start: int, bray_curtis: bool, sums: ndarray, norms: ndarray) -> None:
    a, b, c, d = columns[start], columns[start + 1], columns[start + 2], columns[start + 3]
    p, q, r, s = query[start], query[start + 1], query[start + 2], query[start + 3]
    if bray_curtis:
        for row in range(sums.size):
            sums[row] += abs(a[row] - p) + abs(b[row] - q) + abs(c[row] - r) + abs(d[row] - s)
            norms[row] += abs(a[row] + p) + abs(b[row] + q) + abs(c[row] + r) + abs(d[row] + s)
    else:
        for row in range(sums.size):
            sums[row] += (a[row] - p) ** 2 + (b[row] - q) ** 2 + (c[row] - r) ** 2 + (d[row] - s) ** 2


@no_alloc_kernel
def _select_smallest(distances: ndarray, smallest: ndarray, indices: ndarray) -> None:
    skip_self, bound = distances.size > 1, np.inf
    for row in range(distances.size):
        distance = distances[row]
        if distance < bound:
            if skip_self and distance == 0:
                skip_self = False
                continue
            rank = smallest.size - 1
            while rank and smallest[rank - 1] > distance:
                smallest[rank], indices[rank] = smallest[rank - 1], indices[rank - 1]
                rank -= 1
            smallest[rank], indices[rank] = distance, row
            bound = smallest[-1]


@kernel
def find_nearest(columns: ndarray, queries: ndarray, bray_curtis: bool, distances: ndarray, indices: ndarray) -> None:
    """Fill each query's row of `distances`, initially infinite, and of `indices` with its nearest reference rows.

    Distances are squared Euclidean or Bray-Curtis. One row equal to the query is skipped, unless it is the only row.
    """
    feature_count, row_count = columns.shape
    padded = np.zeros((_QUERIES_PER_PASS, feature_count))
    sums, norms = np.empty((_QUERIES_PER_PASS, row_count)), np.empty((_QUERIES_PER_PASS, row_count))
    for start in range(0, len(queries), _QUERIES_PER_PASS):
        query_count = min(_QUERIES_PER_PASS, len(queries) - start)
        for query in range(query_count):
            for feature in range(queries.shape[1]):
                padded[query, feature] = queries[start + query, feature]
            for row in range(row_count):
                sums[query, row] = 0
            for row in range(row_count if bray_curtis else 0):
                norms[query, row] = 0
        for feature in range(0, feature_count, _FEATURES_PER_PASS):
            for query in range(query_count):
                _add_terms(columns, padded[query], feature, bray_curtis, sums[query], norms[query])
        for query in range(query_count):
            for row in range(row_count if bray_curtis else 0):
                sums[query, row] /= norms[query, row]
            _select_smallest(sums[query], distances[start + query], indices[start + query])
