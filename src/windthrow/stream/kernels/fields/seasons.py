"""What a field does at each time of day and week: its profile, the weekday's correction, and the scale of each hour."""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.stream.state.layout import DAILY_SLOTS, PEAK_DAYS, SLOTS_PER_HOUR, WEEKLY_CYCLES, WEEKLY_SLOTS

# The profile is a moving average over this many days, of deviations clipped to this many mean absolute errors.
_PROFILE_DAYS, _PROFILE_CLIP = 5.0, 3.0
# A slot moves to its latest value after this many days past the clip on one side. A weekend is shorter.
_CHANGE_DAYS = 3
# An hour's scale is an upper expectile of its largest residuals: increases have this many times the weight.
_SCALE_DAYS, _SCALE_PRIOR_DAYS, _SCALE_ASYMMETRY = 14.0, 4.0, 2.0
# Hourly scales within this factor of the mean are estimation noise, and count as 1.
_SCALE_DEAD_ZONE, _MIN_HOUR_SCALE = 1.5, 0.1
_MAX_FLOAT32 = 1e30


@no_alloc_kernel
def clear_hour_peaks(season: np.void, history: np.void) -> None:
    for hour in range(24 * PEAK_DAYS):
        history["hour_peaks"][hour] = np.nan
    season["hour_peak"] = season["mean_peak"] = 0.0
    season["peak_count"] = season["slot_count"] = season["hour_count"] = 0
    for index in range(3):
        season["clipped_peaks"][index] = 0.0
    season["loaded_slot"] = np.iinfo(np.int64).min


@no_alloc_kernel
def clear_seasons(season: np.void, history: np.void) -> None:
    for slot in range(DAILY_SLOTS):
        history["daily"][slot] = np.nan
        history["visit_counts"][slot] = history["streaks"][slot] = 0
    for hour in range(WEEKLY_SLOTS):
        for cycle in range(WEEKLY_CYCLES):
            history["weekly"][hour, cycle] = np.nan
    for hour in range(24):
        history["hour_scales"][hour], history["hour_visit_counts"][hour] = 1.0, 0
    clear_hour_peaks(season, history)


@no_alloc_kernel
def _update_profile(history: np.void, slot: int, error: float) -> None:
    history["visit_counts"][slot] = count = min(history["visit_counts"][slot] + 1, 100)
    value = history["latest"][slot]
    deviation, clip = value - history["daily"][slot], _PROFILE_CLIP * error
    streak, side = history["streaks"][slot], (deviation > clip) - (deviation < -clip)
    streak = streak + side if streak * side > 0 else side
    if np.isnan(deviation) or (count > 2 and abs(streak) >= min(_CHANGE_DAYS, count - 1)):
        history["daily"][slot], history["streaks"][slot] = value, 0
    else:
        history["daily"][slot] += min(max(deviation, -clip), clip) / min(max(count, 1), _PROFILE_DAYS)
        history["streaks"][slot] = streak


@no_alloc_kernel
def _close_hour(season: np.void, history: np.void, hour: int) -> None:
    if season["hour_count"]:
        corrections = history["weekly"][hour % WEEKLY_SLOTS]
        corrections[2], corrections[1] = corrections[1], corrections[0]
        corrections[0] = season["hour_sum"] / season["hour_count"]
    history["hour_peaks"][hour % (24 * PEAK_DAYS)] = min(season["hour_peak"], _MAX_FLOAT32)
    # The previous hour's scale covers both its neighbours, so that a pattern may come an hour early or late.
    peaks, previous = season["clipped_peaks"], (hour - 1) % 24
    peak = max(peaks[0], peaks[1], peaks[2])
    if peak > 0:
        season["peak_count"] += 1
        season["mean_peak"] += (peak - season["mean_peak"]) / min(max(season["peak_count"], 1), 24 * _SCALE_DAYS)
        history["hour_visit_counts"][previous] = count = min(history["hour_visit_counts"][previous] + 1, 100)
        change = peak / season["mean_peak"] - history["hour_scales"][previous]
        weight = (_SCALE_ASYMMETRY if change > 0 else 1.0) / min(abs(count) + _SCALE_PRIOR_DAYS, _SCALE_DAYS)
        history["hour_scales"][previous] += weight * change
    peaks[2], peaks[1], peaks[0] = peaks[1], peaks[0], 0.0
    season["hour_peak"], season["hour_count"] = 0.0, 0


@no_alloc_kernel
def close_slot(season: np.void, history: np.void, slot: int, error: float, is_frozen: bool) -> bool:
    """Learn from the slot that has ended unless `is_frozen`, and begin `slot`. Return whether an hour was learned."""
    hour = season["slot"] // SLOTS_PER_HOUR
    is_new_hour = season["slot_count"] > 0 and slot // SLOTS_PER_HOUR != hour and not is_frozen
    if season["slot_count"]:
        history["latest"][season["slot"] % DAILY_SLOTS] = season["slot_sum"] / season["slot_count"]
    if is_frozen:
        season["hour_peak"], season["hour_count"] = 0.0, 0
    elif season["slot_count"]:
        _update_profile(history, season["slot"] % DAILY_SLOTS, error)
    if is_new_hour:
        _close_hour(season, history, hour)
    season["slot"], season["slot_count"] = slot, 0
    return is_new_hour


