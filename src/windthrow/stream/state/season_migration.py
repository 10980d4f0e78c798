"""Converts a field's seasons from format 2, which has the range of each slot on its last three visits, to format 3."""

import numpy as np

HALF_HOUR, SLOT = 1_800_000_000, 600_000_000  # microseconds
RANGES_V2 = np.dtype([("daily", "<f4", (48, 2, 3)), ("weekly", "<f4", (168, 2, 3))])
"""By half hour of the day and by hour of the week: the low and the high of each visit, latest first."""
WINDOW_ROW = np.dtype([("time", "i8"), ("trusted", "?")])

# A season is carried over if it reduces the error to this share. Its estimate is in-sample, hence the margin.
_SEASON_ERROR_SHARE = 0.8


def _compute_median(values: np.ndarray) -> np.ndarray:
    """The median of the last axis without its NaNs; NaN if it has no other value."""
    ordered, count = np.sort(values, axis=-1), np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True)
    return np.take_along_axis(ordered, np.concatenate([(count - 1) // 2, count // 2], axis=-1), axis=-1).mean(axis=-1)


def get_slot_width(interval: float) -> int:
    """The number of 10-minute slots that format 3 merges at this sampling `interval`."""
    return next((width for width in (1, 2, 3, 6, 12, 18, 36, 72) if width * SLOT >= 0.9 * interval), 144)


def _merge_slots(values: np.ndarray, width: int) -> np.ndarray:
    """Put the median of each `width` rows of `values` in the first of them, and NaN in the others."""
    merged = np.full_like(values, np.nan)
    merged[::width] = _compute_median(np.moveaxis(values.reshape(-1, width, *values.shape[1:]), 1, -1))
    return merged


def _split_half_hours(profile: np.ndarray) -> np.ndarray:
    """Interpolate three slots in each half hour. The slope is the lesser of its two sides, so a step stays a step."""
    before = profile - np.roll(profile, 1)
    after = np.roll(before, -1)
    slopes = np.nan_to_num(np.clip(before, np.minimum(after, 0), np.maximum(after, 0)))
    return (profile[:, None] + slopes[:, None] * np.arange(-1, 2) / 3).ravel()


def convert_seasons(ranges: np.void, history: np.void, slot_width: int) -> None:
    """Fill `history`. The middle of a slot's range becomes its profile, and half the range its recurring peak."""
    bounds = _compute_median(ranges["daily"])
    # An hour's range spans those of its halves, so only that is comparable with the weekly ranges.
    hourly = (np.fmin(*bounds[:, 0].reshape(24, 2).T) + np.fmax(*bounds[:, 1].reshape(24, 2).T)) / 2
    corrections = ranges["weekly"].mean(axis=1).reshape(7, 24, 3) - hourly[:, None]
    # The last three days may be mostly a weekend. The profile is that of the median weekday.
    shifts = np.nan_to_num(np.median(_compute_median(corrections), axis=0))
    daily = _merge_slots(_split_half_hours(bounds.mean(axis=1) + shifts.repeat(2)), slot_width)
    history["daily"] = history["latest"] = daily
    visit_counts = np.isfinite(ranges["daily"][:, 0]).sum(axis=-1).repeat(3)
    history["visit_counts"][::slot_width] = visit_counts.reshape(-1, slot_width).max(axis=1)
    history["weekly"] = _merge_slots((corrections - shifts[:, None]).reshape(168, 3), max(slot_width // 6, 1))
    history["hour_peaks"] = np.tile(np.fmax(*(np.ptp(bounds, axis=1) / 2).reshape(24, 2).T), 6)
    history["hour_scales"] = 1


def _estimate_profile_error(ranges: np.void) -> float:
    """The median difference between a slot's last two visits. NaN if no slot has had two."""
    differences = (abs(np.diff(ranges[name].mean(axis=1)[:, :2])[:, 0]) for name in ("daily", "weekly"))
    return float(np.fmin(*map(_compute_median, differences)))


def _find_time_shift(signals: np.ndarray, local_times: np.ndarray, week: np.ndarray) -> int:
    """The shift at which `week` fits `signals` best. A baseline's rows are older than its key's last record."""
    stride, shifts = 1 + len(signals) // 128, np.arange(2 * len(week)) * (SLOT // 2)
    residuals = signals[::stride] - week[(shifts[:, None] + local_times[::stride]) // SLOT % len(week)]
    return shifts[abs(residuals).sum(axis=1).argmin()]


def remove_season(
    field: np.void, ranges: np.void, history: np.void, values: np.ndarray, rows: np.ndarray, slot_width: int
) -> bool:
    """If the season predicts a field's `values`, subtract it from them in place and return True.

    Format 2 stores signals in the window, and format 3 their residuals from the baseline plus the long mean. The
    field's baseline errors are set too, since they decide whether it has a season. `rows` are of type `WINDOW_ROW`.
    """
    corrections = np.where(np.isnan(history["weekly"][:, 1]), 0, _compute_median(history["weekly"])).repeat(6)
    week = (np.tile(history["daily"], 7).astype(np.float64) + corrections)[::slot_width].repeat(slot_width)
    if not (is_known := np.isfinite(week)).any():
        return False
    origin, mean, local_times, trusted = field["season"]["origin"], week[is_known].mean(), rows["time"], rows["trusted"]
    spread, week[~is_known] = abs(week[is_known] - np.median(week[is_known])).mean(), mean
    if field["is_baseline"]:
        local_times = local_times + _find_time_shift(values[trusted] - origin, local_times[trusted], week)
    residuals = values - origin - week[local_times // SLOT % len(week)]
    noise, profile_error = abs(residuals[trusted]).mean(), _estimate_profile_error(ranges)
    # A slot with few records has fitted their noise, so the residuals understate it.
    error = max(noise, profile_error)
    errors = np.hypot(error, [spread, abs(corrections[::slot_width]).mean(), 0])
    has_season = profile_error >= 0 and errors[2] < _SEASON_ERROR_SHARE * errors[0]
    field["forecast"]["baseline_errors"] = errors if has_season else np.nan_to_num(errors[0])
    if has_season:
        values[:], field["fill_value"] = origin + mean + residuals * (error / noise if noise else 1), origin + mean
    else:  # its residuals are from the mean, so a short job's peak is its full height
        history["hour_peaks"] += np.tile(np.nan_to_num(abs(history["daily"] - mean)).reshape(24, 6).max(axis=1), 6)
    return bool(has_season)
