"""Grows a forest on a matrix. Each tree gets its own sample of rows, normalised and imputed."""

import numpy as np
from numpy import ndarray, uint64

from windthrow.jit.decorators import kernel, no_alloc_kernel
from windthrow.scoring.forest.normalisation import find_observed_ranges, normalise_rows
from windthrow.scoring.forest.tree_growth import allocate_tree_workspace, grow_tree, interpolate_cut
from windthrow.scoring.random import draw_bits, draw_integer, draw_uniform


@no_alloc_kernel
def _draw_sample(row_count: int, selected: ndarray, seed: uint64, sample: ndarray) -> None:
    """Floyd's sampling without replacement, in time independent of `row_count`. `selected` starts and ends false."""
    for index in range(sample.size):  # a separate loop, so that it is vectorised
        sample[index] = draw_integer(seed, index, row_count - sample.size + index + 1)
    for index in range(sample.size):
        row, last = sample[index], np.uint32(row_count - sample.size + index)
        sample[index] = row = last if selected[uint64(row)] else row
        selected[uint64(row)] = True
    for index in range(sample.size):
        selected[sample[index]] = False


@no_alloc_kernel
def _impute_uniformly(rows: ndarray, ranges: ndarray, seed: uint64) -> None:
    for row in range(len(rows)):
        for feature in range(rows.shape[1]):
            if np.isnan(rows[row, feature]):
                fraction = draw_uniform(seed, row * rows.shape[1] + feature)
                rows[row, feature] = interpolate_cut(ranges[0, feature], ranges[1, feature], fraction)


@kernel
def grow_forest(
    arrays: tuple, tree_count: int, depth: int, data: ndarray, scaling: ndarray, leaf_lengths: ndarray, seed: uint64
) -> None:
    """Grow each tree on a sample of float64 `data`. A missing value is drawn from its feature's observed range.

    `arrays` and `leaf_lengths` are as for `grow_tree`. The last index of `leaf_lengths` is the sample size.
    """
    (row_count, feature_count), size = data.shape, leaf_lengths.size - 1
    sample, indices, selected = np.empty(size, np.uint32), np.empty(size, np.uint32), np.zeros(row_count, np.bool_)
    ranges, has_ranges = np.zeros((2, feature_count), np.float32), False
    # If the samples overlap heavily, all rows are normalised once. Otherwise each tree normalises its own sample.
    shared = 2 * row_count <= tree_count * size
    rows = np.empty((row_count if shared else size, feature_count), np.float32)
    shared = shared and not normalise_rows(data, scaling, sample[:0], rows)
    prefetch_addresses = np.zeros(0 if shared else 2 * size, np.int64)
    workspace = allocate_tree_workspace(size, depth, prefetch_addresses)
    for tree in range(-1, tree_count):  # each sample is drawn one tree ahead, so that its rows can be prefetched
        if tree >= 0 and not shared and normalise_rows(data, scaling, sample, rows[:size]):
            if not has_ranges:
                find_observed_ranges(data, scaling, ranges)
                has_ranges = True
            _impute_uniformly(rows[:size], ranges, draw_bits(seed, 3 * tree + 2))
        for index in range(size):
            indices[index] = sample[index] if shared and row_count > size else index
        if row_count > size or not shared:
            _draw_sample(row_count, selected, draw_bits(seed, 3 * tree + 4), sample)
        for index in range(prefetch_addresses.size // 2):
            address = np.int64(data.ctypes.data) + sample[index] * data.strides[0]
            prefetch_addresses[2 * index], prefetch_addresses[2 * index + 1] = address, address + data.strides[0] - 1
        if tree >= 0:
            tree_seed = draw_bits(seed, 3 * tree)
            grow_tree(arrays, tree_count, depth, tree, rows, indices, leaf_lengths, workspace, tree_seed)
