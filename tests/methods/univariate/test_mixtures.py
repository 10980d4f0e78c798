"""Methods IV and VIII against reference implementations in scikit-learn, SciPy and NumPy."""

import numpy as np
import pytest
from scipy import stats
from sklearn.mixture import GaussianMixture

from windthrow import methods

TRUTH = np.arange(300) < 30


@pytest.mark.parametrize("feature_count", [1, 3])
def test_method_iv_matches_the_scikit_learn_mixture(feature_count):
    rng = np.random.default_rng(0)
    data = (rng.normal(size=(300, feature_count)) + 4 * TRUTH[:, None]) @ (np.eye(feature_count) + 0.4)
    reference = GaussianMixture(2, tol=1e-9, max_iter=1000, random_state=0).fit(data)
    actual = methods.GaussianMixtureSplit(ridge=1e-6, random_state=0).fit(data).outlier_probability(data)
    assert actual == pytest.approx(reference.predict_proba(data)[:, reference.weights_.argmin()], abs=0.01)


@pytest.mark.parametrize("feature_count", [1, 3])
def test_method_viii_approximates_unbinned_non_parametric_em(feature_count):
    data = np.random.default_rng(0).normal(size=(300, feature_count)) + 3 * TRUTH[:, None]
    bandwidths = 0.9 * np.minimum(data.std(axis=0, ddof=1), stats.iqr(data, axis=0) / 1.34) * 300**-0.2
    kernels = stats.norm.pdf((data[:, None] - data) / bandwidths)
    posterior = methods.GaussianMixtureSplit(random_state=0).fit(data).outlier_probability(data)
    for _ in range(20):
        first, second = (
            weights.mean() * (np.einsum("ijf,j->if", kernels, weights) / weights.sum()).prod(axis=1)
            for weights in (1 - posterior, posterior)
        )
        posterior = second / (first + second)
    actual = methods.KernelMixtureSplit(max_iter=20, random_state=0).fit(data).outlier_probability(data)
    assert actual == pytest.approx(posterior, abs=0.03)
