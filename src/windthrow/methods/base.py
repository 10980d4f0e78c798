"""The base classes of the batch estimators: input conversion, and decisions from scores.

Subclasses are dataclasses with `eq=False` and `repr=False`, which keeps scikit-learn's hashing and representation.
Scoring reads only what `fit` recorded, so parameters that are set afterwards never reach a kernel unchecked.
"""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import validate_data

from windthrow.errors import InputError
from windthrow.methods.categorical import encode_table, learn_categories

BOUNDARY_TOLERANCE = 1e-9
"""Keeps a row that lies exactly on a decision boundary inside it, regardless of rounding."""


class TableEstimator(BaseEstimator):
    """Converts arrays and pandas or polars frames, with missing values and text columns, to float64 matrices."""

    n_features_in_: int
    feature_names_in_: np.ndarray
    _fitted_attribute: ClassVar[str]  # the attribute that `fit` sets last

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._fitted_attribute)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _convert_training_input(self, X: Any) -> np.ndarray:
        self.__dict__.pop(self._fitted_attribute, None)  # a failed fit must not pair the old model with new columns
        declared_categories = getattr(self, "categories", None)
        if _is_float_matrix(X) and not declared_categories:
            self.categories_, self.n_features_in_ = {}, X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            data = np.ascontiguousarray(X, np.float64)
        else:
            self.categories_ = {} if issparse(X) else learn_categories(X, declared_categories)
            data = self._validate_table(X, reset=True)
        if np.isnan(data[0]).all() and np.isnan(data).all():
            raise InputError("all values of the training set X are missing")
        return data

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _convert_input(self, X: Any) -> np.ndarray:
        self._check_fitted()
        fitted_on_matrix = not self.categories_ and not hasattr(self, "feature_names_in_")
        if fitted_on_matrix and _is_float_matrix(X) and X.shape[1] == self.n_features_in_:
            return np.ascontiguousarray(X, np.float64)
        return self._validate_table(X, reset=False)

    def _validate_table(self, X: Any, reset: bool) -> np.ndarray:
        data = X if issparse(X) else encode_table(X, self.categories_)
        data = check_array(data, dtype=float, order="C", ensure_all_finite=False, force_writeable=True, estimator=self)
        validate_data(self, X if hasattr(X, "columns") else data, reset=reset, skip_check_array=True)
        return data


def _is_float_matrix(X: Any) -> bool:
    """Such a matrix needs none of scikit-learn's checks, which take longer than a small fit."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.size > 0


class OutlierDetector(OutlierMixin, TableEstimator):
    """A scikit-learn outlier detector. A row is an outlier if its `anomaly_score` is above `-offset_`."""

    _fitted_attribute = "offset_"

    def _fit_model(self, data: np.ndarray, y: Any) -> float:
        """Fit to a float64 matrix, and return the anomaly score above which a row is an outlier."""
        raise NotImplementedError

    def _score_rows(self, data: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to the array or frame `X`, and return the detector. The labels `y` are ignored by default."""
        self.offset_ = -float(self._fit_model(self._convert_training_input(X), y))
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Return `fit(X, y).predict(X)`."""
        return self.fit(X, y).predict(X)

    def anomaly_score(self, X: Any) -> np.ndarray:
        """Return a continuous score for each row of `X`; higher is more anomalous."""
        return self._score_rows(self._convert_input(X))

    def score_samples(self, X: Any) -> np.ndarray:
        """Return `-anomaly_score(X)`, by scikit-learn's convention that lower is more anomalous."""
        return -self.anomaly_score(X)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return `score_samples(X) - offset_`, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Return -1 for each outlier in `X`, and 1 for each inlier."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def rank(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the row indices of `X` and their anomaly scores, in descending order of score."""
        scores = self.anomaly_score(X)
        order = np.argsort(-scores, kind="stable")
        return order, scores[order]


def compute_threshold(scores: np.ndarray, contamination: float) -> float:
    """Return the score that the fraction `contamination` of `scores` exceeds."""
    return float(np.quantile(scores, 1 - contamination))


def sample_rows(data: np.ndarray, size: int, seed: int) -> np.ndarray:
    return data if len(data) <= size else np.random.default_rng(seed).choice(data, size, replace=False)
