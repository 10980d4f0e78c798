import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

from windthrow.methods import IsolationForest, LowRankModel, PrincipalComponents

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RNG = np.random.default_rng(0)
LOW_RANK = RNG.normal(size=(300, 2)) @ RNG.normal(size=(2, 14)) + 50
UNIFORM = RNG.random(LOW_RANK.shape)


def test_principal_components_match_scikit_learn_on_standardised_data():
    data = LOW_RANK + UNIFORM
    assert PrincipalComponents(0.9).fit_transform(data) == pytest.approx(PCA(0.9).fit_transform(scale(data)), abs=1e-8)


def test_low_rank_model_recovers_missing_and_corrupted_values_unlike_pca():
    corrupted = np.where(UNIFORM < 0.03, LOW_RANK + 15, LOW_RANK)
    missing = UNIFORM > 0.9
    errors = np.abs(
        LowRankModel(2).fit(np.where(missing, np.nan, corrupted)).reconstruct(np.where(missing, np.nan, corrupted))
        - LOW_RANK
    )
    pca = PCA(2).fit(corrupted)
    assert np.median(errors[missing]) < 0.03
    assert np.median(errors[UNIFORM < 0.03]) < 0.05
    assert np.median(np.abs(pca.inverse_transform(pca.transform(corrupted)) - LOW_RANK)) > 0.2


def test_low_rank_model_outputs_factors_or_a_reconstruction():
    assert LowRankModel(2, output="factors").fit_transform(LOW_RANK).shape == (300, 2)
    pipeline = make_pipeline(LowRankModel(2), IsolationForest(extension_level="full", random_state=0)).fit(LOW_RANK)
    assert pipeline.predict([LOW_RANK.mean(axis=0), 50 + 20 * (LOW_RANK[0] - 50)]).tolist() == [1, -1]


@pytest.mark.parametrize("reducer", [PrincipalComponents(), LowRankModel(3)], ids=type)
@pytest.mark.parametrize(
    "table", [[[1.0]], np.ones((9, 4)), [[1, np.nan], [np.nan] * 2, [np.inf, np.nan], [2, np.nan]]]
)
def test_degenerate_tables_give_finite_output(reducer, table):
    assert np.isfinite(reducer.fit_transform(table)).all()
