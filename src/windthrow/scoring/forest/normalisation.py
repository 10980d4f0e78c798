"""Converts float64 rows to the trees' float32, after removing each feature's offset and any extreme magnitude.

A `scaling` is a float64 array of each feature's origin (row 0) and multiplier (row 1).
"""

import numpy as np
from numpy import float32, ndarray, uint64

from windthrow.jit.decorators import kernel, no_alloc_kernel
from windthrow.jit.simd import cast_lanes, load, store
from windthrow.scoring.order_statistics import insert_sorted

# Values are clipped to this magnitude, so that infinity is an extreme value and weighted sums stay finite in float32.
_MAX_MAGNITUDE = 1e34
# The median of this many rows is accurate enough to centre a feature.
_SAMPLE_SIZE = 15
# A feature with a scale outside 2**-80 to 2**80 is rescaled into that range; all others have the multiplier 1.
_EXPONENT_STEP = 160
_LANE_COUNT = 4


@kernel
def fit_scaling(data: ndarray) -> ndarray:
    row_count, feature_count = data.shape
    scaling, sample, stride = np.ones((2, feature_count)), np.empty(_SAMPLE_SIZE), max(row_count // _SAMPLE_SIZE, 1)
    for feature in range(feature_count):
        count = 0
        for offset in range(stride):
            for row in range(offset, row_count, stride):
                if count < _SAMPLE_SIZE and np.isfinite(data[row, feature]):
                    count = insert_sorted(sample, count, data[row, feature])
            if count == _SAMPLE_SIZE:
                break
        scaling[0, feature] = sample[count // 2] if count else 0.0
        half_iqr = sample[3 * count // 4] / 2 - sample[count // 4] / 2 if count else 0.0
        if half_iqr > 0:
            scaling[1, feature] = 2.0 ** (-_EXPONENT_STEP * np.rint(np.log2(half_iqr) / _EXPONENT_STEP))
    return scaling


@no_alloc_kernel
def _clip_value(value: float32) -> float32:
    limit = float32(_MAX_MAGNITUDE)
    value = limit if value > limit else value
    return -limit if value < -limit else value


@no_alloc_kernel
def normalise_rows(data: ndarray, scaling: ndarray, indices: ndarray, out: ndarray) -> bool:
    """Fill `out` from the rows `indices` of `data`, or from all if `indices` is empty. Return whether it has a NaN."""
    feature_count = data.shape[1]
    vector_end = feature_count - feature_count % _LANE_COUNT
    for index in range(len(out)):
        row = uint64(indices[index]) if indices.size else uint64(index)
        for feature in range(0, vector_end, _LANE_COUNT):
            values = load(data, np.int64(row) * feature_count + feature, _LANE_COUNT)
            origins, factors = load(scaling, feature, _LANE_COUNT), load(scaling, feature_count + feature, _LANE_COUNT)
            store(out, index * feature_count + feature, cast_lanes((values - origins) * factors, float32))
        for feature in range(uint64(vector_end), uint64(feature_count)):
            out[index, feature] = (data[row, feature] - scaling[0, feature]) * scaling[1, feature]
    flat, out_of_range, missing_count = out.flat, False, 0
    for index in range(out.size):
        out_of_range |= not abs(flat[index]) <= float32(_MAX_MAGNITUDE)
    for index in range(out.size if out_of_range else 0):
        missing_count += np.isnan(flat[index])
        flat[index] = _clip_value(flat[index])
    return missing_count > 0


@no_alloc_kernel
def find_observed_ranges(data: ndarray, scaling: ndarray, ranges: ndarray) -> None:
    """Widen `ranges`, initially 0, to each feature's normalised finite minimum (row 0) and maximum (row 1)."""
    for row in range(len(data)):
        for feature in range(data.shape[1]):
            if np.isfinite(data[row, feature]):
                value = _clip_value(float32((data[row, feature] - scaling[0, feature]) * scaling[1, feature]))
                ranges[0, feature], ranges[1, feature] = min(ranges[0, feature], value), max(ranges[1, feature], value)
