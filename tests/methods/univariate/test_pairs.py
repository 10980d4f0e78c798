"""Methods I to III and V to VII against reference implementations in scikit-learn, SciPy and NumPy."""

import numpy as np
import pytest
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import OneClassSVM

from windthrow import methods

RNG = np.random.default_rng(3)
TRUTH = np.arange(300) < 30
X = (RNG.normal(size=300) + 4 * TRUTH)[:, None]


@pytest.fixture(scope="module")
def pairs():
    return np.column_stack([X, methods.IsolationForest(random_state=0).fit(X).anomaly_score(X)])


@pytest.fixture(scope="module")
def minority(pairs):
    labels = KMeans(2, n_init=20, tol=0, random_state=0).fit_predict(scale(pairs))
    return labels == np.bincount(labels).argmin()


def predict_outliers(cls, **parameters):
    return cls(random_state=0, **parameters).fit_predict(X) == -1


@pytest.mark.parametrize("cls", [methods.SmallerCluster, methods.LogisticRelabel])
def test_methods_i_and_vii_flag_the_minority_cluster(cls, minority):
    assert np.array_equal(predict_outliers(cls), minority)


def test_method_ii_flags_pairs_outside_the_quartic_band(pairs, minority):
    residuals = np.abs(pairs[:, 1] - np.polyval(np.polyfit(*pairs[~minority].T, 4), pairs[:, 0]))
    outside = residuals > np.quantile(residuals[~minority], 0.9)
    assert np.array_equal(predict_outliers(methods.PolynomialBand, tested="all"), outside)
    assert np.array_equal(predict_outliers(methods.PolynomialBand), outside & minority)


@pytest.mark.parametrize("alpha", [0.001, 0.02, 0.1])
@pytest.mark.parametrize("tested", ["all", "minority"])
def test_methods_iii_and_iiib_test_scores_against_the_majority_cluster(pairs, minority, tested, alpha):
    p_values = (1 + (pairs[~minority, 1] >= pairs[:, 1:]).sum(axis=1)) / ((~minority).sum() + 1)
    is_tested, corrected = minority | (tested == "all"), np.zeros(300, bool)
    corrected[is_tested] = stats.false_discovery_control(p_values[is_tested]) <= alpha
    assert np.array_equal(
        predict_outliers(methods.ConformalMajority, tested=tested, alpha=alpha), is_tested & (p_values <= alpha)
    )
    assert np.array_equal(predict_outliers(methods.ConformalMajorityFDR, tested=tested, alpha=alpha), corrected)
    assert methods.ConformalMajority(random_state=0).fit(X).p_values(X) == pytest.approx(p_values)


@pytest.mark.parametrize("cls", [methods.OneClassPairs, methods.OneClassMajority])
def test_methods_v_and_vi_match_one_class_svms_on_standardised_pairs(cls, pairs, minority):
    training = pairs if cls is methods.OneClassPairs else pairs[~minority]
    scaler = StandardScaler().fit(training)
    svm = OneClassSVM(nu=0.1, gamma=0.5).fit(scaler.transform(training))
    expected = svm.score_samples(scaler.transform(pairs)) / svm.offset_
    assert np.exp(cls(random_state=0).fit(X).decision_function(X)) == pytest.approx(expected, abs=0.002)
