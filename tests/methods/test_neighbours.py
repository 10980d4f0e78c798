import numpy as np
import pytest
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from windthrow.methods.neighbours import NeighbourIndex

NORMAL = np.random.default_rng(0).normal(size=(400, 8))


@pytest.mark.parametrize("metric", ["euclidean", "braycurtis"])
def test_outlier_factors_and_distances_match_scikit_learn(metric):
    rows, queries = NORMAL[:300] + 9, np.random.default_rng(1).normal(9, 1.5, (600, 8))
    index, reference = NeighbourIndex(rows, 20, metric), LocalOutlierFactor(20, metric=metric, novelty=True).fit(rows)
    assert index.compute_outlier_factors(rows) == pytest.approx(-reference.negative_outlier_factor_)
    assert index.compute_outlier_factors(queries) == pytest.approx(-reference.score_samples(queries))
    assert index.find_neighbours(rows)[0] == pytest.approx(
        NearestNeighbors(n_neighbors=20, metric=metric).fit(rows).kneighbors()[0]
    )
