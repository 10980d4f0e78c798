"""Methods that flag the minority cluster of (value, score) pairs, or learn a decision boundary from the pairs."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.svm import OneClassSVM

from windthrow.methods.base import BOUNDARY_TOLERANCE, sample_rows
from windthrow.methods.univariate.pairs import PairDetector, PairScaler
from windthrow.methods.validation import check_positive, resolve_seed

# Cluster labels are linearly separable, so an unpenalised fit has no optimum. This penalty is negligible.
_LOGISTIC_ALPHA = 1e-4
# Training an SVM takes quadratic time, and a sample of this size determines the boundary well.
_MAX_SVM_ROWS = 4096


class SmallerCluster(PairDetector):
    """Method I: flags the minority cluster, and scores a row by its margin towards that cluster.

    A minority cluster always exists: on normal data without outliers it has about an eighth of the rows.

    Args:
        n_estimators, extension_level, random_state: As for the `IsolationForest` that scores the rows.

    >>> rows = np.append(np.linspace(9, 11, 40), [2.0, 2.5])[:, None]
    >>> np.flatnonzero(SmallerCluster(random_state=0).fit_predict(rows) == -1)
    array([40, 41])
    """

    def _score_pairs(self, pairs: np.ndarray) -> np.ndarray:
        return self.split_.compute_margins(pairs)


class LogisticRelabel(PairDetector):
    """Method VII: logistic regression on the cluster labels. The score is the log-odds of the minority cluster.

    Args:
        n_estimators, extension_level, random_state: As for the `IsolationForest` that scores the rows.

    >>> rows = np.append(np.linspace(9, 11, 40), [2.0, 2.5])[:, None]
    >>> np.flatnonzero(LogisticRelabel(random_state=0).fit_predict(rows) == -1)
    array([40, 41])
    """

    def _fit_pairs(self, pairs: np.ndarray, in_minority: np.ndarray) -> None:
        self.scaler_, self.coefficients_, self.intercept_ = PairScaler.fit(pairs), np.zeros(pairs.shape[1]), -1.0
        if in_minority.any():
            model = LogisticRegression(alpha=_LOGISTIC_ALPHA, max_iter=1000)
            model.fit(self.scaler_.transform(pairs), in_minority)
            self.coefficients_, self.intercept_ = model.coef_[0], model.intercept_[0]

    def _score_pairs(self, pairs: np.ndarray) -> np.ndarray:
        return (self.scaler_.transform(pairs) * self.coefficients_).sum(axis=1) + self.intercept_


@dataclass(eq=False, repr=False, kw_only=True)
class OneClassPairs(PairDetector):
    """Method V: a one-class support vector machine (SVM) on all standardised pairs.

    The score is the log ratio of the boundary's kernel sum to the row's. Unlike their difference, it does not saturate.

    Args:
        nu: The approximate fraction of the SVM's training rows that lie outside the boundary.
        gamma: The inverse squared width of the radial kernel.
        n_estimators, extension_level, random_state: As for the `IsolationForest` that scores the rows.

    >>> OneClassPairs(random_state=0).fit(np.random.default_rng(0).normal(size=(200, 1))).predict([[0.5], [9.0]])
    array([ 1, -1])
    """

    nu: float = 0.1
    gamma: float = 0.5

    def _fit_pairs(self, pairs: np.ndarray, in_minority: np.ndarray) -> None:
        check_positive(self, "nu", maximum=0.99)
        check_positive(self, "gamma")
        pairs = sample_rows(pairs, _MAX_SVM_ROWS, resolve_seed(self.random_state))
        self.scaler_, self._gamma = PairScaler.fit(pairs), self.gamma
        svm = OneClassSVM(nu=self.nu, gamma=self.gamma).fit(self.scaler_.transform(pairs))
        self.support_vectors_, self.log_weights_ = svm.support_vectors_, np.log(svm.dual_coef_[0] / svm.offset_[0])

    def _score_pairs(self, pairs: np.ndarray) -> np.ndarray:
        scores = []
        for batch in np.array_split(self.scaler_.transform(pairs), len(pairs) // _MAX_SVM_ROWS + 1):
            terms = self.log_weights_ - self._gamma * cdist(batch, self.support_vectors_, "sqeuclidean")
            maxima = terms.max(axis=1, keepdims=True)
            scores.append(-maxima[:, 0] - np.log(np.exp(terms - maxima).sum(axis=1)))
        return np.concatenate(scores) - BOUNDARY_TOLERANCE


class OneClassMajority(OneClassPairs):
    """Method VI: a one-class SVM that is fitted on the majority cluster, and classifies all rows.

    Args:
        nu, gamma, n_estimators, extension_level, random_state: As for `OneClassPairs`.

    >>> OneClassMajority(random_state=0).fit(np.random.default_rng(0).normal(size=(200, 1))).predict([[0.5], [9.0]])
    array([ 1, -1])
    """

    def _fit_pairs(self, pairs: np.ndarray, in_minority: np.ndarray) -> None:
        super()._fit_pairs(pairs[~in_minority], in_minority[~in_minority])
