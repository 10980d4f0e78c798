"""Two-component mixtures. The score is the log-odds of the minority component, whose rows are the outliers.

Both methods always fit two components, so on data without outliers they may flag a large fraction of the rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from windthrow.methods.scaling import NORMAL_MAD, ScaledDetector
from windthrow.methods.univariate.pairs import cluster_pairs
from windthrow.methods.validation import Seed, check_integer, check_positive, resolve_seed
from windthrow.scoring import mixtures
from windthrow.scoring.shapes import check_shape

# One start labels this fraction of rows, the farthest from the median, as outliers: 2-means cannot join two tails.
_TAIL_FRACTION = 0.1
# EM stops when an iteration changes the mean log-likelihood, or the kernel mixture's weight, by less than this.
_GAUSSIAN_TOLERANCE, _KERNEL_TOLERANCE = 1e-6, 1e-8
# At this resolution, binning widens the kernel by less than 0.3%.
_BINS_PER_BANDWIDTH = 4
# In bandwidths. It exceeds the kernel radius, so capping gaps at it changes no density and keeps positions precise.
_MAX_BIN_GAP = 100.0
# A bin with less mass than this, in rows, holds only rounding error. Dropping it lets the odds grow with distance.
_MIN_MASS = 1e-6


class _MixtureDetector(ScaledDetector):
    def outlier_probability(self, X: Any) -> np.ndarray:
        """Return the posterior probability of the minority component for each row of `X`."""
        return expit(self.anomaly_score(X))


@dataclass(eq=False, repr=False)
class GaussianMixtureSplit(_MixtureDetector):
    """Method IV: two Gaussian components with full covariances, fitted by EM from two starts.

    Args:
        ridge: Added to each variance of the standardised features, so that a component cannot collapse onto one row.
        max_iter: The maximum number of EM iterations from each start.
        random_state: The seed of the 2-means start.

    >>> rows = np.append(np.linspace(9, 11, 40), [2.0, 2.5])[:, None]
    >>> np.flatnonzero(GaussianMixtureSplit().fit_predict(rows) == -1)
    array([40, 41])
    """

    ridge: float = 0.01
    max_iter: int = 200
    random_state: Seed = None

    def _fit_scaled(self, data: np.ndarray, y: Any) -> float:
        check_positive(self, "ridge")
        check_integer(self, "max_iter")
        columns, distances = np.ascontiguousarray(data.T), np.square(data).sum(axis=1)
        _, in_minority = cluster_pairs(np.column_stack([data, np.zeros(len(data))]), resolve_seed(self.random_state))
        starts = np.array([in_minority, distances > np.quantile(distances, 1 - _TAIL_FRACTION)], float)
        options = float(self.ridge), _GAUSSIAN_TOLERANCE, int(self.max_iter)
        fits = [mixtures.fit_gaussian_mixture(columns, posterior, *options) for posterior in starts]
        _, self.n_iter_, weights, means, factors = max(fits, key=lambda fit: fit[0])
        order = np.argsort(-weights)
        self.weights_, self.means_, self.cholesky_factors_ = weights[order], means[order], factors[order]
        return 0.0

    def _score_scaled(self, data: np.ndarray) -> np.ndarray:
        columns, log_densities = np.ascontiguousarray(data.T), np.empty((2, len(data)))
        check_shape("means_", self.means_, 2, len(columns))
        check_shape("cholesky_factors_", self.cholesky_factors_, 2, len(columns), len(columns))
        for mean, cholesky, out in zip(self.means_, self.cholesky_factors_, log_densities, strict=True):
            mixtures.evaluate_gaussian(columns, mean, cholesky, np.empty_like(columns), out)
        return log_densities[1] - log_densities[0] + np.log(self.weights_[1] / self.weights_[0])


@dataclass(eq=False, repr=False)
class KernelMixtureSplit(_MixtureDetector):
    """Method VIII: non-parametric EM (Benaglia, Chauveau and Hunter 2009) on binned values, initialised by method IV.

    Each component is a product of per-feature kernel density estimates, with Silverman's bandwidth. On fewer than
    three features such a mixture is not identifiable: unless a gap separates the components, EM merges them.

    Args:
        max_iter: The maximum number of EM iterations.
        random_state: The seed of the initialisation.

    >>> rows = np.append(np.linspace(9, 11, 40), [2.0, 2.5])[:, None]
    >>> np.flatnonzero(KernelMixtureSplit().fit_predict(rows) == -1)
    array([40, 41])
    """

    max_iter: int = 500
    random_state: Seed = None

    def _fit_scaled(self, data: np.ndarray, y: Any) -> float:
        check_integer(self, "max_iter")
        # Silverman's rule: the minimum of the standard deviation and IQR / 1.34, which is about 1 after scaling.
        scale = np.minimum(data.std(axis=0, ddof=min(len(data) - 1, 1)), 2 * NORMAL_MAD / 1.34)
        self.bandwidths_ = 0.9 * np.where(scale > 0, scale, 1) * len(data) ** -0.2
        self.centres_, feature_bins = zip(*map(_bin_values, (data / self.bandwidths_).T), strict=True)
        offsets = np.cumsum([0, *map(len, self.centres_)])
        bins, counts = np.column_stack(feature_bins) + offsets[:-1], np.ones(len(data))
        # Initialised by 2-means alone, a few outliers often share a component with half of the inliers, and stay there.
        posterior = GaussianMixtureSplit(random_state=self.random_state).fit(data).outlier_probability(data)
        if data.shape[1] == 1:  # the rows of one bin are equivalent, so one weighted row represents them
            counts = np.bincount(feature_bins[0]).astype(float)
            bins, posterior = np.arange(counts.size)[:, None], np.bincount(feature_bins[0], posterior) / counts
        gaps = np.concatenate([np.diff(centres, prepend=-np.inf) for centres in self.centres_])
        positions, options = np.cumsum(np.minimum(gaps, _MAX_BIN_GAP)), (_KERNEL_TOLERANCE, int(self.max_iter))
        self.n_iter_, mass = mixtures.fit_kernel_mixture(bins, counts, positions, posterior, *options)
        masses = np.split(np.where(mass > _MIN_MASS, mass, 0)[np.argsort(-mass.sum(axis=1))], offsets[1:-1], axis=1)
        if not all(mass[1].any() for mass in masses):  # the minority component is empty
            masses = [mass[0] * [[1], [_MIN_MASS]] for mass in masses]
        self.weights_ = masses[0].sum(axis=1) / masses[0].sum()
        with np.errstate(divide="ignore"):
            self.log_masses_ = [np.log(mass / mass.sum(axis=1, keepdims=True), order="C") for mass in masses]
        return 0.0

    def _score_scaled(self, data: np.ndarray) -> np.ndarray:
        log_odds, out = np.full(len(data), np.log(self.weights_[1] / self.weights_[0])), np.empty((2, len(data)))
        for values, centres, log_mass in zip((data / self.bandwidths_).T, self.centres_, self.log_masses_, strict=True):
            check_shape("log_masses_", log_mass, 2, centres.size)
            for component in range(2):
                mixtures.evaluate_kernel_density(values.copy(), centres, log_mass[component], out[component])
            log_odds += out[1] - out[0]
        return log_odds


def _bin_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of each non-empty bin, and the bin index of each value."""
    _, bins, counts = np.unique(np.rint(values * _BINS_PER_BANDWIDTH), return_inverse=True, return_counts=True)
    return np.bincount(bins, values) / counts, bins
