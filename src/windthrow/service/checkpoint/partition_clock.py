"""A partition's clock and each key's arrival statistics. Both depend only on the log, so all workers agree on them."""

from typing import Any

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel

# Times are in milliseconds.
CLOCK_DTYPE = np.dtype(
    [
        ("time", "i8"),
        ("row_count", "i8"),
        ("max_timestamp", "i8"),  # 0 before the first timestamp
        ("late_row_count", "i8"),  # consecutive rows more than MAX_CLOCK_STEP_MS older than `max_timestamp`
        ("tracked_since", "i8"),  # arrivals before this time are not known exactly
        ("next_silence_check", "i8"),
        ("next_expiry_check", "i8"),
    ]
)
KEY_DTYPE = np.dtype(
    [
        ("row_count", "i8"),  # 0 for a key that is not in the detector
        ("last_time", "i8"),
        ("last_row", "i8"),
        ("max_time_gap", "f8"),  # a decaying maximum of the time between two of its rows
        ("max_row_gap", "f8"),  # the same, in rows of the partition
        ("next_offset", "i8"),  # the offset after its last row
        ("snapshot_offset", "i8"),  # replay skips its rows below this offset
        ("dirty_since", "i8"),  # the commit offset after which it first changed, or CLEAN
        ("stored_kind", "i1"),  # the kind of its record in the state topic
        ("is_dropped", "?"),  # since the last commit
        ("is_silent", "?"),
        ("events", "i1"),  # SILENT and EXPIRED bits that are not handled yet
    ],
    align=True,
)
CLEAN = -1
RETURNED, SILENT, EXPIRED, OVER_CAPACITY = 1, 2, 4, 8

# Bounds how far a wrong timestamp, or a pause of the whole topic, can age the keys.
MAX_CLOCK_STEP_MS = 300_000
# After this many late rows, `max_timestamp` is treated as an outlier and reset.
MAX_LATE_ROWS = 256
# A key's arrival statistics are used once its model has warmed up.
WARM_UP_ROWS = 64
# A key times out at this multiple of its maximum gap. Poisson arrivals exceed that about once in a million.
TIMEOUT_FACTOR = 5
# The maximum gap decays to zero over this multiple of its own length.
GAP_DECAY_FACTOR = 32
# All keys are checked this many times per `silence_after`, and per `expire_after`.
CHECKS_PER_TIMEOUT = 8


@no_alloc_kernel
def advance_clock(
    clocks: Any,
    keys: Any,
    key_ids: Any,
    offsets: Any,
    timestamps: Any,
    start: int,
    commit_offset: int,
    free_capacity: int,
    silence_after: int,
    expire_after: int,
    is_replaying: bool,
) -> tuple[int, int]:
    """Count rows from `start` until one triggers an event. Returns the next row and the events, as a bit mask.

    `free_capacity` is how many more keys fit. A replay triggers no events, since their effects were saved.
    """
    clock = clocks[0]
    for row in range(start, len(key_ids)):
        _update_clock(clock, timestamps[row])
        key = keys[key_ids[row]]
        if offsets[row] >= key.snapshot_offset:
            free_capacity -= key.row_count == 0
            _record_arrival(key, clock, silence_after)
            key.next_offset = offsets[row] + 1
            if key.dirty_since == CLEAN:
                key.dirty_since = commit_offset
        if is_replaying:
            continue
        events = RETURNED if key.is_silent else 0
        if silence_after and clock.time >= clock.next_silence_check:
            clock.next_silence_check = clock.time + silence_after // CHECKS_PER_TIMEOUT
            events |= _mark_timed_out_keys(keys, clock, silence_after, SILENT)
        # Keys are dropped only between messages, since saved state has no finer position than an offset.
        if row + 1 == len(key_ids) or offsets[row + 1] != offsets[row]:
            if expire_after and clock.time >= clock.next_expiry_check:
                clock.next_expiry_check = clock.time + expire_after // CHECKS_PER_TIMEOUT
                events |= _mark_timed_out_keys(keys, clock, expire_after, EXPIRED)
            if free_capacity < 0:
                events |= OVER_CAPACITY
        if events:
            return row + 1, events
    return len(key_ids), 0


@no_alloc_kernel
def _update_clock(clock: Any, timestamp: int) -> None:
    clock.row_count += 1
    if timestamp <= 0:
        return
    clock.late_row_count = clock.late_row_count + 1 if timestamp < clock.max_timestamp - MAX_CLOCK_STEP_MS else 0
    if clock.max_timestamp == 0 or clock.late_row_count >= MAX_LATE_ROWS:
        clock.max_timestamp, clock.late_row_count = timestamp, 0
    elif timestamp > clock.max_timestamp:
        clock.time += min(timestamp - clock.max_timestamp, MAX_CLOCK_STEP_MS)
        clock.max_timestamp = timestamp


@no_alloc_kernel
def _record_arrival(key: Any, clock: Any, silence_after: int) -> None:
    if key.row_count:
        is_warm = key.row_count >= WARM_UP_ROWS
        key.max_time_gap = _update_max_gap(key.max_time_gap, clock.time - key.last_time, silence_after, is_warm)
        key.max_row_gap = _update_max_gap(key.max_row_gap, clock.row_count - key.last_row, 1, is_warm)
    key.row_count += 1
    key.last_time, key.last_row = clock.time, clock.row_count


@no_alloc_kernel
def _update_max_gap(max_gap: float, gap: float, min_timeout: int, is_warm: bool) -> float:
    # One gap at most doubles the timeout: a second outage is still detected, and a slower key soon stops alerting.
    clipped_gap = min(gap, 2 * max(max_gap, min_timeout / TIMEOUT_FACTOR)) if is_warm else gap
    return max(clipped_gap, max_gap - clipped_gap / GAP_DECAY_FACTOR)


@no_alloc_kernel
def _mark_timed_out_keys(keys: Any, clock: Any, min_timeout: int, event: int) -> int:
    """Set `event` on each key that has exceeded both its time gap and its row gap. Returns `event`, or 0 if none."""
    result = 0
    for index in range(len(keys)):
        key = keys[index]
        if key.row_count == 0 or (event == SILENT and (key.is_silent or key.row_count < WARM_UP_ROWS)):
            continue
        idle_time = clock.time - max(key.last_time, clock.tracked_since)
        exceeds_row_gap = clock.row_count - key.last_row > TIMEOUT_FACTOR * key.max_row_gap
        if exceeds_row_gap and idle_time > max(min_timeout, TIMEOUT_FACTOR * key.max_time_gap):
            key.events |= event
            result = event
    return result
