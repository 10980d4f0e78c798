import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.covariance import EllipticEnvelope
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from windthrow.errors import InputError
from windthrow.inference.fdr import compute_lord_level
from windthrow.methods import ConformalDetector, discoveries, p_values
from windthrow.methods.conformal import compute_conformal_threshold

TRAINING, NORMAL = np.random.default_rng(0).normal(size=(2, 2000, 3))
SMALL_INTEGERS = st.lists(st.integers(0, 9), min_size=1, max_size=30)


@given(SMALL_INTEGERS, SMALL_INTEGERS, st.floats(0.01, 0.9))
def test_p_value_counts_calibration_scores_at_least_as_high(calibration, scores, alpha):
    expected = np.array(
        [(1 + sum(reference >= score for reference in calibration)) / (len(calibration) + 1) for score in scores]
    )
    assert p_values(calibration, scores).tolist() == expected.tolist()
    assert np.array_equal(
        np.array(scores) > compute_conformal_threshold(np.array(calibration, float), alpha), expected <= alpha
    )


def test_randomised_ties_make_p_values_of_discrete_scores_uniform():
    draws = np.random.default_rng(0).integers(3, size=(1500, 6))
    values = [p_values(row[1:], row[:1], "randomised", random_state=seed)[0] for seed, row in enumerate(draws)]
    assert stats.kstest(values, "uniform").pvalue > 0.001


def test_conditional_p_values_are_invalid_less_often_than_marginal_ones():
    def compute_failure_rate(risk):
        calibration_sets = np.random.default_rng(0).random((300, 400))
        return np.mean(
            [1 - compute_conformal_threshold(calibration, 0.05, risk) > 0.05 for calibration in calibration_sets]
        )

    assert compute_failure_rate(0.1) <= 0.1
    assert compute_failure_rate(None) > 0.3


@pytest.mark.parametrize(
    "detector",
    [None, EllipticEnvelope(), GaussianMixture(), make_pipeline(StandardScaler(), LocalOutlierFactor(novelty=True))],
    ids=lambda detector: type(detector).__name__,
)
def test_any_detector_has_false_positive_rate_alpha_and_detects_outliers(detector):
    model = ConformalDetector(detector, alpha=0.1, random_state=0).fit(TRAINING)
    assert (model.predict(NORMAL) == -1).mean() == pytest.approx(0.1, abs=0.035)
    assert np.array_equal(model.predict(NORMAL) == -1, model.p_values(NORMAL) <= 0.1)
    assert model.p_values([[7, 7, 7]]) == 1 / 1001


@pytest.mark.parametrize("rule", ["benjamini_hochberg", "storey", "lord"])
def test_discoveries_control_the_false_discovery_rate(rule):
    rng, false_fractions, power = np.random.default_rng(0), [], []
    for _ in range(60):
        anomalous = rng.random(500) < 0.2
        discovered = discoveries(p_values(rng.normal(size=5000), rng.normal(size=500) + 4 * anomalous), 0.1, rule)
        false_fractions.append((discovered & ~anomalous).sum() / max(discovered.sum(), 1))
        power.append(discovered[anomalous].mean())
    assert np.mean(false_fractions) < 0.11
    assert np.mean(power) > 0.7


def test_truncating_the_lord_history_changes_no_decision():
    values, discovery_numbers = np.random.default_rng(0).random(3000) ** 8, []
    for test_number, value in enumerate(values, 1):
        if value <= compute_lord_level(0.1, 0.9, test_number, np.array(discovery_numbers, np.int64)):
            discovery_numbers.append(test_number)
    assert (np.flatnonzero(discoveries(values, 0.1, "lord", decay=0.9)) + 1).tolist() == discovery_numbers


def test_nan_input_is_rejected():
    with pytest.raises(InputError):
        p_values([1, 2], [np.nan])
    with pytest.raises(InputError):
        discoveries([0.1, np.nan], 0.1)
