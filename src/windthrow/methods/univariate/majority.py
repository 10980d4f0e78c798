"""Methods that test pairs against the majority cluster, in the style of conformal prediction.

They have no conformal guarantee: the tested scores also selected the majority cluster, so the false positive rate
exceeds `alpha`. `ConformalDetector` has the guarantee.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from windthrow.inference.fdr import apply_benjamini_hochberg, compute_step_up_level
from windthrow.methods.base import BOUNDARY_TOLERANCE
from windthrow.methods.conformal import compute_conformal_threshold, p_values
from windthrow.methods.univariate.pairs import PairDetector, PairScaler
from windthrow.methods.validation import check_choice, check_positive

_DEGREE = 4


@dataclass(eq=False, repr=False, kw_only=True)
class _MajorityTest(PairDetector):
    alpha: float = 0.1
    tested: Literal["minority", "all"] = "minority"

    def _calibrate_test(self, majority_pairs: np.ndarray, tested_pairs: np.ndarray) -> None:
        raise NotImplementedError

    def _compute_statistic(self, pairs: np.ndarray) -> np.ndarray:
        """Return a statistic that is positive for the pairs that the test rejects."""
        raise NotImplementedError

    def _fit_pairs(self, pairs: np.ndarray, in_minority: np.ndarray) -> None:
        check_positive(self, "alpha", maximum=0.99)
        check_choice(self, "tested", ("minority", "all"))
        self._tests_all = self.tested == "all"
        self._calibrate_test(pairs[~in_minority], pairs if self._tests_all else pairs[in_minority])

    def _score_pairs(self, pairs: np.ndarray) -> np.ndarray:
        statistic = self._compute_statistic(pairs)
        return statistic if self._tests_all else np.minimum(statistic, self.split_.compute_margins(pairs))


class PolynomialBand(_MajorityTest):
    """Method II: flags pairs outside a band around a quartic regression of score on value in the majority cluster.

    Several features give a sum of quartics. The score is `log((1 + residual / half-width) / 2)`.

    Args:
        alpha: The fraction of the majority cluster that lies outside the band. There is no conformal guarantee.
        tested, n_estimators, extension_level, random_state: As for `ConformalMajority`.

    >>> rows = np.append(np.linspace(9, 11, 40), [2.0, 2.5])[:, None]
    >>> np.flatnonzero(PolynomialBand(random_state=0).fit_predict(rows) == -1)
    array([40, 41])
    """

    def _calibrate_test(self, majority_pairs: np.ndarray, tested_pairs: np.ndarray) -> None:
        self.scaler_ = PairScaler.fit(majority_pairs)
        self.coefficients_ = np.linalg.lstsq(self._build_design_matrix(majority_pairs), majority_pairs[:, -1])[0]
        self.half_width_ = max(np.quantile(self._compute_residuals(majority_pairs), 1 - self.alpha), BOUNDARY_TOLERANCE)

    def _compute_statistic(self, pairs: np.ndarray) -> np.ndarray:
        return np.log((1 + self._compute_residuals(pairs) / self.half_width_) / 2)

    def _build_design_matrix(self, pairs: np.ndarray) -> np.ndarray:
        values = self.scaler_.transform(pairs)[:, :-1]
        return np.column_stack([np.ones(len(pairs)), *accumulate([values] * _DEGREE, np.multiply)])

    def _compute_residuals(self, pairs: np.ndarray) -> np.ndarray:
        return np.abs(pairs[:, -1] - np.einsum("rp,p->r", self._build_design_matrix(pairs), self.coefficients_))


class ConformalMajority(_MajorityTest):
    """Method III: tests each forest score against the majority cluster's, and scores its excess over the cut-off.

    Args:
        alpha: The significance level. There is no conformal guarantee.
        tested: "minority" tests only the minority cluster, as in the paper's text; "all" follows its Table 1.
        n_estimators, extension_level, random_state: As for the `IsolationForest` that scores the rows.

    >>> rows = np.append(np.linspace(9, 11, 40), [2.0, 2.5])[:, None]
    >>> np.flatnonzero(ConformalMajority(random_state=0).fit_predict(rows) == -1)
    array([40, 41])
    """

    def _calibrate_test(self, majority_pairs: np.ndarray, tested_pairs: np.ndarray) -> None:
        self.calibration_ = majority_pairs[:, -1].copy()
        # No forest score exceeds 1, so that cut-off represents an unattainable level.
        self.cutoff_ = min(compute_conformal_threshold(self.calibration_, self._adjust_alpha(tested_pairs[:, -1])), 1.0)

    def _adjust_alpha(self, tested_scores: np.ndarray) -> float:
        return self.alpha

    def _compute_statistic(self, pairs: np.ndarray) -> np.ndarray:
        return pairs[:, -1] - self.cutoff_

    def p_values(self, X: Any) -> np.ndarray:
        """Return the p-value of each row of `X` against the majority cluster."""
        data = self._convert_input(X)  # first, since it checks that the detector is fitted
        return p_values(self.calibration_, self.split_.build_pairs(data)[:, -1])


class ConformalMajorityFDR(ConformalMajority):
    """Method IIIb: method III at the Benjamini-Hochberg level of the tested training rows, which new rows also use.

    Args:
        alpha: The nominal false discovery rate, which is not guaranteed.
        tested, n_estimators, extension_level, random_state: As for `ConformalMajority`.

    >>> rows = np.append(np.linspace(9, 11, 40), [2.0, 2.5])[:, None]
    >>> np.flatnonzero(ConformalMajorityFDR(random_state=0).fit_predict(rows) == -1)
    array([40, 41])
    """

    def _adjust_alpha(self, tested_scores: np.ndarray) -> float:
        discovery_count = int(apply_benjamini_hochberg(p_values(self.calibration_, tested_scores), self.alpha).sum())
        return compute_step_up_level(self.alpha, max(discovery_count - 1, 0), max(tested_scores.size, 1))
