"""Compares a field's signal with its forecasts. Five statistics of the scaled residuals each have their own limit.

`POINT` is the nowcast's residual, and `SHORT` and `VOLATILITY` are its moving averages. `BASELINE` is the baseline's
residual, and `LONG` is its signed moving average, in which a small lasting shift accumulates.
"""

import numpy as np

from windthrow.inference.tails import PRIOR_SPREAD, compute_limit, compute_log_period, fit_tail, get_maxima
from windthrow.jit.decorators import no_alloc_kernel
from windthrow.scoring.order_statistics import select_kth_highest
from windthrow.stream.kernels.clock import DAY, WEEK, get_record_interval
from windthrow.stream.kernels.config import TRIM
from windthrow.stream.kernels.fields.forecasts import is_stationary, predict_baseline, predict_nowcast, restart_nowcast
from windthrow.stream.state.layout import (
    AVERAGE,
    BASELINE,
    BY_AVERAGE,
    BY_DAY,
    BY_MEAN,
    BY_WEEK,
    DAILY,
    FORECAST,
    FROZEN,
    LONG,
    POINT,
    RANGE,
    SHORT,
    STATISTIC_COUNT,
    VOLATILE,
    VOLATILITY,
    WEEKLY,
)

_SHORT_WEIGHT, _LONG_WEIGHT = 0.35, 1 / 16
# Each margin multiplies the fitted tail, because the far tails of real residuals are heavier than their near tails.
_MARGIN = 1.5
_SHORT_MARGIN = 1.4
# Independent residuals follow their fitted tail more closely, and a value outside the field's range needs no more.
_INDEPENDENT_MARGIN = 1.15
# Small lasting shifts are far more common around a season, and in an autocorrelated series, than block maxima suggest.
_SEASONAL_LONG_MARGIN, _AUTOCORRELATED_LONG_MARGIN = 5.0, 12.0
# The prior of the tail's spread counts as this many maxima. The averages' own spreads mostly reflect past incidents.
_POINT_PRIOR_WEIGHT, _PRIOR_WEIGHT = 16.0, 300.0
# The slow averages need this many times as many blocks for an equally certain limit, and this many per unit of that.
_SLOW_SPAN, _MIN_BLOCKS_PER_SPAN = 3.0, 6
# A value is novel if it lies outside the field's range by this share of `gap` times that range.
_RANGE_GAP_SHARE = 0.25
# A value is normal if the season, within an hour, comes this near to it: in usual extremes, or in nowcast residuals.
_SEASON_TOLERANCE, _UNEXPLAINED_SHARE = 0.5, 0.1
# A field with this spread of its tail is bursty. Its limits admit the burst of this rank, whether or not that alerted.
_BURSTY_SPREAD, _BURST_RANK = 0.3, 3
# An independent field's tail steepens by this factor of its spread beyond the Gaussian one, up to this spread.
_TAIL_CURVATURE, _MAX_CURVED_SPREAD = 3.0, 0.4
# On a quantised field, a limit is at least this many steps above the usual extreme.
_MIN_STEPS = 1.5
# A field is frozen after twice its longest run of equal values and this many more, unless this share of values repeat.
_FROZEN_RUN, _MAX_REPEAT_SHARE = 20, 0.6
# The share of `POINT` in a field's evidence. The rest is `SHORT`.
_POINT_SHARE = 0.25
# Differences below this share of a value are rounding errors.
_PRECISION = 1e-14
# The ratio of a field that has never varied. It must stay below `MAX_MAGNITUDE`.
_MAX_RATIO = 1e30


@no_alloc_kernel
def get_precision(field: np.void) -> float:
    magnitude = max(abs(field["forecast"]["mean"]), abs(field["previous_cell"]))
    return max(_PRECISION * magnitude, 1e-300)


@no_alloc_kernel
def _undo_disturbance(field: np.void) -> None:
    """If the signal is back at the level before a disturbance, restore the nowcast, or the recovery would alert."""
    forecast, signal = field["forecast"], field["signal"]
    level = forecast["baseline"] + field["anchor_offset"]
    usual_extreme = field["tails"]["quantiles"][POINT] * forecast["scale"]
    step = abs(signal - forecast["predictions"][BY_AVERAGE])
    # Under a small shift many values are near the old level, so only a large step back is a recovery.
    if abs(signal - level) < min(step, usual_extreme) and (field["is_sudden"] or step > 2 * usual_extreme):
        restart_nowcast(forecast, level)
        field["long_average"] *= field["is_sudden"]


@no_alloc_kernel
def is_usual_level(field: np.void) -> bool:
    """Whether the signal of a series is nearer to its baseline's usual extreme than to its limit."""
    tails = field["tails"]
    is_near = 2 * tails["values"][BASELINE] <= tails["quantiles"][BASELINE] + tails["limits"][BASELINE]
    return is_near and not field["forecast"]["is_independent"]


@no_alloc_kernel
def _is_known_step(field: np.void) -> bool:
    share = (field["signal"] - field["forecast"]["predictions"][BY_AVERAGE]) / field["known_step"]
    return 1 / 2 < share < 2 and is_usual_level(field)


