import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control

from windthrow.inference.fdr import apply_benjamini_hochberg, apply_storey, compute_lord_level


@given(st.integers(1, 60), st.integers(0, 2**32))
def test_benjamini_hochberg_matches_scipy(count, seed):
    p_values = np.random.default_rng(seed).random(count) ** 4

    assert np.array_equal(apply_benjamini_hochberg(p_values, 0.1), false_discovery_control(p_values) <= 0.1)


def test_storey_controls_the_rate_with_more_power():
    rng = np.random.default_rng(0)
    p_values = np.c_[rng.random((500, 100)), rng.random((500, 100)) ** 8]
    discoveries = np.array([apply_storey(row, 0.1) for row in p_values])

    assert 0.07 < np.mean(discoveries[:, :100].sum(1) / discoveries.sum(1)) <= 0.105
    assert discoveries.sum() > sum(apply_benjamini_hochberg(row, 0.1).sum() for row in p_values)


def test_lord_level_has_a_lower_bound_and_rises_after_a_discovery():
    no_discoveries = np.empty(0, np.int64)

    assert compute_lord_level(0.1, 0.99, 10**7, no_discoveries) == pytest.approx(0.1 * 0.5 * 0.01)
    assert compute_lord_level(0.1, 0.99, 1001, np.array([1000])) == pytest.approx(
        0.0005 + 0.1 * 0.99 * 0.05352, rel=1e-3
    )
