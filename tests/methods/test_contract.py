"""The contract of every batch detector."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import is_outlier_detector
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

from windthrow import methods
from windthrow.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning")

ESTIMATORS = [getattr(methods, name) for name in methods.__all__ if name[0].isupper()]
DETECTORS = [cls for cls in ESTIMATORS if is_outlier_detector(cls())]
NORMAL = np.random.default_rng(0).normal(size=(300, 5))
TRUTH = np.arange(300) < 12
SHIFTED = NORMAL + 8 * TRUTH[:, None]

EXEMPTION_REASON = (
    "These checks require an outlier among three Gaussian blobs, where these methods correctly find none."
)
EXEMPTIONS = {
    name: dict.fromkeys(["check_outliers_train", "check_outliers_fit_predict"], EXEMPTION_REASON)
    for name in ("QuartileFences", "VdLOD")
}


def create_estimator(cls):
    return cls(random_state=0) if "random_state" in cls().get_params() else cls()


@pytest.fixture(params=DETECTORS, ids=lambda cls: cls.__name__)
def detector(request):
    return create_estimator(request.param)


@pytest.mark.parametrize("cls", ESTIMATORS, ids=lambda cls: cls.__name__)
def test_scikit_learn_estimator_checks_pass(cls):
    check_estimator(cls(), expected_failed_checks=EXEMPTIONS.get(cls.__name__), on_skip=None)


@pytest.mark.parametrize("feature_count", [1, 5])
def test_a_distant_group_scores_highest(detector, feature_count):
    data = SHIFTED[:, :feature_count]
    scores = detector.fit(data).anomaly_score(data)
    assert roc_auc_score(TRUTH, scores) > 0.9
    assert len(np.unique(scores)) > 50
    assert np.array_equal(detector.predict(data) == -1, scores > -detector.offset_)
    order, ranked_scores = detector.rank(data)
    assert np.array_equal(ranked_scores, np.sort(scores)[::-1])
    assert np.array_equal(ranked_scores, scores[order])


def test_scores_are_bit_identical_in_any_batch_and_after_a_refit(detector):
    expected = detector.fit(SHIFTED).anomaly_score(SHIFTED)
    batches = [detector.anomaly_score(part) for part in np.split(SHIFTED, [1, 2, 9, 40])]
    assert np.array_equal(np.concatenate(batches), expected)
    assert np.array_equal(detector.fit(NORMAL[:, :2]).fit(SHIFTED).anomaly_score(SHIFTED), expected)


def test_units_do_not_change_the_ranking(detector):
    expected = detector.fit(SHIFTED).anomaly_score(SHIFTED)
    converted = SHIFTED * [1e-12, 1, 1e9, 5, 1e150] + [0, 1e6, 0, -7, 0]
    assert np.corrcoef(expected, detector.fit(converted).anomaly_score(converted))[0, 1] > 0.99


@pytest.mark.parametrize("shape", [(2, 1), (3, 4), (50, 1), (50, 3)])
def test_equal_rows_are_not_outliers(detector, shape):
    assert (detector.fit_predict(np.full(shape, 0.1)) == 1).all()


EDGE_CASE_TABLES = {
    "two rows": NORMAL[:2],
    "three values": NORMAL[:3, :1],
    "more features than rows": NORMAL[:30].T,
    "binary": (NORMAL > 1).astype(int),
    "one row differs": np.eye(40, 1),
    "a constant and an empty column": NORMAL * [1, 0, np.nan, 1, 1],
    "missing values and empty rows": np.where(NORMAL[:, :2] > 0.5, np.nan, NORMAL[:, 2:4]),
    "infinite and huge": np.vstack([NORMAL[:60], [np.inf, 0, -np.inf, 1e308, 0]]),
    "text in pandas": pd.DataFrame({"x": NORMAL[:60, 0], "kind": pd.array(["a", "b", None] * 20, "string")}),
    "text in polars": pl.DataFrame({"x": [1, None, 5] * 20, "kind": ["a", "b", None, "a"] * 15}),
}


@pytest.mark.parametrize("name", EDGE_CASE_TABLES)
def test_edge_case_tables_have_finite_scores(detector, name):
    table = EDGE_CASE_TABLES[name]
    assert np.isfinite(detector.fit(table).anomaly_score(table)).all()
    assert not np.isnan(detector.decision_function(table)).any()


def test_a_single_row_is_an_inlier_or_is_rejected(detector):
    try:
        assert detector.fit_predict(NORMAL[:1]).tolist() == [1]
    except InputError as error:
        assert "1 sample" in str(error)


@pytest.mark.parametrize(("table", "message"), [(np.empty((0, 2)), "0 sample"), (np.full((9, 2), np.nan), "missing")])
def test_an_empty_or_all_missing_table_is_rejected(detector, table, message):
    with pytest.raises(ValueError, match=message):
        detector.fit(table)
