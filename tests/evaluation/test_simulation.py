import numpy as np
import pytest
from scipy.stats import wilcoxon

from windthrow.evaluation.significance import apply_holm_correction, compute_pairwise_p_values
from windthrow.evaluation.simulation import Case, create_methods, run_case, score_with_methods
from windthrow.methods.metrics import METRIC_NAMES, compute_metrics
from windthrow.methods.registry import ROMAN_NUMERALS

# The paper's Table 1: TP and FP, each with its standard deviation.
PUBLISHED = {
    "I": (5.06, 2.13, 3.11, 5.32),
    "II": (4.97, 2.18, 12.81, 4.86),
    "III": (5.05, 2.11, 10.67, 4.90),
    "V": (2.69, 0.98, 7.10, 1.41),
    "VI": (4.93, 2.15, 13.59, 6.68),
    "VII": (5.06, 2.13, 3.11, 5.32),
    "IX": (5.07, 2.14, 3.34, 2.35),
    "X": (5.07, 2.14, 0.59, 0.85),
}


def compute_means(case, replications):
    table = np.nanmean(run_case(case, replications, seed=1, tested="all"), axis=0)
    return {
        numeral: dict(zip(METRIC_NAMES, row, strict=True))
        for numeral, row in zip(ROMAN_NUMERALS.values(), table, strict=True)
    }


def test_table_1_is_matched_within_half_a_standard_deviation():
    means = compute_means(Case("A1", 100, 0.05), 300)
    for numeral, (tp, tp_deviation, fp, fp_deviation) in PUBLISHED.items():
        assert means[numeral]["TP"] == pytest.approx(tp, abs=tp_deviation / 2), numeral
        assert means[numeral]["FP"] == pytest.approx(fp, abs=fp_deviation / 2), numeral
    for numeral, fp in [("IV", 1.60), ("VIII", 1.98)]:
        assert means[numeral]["FP"] <= fp
        assert means[numeral]["FN"] < 0.01


@pytest.mark.parametrize(
    ("scenario", "gaussian_auc", "kernel_auc"), [("A1", 0.99, 1.0), ("A2", 1.0, 1.0), ("B1", 0.92, 0.85)]
)
def test_auc_reaches_table_2(scenario, gaussian_auc, kernel_auc):
    means = compute_means(Case(scenario, 100, 0.05), 100)
    assert means["IV"]["AUC"] >= gaussian_auc - 0.05
    assert means["VIII"]["AUC"] >= kernel_auc - 0.05


def test_sharing_the_forest_changes_no_methods_scores():
    data, methods = np.random.default_rng(0).standard_t(3, (150, 1)), create_methods("all")
    for method, scores in zip(methods.values(), score_with_methods(methods, data, 5), strict=True):
        assert np.array_equal(scores, -method.fit(data).decision_function(data))


def test_metrics_match_known_values_and_are_nan_where_undefined():
    truth = np.array([True, True, False, False, False])
    assert compute_metrics(truth, np.array([2, -1, 1, -2, -3])) == pytest.approx(
        [1, 1, 1, 2, 0.6, 0.5, 0.5, 0.5, 5 / 6, 5 / 6]
    )
    assert compute_metrics(np.zeros(5, bool), -np.ones(5)) == pytest.approx([0, 0, 0, 5, 1, *[np.nan] * 5], nan_ok=True)


def test_holm_correction_matches_known_values():
    assert apply_holm_correction(np.array([0.04, 0.01, 0.03, 0.005, 0.6])) == pytest.approx(
        [0.09, 0.04, 0.09, 0.025, 0.6]
    )


def test_pairwise_tests_skip_replications_with_nan():
    values = np.random.default_rng(0).normal(size=(80, 3)) + np.array([0, 0.5, 0])
    values[:, 2] = values[:, 0]
    values[:5, 1] = np.nan
    matrix, raw_p_value = (
        compute_pairwise_p_values(values),
        wilcoxon(values[5:, 0], values[5:, 1], correction=True).pvalue,
    )
    assert matrix == pytest.approx(
        np.array(
            [[np.nan, 3 * raw_p_value, 1], [3 * raw_p_value, np.nan, 3 * raw_p_value], [1, 3 * raw_p_value, np.nan]]
        ),
        nan_ok=True,
    )
