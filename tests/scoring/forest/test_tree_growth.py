import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from windthrow.scoring.forest.traversal import (
    compute_average_path_length,
    compute_axis_path_length,
    compute_extended_path_length,
)
from windthrow.scoring.forest.tree_growth import allocate_tree_workspace, grow_tree


class ReferenceForest:
    """A forest grown by the kernels on all rows, and traversed in plain Python."""

    def __init__(self, data, tree_count, depth, term_count, seed=0):
        self.tree_count, self.depth, self.term_count = tree_count, depth, term_count
        self.node_count = tree_count << depth
        self.features = np.zeros(self.node_count * max(term_count, 1), np.uint16)
        self.weights = np.zeros(self.node_count * term_count, np.float32)
        # Stale values of an earlier forest must not affect the result.
        self.cuts, self.lengths = np.full(self.node_count, np.inf, "f4"), np.full(self.node_count, 99, "f4")
        self.weights[:] = 99
        self.arrays = self.features, self.weights, self.cuts, self.lengths, tree_count, depth
        arrays = *self.arrays[:4], np.empty(self.features.size, "f4")
        leaf_lengths = np.array([compute_average_path_length(size) for size in range(len(data) + 1)])
        workspace = allocate_tree_workspace(len(data), depth, np.empty(0, int))
        for tree in range(tree_count):
            sample = np.arange(len(data), dtype=np.uint32)
            grow_tree(arrays, tree_count, depth, tree, data, sample, leaf_lengths, workspace, np.uint64(seed + tree))

    def find_leaf(self, tree, row):
        node, split_count = self.tree_count + tree, 0
        for _ in range(self.depth):
            terms = slice(node * self.term_count, (node + 1) * self.term_count)
            projection = (
                sum(self.weights[terms] * row[self.features[terms]]) if self.term_count else row[self.features[node]]
            )
            split_count += np.isfinite(self.cuts[node])
            node = 2 * node + int(projection > self.cuts[node])
        return node - self.node_count, split_count

    def compute_path_length(self, row):
        if self.term_count:
            return compute_extended_path_length(*self.arrays, row)
        return compute_axis_path_length(self.features, self.cuts, self.lengths, self.tree_count, self.depth, row)


@given(
    st.integers(1, 40), st.integers(1, 35), st.integers(0, 6), st.integers(0, 4), st.integers(0, 2), st.integers(0, 99)
)
def test_path_length_is_depth_plus_c_of_the_leaf_size(row_count, tree_count, depth, term_count, decimals, seed):
    data = np.random.default_rng(seed).normal(0, 0.4, (row_count, 4)).round(decimals).astype(np.float32)
    forest = ReferenceForest(data, tree_count, depth, term_count, seed)
    expected = np.zeros(row_count)
    for tree in range(tree_count):
        leaves, split_count = np.array([forest.find_leaf(tree, row) for row in data]).T
        expected += split_count + [compute_average_path_length(count) for count in np.bincount(leaves)[leaves]]
        for leaf in leaves[split_count < depth]:
            assert len(np.unique(data[leaves == leaf], axis=0)) == 1
    assert [forest.compute_path_length(row) for row in data] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("term_count", [0, 2, 30])
def test_constant_features_are_never_split(term_count):
    data = np.ones((64, 30), np.float32)
    data[:, [3, 17]] = np.random.default_rng(0).normal(size=(64, 2))
    forest = ReferenceForest(data, 8, 6, term_count)
    shifted = np.full(30, -50, np.float32)
    shifted[[3, 17]] = data[0, [3, 17]]
    assert forest.compute_path_length(shifted) == forest.compute_path_length(data[0])


def test_root_features_and_cuts_are_uniformly_distributed():
    data = np.zeros((2, 40), np.float32)
    data[1, [0, 1, 39]] = 1
    forest = ReferenceForest(data, 3000, 1, 0)
    assert stats.chisquare(np.bincount(forest.features[3000:])[[0, 1, 39]]).pvalue > 0.001
    assert stats.kstest(forest.cuts[3000:], "uniform").pvalue > 0.001