@no_alloc_kernel
def measure_residuals(field: np.void, moment: np.void) -> None:
    """Set the forecasts, and the statistics of the field's signal."""
    forecast, tails, signal = field["forecast"], field["tails"], field["signal"]
    values, quantiles, limits = tails["values"], tails["quantiles"], tails["limits"]
    predict_baseline(field, moment["is_timed"])
    if field["is_anchored"] and not moment["is_late"]:
        _undo_disturbance(field)
    factor = 1 / forecast["scale"]
    residual = (signal - min(max(signal, forecast["low"]), forecast["high"])) * factor
    values[BASELINE] = abs(residual)
    if field["known_step"] and not moment["is_late"] and _is_known_step(field):
        restart_nowcast(forecast, signal)
    predict_nowcast(forecast)
    values[POINT] = abs(signal - forecast["nowcast"]) * factor
    values[SHORT] = field["short_average"] + _SHORT_WEIGHT * (values[POINT] - field["short_average"])
    # A single record moves the slow averages by less than a usual extreme would.
    is_fitted = limits[POINT] < np.inf
    baseline_clip, point_clip = (
        (quantiles[BASELINE] / 2, quantiles[POINT]) if is_fitted else (field["clip"], field["clip"])
    )
    change = min(max(residual - field["long_average"], -baseline_clip), baseline_clip)
    field["next_long_average"] = field["long_average"] + _LONG_WEIGHT * change
    values[LONG] = abs(field["next_long_average"])
    values[VOLATILE] = field["volatility"] + _LONG_WEIGHT * (min(values[POINT], point_clip) - field["volatility"])
    is_repeat = abs(signal - field["previous_signal"]) <= get_precision(field)
    field["run_length"] = field["run_length"] + 1 if is_repeat else 0


@no_alloc_kernel
def _get_baseline_reason(forecast: np.void) -> int:
    if not forecast["is_seasonal"]:
        return RANGE
    return WEEKLY if forecast["baseline_weights"][BY_WEEK] > 2 * forecast["baseline_weights"][BY_DAY] else DAILY


@no_alloc_kernel
def _report_ratio(field: np.void, ratio: float, reason: int, is_lasting: bool) -> None:
    """The first statistic that exceeds its limit gives the reason."""
    ratio /= field["forecast"]["tolerance"] if reason != FROZEN else 1.0
    if ratio > 1 and not field["deviation_ratio"]:
        field["reason"], field["is_lasting"], field["deviation_ratio"] = reason, is_lasting, min(ratio, _MAX_RATIO)


@no_alloc_kernel
def _is_out_of_sequence(forecast: np.void, moment: np.void) -> bool:
    """Whether the nowcast does not apply, so that only the baseline can judge the signal."""
    is_stale = moment["is_after_gap"] and not forecast["is_independent"]
    return is_stale or (moment["is_late"] and not is_stationary(forecast))


@no_alloc_kernel
def _find_exceedance(field: np.void, config: np.void, moment: np.void) -> None:
    forecast, tails, signal = field["forecast"], field["tails"], field["signal"]
    values, quantiles, limits = tails["values"], tails["quantiles"], tails["limits"]
    gap = _RANGE_GAP_SHARE * config["gap"] * (field["range_high"] - field["range_low"])
    is_novel = not field["range_low"] - gap <= signal <= field["range_high"] + gap
    if _is_out_of_sequence(forecast, moment):
        if is_novel or not moment["is_misdated"]:
            _report_ratio(field, values[BASELINE] / limits[BASELINE], _get_baseline_reason(forecast), False)
        return
    tolerance = max(_SEASON_TOLERANCE * quantiles[POINT], _UNEXPLAINED_SHARE * values[POINT])
    is_in_season = forecast["low"] < forecast["high"] and values[BASELINE] < tolerance
    is_unusual = values[POINT] >= quantiles[POINT]
    reason = _get_baseline_reason(forecast) if forecast["is_independent"] else FORECAST
    if not is_in_season:
        _report_ratio(field, values[POINT] / limits[POINT], reason, False)
        if is_unusual and not forecast["is_independent"]:
            _report_ratio(field, values[SHORT] / limits[SHORT], reason, False)
    if is_novel:
        _report_ratio(field, values[POINT] / field["novelty_limit"], RANGE, False)
        if moment["position"] >= DAY or not moment["is_timed"]:  # on its first day, any daily cycle leaves its range
            _report_ratio(field, values[BASELINE] / limits[BASELINE], RANGE, True)
    is_same_side = (signal - forecast["baseline"]) * field["next_long_average"] > 0
    if is_same_side and config["contexts"][AVERAGE]:
        _report_ratio(field, values[LONG] / limits[LONG], AVERAGE, True)
    if is_unusual and config["contexts"][VOLATILITY]:
        _report_ratio(field, values[VOLATILE] / limits[VOLATILE], VOLATILITY, True)
    if field["repeat_share"] < _MAX_REPEAT_SHARE and config["contexts"][FROZEN]:
        _report_ratio(field, field["run_length"] / (2 * field["max_run_length"] + _FROZEN_RUN), FROZEN, True)


