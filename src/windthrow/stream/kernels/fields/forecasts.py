"""A field's two forecasts, each a mean of simple predictors weighted by their inverse errors.

The baseline is what the field usually is at this time: its long mean, daily profile and weekly profile. The nowcast
adds three predictors that follow the latest values: a fast average, a linear trend, and the baseline plus its recent
error. If those add nothing, the residuals are independent and the nowcast is the baseline.
"""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.stream.kernels.clock import WEEK, get_record_interval
from windthrow.stream.state.layout import (
    BASELINE_COUNT,
    BY_AVERAGE,
    BY_DAY,
    BY_MEAN,
    BY_OFFSET,
    BY_TREND,
    BY_WEEK,
    DAILY,
    FORECAST,
    POINT,
    PREDICTOR_COUNT,
    WEEKLY,
)

# The weights of the newest value in the three adaptive predictors. The slope's weight damps the trend critically.
_AVERAGE_WEIGHT, _OFFSET_WEIGHT, _TREND_WEIGHT = 0.35, 0.2, 1 / 32
_SLOPE_WEIGHT = _TREND_WEIGHT**2 / 4
_ERROR_SPAN = 1024.0
# The adaptive predictors are used if they reduce the error to this share. So are seasons, until they add to it.
_USEFUL_ERROR_SHARE = 0.9
# The steps of a baseline with this many times the adaptive error are noise, as on a steep trend, and are not followed.
_MAX_BASELINE_ERROR = 10.0
_MIN_LEVEL_SCALE = 0.3
# Where a residual recurs at this hour, it becomes the usual extreme there. In a series, this multiple of it does.
_RECURRENCE_MARGIN = 1.5
_TINY = 1e-300


@no_alloc_kernel
def is_stationary(forecast: np.void) -> bool:
    """Whether the field is noise around a constant, so that the time and order of its values do not matter."""
    return forecast["is_independent"] and not forecast["is_seasonal"]


@no_alloc_kernel
def _compute_baseline(field: np.void) -> None:
    """Set the baseline with its bounds, and the scale of the residuals, from the field's season."""
    forecast, season = field["forecast"], field["season"]
    mean, predictions, weights = forecast["mean"], forecast["predictions"], forecast["baseline_weights"]
    if not np.isnan(season["daily"]):
        predictions[BY_DAY] = season["origin"] + season["daily"]
        predictions[BY_WEEK] = predictions[BY_DAY] + season["correction"]
        seasonal_weight = weights[BY_DAY] + weights[BY_WEEK]
        baseline = mean + seasonal_weight * (predictions[BY_DAY] - mean) + weights[BY_WEEK] * season["correction"]
        forecast["baseline"] = baseline
        forecast["low"] = baseline + seasonal_weight * season["daily_low"] + weights[BY_WEEK] * season["weekly_low"]
        forecast["high"] = baseline + seasonal_weight * season["daily_high"] + weights[BY_WEEK] * season["weekly_high"]
    # Dividing by a spread that is linear in the level is the first-order form of a generalised logarithm. The fitted
    # slope selects between no transform, as for additive noise, and the logarithm, as for proportional noise.
    forecast["level_scale"] = max(1 + forecast["level_slope"] * (forecast["baseline"] - mean), _MIN_LEVEL_SCALE)
    forecast["scale"] = forecast["level_scale"] * season["hour_scale"]
    usual_extreme = field["tails"]["quantiles"][POINT]
    recurring = season["recurring_peak"] * (1.0 if forecast["is_independent"] else _RECURRENCE_MARGIN)
    if recurring > forecast["scale"] * usual_extreme > 0:
        forecast["tolerance"] = recurring / (forecast["scale"] * usual_extreme)


@no_alloc_kernel
def predict_baseline(field: np.void, is_timed: bool) -> None:
    forecast = field["forecast"]
    mean, predictions = forecast["mean"], forecast["predictions"]
    forecast["baseline"] = forecast["low"] = forecast["high"] = mean
    predictions[BY_MEAN] = predictions[BY_DAY] = predictions[BY_WEEK] = mean
    forecast["scale"] = forecast["level_scale"] = forecast["tolerance"] = 1.0
    if is_timed:
        _compute_baseline(field)


@no_alloc_kernel
def predict_nowcast(forecast: np.void) -> None:
    baseline, predictions = forecast["baseline"], forecast["predictions"]
    predictions[BY_OFFSET], difference = baseline + forecast["offset"], 0.0
    if not forecast["is_independent"]:
        for predictor in range(PREDICTOR_COUNT):
            difference += forecast["weights"][predictor] * (predictions[predictor] - baseline)
    forecast["nowcast"] = baseline + difference


@no_alloc_kernel
def restart_nowcast(forecast: np.void, level: float) -> None:
    """Set the adaptive predictors to `level`."""
    forecast["predictions"][BY_AVERAGE] = forecast["predictions"][BY_TREND] = level
    forecast["offset"] = level - forecast["baseline"]


@no_alloc_kernel
def follow_signal(forecast: np.void, signal: float, clip: float) -> None:
    """Move the adaptive predictors towards `signal`, each as if it were at most `clip` away."""
    predictions = forecast["predictions"]
    predictions[BY_AVERAGE] += _AVERAGE_WEIGHT * min(max(signal - predictions[BY_AVERAGE], -clip), clip)
    forecast["offset"] += _OFFSET_WEIGHT * min(max(signal - predictions[BY_OFFSET], -clip), clip)
    error = min(max(signal - predictions[BY_TREND], -clip), clip)
    forecast["slope"] += _SLOPE_WEIGHT * error
    predictions[BY_TREND] += _TREND_WEIGHT * error + forecast["slope"]


