import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from windthrow.scoring.forest.model import Forest


def traverse_with_numpy(forest, data):
    """Return summed path lengths, with a missing value replaced by the midpoint of the node's bounds."""
    rows = ((data - forest.scaling[0]) * forest.scaling[1]).astype(np.float32)
    features, midpoints = forest.features.reshape(forest.cuts.size, -1), forest.midpoints.reshape(forest.cuts.size, -1)
    weights = forest.weights.reshape(features.shape) if forest.weights.size else np.ones(features.shape, np.float32)
    nodes = np.tile(np.arange(forest.tree_count, 2 * forest.tree_count), (len(rows), 1))
    for _ in range(forest.depth):
        values = rows[np.arange(len(rows))[:, None, None], features[nodes]]
        terms = weights[nodes] * np.where(np.isnan(values), midpoints[nodes], values)
        nodes = 2 * nodes + (np.cumsum(terms, axis=2)[..., -1] > forest.cuts[nodes])
    return forest.lengths[nodes - forest.cuts.size].sum(axis=1, dtype=float)


@given(
    st.integers(1, 13),
    st.integers(1, 300),
    st.integers(1, 12),
    st.sampled_from([0, 0, 1, 2, 6, 11]),
    st.integers(0, 3),
    st.sampled_from([0, 0.02]),
)
def test_traversals_and_sweeps_match_numpy(
    tree_count, sample_size, feature_count, extension_level, decimals, missing_fraction
):
    rng = np.random.default_rng(sample_size)
    data = rng.standard_t(3, (1100, feature_count)).round(decimals)
    data[rng.random(data.shape) < missing_fraction] = np.nan
    forest = Forest.fit(data, tree_count, sample_size, min(extension_level, feature_count - 1), seed=tree_count)
    expected = traverse_with_numpy(forest, data)
    assert np.array_equal(forest.sum_path_lengths(data), expected)
    assert np.array_equal(forest.sum_path_lengths(data[:20]), expected[:20])


@pytest.mark.parametrize(("tree_count", "sample_size", "rank_bits"), [(50, 256, 8), (700, 512, 16)])
def test_a_sweep_supports_more_cuts_per_feature_than_its_rank_dtype(tree_count, sample_size, rank_bits):
    data = np.random.default_rng(0).random((700, 1))
    forest = Forest.fit(data, tree_count, sample_size, 0, seed=0)
    assert len(forest.locate_splits()[0]) > 2**rank_bits
    assert np.array_equal(forest.sum_path_lengths(data), traverse_with_numpy(forest, data))


def test_a_missing_value_is_imputed_by_the_node_midpoint():
    data = np.random.default_rng(0).exponential(size=(64, 1))
    forest = Forest.fit(data, 1, 64, 0, seed=3)
    node, rows = 1, data[:, 0] - forest.scaling[0, 0]
    while node < 64 and np.isfinite(forest.cuts[node]):
        right = (rows.min() + rows.max()) / 2 > forest.cuts[node]
        node, rows = 2 * node + right, rows[(rows > forest.cuts[node]) == right]
    assert forest.sum_path_lengths(np.array([[np.nan]])) == forest.sum_path_lengths(rows[:1, None] + forest.scaling[0])


@pytest.mark.parametrize("row_count", [300, 50_000])
def test_rows_are_sampled_uniformly(row_count):
    # The root splits 0 from 1, so the right leaf's path length measures the sample's rows from the last 10%.
    data = (np.arange(row_count) >= 0.9 * row_count).astype(float)[:, None]
    forest = Forest.fit(data, 200, 200, 0, seed=0)
    assert forest.sum_path_lengths(np.ones((1, 1)))[0] / 200 == pytest.approx(1 + 5.12, abs=0.1)