@no_alloc_kernel
def examine_signal(field: np.void, config: np.void, moment: np.void) -> float:
    """Set `deviation_ratio` and `reason` if a limit is exceeded. Return the field's evidence, which is 1 at a limit."""
    measure_residuals(field, moment)
    tails, signal = field["tails"], field["signal"]
    values, limits = tails["values"], tails["limits"]
    is_suspect = (signal < field["range_low"]) | (signal > field["range_high"]) | (field["run_length"] > _FROZEN_RUN)
    for statistic in range(STATISTIC_COUNT):
        is_suspect |= values[statistic] > limits[statistic]
    if is_suspect:
        _find_exceedance(field, config, moment)
    if _is_out_of_sequence(field["forecast"], moment):
        return values[BASELINE] / limits[BASELINE]
    evidence = (1 - _POINT_SHARE) * values[SHORT] / limits[SHORT] + _POINT_SHARE * values[POINT] / limits[POINT]
    return evidence / field["forecast"]["tolerance"]


@no_alloc_kernel
def update_limits(field: np.void, rings: np.ndarray, config: np.void, key: np.void) -> None:
    """Fit the tails, and set the limits so that the fields of `key` together exceed them at the configured rate."""
    tails, precision = field["tails"], get_precision(field)
    record_count = WEEK / get_record_interval(key["clock"]) / config["false_incidents_per_week"] * key["field_count"]
    extent, min_margin = compute_log_period(tails, record_count) * config["margin"], _MIN_STEPS * field["resolution"]
    is_independent, errors, point_spread = field["forecast"]["is_independent"], field["forecast"]["errors"], 0.0
    for statistic in range(STATISTIC_COUNT):
        spread = fit_tail(tails, rings, statistic, _POINT_PRIOR_WEIGHT if statistic == POINT else _PRIOR_WEIGHT)
        if statistic == POINT:
            point_spread = spread
            if is_independent:
                spread = max(spread, min(spread * (1 + _TAIL_CURVATURE * (spread - PRIOR_SPREAD)), _MAX_CURVED_SPREAD))
        margin, gain, span = _MARGIN, 1.0, 1.0  # `gain` is the statistic's response to a step of the field
        if statistic == POINT and is_independent:
            margin = _INDEPENDENT_MARGIN
        elif statistic == SHORT:
            margin, gain = _SHORT_MARGIN, _SHORT_WEIGHT
        elif statistic == LONG:
            margin = _SEASONAL_LONG_MARGIN if field["forecast"]["is_seasonal"] else _INDEPENDENT_MARGIN
            margin = margin if is_independent else _AUTOCORRELATED_LONG_MARGIN
        if statistic >= LONG:
            gain, span = 2 * _LONG_WEIGHT, _SLOW_SPAN
        floor = max(gain * min_margin, precision)
        limit = compute_limit(tails, statistic, margin * extent * spread, floor, span)
        if statistic in (BASELINE, LONG) and not is_independent:  # the baseline's bounds may have hidden its error
            limit = max(limit, margin * extent * PRIOR_SPREAD * min(errors[BY_MEAN], errors[BY_DAY], errors[BY_WEEK]))
        tails["limits"][statistic] = limit if tails["block_count"] >= _MIN_BLOCKS_PER_SPAN * span else np.inf
        if point_spread > _BURSTY_SPREAD:
            burst = select_kth_highest(get_maxima(tails, rings, statistic), _BURST_RANK)
            tails["limits"][statistic] = max(tails["limits"][statistic], burst)
    # A labeller has cut the range to the normal records, so leaving it by `gap` suffices.
    margin = _INDEPENDENT_MARGIN * extent * PRIOR_SPREAD if config["labeller"] == TRIM else 0.0
    field["novelty_limit"] = compute_limit(tails, POINT, margin, max(min_margin, precision), 1.0)


@no_alloc_kernel
def set_expected_range(field: np.void) -> None:
    """Set the range that is usual at this moment, around the forecast whose limit is exceeded, if any."""
    forecast, quantiles = field["forecast"], field["tails"]["quantiles"]
    low = high = np.nan
    if field["tails"]["limits"][POINT] < np.inf:
        reason = field["reason"] if field["deviation_ratio"] else FORECAST
        width = quantiles[POINT] * forecast["scale"] * forecast["tolerance"]
        low, high = forecast["nowcast"] - width, forecast["nowcast"] + width
        if reason == AVERAGE or (reason < FORECAST and not forecast["is_independent"]):
            width = quantiles[LONG if reason == AVERAGE else BASELINE] * forecast["scale"]
            low, high = forecast["low"] - width, forecast["high"] + width
        if forecast["is_independent"] or reason == RANGE:
            low, high = min(max(low, field["range_low"]), high), max(min(high, field["range_high"]), low)
        if field["range_low"] >= 0:
            low, high = max(low, 0.0), max(high, 0.0)
    field["expected_low"], field["expected_high"] = low, high
