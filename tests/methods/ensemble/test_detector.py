import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn.base import BaseEstimator
from sklearn.covariance import EllipticEnvelope
from sklearn.preprocessing import robust_scale

from windthrow.errors import InputError
from windthrow.methods import Ensemble, IsolationForest, MedianDeviation, NeighbourDistance
from windthrow.methods.metrics import compute_auroc

NORMAL = np.random.default_rng(0).normal(size=(400, 4))
TRUTH = np.arange(400) < 20
# Half of the anomalies are shifted in the first feature only, and half in the second.
TWO_ANOMALY_TYPES = NORMAL + 7 * TRUTH[:, None] * np.eye(4)[np.arange(400) % 2]


class ColumnDetector(BaseEstimator):
    """Scores a row by its value in one column."""

    def __init__(self, index=0):
        self.index = index

    def fit(self, X, y=None):
        return self

    def score_samples(self, X):
        return -X[:, self.index]


COLUMN_DETECTORS = [ColumnDetector(index) for index in range(4)]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("mean", 4.325), ("maximum", 15.1), ("median", 0.95), ("percentile", 4.6), ("top_mean", 8.1)],
)
def test_each_rule_gives_the_expected_score(rule, expected):
    ensemble = Ensemble(COLUMN_DETECTORS, scaling=None, rule=rule).fit(NORMAL)
    assert ensemble.anomaly_score([[15.1, 0.8, 0.3, 1.1]]) == pytest.approx([expected])


def test_scores_are_scaled_robustly_or_by_rank():
    data = (NORMAL * [1, 1000, 0.5, 3]).round(1)
    assert Ensemble(COLUMN_DETECTORS).fit(data).member_scores(data) == pytest.approx(
        robust_scale(data, unit_variance=True)
    )
    assert Ensemble(COLUMN_DETECTORS, scaling="rank").fit(data).member_scores(data) == pytest.approx(
        (rankdata(data, axis=0) - 0.5) / 400
    )


def test_members_of_different_libraries_have_the_same_direction():
    scores = Ensemble([IsolationForest(), EllipticEnvelope()], random_state=0).fit(NORMAL).member_scores([[6, 6, 6, 6]])
    assert (scores > 3).all()


@pytest.mark.parametrize("metric", ["auroc", "precision_at_k"])
def test_labels_select_complementary_members_without_duplicates_or_noise(metric):
    members = {
        "first": ColumnDetector(0),
        "copy": ColumnDetector(0),
        "noise": ColumnDetector(2),
        "second": ColumnDetector(1),
    }
    labels = np.where(np.arange(400) % 7 == 0, np.nan, TRUTH)
    ensemble = Ensemble(members, rule="maximum", select="labels", metric=metric).fit(TWO_ANOMALY_TYPES, labels)
    assert sorted(ensemble.members_) == ["first", "second"]
    assert ensemble.quality_ == 1
    assert ensemble.member_scores(TWO_ANOMALY_TYPES).shape == (400, 2)


@pytest.mark.parametrize("select", ["planted", "consensus"])
def test_unsupervised_selection_prefers_a_multivariate_member(select):
    members = {
        "single_feature": ColumnDetector(2),
        "fences": MedianDeviation(),
        "forest": IsolationForest(),
        "neighbours": NeighbourDistance(),
    }
    ensemble = Ensemble(members, select=select, max_members=1, random_state=0).fit(TWO_ANOMALY_TYPES)
    assert len(ensemble.members_) == 1
    assert compute_auroc(TRUTH, ensemble.anomaly_score(TWO_ANOMALY_TYPES)) > 0.95


@pytest.mark.parametrize("labels", [None, np.zeros(400), np.where(TRUTH, -1, 1), np.arange(400) % 3])
def test_non_binary_labels_are_rejected(labels):
    with pytest.raises(InputError, match="1 for anomalies"):
        Ensemble(COLUMN_DETECTORS, select="labels").fit(NORMAL, labels)
