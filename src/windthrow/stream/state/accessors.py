"""The kernels' typed views of a key's block. Python code uses `views`."""

import numpy as np
from numba import carray

from windthrow.inference.tails import RING_LENGTH
from windthrow.jit.decorators import kernel, no_alloc_kernel
from windthrow.jit.pointers import cast_to_pointer, get_record_pointer
from windthrow.scoring.whitening import WHITENER_BLOCK_SIZE
from windthrow.stream.state.layout import (
    CACHE_LINE,
    CALIBRATION,
    FIELD,
    FIELDS,
    JOINT_STATISTIC_COUNT,
    KEY,
    REFERENCE_ROWS,
    REGION_COUNT,
    RINGS,
    SCALING,
    SCALINGS,
    SEASON_HISTORY,
    SEASONS,
    STATISTIC_COUNT,
    TREE_CUTS,
    TREE_FEATURES,
    TREE_LENGTHS,
    TREE_WEIGHTS,
    TRUST,
    WHITENER,
    Hint,
    Role,
)

_HEADER_BYTES = KEY.itemsize


@no_alloc_kernel
def compute_offsets(region_bytes: np.ndarray, field_count: int, has_model: bool, offsets: np.ndarray) -> int:
    """Fill `offsets` with the starts of a block's regions, and return the block's size."""
    end = _HEADER_BYTES
    for region in range(REGION_COUNT + 1):
        offsets[region] = end = (end + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE
        if region < REGION_COUNT and (has_model or region == FIELDS):
            end += region_bytes[region, 0] + field_count * region_bytes[region, 1]
    return end


@no_alloc_kernel
def is_numeric(field: np.void) -> bool:
    return field["role"] in (Role.GAUGE.value, Role.COUNTER.value)


@no_alloc_kernel
def get_explicit_role(field: np.void) -> int:
    return field["rule"]["role"] or field["declared_role"]


@no_alloc_kernel
def is_declared_counter(field: np.void) -> bool:
    """Whether a rule, the source or the name marks `field` as a counter, as opposed to its values."""
    return get_explicit_role(field) == Role.COUNTER or field["hint"] == Hint.TOTAL


@kernel
def get_key(address: int) -> np.void:
    return carray(cast_to_pointer(address), 1, KEY)[0]


@kernel
def get_fields(key: np.void) -> np.ndarray:
    return carray(get_record_pointer(key, key["offsets"][FIELDS]), key["field_count"], FIELD)


@kernel
def get_seasons(key: np.void) -> np.ndarray:
    return carray(get_record_pointer(key, key["offsets"][SEASONS]), key["field_count"], SEASON_HISTORY)


@kernel
def get_joint_rings(key: np.void) -> np.ndarray:
    """The block maxima of the whole record's statistics."""
    return carray(get_record_pointer(key, key["offsets"][RINGS]), (JOINT_STATISTIC_COUNT, RING_LENGTH), np.float32)


@kernel
def get_field_rings(key: np.void) -> np.ndarray:
    """The block maxima of each field's statistics."""
    start = key["offsets"][RINGS] + 4 * JOINT_STATISTIC_COUNT * RING_LENGTH
    return carray(get_record_pointer(key, start), (key["field_count"], STATISTIC_COUNT, RING_LENGTH), np.float32)


@kernel
def get_rows(key: np.void, config: np.void, region: int, length: int) -> np.ndarray:
    """`WINDOW`, `MEMORY` or `HELD_OUT`. A field has `shingle` features: its signal, then its lags."""
    shape = key["field_count"] * config["shingle"], length
    return carray(get_record_pointer(key, key["offsets"][region]), shape, np.float64)


@kernel
def get_trust_flags(key: np.void, config: np.void) -> np.ndarray:
    """The window's pseudo-labels."""
    return carray(get_record_pointer(key, key["offsets"][TRUST]), config["window"], np.bool_)


@kernel
def get_scalings(key: np.void) -> np.ndarray:
    return carray(get_record_pointer(key, key["offsets"][SCALINGS]), key["feature_count"], SCALING)


@kernel
def get_inliers(key: np.void, region: int) -> np.ndarray:
    """`INLIERS` or `WHITENED_INLIERS`, as a packed table."""
    shape = (key["feature_count"] + 1) // 2, REFERENCE_ROWS, 2
    return carray(get_record_pointer(key, key["offsets"][region]), shape, np.int16)


@kernel
def get_whitener(key: np.void) -> np.ndarray:
    shape = key["feature_count"], WHITENER_BLOCK_SIZE
    return carray(get_record_pointer(key, key["offsets"][WHITENER]), shape, np.float32)


@kernel
def get_calibration(key: np.void, config: np.void) -> np.ndarray:
    return carray(get_record_pointer(key, key["offsets"][CALIBRATION]), config["calibration_size"], np.float32)


@kernel
def get_forest(key: np.void, config: np.void) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    nodes, offsets = config["trees"] << config["depth"], key["offsets"]
    return (
        carray(get_record_pointer(key, offsets[TREE_FEATURES]), nodes * max(key["term_count"], 1), np.uint16),
        carray(get_record_pointer(key, offsets[TREE_WEIGHTS]), nodes * key["term_count"], np.float32),
        carray(get_record_pointer(key, offsets[TREE_CUTS]), nodes, np.float32),
        carray(get_record_pointer(key, offsets[TREE_LENGTHS]), nodes, np.float32),
    )
