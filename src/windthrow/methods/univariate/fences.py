"""The two classic rules: distance from the median, and distance beyond the quartiles.

With several features, a row's score is its maximum over features, and the fence is widened so that the false positive
rate on normal data equals that of one feature.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from windthrow.methods.base import BOUNDARY_TOLERANCE, OutlierDetector
from windthrow.methods.scaling import NORMAL_MAD, RobustScaler, compute_quantiles
from windthrow.methods.validation import check_positive


@dataclass(eq=False, repr=False)
class MedianDeviation(OutlierDetector):
    """Method IX: scores a value by its distance from the median, in unscaled median absolute deviations (MADs).

    Args:
        factor: The number of MADs above which a value is an outlier. A MAD of 0 is estimated from the unequal values.

    >>> MedianDeviation().fit_predict([[1.0], [2.0], [3.0], [4.0], [20.0]])
    array([ 1,  1,  1,  1, -1])
    """

    factor: float = 3.0

    def _fit_model(self, data: np.ndarray, y: Any) -> float:
        check_positive(self, "factor")
        centre, scale = RobustScaler.fit(data)
        (mad,) = compute_quantiles(np.abs(data - centre), [0.5])
        self.scaler_ = RobustScaler(centre, np.where(mad > 0, mad, scale * NORMAL_MAD))
        return _apply_sidak_correction(self.factor, data.shape[1]) + BOUNDARY_TOLERANCE

    def _score_rows(self, data: np.ndarray) -> np.ndarray:
        return np.abs(self.scaler_.transform(data, impute=True)).max(axis=1)


@dataclass(eq=False, repr=False)
class QuartileFences(OutlierDetector):
    """Method X: scores a value by its signed distance beyond the nearer quartile, in interquartile ranges (Tukey 1977).

    Args:
        factor: The number of interquartile ranges above which a value is an outlier.

    >>> QuartileFences().fit_predict([[1.0], [2.0], [3.0], [4.0], [20.0]])
    array([ 1,  1,  1,  1, -1])
    """

    factor: float = 1.5

    def _fit_model(self, data: np.ndarray, y: Any) -> float:
        check_positive(self, "factor")
        low, high = compute_quantiles(data, [0.25, 0.75])
        self.scaler_ = RobustScaler(low / 2 + high / 2, RobustScaler.fit(data).scale * 2 * NORMAL_MAD)
        return (_apply_sidak_correction(2 * self.factor + 1, data.shape[1]) - 1) / 2 + BOUNDARY_TOLERANCE

    def _score_rows(self, data: np.ndarray) -> np.ndarray:
        return np.abs(self.scaler_.transform(data, impute=True)).max(axis=1) - 0.5


def _apply_sidak_correction(fence: float, feature_count: int) -> float:
    """Widen a `fence`, given in MADs from the centre, for `feature_count` independent tests."""
    tail_probability = 2 * ndtr(-fence * NORMAL_MAD)
    if feature_count == 1 or tail_probability == 0:
        return fence
    return float(-ndtri(-np.expm1(np.log1p(-tail_probability) / feature_count) / 2) / NORMAL_MAD)
