import numpy as np

from windthrow.methods.vd_lod.weights import compute_feature_weights

NORMAL = np.random.default_rng(0).normal(size=(400, 8))
TRUTH = np.arange(400) % 20 == 0


def test_informative_features_have_the_highest_weights_for_one_or_two_tails():
    data = NORMAL.copy()
    data[TRUTH, 2] += 5
    data[TRUTH, 6] += np.resize([5, -5], TRUTH.sum())
    weights = compute_feature_weights(data, TRUTH, keep_fraction=0.5)
    assert np.count_nonzero(weights) == 4
    assert np.flatnonzero(weights > 0.3).tolist() == [2, 6]
