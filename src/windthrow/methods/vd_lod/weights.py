"""Feature weights: how well each feature separates the pseudo-labelled outliers from the inliers."""

import numpy as np
from scipy.special import rel_entr
from sklearn.linear_model import Lasso
from sklearn.preprocessing import StandardScaler

# The Lasso penalty, as a fraction of the smallest one that makes every coefficient 0.
_PENALTY_FRACTION = 0.1
# Histogram bins for the relative entropy. There are too few outliers for more.
_BIN_COUNT = 10


def compute_feature_weights(data: np.ndarray, is_outlier: np.ndarray, keep_fraction: float) -> np.ndarray:
    """Return each feature's relative entropy times 1 plus its Lasso score; 0 outside the top `keep_fraction`.

    `data` is standardised. The maximum weight is 1, and all weights are 1 if either class is empty.
    """
    if is_outlier.all() or not is_outlier.any():
        return np.ones(data.shape[1])
    # The Lasso keeps only one of several correlated features, so a score of 0 merely halves a weight.
    weights = _compute_relative_entropies(data, is_outlier) * (1 + _compute_lasso_scores(data, is_outlier))
    weights[(weights < np.quantile(weights, 1 - keep_fraction)) | (np.ptp(data, axis=0) == 0)] = 0
    return weights / weights.max() if weights.any() else np.ones(data.shape[1])


def _compute_lasso_scores(data: np.ndarray, is_outlier: np.ndarray) -> np.ndarray:
    # A linear term cannot separate outliers in both tails, so each feature's absolute value is a term too.
    terms, target = StandardScaler().fit_transform(np.hstack([data, np.abs(data)])), is_outlier - is_outlier.mean()
    if (max_penalty := np.abs(target @ terms).max() / len(terms)) < 1e-12:
        return np.zeros(data.shape[1])
    lasso = Lasso(_PENALTY_FRACTION * max_penalty, fit_intercept=False, tol=1e-2).fit(terms, target)
    scores = np.abs(lasso.coef_).reshape(2, -1).sum(axis=0)
    return scores / (scores.max() or 1)


def _compute_relative_entropies(data: np.ndarray, is_outlier: np.ndarray) -> np.ndarray:
    ranges = np.ptp(data, axis=0)
    positions = (data - data.min(axis=0)) / np.where(ranges > 0, ranges, 1) * _BIN_COUNT
    bins = np.minimum(positions, _BIN_COUNT - 1).astype(int) + _BIN_COUNT * np.arange(data.shape[1])
    return rel_entr(_build_histograms(bins[is_outlier]), _build_histograms(bins[~is_outlier])).sum(axis=1)


def _build_histograms(bins: np.ndarray) -> np.ndarray:
    counts = np.bincount(bins.ravel(), minlength=_BIN_COUNT * bins.shape[1]).reshape(-1, _BIN_COUNT)
    return (counts + 1 / _BIN_COUNT) / (len(bins) + 1)  # additive smoothing by one row, so that no bin is empty
