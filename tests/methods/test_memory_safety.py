"""Kernels check no bounds, so no parameter, input, attribute or copy may reach one with inconsistent arrays."""

import copy
import gc
import pickle
import weakref

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator

from windthrow import methods
from windthrow.errors import InputError

ROWS = np.rint(np.random.default_rng(0).normal(size=(120, 6)) * 1024) / 1024  # exact in float32
ROWS[:6] += 8
ESTIMATOR_NAMES = [name for name in methods.__all__ if name[0].isupper()]
COPY_FUNCTIONS = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda original: pickle.loads(pickle.dumps(original)),
}


def fit_estimator(name, rows=ROWS):
    estimator = getattr(methods, name)()
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    return estimator.fit(rows)


def compute_output(estimator, rows=ROWS):
    return estimator.transform(rows) if hasattr(estimator, "transform") else estimator.decision_function(rows)


@pytest.mark.parametrize("copy_name", COPY_FUNCTIONS)
@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_a_copy_is_unchanged_after_the_original_is_refitted_and_freed(name, copy_name):
    original = fit_estimator(name)
    expected, duplicate, reference = (
        compute_output(original),
        COPY_FUNCTIONS[copy_name](original),
        weakref.ref(original),
    )

    original.fit(ROWS[:50, :2])
    del original
    if reference() is not None:
        gc.collect()

    assert reference() is None
    assert_array_equal(compute_output(duplicate), expected)
    assert_array_equal(compute_output(duplicate.fit(ROWS)), expected)


@pytest.mark.parametrize("copy_name", COPY_FUNCTIONS)
def test_public_functions_and_default_members_can_be_copied(copy_name):
    copy_object = COPY_FUNCTIONS[copy_name]
    functions = [getattr(methods, name) for name in methods.__all__ if name not in ESTIMATOR_NAMES]
    ensemble = methods.Ensemble(copy_object(methods.diverse_members()), random_state=0).fit(ROWS)

    assert copy_object(functions) == functions
    assert_array_equal(compute_output(ensemble), compute_output(fit_estimator("Ensemble")))


@pytest.mark.parametrize("value", [-1, 0, 10**9, np.nan, "all"])
@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_set_params_does_not_change_a_fitted_model(name, value):
    estimator = fit_estimator(name)
    expected = compute_output(estimator)

    # `output` selects the form of the result, and is no part of the model.
    estimator.set_params(**dict.fromkeys(estimator.get_params(deep=False).keys() - {"output"}, value))

    assert_array_equal(compute_output(estimator), expected)


def test_an_out_of_range_percentile_set_after_fit_is_ignored():
    ensemble = methods.Ensemble([methods.MedianDeviation(), methods.QuartileFences()], rule="percentile").fit(ROWS)
    expected = compute_output(ensemble)

    assert_array_equal(compute_output(ensemble.set_params(percentile=1e12)), expected)


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_dtype_and_memory_layout_do_not_change_the_output(name):
    estimator = fit_estimator(name)
    unaligned = np.frombuffer(bytearray(1) + ROWS.tobytes(), offset=1).reshape(ROWS.shape)
    strided, reversed_twice = np.repeat(ROWS, 2, axis=1)[:, ::2], ROWS[::-1].copy()[::-1]
    dtypes = ("f4", ">f8", np.longdouble, object)

    for rows in (np.asfortranarray(ROWS), unaligned, strided, reversed_twice, *map(ROWS.astype, dtypes)):
        assert_array_equal(compute_output(estimator, rows), compute_output(estimator))
    assert_array_equal(compute_output(fit_estimator(name, np.asfortranarray(ROWS))), compute_output(estimator))


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_a_wrong_shape_is_rejected(name):
    estimator = fit_estimator(name)

    for rows in (ROWS[:, :1], np.tile(ROWS, 2), ROWS[:0], ROWS[:, :0], ROWS[0], ROWS[None]):
        with pytest.raises(ValueError, match=r"feature|sample|2D|dim 3"):
            compute_output(estimator, rows)


@pytest.mark.parametrize("name", ["IsolationForest", "NeighbourDistance", "PrincipalComponents"])
def test_a_nested_column_is_rejected(name):
    nested = pl.DataFrame({"vector": ROWS})

    with pytest.raises(InputError, match="column 0"):
        fit_estimator(name, nested)
    with pytest.raises(InputError, match="column 0"):
        compute_output(fit_estimator(name, pl.DataFrame({"vector": ROWS[:, 0]})), nested)


@pytest.mark.parametrize("name", ["IsolationForest", "PrincipalComponents", "LowRankModel"])
def test_a_failed_fit_leaves_the_estimator_unfitted(name):
    estimator = fit_estimator(name)
    with pytest.raises(InputError, match="missing"):
        estimator.fit(np.full((5, 1), np.nan))

    with pytest.raises(ValueError, match="not fitted"):
        compute_output(estimator, ROWS[:, :1])


@pytest.mark.parametrize("feature_count", [2, 12])
@pytest.mark.parametrize(
    ("name", "attribute"),
    [
        ("IsolationForest", "forest_"),
        ("GaussianMixtureSplit", "means_"),
        ("GaussianMixtureSplit", "cholesky_factors_"),
        ("NeighbourDistance", "index_"),
        ("VdLOD", "self_columns_"),
    ],
)
def test_a_fitted_attribute_of_another_width_is_rejected(name, attribute, feature_count):
    estimator, other = fit_estimator(name), fit_estimator(name, np.tile(ROWS, 2)[:, :feature_count])
    setattr(estimator, attribute, getattr(other, attribute))

    with pytest.raises(InputError, match="shape"):
        compute_output(estimator)


def test_kernel_density_bins_and_masses_of_different_lengths_are_rejected():
    estimator = fit_estimator("KernelMixtureSplit")
    estimator.log_masses_ = [log_mass[:, :1] for log_mass in estimator.log_masses_]

    with pytest.raises(InputError, match="shape"):
        compute_output(estimator)


def test_pairs_of_another_width_are_rejected():
    detector = methods.SmallerCluster(random_state=0)
    split, pairs = detector.split_pairs(ROWS)

    with pytest.raises(InputError, match="shape"):
        detector.fit_score_pairs(split, np.tile(pairs, 2))


@pytest.mark.parametrize("copy_name", COPY_FUNCTIONS)
def test_a_fitted_forest_is_read_only(copy_name):
    estimator = fit_estimator("IsolationForest")

    for forest in (estimator.forest_, COPY_FUNCTIONS[copy_name](estimator).forest_):
        with pytest.raises(ValueError, match="read-only"):
            forest.features[:] = 60_000
        with pytest.raises(InputError, match="shape"):
            copy.replace(forest, sample_size=4096)


class FixedShapeDetector(BaseEstimator):
    def __init__(self, shape=()):
        self.shape = shape

    def fit(self, X, y=None):
        return self

    def score_samples(self, X):
        return np.zeros(self.shape)


@pytest.mark.parametrize("shape", [(), (0,), (7,), (len(ROWS), 2)])
@pytest.mark.parametrize("name", ["Ensemble", "Subspace", "ConformalDetector"])
def test_a_third_party_detector_must_return_one_score_per_row(name, shape):
    detector = FixedShapeDetector(shape)

    with pytest.raises(InputError, match="FixedShapeDetector returned"):
        getattr(methods, name)([detector] if name == "Ensemble" else detector).fit(ROWS)
