import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale

from windthrow.scoring.two_means import fit_two_means


def find_minority(points, start_count=10):
    in_minority = np.ones(len(points), bool)
    count = fit_two_means(points, in_minority, np.empty((3, points.shape[1])), start_count, np.uint64(0))
    assert count == in_minority.sum()
    return in_minority


@pytest.mark.parametrize("seed", range(5))
def test_minority_matches_scikit_learn_on_standardised_pairs(seed):
    rng = np.random.default_rng(seed)
    points = (rng.normal(size=(200, 2)) + 4 * (rng.random((200, 1)) < 0.15)) * [1000, 0.01] + [1e6, 0]
    labels = KMeans(2, n_init=10, tol=0, random_state=0).fit_predict(scale(points))
    assert np.array_equal(find_minority(points), labels == np.bincount(labels).argmin())


@pytest.mark.parametrize("row_count", [1, 2, 50])
def test_equal_rows_have_an_empty_minority(row_count):
    assert not find_minority(np.full((row_count, 2), 0.1)).any()


def test_one_start_finds_a_single_distinct_row():
    points = np.zeros((100, 2), np.float32)
    points[37] = 1
    assert np.flatnonzero(find_minority(points, start_count=1)).tolist() == [37]


@pytest.mark.parametrize("scores", [[0.4, 0.7], [0.7, 0.4]])
def test_the_higher_scoring_of_two_equal_clusters_is_the_minority(scores):
    assert find_minority(np.column_stack([[1.0, 2.0], scores])).argmax() == np.argmax(scores)
