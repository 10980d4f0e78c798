"""Whitening, which turns a violated correlation into a large coordinate.

A whitener has one row per feature. For each block of adjacent features it holds the inverse Cholesky factor of their
covariance. Blocks keep time and memory linear in the feature count.
"""

import numpy as np
from numpy import float32, ndarray

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.jit.simd import FLOAT_LANES, load, repeat, store

WHITENER_BLOCK_SIZE = 64

# Added to the variances, which are about 1. Perfectly correlated fields may then differ by about 5% of their scale.
_RIDGE = 0.003
# Also added, times features / rows, because a covariance from few rows has small eigenvalues by chance.
_SMALL_SAMPLE_RIDGE = 0.1
# Gauss-Seidel iterations: enough for an approximate conditional mean.
_IMPUTATION_ITERATIONS = 4


@no_alloc_kernel
def fit_whitener(rows: ndarray, whitener: ndarray, cholesky: ndarray) -> None:
    """Fit `whitener` to standardised float32 `rows`. `cholesky` is a square float64 buffer of the block size."""
    row_count, feature_count = rows.shape
    for start in range(0, feature_count, WHITENER_BLOCK_SIZE):
        size = min(WHITENER_BLOCK_SIZE, feature_count - start)
        for i in range(size):
            for j in range(size):
                cholesky[i, j] = 0
        for row in range(row_count):
            values = rows[row, start:]
            for i in range(size):
                sums, value = cholesky[i], values[i]
                for j in range(i + 1):
                    sums[j] += value * values[j]
        ridge = _RIDGE + _SMALL_SAMPLE_RIDGE * size / row_count
        for i in range(size):
            for j in range(i + 1):
                set_cholesky_entry(cholesky, i, j, cholesky[i, j] / row_count, ridge)
        for j in range(size):
            inverse = whitener[start + j]
            for i in range(size):
                remainder = 1.0 if i == j else 0.0
                for k in range(j, i):
                    remainder -= cholesky[i, k] * inverse[k]
                inverse[i] = remainder / cholesky[i, i]


@no_alloc_kernel
def set_cholesky_entry(cholesky: ndarray, i: int, j: int, covariance: float, ridge: float) -> None:
    """Set entry (`i`, `j`) of a lower Cholesky factor, given the entries before it in row-major order."""
    for k in range(j):
        covariance -= cholesky[i, k] * cholesky[j, k]
    cholesky[i, j] = np.sqrt(max(covariance, 0.0) + ridge) if i == j else covariance / cholesky[j, j]


@no_alloc_kernel
def whiten_row(whitener: ndarray, row: ndarray, whitened: ndarray) -> None:
    """Fill `whitened`, which must be padded to a multiple of `FLOAT_LANES`."""
    for start in range(0, len(row), FLOAT_LANES):
        sums, offset = repeat(float32(0), FLOAT_LANES), start % WHITENER_BLOCK_SIZE
        # The matrix is triangular, so later features do not contribute to these lanes.
        for feature in range(start - offset, min(start + FLOAT_LANES, len(row))):
            sums = sums + load(whitener, feature * WHITENER_BLOCK_SIZE + offset, FLOAT_LANES) * row[np.uint64(feature)]
        store(whitened, start, sums)


@no_alloc_kernel
def compute_residual(whitener: ndarray, whitened: ndarray, feature: int) -> tuple[float, float]:
    """Return the residual of `feature` regressed on the other features, and that residual's standard deviation."""
    start = feature - feature % WHITENER_BLOCK_SIZE
    gradient = precision = 0.0
    for i in range(min(WHITENER_BLOCK_SIZE, len(whitened) - start)):
        gradient += whitener[feature, i] * whitened[start + i]
        precision += whitener[feature, i] ** 2
    return gradient / precision, 1 / np.sqrt(precision)


@no_alloc_kernel
def impute_missing(whitener: ndarray, row: ndarray, missing: ndarray, whitened: ndarray) -> None:
    """Set the `missing` features of `row` to their conditional mean given the others, and update `whitened`."""
    for _ in range(_IMPUTATION_ITERATIONS):
        for feature in range(len(row)):
            if missing[feature]:
                residual = float32(compute_residual(whitener, whitened, feature)[0])
                row[feature] -= residual
                start = feature - feature % WHITENER_BLOCK_SIZE
                for i in range(min(WHITENER_BLOCK_SIZE, len(row) - start)):
                    whitened[start + i] -= whitener[feature, i] * residual
