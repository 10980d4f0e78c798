import numpy as np
import pytest

from windthrow.scoring.whitening import WHITENER_BLOCK_SIZE, compute_residual, fit_whitener, impute_missing, whiten_row


def create_whitener(feature_count, row_count=20_000):
    rng = np.random.default_rng(feature_count)
    data = rng.normal(size=(row_count, feature_count)) + rng.normal(size=(row_count, 1))
    data = ((data - data.mean(0)) / data.std(0)).astype("f4")
    whitener = np.zeros((feature_count, WHITENER_BLOCK_SIZE), "f4")
    fit_whitener(data, whitener, np.empty((WHITENER_BLOCK_SIZE, WHITENER_BLOCK_SIZE)))
    return data, whitener


def apply_whitener(whitener, row):
    result = np.empty(len(row) + WHITENER_BLOCK_SIZE, "f4")
    whiten_row(whitener, row, result)
    return result[: len(row)]


@pytest.mark.parametrize("feature_count", [1, 5, 17, WHITENER_BLOCK_SIZE + 6])
def test_whitened_norm_is_the_mahalanobis_distance_within_blocks(feature_count):
    data, whitener = create_whitener(feature_count)
    blocks = [data[:, start : start + WHITENER_BLOCK_SIZE] for start in range(0, feature_count, WHITENER_BLOCK_SIZE)]
    expected = sum(block[0] @ np.linalg.solve(np.atleast_2d(np.cov(block.T)), block[0]) for block in blocks)

    assert (apply_whitener(whitener, data[0]) ** 2).sum() == pytest.approx(expected, rel=0.02)


def test_residual_matches_a_regression_on_the_other_features():
    data, whitener = create_whitener(4)
    residuals = data[:, 0] - data[:, 1:] @ np.linalg.lstsq(data[:, 1:], data[:, 0])[0]

    assert compute_residual(whitener, apply_whitener(whitener, data[7]), 0) == pytest.approx(
        (residuals[7], residuals.std()), abs=0.01
    )


def test_missing_features_are_imputed_by_their_conditional_mean():
    data, whitener = create_whitener(5)
    row = np.array([0, 0, 2, 1, 2], "f4")
    expected = row[2:] @ np.linalg.lstsq(data[:, 2:], data[:, :2])[0]
    whitened = apply_whitener(whitener, row)

    impute_missing(whitener, row, np.array([1, 1, 0, 0, 0], "u1"), whitened)

    assert row[:2] == pytest.approx(expected, abs=0.02)
    assert whitened == pytest.approx(apply_whitener(whitener, row), abs=1e-5)
