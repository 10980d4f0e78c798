import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

from windthrow.errors import InputError
from windthrow.methods import VdLOD

NORMAL = np.random.default_rng(0).normal(size=(400, 8))
TRUTH = np.arange(400) % 20 == 0
CONTAMINATED = NORMAL + TRUTH[:, None] * np.array([7, 7, 0, 0, 0, 0, 0, 0])


def test_verification_keeps_anomalies_and_rejects_other_candidates():
    model = VdLOD(random_state=0).fit(CONTAMINATED)
    assert model.candidates_.sum() == 40
    assert model.verified_[TRUTH].all()
    assert model.verified_[~TRUTH].sum() <= 3
    assert np.array_equal(model.predict(CONTAMINATED) == -1, model.verified_)


@pytest.mark.parametrize("feature_count", [1, 8])
def test_few_candidates_are_verified_on_normal_data(feature_count):
    assert VdLOD(random_state=0).fit(NORMAL[:, :feature_count]).verified_.sum() <= 8


def test_a_group_of_centre_size_verified_rows_becomes_normal():
    data = NORMAL[:, :2].copy()
    data[TRUTH], data[1] = 10 + data[TRUTH] / 20, -10
    default_model, adaptive_model = (
        VdLOD(keep_features=1, centre_size=size, random_state=0).fit(data) for size in (None, 10)
    )
    assert default_model.centres_[default_model.centre_sizes_.argmax()] == pytest.approx([10, 10], abs=0.1)
    assert default_model.predict([[10, 10], [-10, -10]]).tolist() == [-1, -1]
    assert adaptive_model.predict([[10, 10], [-10, -10]]).tolist() == [1, -1]


def test_partial_labels_determine_the_inlier_class():
    cancer = load_breast_cancer()
    labels = np.where(np.arange(569) % 10 == 0, cancer.target_names[cancer.target], None)
    for code, name in enumerate(cancer.target_names):
        model = VdLOD(normal_classes=[name], random_state=0).fit(cancer.data, labels)
        assert (model.trusted_ == (cancer.target == code)).mean() > 0.8
        assert (cancer.target[model.verified_] != code).mean() > 0.9
    with pytest.raises(InputError, match="normal_classes"):
        VdLOD(normal_classes=["healthy"]).fit(cancer.data, labels)
