"""Rows in 16-bit fixed point: half the memory traffic, and exact integer arithmetic on twice as many lanes.

A packed table has the shape (feature pairs, rows, 2). With an odd feature count, the last feature is paired with 0.
"""

import numpy as np
from numpy.typing import NDArray

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.jit.simd import FLOAT_LANES, cast_lanes, load, reduce_sum, store, where

SCALE = 512
"""The fixed-point value of 1.0. Rows are about standard normal, and no decision depends on a distance below 0.02."""
INT16_MAX = 2**15 - 1

_LANE_INDICES = np.arange(FLOAT_LANES, dtype=np.int32)


@no_alloc_kernel
def pack_row(row: np.ndarray, packed: np.ndarray) -> float:
    """Fill `packed` from a float32 `row`, both padded to whole vectors. Return a bound on its norm; NaN for any NaN."""
    squared_norm = np.float32(0)
    for start in range(0, len(row), FLOAT_LANES):
        in_bounds = load(_LANE_INDICES, 0, FLOAT_LANES) < len(row) - start
        scaled = where(in_bounds, load(row, start, FLOAT_LANES) * SCALE, 0)
        squared_norm += reduce_sum(scaled * scaled)
        scaled = where(scaled < INT16_MAX, scaled, INT16_MAX)
        store(packed, start, cast_lanes(where(scaled > -INT16_MAX, scaled, -INT16_MAX), np.int16))
    return np.sqrt(squared_norm) + np.sqrt(len(row)) / 2  # rounding changes each feature by at most 0.5


@no_alloc_kernel
def store_packed_row(table: np.ndarray, row_index: int, packed: np.ndarray) -> None:
    for pair in range(len(table)):
        store(table, 2 * (pair * table.shape[1] + row_index), load(packed, 2 * pair, 2))


def pack_table(rows: NDArray[np.floating]) -> tuple[NDArray[np.int16], float]:
    """Return the packed table of a (rows, features) matrix, and the maximum norm of its packed rows."""
    scaled = np.pad(np.clip(quantise_rows(rows) * SCALE, -INT16_MAX, INT16_MAX), ((0, 0), (0, rows.shape[1] % 2)))
    table = np.ascontiguousarray(scaled.reshape(len(rows), -1, 2).transpose(1, 0, 2), np.int16)
    return table, float(np.linalg.norm(scaled, axis=1).max())


def quantise_rows(rows: NDArray[np.floating]) -> NDArray[np.float64]:
    """Round to multiples of `1 / SCALE`, which packing preserves exactly."""
    return np.rint(rows.astype(np.float64) * SCALE) / SCALE


def unpack_table(table: NDArray[np.int16], feature_count: int) -> NDArray[np.float64]:
    """Return the (rows, features) matrix of a packed table."""
    return table.transpose(1, 0, 2).reshape(table.shape[1], -1)[:, :feature_count] / SCALE
