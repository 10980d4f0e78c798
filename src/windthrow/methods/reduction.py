"""Dimensionality reduction before a detector. Both transformers accept missing values."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from windthrow.methods.base import TableEstimator, sample_rows
from windthrow.methods.scaling import RobustScaler
from windthrow.methods.validation import check_choice, check_integer, check_positive

# Residuals below this many standard deviations have a squared loss instead of an absolute one, so weights stay finite.
_HUBER_DELTA = 0.01
# Gives a row with few observed values a unique solution.
_RIDGE = 1e-4
# The initial components come from values clipped to this many standard deviations, so that outliers do not bias them.
_INITIAL_CLIP = 3
# After about this many iterations, reweighting lowers a row's loss by less than 0.1% per iteration.
_PROJECTION_ITERATIONS = 20
# The size of a projected batch and of the training sample. Memory is proportional to rows times rank squared.
_MAX_ROWS = 4096


class _Reducer(TransformerMixin, TableEstimator):
    _fitted_attribute = "components_"

    def _fit_scalers(self, X: Any) -> np.ndarray:
        data = self._convert_training_input(X)
        self.robust_scaler_ = RobustScaler.fit(data)  # first, so that extreme values cannot overflow a variance
        self.scaler_ = StandardScaler().fit(self.robust_scaler_.transform(data, impute=True))
        return self._standardise_rows(data)

    def _standardise_rows(self, data: np.ndarray) -> np.ndarray:
        return (self.robust_scaler_.transform(data) - self.scaler_.mean_) / self.scaler_.scale_


@dataclass(eq=False, repr=False)
class PrincipalComponents(_Reducer):
    """Standardises, imputes missing values by the mean, and projects on the leading principal components.

    Args:
        n_components: The number of components or, if below 1, the fraction of the variance to retain.

    >>> line = np.linspace(0, 1, 50)[:, None] * [1, 2, 3]
    >>> PrincipalComponents(0.9).fit_transform(line).shape
    (50, 1)
    """

    n_components: int | float = 0.9

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to the array or frame `X`, and return the transformer. `y` is ignored."""
        check_positive(self, "n_components", maximum=np.inf if isinstance(self.n_components, Integral) else 0.9999)
        data = np.nan_to_num(self._fit_scalers(X))
        solver = "covariance_eigh" if len(data) > data.shape[1] else "full"
        pca = PCA(min(self.n_components, *data.shape), svd_solver=solver)
        self.components_ = pca.fit(data).components_ if np.ptp(data, axis=0).any() else np.eye(1, data.shape[1])
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the (rows, components) projection of `X`."""
        data = self._standardise_rows(self._convert_input(X))
        data[np.isnan(data)] = 0
        return np.einsum("rf,cf->rc", data, self.components_)  # unlike matmul, bit-identical for any batch size


@dataclass(eq=False, repr=False)
class LowRankModel(_Reducer):
    """A generalised low-rank model with absolute loss (Udell et al. 2016), by alternating reweighted least squares.

    Missing values do not contribute to the loss, and the fit is robust to a few outlying values.

    Args:
        rank: The number of factors; at most the number of rows or features.
        output: Whether `transform` returns the "reconstruction" of the standardised table, or the "factors".
        max_iter: The maximum number of iterations.
        tol: The fit stops when an iteration lowers the loss by less than this fraction.

    >>> table = np.linspace(0, 1, 50)[:, None] * [1, 2, 3]
    >>> table[-1, 2] = np.nan
    >>> LowRankModel(1).fit(table).reconstruct(table)[-1].round(1)
    array([1., 2., 3.])
    """

    rank: int = 2
    _: KW_ONLY
    output: Literal["reconstruction", "factors"] = "reconstruction"
    max_iter: int = 100
    tol: float = 1e-3

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to the array or frame `X`, and return the transformer. `y` is ignored."""
        check_integer(self, "rank", "max_iter")
        check_choice(self, "output", ("reconstruction", "factors"))
        data = sample_rows(self._fit_scalers(X), _MAX_ROWS, seed=0)
        observed, values = ~np.isnan(data), np.nan_to_num(data)
        components = np.linalg.svd(np.clip(values, -_INITIAL_CLIP, _INITIAL_CLIP), full_matrices=False)[2][: self.rank]
        weights, loss, self.offsets_ = observed.astype(float), np.inf, np.zeros(data.shape[1])
        for iteration in range(self.max_iter):
            self.n_iter_ = iteration + 1
            factors = _solve_least_squares(values - self.offsets_, weights, components)
            weights = _compute_weights(values - self.offsets_ - factors @ components, observed)
            basis = np.column_stack([factors, np.ones(len(values))])
            coefficients = _solve_least_squares(values.T, weights.T, basis.T).T
            residuals = values - basis @ coefficients
            weights, self.offsets_ = _compute_weights(residuals, observed), coefficients[-1]
            components = np.linalg.qr(coefficients[:-1].T)[0].T  # orthonormal, so the factors keep the data's units
            previous_loss, loss = loss, np.abs(residuals[observed]).sum()
            if previous_loss - loss <= self.tol * loss:
                break
        self.components_ = components
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the standardised reconstruction of `X` or its factors, depending on `output`."""
        factors = self._compute_factors(X)
        return factors if self.output == "factors" else self._expand_factors(factors)

    def reconstruct(self, X: Any) -> np.ndarray:
        """Return the model's estimate of every value of `X`, including the missing ones, in the units of `X`."""
        standardised = self._expand_factors(self._compute_factors(X))
        return self.scaler_.inverse_transform(standardised) * self.robust_scaler_.scale + self.robust_scaler_.centre

    def _expand_factors(self, factors: np.ndarray) -> np.ndarray:
        return np.einsum("rc,cf->rf", factors, self.components_) + self.offsets_

    def _compute_factors(self, X: Any) -> np.ndarray:
        data = self._standardise_rows(self._convert_input(X)) - self.offsets_
        return np.concatenate([self._project_rows(data[i : i + _MAX_ROWS]) for i in range(0, len(data), _MAX_ROWS)])

    def _project_rows(self, data: np.ndarray) -> np.ndarray:
        observed, values = ~np.isnan(data), np.nan_to_num(data)
        weights = observed.astype(float)
        for _ in range(_PROJECTION_ITERATIONS):
            factors = _solve_least_squares(values, weights, self.components_)
            weights = _compute_weights(values - np.einsum("rc,cf->rf", factors, self.components_), observed)
        return factors


def _compute_weights(residuals: np.ndarray, observed: np.ndarray) -> np.ndarray:
    return observed / np.maximum(np.abs(residuals), _HUBER_DELTA)


def _solve_least_squares(values: np.ndarray, weights: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """For each row of `values`, return the coefficients on the rows of `basis` that minimise the weighted error."""
    gram_matrices = (weights[:, None, :] * basis) @ basis.T
    gram_matrices += (_RIDGE * weights.mean(axis=1) + 1e-12)[:, None, None] * np.eye(len(basis))
    return np.linalg.solve(gram_matrices, ((weights * values)[:, None, :] @ basis.T).swapaxes(1, 2))[..., 0]
