"""Grows one isolation tree, breadth first, into the arrays that `traversal` describes."""

import numpy as np
from numpy import float32, ndarray, uint64

from windthrow.jit.decorators import kernel, no_alloc_kernel
from windthrow.jit.pointers import prefetch
from windthrow.scoring.random import draw_bits, draw_integer, draw_normal, draw_uniform

# After this many draws of a constant feature, scanning all features is the cheaper way to find a varying one.
_MAX_REJECTIONS = 8
# Over the 60 or so nodes of a tree, this covers the first and last byte of each row in a sample of 256.
_PREFETCHES_PER_NODE = 12


@no_alloc_kernel
def _find_bounds(data: ndarray, sample: ndarray, feature: int) -> tuple[float32, float32]:
    low, high = float32(np.inf), float32(-np.inf)
    for index in range(sample.size):
        value = data[sample[index], uint64(feature)]
        low, high = value if value < low else low, value if value > high else high
    return low, high


@no_alloc_kernel
def _draw_varying_feature(data: ndarray, sample: ndarray, seed: uint64) -> tuple[int, float32, float32]:
    """Return a uniformly drawn feature that varies over `sample`, and its bounds. The feature is -1 if none varies."""
    for attempt in range(min(data.shape[1] - 1, _MAX_REJECTIONS)):
        feature = draw_integer(seed, attempt, data.shape[1])
        low, high = _find_bounds(data, sample, feature)
        if low < high:
            return feature, low, high
    selected, varying_count = (-1, float32(0), float32(0)), 0
    for feature in range(data.shape[1]):  # reservoir sampling
        low, high = _find_bounds(data, sample, feature)
        if low < high:
            varying_count += 1
            if draw_integer(seed, _MAX_REJECTIONS + feature, varying_count) == 0:
                selected = feature, low, high
    return selected


@no_alloc_kernel
def interpolate_cut(low: float32, high: float32, fraction: float) -> float32:
    """Interpolate linearly between `low` and `high`. The result is below `high` even after rounding."""
    cut = float32(low + fraction * (np.float64(high) - low))
    return cut if cut < high else low


@no_alloc_kernel
def _draw_hyperplane(
    features: ndarray, weights: ndarray, midpoints: ndarray, data: ndarray, sample: ndarray, seed: uint64
) -> float32:
    """Fill one node's `features`, `weights` and `midpoints`. Return its cut; infinity if all rows are equal."""
    feature_count, term_count, cut, varying_count = data.shape[1], len(features), float32(0), 0
    for term in range(term_count):
        feature = term
        if term_count < feature_count:  # Floyd's sampling without replacement
            last = feature_count - term_count + term
            feature = draw_integer(seed, 3 * term, last + 1)
            for earlier in range(term):
                feature = last if features[earlier] == feature else feature
        low, high = _find_bounds(data, sample, feature)
        features[term], midpoints[term] = feature, interpolate_cut(low, high, 0.5)
        weights[term] = draw_normal(seed, 3 * term + 1) if low < high else float32(0)
        cut += weights[term] * interpolate_cut(low, high, draw_uniform(seed, 3 * term + 2))
        varying_count += int(low < high)
    if varying_count:
        return cut
    feature, low, high = _draw_varying_feature(data, sample, draw_bits(seed, 3 * term_count))
    if feature < 0:
        return float32(np.inf)
    features[0], weights[0], midpoints[0] = feature, 1, interpolate_cut(low, high, 0.5)
    return interpolate_cut(low, high, draw_uniform(seed, 2))


@no_alloc_kernel
def _project_rows(features: ndarray, weights: ndarray, data: ndarray, sample: ndarray, projections: ndarray) -> None:
    for index in range(sample.size):
        total = float32(0)
        for term in range(features.size):
            total += weights[term] * data[sample[index], features[term]]
        projections[index] = total


