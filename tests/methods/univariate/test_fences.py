import numpy as np
import pytest
from sklearn.datasets import load_wine

from windthrow import methods


def test_methods_ix_and_x_match_the_published_counts_on_wine():
    wine = load_wine()
    names = ["flavanoids", "od280/od315_of_diluted_wines", "hue", "color_intensity", "total_phenols"]
    columns = [wine.data[:, [wine.feature_names.index(name)]] for name in names]
    assert [(methods.MedianDeviation().fit_predict(column) == -1).sum() for column in columns] == [1, 0, 1, 12, 1]
    assert [(methods.QuartileFences().fit_predict(column) == -1).sum() for column in columns] == [0, 0, 1, 4, 0]


def test_a_value_exactly_on_a_fence_is_an_inlier():
    for unit in range(1, 60):
        values = unit * np.array([-3.0, -1, -1, 0, 1, 1, 3])[:, None]
        assert methods.MedianDeviation().fit(values).predict([[3 * unit], [3.01 * unit]]).tolist() == [1, -1]
        assert methods.QuartileFences().fit(values).predict([[4 * unit], [4.01 * unit]]).tolist() == [1, -1]


@pytest.mark.parametrize(("cls", "rate"), [(methods.MedianDeviation, 0.043), (methods.QuartileFences, 0.007)])
@pytest.mark.parametrize("feature_count", [1, 30])
def test_fence_false_positive_rate_is_independent_of_feature_count(cls, rate, feature_count):
    data = np.random.default_rng(0).normal(size=(30_000, feature_count))
    assert (cls().fit_predict(data) == -1).mean() == pytest.approx(rate, rel=0.2)


@pytest.mark.parametrize("cls", [methods.MedianDeviation, methods.QuartileFences])
def test_a_change_in_a_constant_is_an_outlier_but_rounding_error_is_not(cls):
    assert cls().fit(np.full((20, 1), 0.3)).predict([[0.1 + 0.2], [0.31]]).tolist() == [1, -1]
