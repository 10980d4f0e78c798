import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.covariance import EllipticEnvelope
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from windthrow.errors import SettingsError
from windthrow.methods import ConformalDetector

TRAINING, NORMAL = np.random.default_rng(0).normal(size=(2, 2000, 3))


class PyODStyleDetector(BaseEstimator):
    def fit(self, X, y=None):
        self.decision_scores_ = self.decision_function(X)
        return self

    def decision_function(self, X):
        return np.linalg.norm(X, axis=1)


@pytest.mark.parametrize("detector", [PyODStyleDetector(), make_pipeline(StandardScaler(), PyODStyleDetector())])
def test_pyod_score_direction_is_detected(detector):
    assert ConformalDetector(detector, random_state=0).fit(TRAINING).predict([[0, 0, 0], [7, 7, 7]]).tolist() == [1, -1]


def test_missing_values_are_imputed_for_a_third_party_detector():
    incomplete = np.where(NORMAL > 2, np.nan, TRAINING)
    assert ConformalDetector(EllipticEnvelope(), random_state=0).fit(incomplete).predict(
        [[np.nan, 0, 0], [np.nan, 7, 7]]
    ).tolist() == [1, -1]


def test_a_detector_that_cannot_score_new_rows_is_rejected():
    with pytest.raises(SettingsError, match="novelty=True"):
        ConformalDetector(LocalOutlierFactor()).fit(TRAINING)
