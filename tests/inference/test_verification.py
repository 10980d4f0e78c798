import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from windthrow.inference.verification import compute_density_ratio


def compute_ratio(rows, query, min_distance=0.0):
    columns = np.ascontiguousarray(rows.T, "f4")
    return compute_density_ratio(
        columns, len(rows), np.array(query, "f4"), 3, min_distance, np.empty((3, len(rows) + 8), "f4")
    )


@pytest.mark.parametrize("block", [[0, 1, 2, 3], [1, 2]])
def test_density_ratio_matches_scikit_learn_neighbours(block):
    rows = np.random.default_rng(0).normal(size=(200, 4))
    query = np.full(4, np.nan)
    query[block] = 2.5
    search = NearestNeighbors(n_neighbors=3).fit(rows[:, block])
    distances, indices = search.kneighbors([query[block]])

    assert compute_ratio(rows, query) == pytest.approx(
        distances.mean() / search.kneighbors()[0][indices[0]].mean(), rel=1e-4
    )


def test_min_distance_bounds_the_ratio_for_duplicates():
    assert compute_ratio(np.full((50, 1), 5.0), [5.001], min_distance=0.05) == pytest.approx(1)
