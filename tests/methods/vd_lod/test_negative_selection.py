import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from windthrow.methods.vd_lod.negative_selection import SelfSet

NORMAL = np.random.default_rng(0).normal(size=(400, 8))


@given(st.integers(1, 6), st.integers(0, 999))
def test_a_match_is_equality_on_a_run_of_adjacent_features(run_length, seed):
    rng = np.random.default_rng(seed)
    inliers, rows = np.vstack([np.zeros(6), np.full(6, 2), rng.integers(3, size=(5, 6))]), rng.integers(-1, 4, (40, 6))
    equal = rows[:, None] == inliers
    expected = np.any(
        [equal[:, :, start : start + run_length].all(axis=2).any(axis=1) for start in range(7 - run_length)], axis=0
    )
    assert np.array_equal(SelfSet(inliers, 3, run_length).match_rows(rows), expected)


def test_constant_features_do_not_make_every_row_match():
    inliers = np.column_stack([np.zeros((400, 10)), NORMAL[:, :2]])
    assert not SelfSet(inliers, 8, None).match_rows(inliers[:1] + np.repeat([0, 9], [10, 2]))[0]
