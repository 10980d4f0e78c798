"""Empty intervals between a feature's modes, stored at each rebuild as a bitmap so that one bit tests a record."""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.scoring.order_statistics import find_min_max
from windthrow.stream.state.layout import BIN_COUNT

INNER_GAP = 0.7
"""The minimum gap between modes, as a share of the `gap` setting. It is below 1 because it applies on both sides."""

# Each side of a gap must have this share of the rows and this many rows, which excludes gaps in the tails.
_MIN_MODE_SHARE, _MIN_MODE_ROWS = 0.02, 16


@no_alloc_kernel
def is_between_modes(lower_count: int, count: int) -> bool:
    return min(lower_count, count - lower_count) >= max(_MIN_MODE_SHARE * count, _MIN_MODE_ROWS)


@no_alloc_kernel
def map_gaps(scaling: np.void, values: np.ndarray, gap: float, counts: np.ndarray) -> None:
    """Set the bit of each histogram bin that is between modes and far from all of a feature's standardised `values`."""
    low, high = find_min_max(values)
    scaling["gaps"], scaling["first_bin"] = 0, low
    scaling["bins_per_unit"] = (BIN_COUNT - 1) / (high - low) if high > low else 0
    for index in range(BIN_COUNT):
        counts[index] = 0
    bins_per_unit = scaling["bins_per_unit"]
    for row in range(len(values)):
        position = (values[row] - low) * bins_per_unit  # NaN only if a saved row was damaged
        counts[np.uint32(np.int32(position if 0 <= position < BIN_COUNT else np.float32(0)))] += 1
    radius, lower_count = max(int(INNER_GAP * gap * (BIN_COUNT - 1)) - 1, 0), 0
    for index in range(BIN_COUNT):
        nearby_count = 0
        for neighbour in range(max(index - radius, 0), min(index + radius + 1, BIN_COUNT)):
            nearby_count += counts[neighbour]
        if not nearby_count and is_between_modes(lower_count, len(values)):
            scaling["gaps"] |= 1 << index
        lower_count += counts[index]


@no_alloc_kernel
def is_in_gap(scaling: np.void, standardised: float) -> bool:
    position = (standardised - scaling["first_bin"]) * scaling["bins_per_unit"]
    return scaling["gaps"] != 0 and 0 <= position < BIN_COUNT and scaling["gaps"] >> int(position) & 1 == 1
