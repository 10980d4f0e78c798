"""The array layout of a forest, and the traversal of all its trees for one row.

A forest of complete trees is one binary heap of `node_count = tree_count << depth` entries. Tree `t` has its root at
`tree_count + t`, and a row descends by `node = 2 * node + (x > cut)`. One level of all trees is therefore contiguous,
and the levels near the roots share cache lines.

| Array | Type | Size if axis-parallel | Size if extended, with `term_count` features per split |
| --- | --- | --- | --- |
| `features` | uint16 | `node_count` | `node_count * term_count` |
| `weights` | float32 | 0 | `node_count * term_count` |
| `cuts`, the split thresholds | float32 | `node_count` | `node_count` |
| `lengths`, the path length of leaf `node` at `node - node_count` | float32 | `node_count` | `node_count` |

A branch that ends early is padded with infinite cuts, which route every row left.
"""

import numpy as np
from numpy import float32, ndarray, uint64

from windthrow.jit.decorators import no_alloc_kernel

MAX_FEATURES = 2**16
"""Feature indices are stored in 16 bits."""


@no_alloc_kernel
def compute_average_path_length(row_count: int) -> float:
    """Return c(`row_count`): the mean depth at which a fully grown tree isolates one of that many rows."""
    if row_count <= 2:
        return 1.0 if row_count == 2 else 0.0
    return 2.0 * (np.log(row_count - 1.0) + np.euler_gamma) - 2.0 * (row_count - 1.0) / row_count


@no_alloc_kernel
def _get_child(features: ndarray, cuts: ndarray, row: ndarray, node: uint64) -> uint64:
    return node + node + uint64(row[features[node]] > cuts[node])


@no_alloc_kernel
def _get_roots(first: int) -> tuple[uint64, ...]:
    return uint64(first), uint64(first + 1), uint64(first + 2), uint64(first + 3)


@no_alloc_kernel
def _get_children(features: ndarray, cuts: ndarray, row: ndarray, nodes: tuple[uint64, ...]) -> tuple[uint64, ...]:
    first, second = _get_child(features, cuts, row, nodes[0]), _get_child(features, cuts, row, nodes[1])
    return first, second, _get_child(features, cuts, row, nodes[2]), _get_child(features, cuts, row, nodes[3])


@no_alloc_kernel
def compute_axis_path_length(
    features: ndarray, cuts: ndarray, lengths: ndarray, tree_count: int, depth: int, row: ndarray
) -> float:
    """Return the path lengths of a float32 `row`, summed over an axis-parallel forest."""
    node_count, total, unrolled_end = uint64(tree_count << depth), 0.0, 2 * tree_count - tree_count % 16
    # Each level has two dependent loads, so sixteen trees are interleaved to hide their latency.
    for root in range(tree_count, unrolled_end, 16):
        a, b, c, d = _get_roots(root), _get_roots(root + 4), _get_roots(root + 8), _get_roots(root + 12)
        for _ in range(depth):
            a, b = _get_children(features, cuts, row, a), _get_children(features, cuts, row, b)
            c, d = _get_children(features, cuts, row, c), _get_children(features, cuts, row, d)
        for leaves in (a, b, c, d):
            first, second = lengths[leaves[0] - node_count], lengths[leaves[1] - node_count]
            total += (first + second) + (lengths[leaves[2] - node_count] + lengths[leaves[3] - node_count])
    for root in range(unrolled_end, 2 * tree_count):
        node = uint64(root)
        for _ in range(depth):
            node = _get_child(features, cuts, row, node)
        total += lengths[node - node_count]
    return total


@no_alloc_kernel
def compute_extended_path_length(
    features: ndarray, weights: ndarray, cuts: ndarray, lengths: ndarray, tree_count: int, depth: int, row: ndarray
) -> float:
    """Return the path lengths of a float32 `row`, summed over an extended forest."""
    node_count, term_count = uint64(tree_count << depth), uint64(weights.size // cuts.size)
    total, last = 0.0, 2 * tree_count - 1
    for root in range(tree_count, last + 1, 4):
        a, b = uint64(root), uint64(min(root + 1, last))
        c, d = uint64(min(root + 2, last)), uint64(min(root + 3, last))
        for _ in range(depth):
            dot_a = dot_b = dot_c = dot_d = float32(0)
            for term in range(term_count):
                dot_a += weights[a * term_count + uint64(term)] * row[features[a * term_count + uint64(term)]]
                dot_b += weights[b * term_count + uint64(term)] * row[features[b * term_count + uint64(term)]]
                dot_c += weights[c * term_count + uint64(term)] * row[features[c * term_count + uint64(term)]]
                dot_d += weights[d * term_count + uint64(term)] * row[features[d * term_count + uint64(term)]]
            a, b = a + a + uint64(dot_a > cuts[a]), b + b + uint64(dot_b > cuts[b])
            c, d = c + c + uint64(dot_c > cuts[c]), d + d + uint64(dot_d > cuts[d])
        total += lengths[a - node_count] + lengths[b - node_count] * (root + 1 <= last)
        total += lengths[c - node_count] * (root + 2 <= last) + lengths[d - node_count] * (root + 3 <= last)
    return total