@no_alloc_kernel
def add_errors(forecast: np.void, signal: float, memory: int) -> None:
    """Learn from a normal `signal`: the long mean, and the error of each predictor."""
    for predictor in range(PREDICTOR_COUNT):
        forecast["error_sums"][predictor] += abs(signal - forecast["predictions"][predictor])
    forecast["error_count"] += 1
    forecast["sample_count"] = count = forecast["sample_count"] + 1
    forecast["mean"] += (signal - forecast["mean"]) / min(count, memory)


@no_alloc_kernel
def add_level_moments(forecast: np.void, residual: float, memory: int) -> None:
    """Update the regression of the absolute `residual` on the baseline."""
    level, moments = forecast["baseline"] - forecast["mean"], forecast["level_moments"]
    weight = 1 / min(forecast["sample_count"], memory)
    moments[0] += weight * (level - moments[0])
    moments[1] += weight * (level * level - moments[1])
    moments[2] += weight * (residual - moments[2])
    moments[3] += weight * (level * residual - moments[3])


@no_alloc_kernel
def add_baseline_errors(field: np.void, signal: float, clip: float) -> None:
    """A disturbance counts if the weekly profile is within `clip` of it, or a weekend would never be learned."""
    forecast, season = field["forecast"], field["season"]
    sums, residual = forecast["baseline_error_sums"], signal - forecast["predictions"][BY_DAY]
    weekly_error = max(season["correction_low"] - residual, residual - season["correction_high"], 0.0)
    errors = abs(signal - forecast["mean"]), abs(residual), weekly_error
    if np.isnan(season["daily"]) or (field["is_deviating"] and weekly_error > clip):
        return
    for predictor in range(BASELINE_COUNT):
        sums[predictor] += errors[predictor]
    forecast["baseline_error_count"] += 1


@no_alloc_kernel
def _average_errors(errors: np.ndarray, sums: np.ndarray, count: int, total_count: int, span: float) -> None:
    """Fold `count` summed errors into the means. A new key's span is short, since its predictors still converge."""
    weight = min(count / min(max(total_count / 4, count), span), 1.0)
    for predictor in range(len(errors)):
        errors[predictor] += weight * (sums[predictor] / count - errors[predictor])
        sums[predictor] = 0.0


@no_alloc_kernel
def _set_weights(weights: np.ndarray, errors: np.ndarray, best_error: float, power: int) -> None:
    """Weights that sum to 1, in proportion to `errors` to the power of `-power`. An infinite error gives 0."""
    total = 0.0
    for predictor in range(len(weights)):
        weights[predictor] = ((best_error + _TINY) / (errors[predictor] + _TINY)) ** power
        total += weights[predictor]
    for predictor in range(len(weights)):
        weights[predictor] /= total


@no_alloc_kernel
def _mask_errors(masked: np.ndarray, errors: np.ndarray, config: np.void) -> float:
    """Copy `errors`, with infinity for the seasons that `context` disables. Return the lowest seasonal error."""
    for predictor in range(len(masked)):
        masked[predictor] = errors[predictor]
    masked[BY_DAY] = errors[BY_DAY] if config["contexts"][DAILY] else np.inf
    masked[BY_WEEK] = errors[BY_WEEK] if config["contexts"][WEEKLY] else np.inf
    return min(masked[BY_DAY], masked[BY_WEEK])


@no_alloc_kernel
def update_baseline_weights(forecast: np.void, config: np.void, clock: np.void) -> None:
    errors, weights, count = forecast["baseline_errors"], forecast["baseline_weights"], forecast["baseline_error_count"]
    if count:
        forecast["baseline_sample_count"] += count
        span = max(WEEK / get_record_interval(clock), _ERROR_SPAN)
        _average_errors(errors, forecast["baseline_error_sums"], count, forecast["baseline_sample_count"], span)
        forecast["baseline_error_count"] = 0
    seasonal_error = _mask_errors(weights, errors, config)
    max_share = 1.0 if forecast["is_seasonal"] else _USEFUL_ERROR_SHARE
    forecast["is_seasonal"] = seasonal_error < max_share * errors[BY_MEAN]
    if forecast["is_seasonal"]:
        _set_weights(weights, weights, seasonal_error, 4)  # a high power, since the three nearly exclude each other
    for predictor in range(0 if forecast["is_seasonal"] else BASELINE_COUNT):
        weights[predictor] = predictor == BY_MEAN
    moments, mean = forecast["level_moments"], forecast["mean"]
    slope = (moments[3] - moments[0] * moments[2]) / ((moments[1] - moments[0] ** 2) * moments[2] + _TINY)
    forecast["level_slope"] = min(slope, 1 / (mean + moments[2])) if mean > 0 and slope > 0 else 0.0


@no_alloc_kernel
def update_weights(forecast: np.void, config: np.void) -> None:
    errors, weights = forecast["errors"], forecast["weights"]
    if forecast["error_count"]:
        _average_errors(errors, forecast["error_sums"], forecast["error_count"], forecast["sample_count"], _ERROR_SPAN)
        forecast["error_count"] = 0
    baseline_error = min(_mask_errors(weights, errors, config), errors[BY_MEAN])
    adaptive_error = min(errors[BY_AVERAGE], errors[BY_TREND], errors[BY_OFFSET])
    is_useful = adaptive_error < _USEFUL_ERROR_SHARE * baseline_error
    forecast["is_independent"] = not (is_useful and config["contexts"][FORECAST])
    if baseline_error > _MAX_BASELINE_ERROR * adaptive_error:
        weights[BY_OFFSET] = np.inf
    _set_weights(weights, weights, min(baseline_error, adaptive_error), 2)
