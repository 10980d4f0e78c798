"""Matches a record's cells to its key's fields, and copies a key to a larger block when necessary."""

import numpy as np
from numba import carray

from windthrow.inference.tails import reset_tails
from windthrow.jit.decorators import kernel, no_alloc_kernel
from windthrow.jit.pointers import cast_to_pointer
from windthrow.stream.batch import MAX_FIELDS, NO_TIME
from windthrow.stream.kernels.results import TOO_MANY_FIELDS, add_notice
from windthrow.stream.state.accessors import compute_offsets, get_fields, get_key
from windthrow.stream.state.layout import FIRST_FIT_RECORDS, KEY, REGION_COUNT, ROLE_SAMPLE_COUNT

_HEADER_BYTES = KEY.itemsize


@no_alloc_kernel
def find_field(fields: np.ndarray, column: np.void) -> int:
    index = column["cached_index"]  # read once, since another thread may modify it
    if index < len(fields) and fields[index]["name_hash"] == column["name_hash"]:
        return index
    for index in range(len(fields)):
        if fields[index]["name_hash"] == column["name_hash"]:
            column["cached_index"] = index
            return index
    return -1


@no_alloc_kernel
def load_cells(key: np.void, workspace: np.void, columns: np.ndarray, indices: np.ndarray, values: np.ndarray) -> int:
    """Store each cell in its field. Return the number of fields that must first be added to `key`."""
    fields, new_count = get_fields(key), 0
    for index in range(len(fields)):
        fields[index]["cell"] = np.nan
    for cell in range(len(values)):
        if not np.isnan(values[cell]):
            column = columns[indices[cell]]
            index = find_field(fields, column)
            if index >= 0:
                fields[index]["cell"], fields[index]["is_text"] = values[cell], column["is_text"]
                continue
            if len(fields) == MAX_FIELDS and not new_count:
                add_notice(workspace, column["name_hash"], TOO_MANY_FIELDS)
            new_count += 1
    return min(new_count, MAX_FIELDS - len(fields))


@no_alloc_kernel
def needs_model(key: np.void) -> bool:
    """Whether the next record of `key` could complete the role inference of a field."""
    return key["record_count"] + 1 >= ROLE_SAMPLE_COUNT


@kernel
def _copy_words(source: int, target: int, size: int) -> None:
    old = carray(cast_to_pointer(source), size // 8, np.int64)
    new = carray(cast_to_pointer(target), size // 8, np.int64)
    for word in range(len(old)):
        new[word] = old[word]


@no_alloc_kernel
def copy_key(config: np.void, source: int, target: int, seed: np.uint64, field_count: int, has_model: bool) -> None:
    """Copy the key at `source` to the zeroed block at `target`. If `source` is 0, initialise a new key there.

    Each region is ordered by field, so its old contents are a prefix of the new region.
    """
    key = get_key(target)
    if source:
        _copy_words(source, target, _HEADER_BYTES)
    else:
        key["seed"], key["next_rebuild"] = seed, FIRST_FIT_RECORDS
        key["clock"]["previous_time"] = key["clock"]["watermark"] = NO_TIME
        reset_tails(key["tails"])
    key["has_model"] = has_model
    compute_offsets(config["region_bytes"], field_count, has_model, key["offsets"])
    for region in range(REGION_COUNT if source else 0):
        old, new = get_key(source)["offsets"], key["offsets"]
        # The old region is the larger one if a record repeated a new field, which was then counted twice.
        size = min(old[region + 1] - old[region], new[region + 1] - new[region])
        _copy_words(source + old[region], target + new[region], size)


@no_alloc_kernel
def add_fields(key: np.void, field_count: int, columns: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
    """Add a record's new fields to `key` in name order, whatever their order in the batch."""
    last_rank = -1
    while key["field_count"] < field_count:
        next_column = -1
        for cell in range(len(values)):
            rank = columns[indices[cell]]["rank"]
            is_earlier = rank > last_rank and (next_column < 0 or rank < columns[next_column]["rank"])
            if is_earlier and not np.isnan(values[cell]):
                next_column = indices[cell]
        if next_column < 0:
            break
        column = columns[next_column]
        last_rank = column["rank"]
        if find_field(get_fields(key), column) >= 0:
            continue
        key["field_count"] += 1
        field = get_fields(key)[key["field_count"] - 1]
        field["name_hash"], field["declared_role"], field["hint"] = column["name_hash"], column["role"], column["hint"]
        field["previous_cell"], field["previous_time"] = np.nan, NO_TIME
        field["expected_low"] = field["expected_high"] = np.nan
        field["rule"]["lower_bound"], field["rule"]["upper_bound"] = -np.inf, np.inf
