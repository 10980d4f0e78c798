"""2-means on (value, score) pairs, which identifies a majority and a minority cluster.

`points` has one row per record: its values, then its anomaly score. Columns are standardised, and all values together
have the same weight as the score, so that many features do not dominate it.
"""

import numpy as np
from numpy import ndarray

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.scoring.random import draw_integer

MAJORITY, MINORITY, WEIGHT = range(3)
"""The rows of a `model`: the two centroids, and each column's weight in a squared distance."""

# Lloyd's algorithm converges in about 20 iterations on two clusters; this limit only ends a cycle caused by rounding.
_MAX_ITERATIONS = 100


@no_alloc_kernel
def _compute_margin(points: ndarray, row: int, model: ndarray) -> float:
    """Return the squared distance to the majority centroid minus that to the minority centroid."""
    margin = 0.0
    for column in range(points.shape[1]):
        value, majority, minority = points[row, column], model[MAJORITY, column], model[MINORITY, column]
        margin += model[WEIGHT, column] * (minority - majority) * ((value - majority) + (value - minority))
    return margin


@no_alloc_kernel
def compute_margins(points: ndarray, model: ndarray, out: ndarray) -> None:
    for row in range(len(points)):
        out[row] = _compute_margin(points, row, model)


@no_alloc_kernel
def fit_column_weights(points: ndarray, model: ndarray) -> None:
    """Fill `model[WEIGHT]`. A constant column has weight 0."""
    row_count, score_column, varying_count = points.shape[0], points.shape[1] - 1, 0
    for column in range(score_column + 1):
        # With the first row as the origin, a constant column has a variance of exactly 0.
        origin, mean, variance = np.float64(points[0, column]), 0.0, 0.0
        for row in range(row_count):
            mean += (points[row, column] - origin) / row_count
        for row in range(row_count):
            variance += (points[row, column] - origin - mean) ** 2 / row_count
        varies = 1e-300 < variance < np.inf
        model[WEIGHT, column] = 1 / variance if varies else 0.0
        varying_count += varies and column < score_column
    for column in range(score_column):
        model[WEIGHT, column] /= max(varying_count, 1)


@no_alloc_kernel
def _run_lloyd(points: ndarray, in_minority: ndarray, model: ndarray, seed: np.uint64, start: int) -> float:
    """Run Lloyd's algorithm from two random rows, and return the between-cluster sum of squares."""
    row_count, column_count = points.shape
    first, second = draw_integer(seed, 2 * start, row_count), draw_integer(seed, 2 * start + 1, row_count)
    for offset in range(row_count):  # advance to a row that differs from the first
        for column in range(column_count):
            model[MAJORITY, column] = points[first, column]
            model[MINORITY, column] = points[(second + offset) % row_count, column]
        if _compute_margin(points, first, model) < 0:
            break
    size = 0
    for iteration in range(_MAX_ITERATIONS):
        size, reassigned_count = 0, 0
        for row in range(row_count):
            is_minority = _compute_margin(points, row, model) > 0
            reassigned_count += is_minority != in_minority[row]
            in_minority[row] = is_minority
            size += is_minority
        if size == 0 or size == row_count:
            return 0.0
        if iteration and not reassigned_count:
            break
        for column in range(column_count):
            majority_sum = minority_sum = 0.0
            for row in range(row_count):
                majority_sum += points[row, column] * (not in_minority[row])
                minority_sum += points[row, column] * in_minority[row]
            model[MAJORITY, column], model[MINORITY, column] = majority_sum / (row_count - size), minority_sum / size
    squared_distance = 0.0
    for column in range(column_count):
        squared_distance += model[WEIGHT, column] * (model[MAJORITY, column] - model[MINORITY, column]) ** 2
    return squared_distance * size * (row_count - size) / row_count


@no_alloc_kernel
def fit_two_means(points: ndarray, in_minority: ndarray, model: ndarray, start_count: int, seed: np.uint64) -> int:
    """Fill `in_minority` and `model` from the best random start. Return the minority's size; 0 if all rows are equal.

    `points` must be finite and non-empty. `model` is a float64 array of shape (3, columns).
    """
    row_count, column_count = points.shape
    fit_column_weights(points, model)
    best_start, best_separation, size = 0, 0.0, 0
    for start in range(start_count):
        separation = _run_lloyd(points, in_minority, model, seed, start)
        if separation >= best_separation:
            best_start, best_separation = start, separation
    if best_start != start_count - 1:
        _run_lloyd(points, in_minority, model, seed, best_start)
    for row in range(row_count):
        size += in_minority[row]
    if 2 * size > row_count or (2 * size == row_count and model[MINORITY, -1] < model[MAJORITY, -1]):
        size = row_count - size
        for row in range(row_count):
            in_minority[row] = not in_minority[row]
        for column in range(column_count):
            model[MAJORITY, column], model[MINORITY, column] = model[MINORITY, column], model[MAJORITY, column]
    return size