@no_alloc_kernel
def _draw_axis_split(
    features: ndarray, midpoints: ndarray, node: uint64, data: ndarray, sample: ndarray, values: ndarray, seed: uint64
) -> float32:
    """As `_draw_hyperplane`, for a split on one feature. Also fill `values` with that feature's values."""
    # The first feature drawn nearly always varies, so its bounds are found while its values are gathered.
    feature, low, high = draw_integer(seed, 0, data.shape[1]), float32(np.inf), float32(-np.inf)
    for front in range(uint64((sample.size + 1) // 2)):  # from both ends, which halves the dependency chain
        back = uint64(sample.size - 1) - front
        values[front] = first = data[sample[front], uint64(feature)]
        values[back] = second = data[sample[back], uint64(feature)]
        lower, upper = first if first < second else second, first if first > second else second
        low, high = lower if lower < low else low, upper if upper > high else high
    if low == high:
        feature, low, high = _draw_varying_feature(data, sample, seed)
        if feature < 0:
            return float32(np.inf)
        for index in range(sample.size):
            values[index] = data[sample[index], feature]
    features[node], midpoints[node] = feature, (low + high) / float32(2)
    return interpolate_cut(low, high, draw_uniform(seed, -1))


@no_alloc_kernel
def _partition_rows(sample: ndarray, projections: ndarray, cut: float32) -> int:
    """Move the rows with a projection of at most `cut` to the front of `sample`, and return their count."""
    left_count = 0
    for index in range(sample.size):  # an unconditional swap avoids a branch
        sample[uint64(left_count)], sample[index] = sample[index], sample[uint64(left_count)]
        left_count += projections[index] <= cut
    return left_count


@kernel
def allocate_tree_workspace(sample_size: int, depth: int, addresses: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """Return the buffers of `grow_tree`, which prefetches the memory at `addresses` while it runs."""
    return np.empty(sample_size, np.float32), np.empty(((1 << depth) + 1, 4), np.int64), addresses


@no_alloc_kernel
def grow_tree(
    arrays: tuple,
    tree_count: int,
    depth: int,
    tree: int,
    data: ndarray,
    sample: ndarray,
    leaf_lengths: ndarray,
    workspace: tuple,
    seed: uint64,
) -> None:
    """Grow the tree of index `tree` on the rows `sample` (uint32, reordered in place) of finite float32 `data`.

    `arrays` are the features, weights, cuts (initially infinite), lengths and midpoints. `leaf_lengths[r]` is c(r).
    """
    features, weights, cuts, lengths, midpoints = arrays
    projections, queue, addresses = workspace
    node_count, term_count = tree_count << depth, weights.size // cuts.size
    lengths[tree << depth] = leaf_lengths[sample.size]
    queue[0, 0], queue[0, 1], queue[0, 2], queue[0, 3] = tree_count + tree, 0, 0, sample.size
    head, tail = uint64(0), uint64(depth > 0)
    while head < tail:
        node, level, start, end = queue[head, 0], queue[head, 1], queue[head, 2], queue[head, 3]
        for address in addresses[head * uint64(_PREFETCHES_PER_NODE) :][:_PREFETCHES_PER_NODE]:
            prefetch(address)
        head += uint64(1)
        rows = sample[uint64(start) : uint64(end)]
        # The counter is the node's index within its tree, so that a seed gives the same tree in any forest.
        node_seed = draw_bits(seed, node - ((tree_count + tree - 1) << level))
        if term_count:
            terms = slice(node * term_count, (node + 1) * term_count)
            cut = _draw_hyperplane(features[terms], weights[terms], midpoints[terms], data, rows, node_seed)
            _project_rows(features[terms], weights[terms], data, rows, projections)
        else:
            cut = _draw_axis_split(features, midpoints, uint64(node), data, rows, projections, node_seed)
        if cut == np.inf:
            continue
        cuts[uint64(node)], level, left_count = cut, level + 1, _partition_rows(rows, projections, cut)
        for side in range(2):
            first, size = start + side * left_count, rows.size - left_count if side else left_count
            child = 2 * node + side
            lengths[uint64((child << (depth - level)) - node_count)] = level + leaf_lengths[uint64(size)]
            queue[tail, 0], queue[tail, 1], queue[tail, 2], queue[tail, 3] = child, level, first, first + size
            tail += uint64((size > 1) & (level < depth))