@no_alloc_kernel
def add_to_slot(season: np.void, value: float) -> None:
    value = min(max(value - season["origin"], -_MAX_FLOAT32), _MAX_FLOAT32)
    season["slot_sum"] = value + (season["slot_sum"] if season["slot_count"] else 0.0)
    season["slot_count"] += 1
    if not np.isnan(season["daily"]):
        season["hour_sum"] = value - season["daily"] + (season["hour_sum"] if season["hour_count"] else 0.0)
        season["hour_count"] += 1


@no_alloc_kernel
def _get_correction(corrections: np.ndarray) -> tuple[float, float, float]:
    """The median of an hour's last three weekly corrections, with the bounds of an interval while there are fewer."""
    first = 0.0 if np.isnan(corrections[0]) else np.float64(corrections[0])
    second = 0.0 if np.isnan(corrections[1]) else np.float64(corrections[1])
    low, high = min(first, second), max(first, second)
    if np.isnan(corrections[2]):
        return min(max(low, 0.0), high), low, high
    median = min(max(low, corrections[2]), high)
    return median, median, median


@no_alloc_kernel
def _find_recurring_peak(peaks: np.ndarray, hour: int) -> float:
    """The largest residual that came within an hour of this time on all of the last five days but one."""
    lowest = second_lowest = np.inf
    day_count = 0
    for day in range(1, PEAK_DAYS):
        peak = -1.0
        for offset in range(-1, 2):
            hour_peak = peaks[(hour - 24 * day + offset) % (24 * PEAK_DAYS)]
            peak = hour_peak if hour_peak > peak else peak
        if peak >= 0:
            lowest, second_lowest, day_count = min(lowest, peak), min(second_lowest, max(lowest, peak)), day_count + 1
    return second_lowest if day_count == PEAK_DAYS - 1 else lowest if day_count > 2 else 0.0


@no_alloc_kernel
def _load_hour(season: np.void, history: np.void, hour: int) -> None:
    correction, low, high = _get_correction(history["weekly"][hour % WEEKLY_SLOTS])
    season["correction"], season["correction_low"], season["correction_high"] = correction, low, high
    for neighbour in (hour - 1, hour + 1):
        if not np.isnan(history["weekly"][neighbour % WEEKLY_SLOTS, 0]):
            _, other_low, other_high = _get_correction(history["weekly"][neighbour % WEEKLY_SLOTS])
            low, high = min(low, other_low), max(high, other_high)
    season["weekly_low"], season["weekly_high"] = low - correction, high - correction
    scale = float(history["hour_scales"][hour % 24])
    if scale > 1:
        scale = min(max((scale / _SCALE_DEAD_ZONE) ** 2, 1.0), scale)
    else:
        scale = max(min((scale * _SCALE_DEAD_ZONE) ** 2, 1.0), scale, _MIN_HOUR_SCALE)
    season["hour_scale"], season["recurring_peak"] = scale, _find_recurring_peak(history["hour_peaks"], hour)


@no_alloc_kernel
def load_slot(season: np.void, history: np.void, slot: int) -> None:
    """Set the expectations for `slot`. The bounds span an hour on either side, relative to the slot's own values."""
    if slot // SLOTS_PER_HOUR != season["loaded_slot"] // SLOTS_PER_HOUR:
        _load_hour(season, history, slot // SLOTS_PER_HOUR)
    index, low, high = slot % DAILY_SLOTS, 0.0, 0.0
    daily = np.float64(history["daily"][index])
    for neighbour in range(index - SLOTS_PER_HOUR, index + SLOTS_PER_HOUR + 1):
        wrapped = neighbour - DAILY_SLOTS if neighbour >= DAILY_SLOTS else neighbour
        difference = history["daily"][wrapped] - daily  # NaN if either is unknown
        low, high = difference if difference < low else low, difference if difference > high else high
    season["loaded_slot"], season["daily"], season["daily_low"], season["daily_high"] = slot, daily, low, high


@no_alloc_kernel
def rebase_seasons(season: np.void, history: np.void, shift: float, scale_ratio: float, has_full_day: bool) -> None:
    """At a new normal, adopt the last day as the profile if the change lasted that long, or else shift the profile."""
    for slot in range(DAILY_SLOTS):
        if not np.isnan(history["daily"][slot]):
            history["daily"][slot] = history["latest"][slot] - shift if has_full_day else history["daily"][slot]
            history["visit_counts"][slot], history["streaks"][slot] = 1, 0
    season["origin"] += shift
    for hour in range(WEEKLY_SLOTS):
        for cycle in range(WEEKLY_CYCLES):
            history["weekly"][hour, cycle] *= min(scale_ratio, 1.0)
    clear_hour_peaks(season, history)
