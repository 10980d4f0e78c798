"""Path lengths of many rows at once: the same results as `traversal`, several times faster.

A traversal needs one load per row and level, which cannot be vectorised. A sweep applies each split, parents first, to
a block of rows: `leaf = right if leaf == left and x > cut else leaf`, where `leaf` is the leftmost leaf below the row's
current node. A tree of 256 samples has only about 60 splits, and one instruction processes up to 64 rows.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray, uint64

from windthrow.jit.decorators import kernel, no_alloc_kernel
from windthrow.jit.simd import count_trailing_zeros, load, pack_mask

# Rows per block: enough to amortise each loop's set-up, few enough that ten features fit in the L1 cache.
_AXIS_BLOCK_SIZE, _EXTENDED_BLOCK_SIZE = 1024, 512
# A pass over a block applies this many splits, hyperplane terms or trees, with their constants in registers.
_UNROLL = 4
# A binary search stops at this many cuts, which one vector comparison then ranks.
_SEARCH_LANES = 32
# Blocks are padded to a multiple of this, so that a vectorised loop has no scalar remainder.
_ROW_PADDING = 128


class Splits(NamedTuple):
    """The splits of a forest, parents first. Those of tree `t` are at `offsets[t]:offsets[t + 1]`."""

    nodes: ndarray
    left: ndarray
    right: ndarray
    offsets: ndarray


@kernel
def list_splits(cuts: ndarray, tree_count: int, depth: int) -> Splits:
    nodes, offsets, count = np.empty(cuts.size, np.int64), np.zeros(tree_count + 1, np.int64), 0
    left, right = np.empty(cuts.size, np.uint16), np.empty(cuts.size, np.uint16)
    for tree in range(tree_count):
        for level in range(depth):
            leaf_count = 1 << (depth - level)
            for index in range(1 << level):
                nodes[count] = ((tree_count + tree) << level) + index
                left[count], right[count] = index * leaf_count, index * leaf_count + leaf_count // 2
                count += cuts[nodes[count]] < np.inf
        offsets[tree + 1] = count
    return Splits(nodes[:count], left[:count], right[:count], offsets)


@no_alloc_kernel
def _transpose_block(data: ndarray, start: int, columns: ndarray) -> int:
    """Fill `columns` with the block of rows at `start`, and return its row count."""
    block = data[start : start + columns.shape[1]]
    for feature in range(data.shape[1]):
        for row in range(len(block)):
            columns[feature, row] = block[row, feature]
    return len(block)


@no_alloc_kernel
def _rank_column(values: ndarray, cuts: ndarray, positions: ndarray, ranks: ndarray) -> None:
    """Fill `ranks` with the count of sorted `cuts` below each value. `cuts` needs `_SEARCH_LANES` of padding."""
    for row in range(len(values)):
        positions[row] = 0
    remaining = cuts.size
    while remaining > _SEARCH_LANES:  # the binary searches run in lockstep, so that their loads overlap
        half = remaining // 2
        upper = cuts[half:]
        for row in range(len(values)):
            positions[row] += half * (upper[positions[row]] < values[row])
        remaining -= half
    for row in range(len(values)):
        mask = pack_mask(load(cuts, positions[row], _SEARCH_LANES) < values[row])
        ranks[row] = positions[row] + min(count_trailing_zeros(~mask), remaining)


@no_alloc_kernel
def _add_path_lengths(lengths: ndarray, leaves: ndarray, totals: ndarray) -> None:
    """Add the path lengths of up to `_UNROLL` trees to `totals`, which is exact in float32, and reset `leaves`."""
    if len(lengths) == _UNROLL:
        a, b, c, d = lengths[0], lengths[1], lengths[2], lengths[3]
        for row in range(totals.size):
            totals[row] += (a[leaves[0, row]] + b[leaves[1, row]]) + (c[leaves[2, row]] + d[leaves[3, row]])
    else:
        for tree in range(len(lengths)):
            for row in range(totals.size):
                totals[row] += lengths[tree, leaves[tree, row]]
    for tree in range(_UNROLL):
        for row in range(totals.size):
            leaves[tree, row] = 0


@kernel
def _group_trees(offsets: ndarray, features: ndarray, feature_count: int, max_cuts: int) -> ndarray:
    """Return each tree's group index. A group is a run of trees with at most `max_cuts` cuts on each feature."""
    groups, counts = np.empty(offsets.size - 1, np.int64), np.zeros(feature_count, np.int64)
    group = tree = 0
    while tree < groups.size:
        is_full = False
        for feature in features[offsets[tree] : offsets[tree + 1]]:
            counts[feature] += 1
            is_full |= bool(counts[feature] > max_cuts)
        groups[tree] = group
        tree, group = tree + (not is_full), group + is_full
        for feature in range(feature_count if is_full else 0):
            counts[feature] = 0
    return groups


