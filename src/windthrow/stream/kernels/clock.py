"""A key's clock: its sampling interval, the seasonal slot of a record, late records, and the length of spans."""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.stream.batch import NO_TIME

MINUTE = 60_000_000  # microseconds
HOUR, DAY, WEEK, SLOT = 60 * MINUTE, 1440 * MINUTE, 10_080 * MINUTE, 10 * MINUTE

# Sparse samples share a wider slot, so that jitter in their times does not scatter them over several.
_SLOT_WIDTHS = 1, 2, 3, 6, 12, 18, 36, 72, 144
_INTERVAL_SPAN = 32
# A step of this many intervals, and of at least an hour, is a gap: the short-term forecasts are stale after it.
_GAP_INTERVALS = 8
# Rates assume this interval where there is no event time.
_UNTIMED_INTERVAL = MINUTE


@no_alloc_kernel
def get_record_interval(clock: np.void) -> float:
    """The mean time per record, which is shorter than `interval` if records share timestamps."""
    return clock["interval"] / max(clock["records_per_step"], 1.0) if clock["interval"] > 0 else _UNTIMED_INTERVAL


@no_alloc_kernel
def set_slot(moment: np.void, clock: np.void, local_time: int) -> None:
    """Set the 10-minute `slot` of `local_time`. Seasons apply only once the key's interval is known."""
    moment["is_timed"] = local_time != NO_TIME and clock["interval"] > 0
    moment["slot"], width = local_time // SLOT, 1
    for width in _SLOT_WIDTHS:
        if width * SLOT >= 0.9 * clock["interval"]:
            break
    if width > 1:
        moment["slot"] -= moment["slot"] % width


@no_alloc_kernel
def _update_interval(clock: np.void, step: float) -> None:
    clock["tied_count"] += 1
    if step > 0:
        clock["step_count"] = min(clock["step_count"] + 1, _INTERVAL_SPAN)
        weight, interval = 1 / max(clock["step_count"], 1), clock["interval"]
        clock["interval"] += weight * ((min(step, 2 * interval) if interval > 0 else step) - interval)
        clock["records_per_step"] += weight * (clock["tied_count"] - clock["records_per_step"])
        clock["tied_count"] = 0


@no_alloc_kernel
def advance_clock(key: np.void, moment: np.void, time: int, local_time: int) -> None:
    """Describe the record at `time` in `moment`.

    The watermark moves only to a time that two consecutive records have reached, so one wrong timestamp has no effect.
    Two consecutive records more than a day before it set it back. `elapsed` adds up its forward moves only.
    A record more than a day from both the watermark and the previous record may be misdated, and counts as late.
    """
    clock = key["clock"]
    previous, clock["previous_time"] = clock["previous_time"], time
    moment["is_late"] = moment["is_misdated"] = moment["is_after_gap"] = False
    moment["position"], moment["record"] = clock["elapsed"], key["record_count"]
    if time == NO_TIME:
        # A single record without a time keeps the previous record's slot.
        set_slot(moment, clock, clock["previous_local_time"] if previous != NO_TIME else NO_TIME)
        return
    clock["previous_local_time"] = local_time
    if previous == NO_TIME:
        previous = time if clock["watermark"] == NO_TIME else clock["watermark"]
    step = np.float64(time) - previous
    # The first step counts as a gap too, because the seasons begin to apply with it.
    is_first_step = step > 0 and clock["interval"] == 0
    moment["is_after_gap"] = is_first_step or abs(step) > max(_GAP_INTERVALS * clock["interval"], HOUR)
    if clock["watermark"] != NO_TIME and not is_first_step:
        max_jump = max(_GAP_INTERVALS * clock["interval"], DAY)
        moment["is_after_gap"] |= abs(np.float64(previous) - clock["watermark"]) > max_jump
        moment["is_misdated"] = min(abs(step), abs(np.float64(time) - clock["watermark"])) > max_jump
    _update_interval(clock, step)
    if clock["watermark"] == NO_TIME or np.float64(max(time, previous)) < np.float64(clock["watermark"]) - DAY:
        clock["watermark"] = min(time, previous)
    clock["elapsed"] += max(np.float64(min(time, previous)) - clock["watermark"], 0.0)
    clock["watermark"] = max(clock["watermark"], min(time, previous))
    lead, tolerance = np.float64(time) - clock["watermark"], 2 * clock["interval"]
    moment["position"] = clock["elapsed"] + min(max(lead, 0.0), tolerance)
    moment["is_late"] = -lead > max(tolerance, MINUTE) or moment["is_misdated"]
    set_slot(moment, clock, local_time)


@no_alloc_kernel
def set_mark(mark: np.void, moment: np.void) -> None:
    mark["position"], mark["record"] = moment["position"], moment["record"]


@no_alloc_kernel
def is_duration(span: np.void, moment: np.void) -> bool:
    return span["duration"] > 0 and moment["is_timed"]


@no_alloc_kernel
def measure_span(span: np.void, moment: np.void, mark: np.void) -> tuple[float, float, float]:
    """Return the length of `span`, and the key's life before and since `mark`: in microseconds, or else in records."""
    if is_duration(span, moment):
        return np.float64(span["duration"]), mark["position"], moment["position"] - mark["position"]
    return np.float64(span["record_count"]), np.float64(mark["record"]), np.float64(moment["record"] - mark["record"])


@no_alloc_kernel
def count_span_records(span: np.void, clock: np.void) -> int:
    if span["duration"] and clock["interval"] > 0:
        return int(min(max(span["duration"] / get_record_interval(clock), span["min_count"]), span["max_count"]))
    return span["record_count"]
