"""The interval that a rate is measured over: its start time, its usual length, and timestamp jitter.

A field scored as a rate keeps its latest intervals, in seconds and oldest first, at the start of `table_weights`.
"""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.stream.batch import NO_TIME
from windthrow.stream.state.layout import BY_TREND, ROLE_SAMPLE_COUNT

# Below this share of the usual interval, counting noise in a rate is at least 15% above its usual level.
_SHORT_INTERVAL_RATIO = 0.75
# A short interval is scored if its excess count would exceed this many mean absolute errors of a full interval.
_SIGNIFICANT_ERRORS = 6
_START_TIME_INDEX = ROLE_SAMPLE_COUNT  # in `table_values`, after the first values


@no_alloc_kernel
def record_interval(field: np.void, interval: float) -> None:
    """Replace the oldest of a settled field's recent intervals."""
    intervals, last_index = field["table_weights"], min(field["value_count"], ROLE_SAMPLE_COUNT) - 1
    for index in range(last_index):
        intervals[index] = intervals[index + 1]
    intervals[last_index] = interval


@no_alloc_kernel
def get_last_interval(field: np.void) -> float:
    return field["table_weights"][min(field["value_count"], ROLE_SAMPLE_COUNT) - 1]


@no_alloc_kernel
def compute_usual_interval(field: np.void) -> float:
    """The median of the recent intervals. NaN if half of them are zero, or all are unknown."""
    intervals, count = field["table_weights"], min(field["value_count"], ROLE_SAMPLE_COUNT)
    for candidate_index in range(count):
        candidate = intervals[candidate_index]
        known_count = shorter_count = longer_count = 0
        for index in range(count):
            known_count += intervals[index] >= 0
            shorter_count += 0 <= intervals[index] < candidate
            longer_count += intervals[index] > candidate
        if candidate > 0 and 2 * shorter_count < known_count and 2 * longer_count <= known_count:
            # Schedules are round numbers, and rounding keeps the result constant as the median jitters.
            steps_per_second = 1 if candidate >= 5 else 10 if candidate >= 0.5 else 1000
            return np.rint(np.float64(candidate) * steps_per_second) / steps_per_second
    return np.nan


@no_alloc_kernel
def compute_rate(
    increase: float, interval: float, last_interval: float, usual: float, previous_rate: float, is_exact: bool
) -> float:
    """`increase` per second, allowing for a timestamp that is up to a second off the schedule of `usual` intervals.

    Timestamps truncated to whole seconds turn milliseconds of jitter into a second, and an exporter may stamp a sample
    late. Both `interval` and the scheduled length are then possible; the rate nearer to `previous_rate` is returned.
    If the timestamps are exact (`is_exact`) and the two differ by less than one event, the scheduled length is used.
    """
    rate, tolerance = increase / interval, min(usual, 1.0)
    scheduled = usual * (2 if last_interval == 0 else 1)  # a repeated timestamp defers its increase to this sample
    if abs(interval - scheduled) > tolerance > 0:
        scheduled = usual * np.rint(interval / usual)
    if not 0 < abs(interval - scheduled) <= tolerance or scheduled <= 0:
        return rate
    scheduled_rate = increase / scheduled
    is_negligible = is_exact and increase == np.rint(increase) and abs(scheduled_rate - rate) * interval < 1
    return scheduled_rate if is_negligible or abs(scheduled_rate - previous_rate) < abs(rate - previous_rate) else rate


@no_alloc_kernel
def is_short_interval(interval: float, usual: float) -> bool:
    return interval < _SHORT_INTERVAL_RATIO * usual


@no_alloc_kernel
def is_counting_noise(field: np.void, interval: float, usual: float) -> bool:
    """Whether the count behind `field`'s rate over a short `interval` is too near the expected count to judge."""
    excess_count = abs(field["signal"] - field["forecast"]["predictions"][BY_TREND]) * interval
    return excess_count <= 1 + _SIGNIFICANT_ERRORS * field["forecast"]["errors"][BY_TREND] * usual


@no_alloc_kernel
def detect_restart(field: np.void, start_time: int) -> bool:
    """Store a counter's `start_time`. True if it changed, and is not before the counter's previous sample."""
    changed = field["table_values"][_START_TIME_INDEX] != np.float64(start_time)
    field["table_values"][_START_TIME_INDEX] = start_time
    return changed and field["previous_time"] != NO_TIME and start_time >= field["previous_time"]