@kernel
def _sweep_ranks(splits: Splits, ranking: tuple, lengths: ndarray, data: ndarray, totals: ndarray) -> None:
    features, cut_ranks, groups, sorted_cuts, list_offsets = ranking
    feature_count, dtype = data.shape[1], cut_ranks.dtype
    ranks, leaves = np.zeros((feature_count, _AXIS_BLOCK_SIZE), dtype), np.zeros((_UNROLL, _AXIS_BLOCK_SIZE), dtype)
    positions, columns = np.empty(_AXIS_BLOCK_SIZE, np.uint32), np.empty(ranks.shape, np.float32)
    for start in range(0, len(data), _AXIS_BLOCK_SIZE):
        row_count = _transpose_block(data, start, columns)
        padded_count = -(-row_count // _ROW_PADDING) * _ROW_PADDING
        for tree in range(len(lengths)):
            for feature in range(feature_count if tree == 0 or groups[tree] != groups[tree - 1] else 0):
                list_index = groups[tree] * feature_count + feature
                cuts = sorted_cuts[list_offsets[list_index] : list_offsets[list_index + 1]]
                _rank_column(columns[feature][:row_count], cuts, positions, ranks[feature])
            _apply_splits(splits, tree, features, cut_ranks, ranks, leaves[tree % _UNROLL, :padded_count])
            if tree % _UNROLL == _UNROLL - 1 or tree == len(lengths) - 1:
                _add_path_lengths(lengths[tree - tree % _UNROLL : tree + 1], leaves, totals[start : start + row_count])


@no_alloc_kernel
def _apply_splits(splits: Splits, tree: int, features: ndarray, cuts: ndarray, ranks: ndarray, leaves: ndarray) -> None:
    last = splits.offsets[tree + 1] - 1
    for first in range(splits.offsets[tree], last + 1, _UNROLL):
        a, b = uint64(first), uint64(min(first + 1, last))  # the last split may repeat, since splits are idempotent
        c, d = uint64(min(first + 2, last)), uint64(min(first + 3, last))
        ranks_a, cut_a, left_a, right_a = ranks[features[a]], cuts[a], splits.left[a], splits.right[a]
        ranks_b, cut_b, left_b, right_b = ranks[features[b]], cuts[b], splits.left[b], splits.right[b]
        ranks_c, cut_c, left_c, right_c = ranks[features[c]], cuts[c], splits.left[c], splits.right[c]
        ranks_d, cut_d, left_d, right_d = ranks[features[d]], cuts[d], splits.left[d], splits.right[d]
        for row in range(leaves.size):
            leaf = leaves[row]
            leaf = right_a if (leaf == left_a) & (ranks_a[row] > cut_a) else leaf
            leaf = right_b if (leaf == left_b) & (ranks_b[row] > cut_b) else leaf
            leaf = right_c if (leaf == left_c) & (ranks_c[row] > cut_c) else leaf
            leaves[row] = right_d if (leaf == left_d) & (ranks_d[row] > cut_d) else leaf


def sweep_axis_forest(splits: Splits, features: ndarray, cuts: ndarray, lengths: ndarray, data: ndarray) -> ndarray:
    """Return each row's summed path lengths.

    Values and cuts are replaced by their rank in a sorted list of cuts, so that they fit in one or two bytes. There
    is one list per feature and group of trees.
    """
    feature_count, dtype = data.shape[1], np.min_scalar_type(lengths.shape[1] - 1)
    features, cuts = features[splits.nodes], cuts[splits.nodes]
    groups = _group_trees(splits.offsets, features, feature_count, np.iinfo(dtype).max)
    list_indices = np.repeat(groups * feature_count, np.diff(splits.offsets)) + features
    order, index_dtype = np.argsort(cuts), np.min_scalar_type(list_indices.max(initial=0))
    order = order[np.argsort(list_indices[order].astype(index_dtype), kind="stable")]
    list_offsets = np.searchsorted(list_indices[order], np.arange((groups[-1] + 1) * feature_count + 1))
    cut_ranks, totals = np.empty(order.size, dtype), np.zeros(len(data))
    cut_ranks[order] = np.arange(order.size) - list_offsets[list_indices[order]]
    ranking = features, cut_ranks, groups, np.pad(cuts[order], (0, _SEARCH_LANES)), list_offsets
    splits = splits._replace(left=splits.left.astype(dtype), right=splits.right.astype(dtype))
    _sweep_ranks(splits, ranking, lengths, data, totals)
    return totals


@no_alloc_kernel
def _apply_hyperplane(plane: tuple, columns: ndarray, dots: ndarray, leaves: ndarray) -> None:
    """Terms are summed in the order of `traversal`, so both round identically. The last two are fused with routing."""
    features, weights, cut, left, right = plane
    zero, term, last = np.float32(0), 0, features.size - 2
    while term + _UNROLL <= last:
        a, b = columns[features[term]], columns[features[term + 1]]
        c, d = columns[features[term + 2]], columns[features[term + 3]]
        weight_a, weight_b, weight_c, weight_d = weights[term], weights[term + 1], weights[term + 2], weights[term + 3]
        for row in range(leaves.size):
            dots[row] = dots[row] + weight_a * a[row] + weight_b * b[row] + weight_c * c[row] + weight_d * d[row]
        term += _UNROLL
    for remaining_term in range(term, last):
        a, weight_a = columns[features[remaining_term]], weights[remaining_term]
        for row in range(leaves.size):
            dots[row] += weight_a * a[row]
    a, b, weight_a, weight_b = columns[features[last]], columns[features[last + 1]], weights[last], weights[last + 1]
    for row in range(leaves.size):
        leaf, is_above = leaves[row], dots[row] + weight_a * a[row] + weight_b * b[row] > cut
        leaves[row], dots[row] = right if is_above & (leaf == left) else leaf, zero


@no_alloc_kernel
def _apply_planes(splits: Splits, tree: int, planes: tuple, columns: ndarray, dots: ndarray, leaves: ndarray) -> None:
    features, weights, cuts = planes
    for split in range(splits.offsets[tree], splits.offsets[tree + 1]):
        node, left, right = splits.nodes[split], splits.left[split], splits.right[split]
        _apply_hyperplane((features[node], weights[node], cuts[node], left, right), columns, dots, leaves)


@kernel
def sweep_extended_forest(splits: Splits, planes: tuple, lengths: ndarray, data: ndarray) -> ndarray:
    """Return each row's summed path lengths. `planes` are the features, weights and cuts, each indexed by node."""
    columns = np.empty((data.shape[1], _EXTENDED_BLOCK_SIZE), np.float32)
    dots, leaves = np.zeros(_EXTENDED_BLOCK_SIZE, np.float32), np.zeros((_UNROLL, _EXTENDED_BLOCK_SIZE), np.uint16)
    totals = np.zeros(len(data))
    for start in range(0, len(data), _EXTENDED_BLOCK_SIZE):
        row_count = _transpose_block(data, start, columns)
        for tree in range(len(lengths)):
            _apply_planes(splits, tree, planes, columns, dots, leaves[tree % _UNROLL, :row_count])
            if tree % _UNROLL == _UNROLL - 1 or tree == len(lengths) - 1:
                _add_path_lengths(lengths[tree - tree % _UNROLL : tree + 1], leaves, totals[start : start + row_count])
    return totals
