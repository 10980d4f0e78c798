import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from windthrow.methods.metrics import compute_auroc, compute_average_precision, compute_precision_at_k


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=30))
def test_auroc_and_average_precision_match_scikit_learn_with_ties(rows):
    truth, scores = map(np.array, zip((True, 2), (False, 3), *rows, strict=True))
    assert compute_auroc(truth, scores) == pytest.approx(roc_auc_score(truth, scores))
    assert compute_average_precision(truth, scores) == pytest.approx(average_precision_score(truth, scores))


def test_precision_at_k_counts_ties_proportionally():
    assert compute_precision_at_k(np.array([1, 0, 1, 0], bool), np.array([9, 5, 5, 1])) == 0.75
