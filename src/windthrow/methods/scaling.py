"""Robust standardisation, which all detectors except the forest apply to their input."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from windthrow.methods.base import OutlierDetector

NORMAL_MAD = float(ndtri(0.75))
"""The median absolute deviation of a standard normal variable, and half its interquartile range."""

# Standardised values are clipped to this magnitude, so that infinity is an extreme value and fourth powers stay finite.
_MAX_MAGNITUDE = 1e9
# The scale of a constant feature, relative to its value: a real change is extreme, and a rounding error is not.
_CONSTANT_SCALE = 1e-6


class RobustScaler(NamedTuple):
    """Each column's median, and a scale that equals the standard deviation for normal data."""

    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, data: np.ndarray) -> Self:
        low, centre, high = compute_quantiles(data, [0.25, 0.5, 0.75])
        scale = (high / 2 - low / 2) / NORMAL_MAD
        for column in np.flatnonzero(scale == 0):  # most values are equal, so use the root mean square deviation
            deviations = data[np.isfinite(data[:, column]), column] - centre[column]
            maximum, fallback = np.abs(deviations).max(initial=0), _CONSTANT_SCALE * (abs(centre[column]) or 1)
            scale[column] = maximum * np.sqrt(np.mean((deviations / maximum) ** 2)) if maximum else fallback
        return cls(centre, scale)

    def transform(self, data: np.ndarray, impute: bool = False) -> np.ndarray:
        """Return standardised values. Missing values stay NaN, or with `impute` become the median."""
        with np.errstate(over="ignore"):
            scaled = data - self.centre
            scaled /= self.scale
        if impute:
            scaled[np.isnan(scaled)] = 0
        return scaled.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE, out=scaled)


def compute_quantiles(data: np.ndarray, levels: list[float]) -> np.ndarray:
    """Return a (levels, columns) matrix of linearly interpolated quantiles of finite values; 0 if there are none."""
    finite = np.isfinite(data)
    ordered = np.sort(np.where(finite, data, np.nan), axis=0)
    positions = np.multiply.outer(levels, np.maximum(finite.sum(axis=0) - 1, 0))
    lower, upper = np.take_along_axis(ordered[None], np.array([np.floor(positions), np.ceil(positions)], int), axis=1)
    quantiles = lower + (upper - lower) * (positions % 1)
    return np.where(np.isnan(quantiles), 0.0, quantiles)


class ScaledDetector(OutlierDetector):
    """A detector on standardised features, with missing values imputed by the median."""

    def _fit_scaled(self, data: np.ndarray, y: Any) -> float:
        raise NotImplementedError

    def _score_scaled(self, data: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _fit_model(self, data: np.ndarray, y: Any) -> float:
        self.scaler_ = RobustScaler.fit(data)
        return self._fit_scaled(self.scaler_.transform(data, impute=True), y)

    def _score_rows(self, data: np.ndarray) -> np.ndarray:
        return self._score_scaled(self.scaler_.transform(data, impute=True))
