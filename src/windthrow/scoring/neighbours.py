"""Distances from one query to many rows, which are stored feature-major so that the loops run on whole vectors.

A `columns` parameter is a float32 (features, rows) matrix, or a packed table from `fixed_point`.
"""

import math
from typing import Any

import numpy as np
from numpy import float32, int32, ndarray

from windthrow.jit import simd
from windthrow.jit.decorators import no_alloc_kernel
from windthrow.jit.simd import cast_lanes, load, reduce_min, reduce_sum, repeat, store, where
from windthrow.scoring.fixed_point import INT16_MAX, SCALE, pack_row

GROUP_COUNT = 8
"""The neighbour distance is a mean over this many subsamples, so that a few outliers among the rows cannot mask a
similar query. Eight float32 values are one AVX2 vector."""
ROW_BLOCK_SIZE = 32

_PACKED_LANES = 2 * ROW_BLOCK_SIZE
_INVERSE_SCALE = float32(1 / SCALE)


@no_alloc_kernel
def compress_deviation(deviation: Any) -> Any:
    """Shrink large deviations towards their square root, so that a heavy-tailed field does not dominate a distance."""
    return deviation / math.sqrt(abs(deviation) + float32(1))


@no_alloc_kernel
def expand_deviation(compressed: float | float32) -> float:
    """Invert `compress_deviation`."""
    return compressed * (abs(compressed) + np.sqrt(compressed * compressed + 4)) / 2


@no_alloc_kernel
def get_value(columns: ndarray, feature: int, row: int) -> float32:
    if columns.ndim == 2:
        return columns[feature, row]
    return columns[feature // 2, row, feature % 2] * _INVERSE_SCALE


@no_alloc_kernel
def _load_block(columns: ndarray, feature: int, start: int) -> Any:
    if columns.ndim == 2:
        return load(columns, feature * columns.shape[1] + start, ROW_BLOCK_SIZE)
    even, odd = simd.deinterleave(load(columns, 2 * (feature // 2 * columns.shape[1] + start), _PACKED_LANES))
    return cast_lanes(odd if feature % 2 else even, float32) * _INVERSE_SCALE


@no_alloc_kernel
def _compute_block_distances(columns: ndarray, start: int, query: ndarray) -> Any:
    squares = repeat(float32(0), ROW_BLOCK_SIZE)
    for feature in range(len(query)):
        if not np.isnan(query[feature]):
            differences = _load_block(columns, feature, start) - query[feature]
            squares = squares + differences * differences
    return squares


@no_alloc_kernel
def compute_squared_distances(columns: ndarray, row_count: int, query: ndarray, out: ndarray) -> None:
    """Fill `out[:row_count]` with the squared distances from `query` to the first rows, ignoring its NaN features."""
    vector_end = row_count - row_count % ROW_BLOCK_SIZE
    for start in range(0, vector_end, ROW_BLOCK_SIZE):
        store(out, start, _compute_block_distances(columns, start, query))
    for row in range(vector_end, row_count):
        total = float32(0)
        for feature in range(len(query)):
            if not np.isnan(query[feature]):
                difference = get_value(columns, feature, row) - query[feature]
                total += difference * difference
        out[row] = total


@no_alloc_kernel
def _find_packed_minima(table: ndarray, row_count: int, packed: ndarray) -> Any:
    minima = repeat(int32(2**31 - 1), ROW_BLOCK_SIZE)
    for start in range(0, row_count, 2 * ROW_BLOCK_SIZE):
        lower = upper = repeat(int32(0), ROW_BLOCK_SIZE)
        for pair in range(len(table)):
            index, query = 2 * (pair * table.shape[1] + start), load(packed, 2 * pair, 2)
            lower = lower + simd.compute_pair_distances(load(table, index, _PACKED_LANES), query)
            upper = upper + simd.compute_pair_distances(load(table, index + _PACKED_LANES, _PACKED_LANES), query)
        minima = where(lower < minima, lower, minima)
        if start + ROW_BLOCK_SIZE < row_count:
            minima = where(upper < minima, upper, minima)
    return cast_lanes(reduce_min(minima, GROUP_COUNT), float32) * (_INVERSE_SCALE * _INVERSE_SCALE)


@no_alloc_kernel
def compute_neighbour_distance(table: ndarray, count: int, max_norm: float, query: ndarray, buffer: ndarray) -> float:
    """Return the mean over groups of the distance to the group's nearest row. Row `i` is in group `i % GROUP_COUNT`.

    `count` is rounded up to a multiple of `ROW_BLOCK_SIZE`, so the extra rows must repeat earlier ones, and `table`
    must be padded to a multiple of twice that. `max_norm` is the maximum that `pack_row` returned for its rows.
    """
    if pack_row(query, buffer) + max_norm < INT16_MAX:
        minima = _find_packed_minima(table, count, buffer)
    else:  # the integers could overflow, or a feature is missing
        minima = repeat(float32(np.inf), GROUP_COUNT)
        for start in range(0, count, ROW_BLOCK_SIZE):
            squares = reduce_min(_compute_block_distances(table, start, query), GROUP_COUNT)
            minima = where(squares < minima, squares, minima)
    return float(reduce_sum(math.sqrt(minima))) / GROUP_COUNT


@no_alloc_kernel
def pop_nearest(squared_distances: ndarray, row_count: int) -> tuple[int, float]:
    """Return the index and distance of the nearest row, and set its squared distance to infinity."""
    vector_end, minima = row_count - row_count % ROW_BLOCK_SIZE, repeat(float32(np.inf), ROW_BLOCK_SIZE)
    for start in range(0, vector_end, ROW_BLOCK_SIZE):
        squares = load(squared_distances, start, ROW_BLOCK_SIZE)
        minima = where(squares < minima, squares, minima)
    nearest, minimum = 0, reduce_sum(reduce_min(minima, 1))
    for start in range(0, vector_end, ROW_BLOCK_SIZE):
        mask = simd.pack_mask(load(squared_distances, start, ROW_BLOCK_SIZE) == minimum)
        if mask:
            nearest = start + simd.count_trailing_zeros(mask)
            break
    for row in range(vector_end, row_count):
        if squared_distances[row] < minimum:
            nearest, minimum = row, squared_distances[row]
    squared_distances[nearest] = np.inf
    return nearest, np.sqrt(np.float64(minimum))
