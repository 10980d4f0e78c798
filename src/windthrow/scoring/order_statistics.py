"""Order statistics without allocation. numba's sorts allocate, and take seconds to compile."""

import math

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.jit.simd import FLOAT_LANES, load, reduce_min, reduce_sum, repeat, where

_INVERSE_GOLDEN_RATIO = 0.618


@no_alloc_kernel
def insert_sorted(values: np.ndarray, count: int, value: float) -> int:
    """Insert `value` into the ascending `values[:count]`, and return the new count."""
    index = count
    while index and values[index - 1] > value:
        values[index] = values[index - 1]
        index -= 1
    values[index] = value
    return count + 1


@no_alloc_kernel
def find_min_max(values: np.ndarray) -> tuple[np.float32, np.float32]:
    """Return the minimum and maximum of non-empty, contiguous float32 `values`."""
    vector_end = len(values) - len(values) % FLOAT_LANES
    minima = maxima = repeat(values[0], FLOAT_LANES)
    for start in range(0, vector_end, FLOAT_LANES):
        vector = load(values, start, FLOAT_LANES)
        minima, maxima = where(vector < minima, vector, minima), where(vector > maxima, vector, maxima)
    low, high = reduce_sum(reduce_min(minima, 1)), -reduce_sum(reduce_min(maxima * -1, 1))
    for index in range(vector_end, len(values)):
        low, high = min(low, values[index]), max(high, values[index])
    return low, high


@no_alloc_kernel
def count_at_least(values: np.ndarray, bound: float | np.floating) -> int:
    count = np.int32(0)  # a 32-bit counter doubles the lanes of the vectorised loop
    for index in range(len(values)):
        count = np.int32(count + np.int32(values[index] >= bound))
    return int(count)


@no_alloc_kernel
def select_kth_highest(values: np.ndarray, k: int) -> float:
    """Return the `k`-th highest value, counting from 1; minus infinity if there are fewer than `k` values.

    Each value between the current bounds is ranked, which tightens one bound. The golden-ratio stride keeps the
    number of ranked values low even for sorted input.
    """
    index, stride = 0, int(_INVERSE_GOLDEN_RATIO * len(values))
    while len(values) and math.gcd(stride, len(values)) != 1:
        stride += 1
    lower, upper = -np.inf, np.nan
    for _ in range(len(values)):
        value = values[np.uint64(index)]
        if (value > lower) & (not value >= upper):
            lower, upper = (value, upper) if count_at_least(values, value) >= k else (lower, value)
        index += stride - len(values) * (index + stride >= len(values))
    return lower
