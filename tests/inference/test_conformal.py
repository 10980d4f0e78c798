import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from windthrow.inference.conformal import compute_conditional_p_value, compute_marginal_p_value, compute_rank


@given(st.lists(st.integers(0, 9), max_size=80), st.integers(-1, 10))
def test_ties_are_conservative(scores, score):
    calibration = np.array(scores, "f4")

    p_value = compute_marginal_p_value(compute_rank(calibration, np.float32(score)), len(scores))

    assert p_value == (1 + sum(other >= score for other in scores)) / (len(scores) + 1)


@pytest.mark.parametrize("rank", [1, 2, 10, 51, 52, 101])
def test_conditional_p_value_matches_the_product_formula(rank):
    size, k, risk = 100, 50, 0.1
    expected = 1 - (risk * math.perm(size + 1 - rank, k) / math.perm(size, k)) ** (1 / k)

    assert compute_conditional_p_value(rank, size, risk) == pytest.approx(expected)


def test_conditional_p_values_are_invalid_with_probability_risk():
    size, risk = 200, 0.1
    adjusted = np.array([compute_conditional_p_value(rank, size, risk) for rank in range(1, size + 1)])
    # For uniform scores, the probability of a rank of at most k is the k-th smallest calibration value.
    true_probabilities = np.sort(np.random.default_rng(0).random((20_000, size)))

    assert (true_probabilities > adjusted).any(axis=1).mean() == pytest.approx(risk, abs=0.01)
