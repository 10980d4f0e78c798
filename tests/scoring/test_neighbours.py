import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from windthrow.scoring.fixed_point import SCALE, pack_table
from windthrow.scoring.neighbours import GROUP_COUNT, compute_neighbour_distance, compute_squared_distances, pop_nearest


@given(st.integers(1, 11), st.integers(1, 100), st.booleans(), st.integers(0, 2**32))
def test_distances_ignore_missing_features(feature_count, row_count, packed, seed):
    rng = np.random.default_rng(seed)
    columns, query = rng.normal(size=(feature_count, 128)).astype("f4"), rng.normal(size=feature_count).astype("f4")
    query[rng.random(feature_count) < 0.2] = np.nan
    distances = np.empty(128, "f4")
    columns = np.rint(columns * SCALE) / SCALE

    compute_squared_distances(pack_table(columns.T)[0] if packed else columns, row_count, query, distances)

    assert distances[:row_count] == pytest.approx(np.nansum((columns.T[:row_count] - query) ** 2, axis=1), rel=1e-5)


@given(
    st.integers(1, 40),
    st.sampled_from([32, 64, 96, 128]),
    st.sampled_from([1, 8, 30]),
    st.sampled_from([1, 8, 30, 1e5, np.nan]),
    st.integers(0, 2**32),
)
def test_neighbour_distance_is_the_mean_of_the_group_minima(feature_count, row_count, magnitude, first_value, seed):
    """Wide tables, distant queries and missing features exceed the integer range, and take the float path."""
    rng = np.random.default_rng(seed)
    rows, query = (
        rng.uniform(-magnitude, magnitude, (128, feature_count)),
        rng.uniform(-magnitude, magnitude, feature_count).astype("f4"),
    )
    query[0] = first_value
    table, max_norm = pack_table(rows)
    expected = np.sqrt(np.nansum((rows[:row_count] - query) ** 2, axis=1)).reshape(-1, GROUP_COUNT).min(axis=0).mean()

    actual = compute_neighbour_distance(
        table, row_count, max_norm, np.resize(query, 48)[:feature_count], np.empty(48, "i2")
    )

    assert actual == pytest.approx(expected, rel=1e-5, abs=np.sqrt(feature_count) / SCALE)


@given(st.integers(5, 100), st.integers(0, 2**32))
def test_pop_nearest_matches_a_stable_sort(row_count, seed):
    squares = np.random.default_rng(seed).integers(20, size=128).astype("f4")
    order = np.argsort(squares[:row_count], kind="stable")[:5]
    expected = list(zip(order, np.sqrt(squares[order].astype(float)), strict=True))

    assert [pop_nearest(squares, row_count) for _ in range(5)] == expected
