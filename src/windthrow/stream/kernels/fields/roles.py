"""Converts cells to signals. A field's first values determine its role: gauge, counter, category or ignored."""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.stream.batch import NO_TIME
from windthrow.stream.kernels.fields.categories import compute_rarity, count_category, read_category
from windthrow.stream.kernels.fields.intervals import (
    compute_rate,
    compute_usual_interval,
    detect_restart,
    get_last_interval,
    is_counting_noise,
    is_short_interval,
    record_interval,
)
from windthrow.stream.kernels.results import (
    IS_COUNTER,
    IS_GAUGE,
    IS_IDENTIFIER,
    IS_TIMESTAMP,
    LATE_FIELD,
    UNEXPECTED_TEXT,
    add_notice,
    add_notice_once,
)
from windthrow.stream.state.accessors import get_explicit_role, is_declared_counter
from windthrow.stream.state.layout import (
    FIRST_FIT_RECORDS,
    MAX_CATEGORIES,
    RANGE,
    ROLE_SAMPLE_COUNT,
    WARM_UP_RECORDS,
    Hint,
    Role,
)

MAX_MAGNITUDE = 1e70
"""A value of this magnitude always alerts and is never learned, since products of such values would overflow."""

# From this record on, a sparse field's role is inferred from fewer values, in time for the key's first model.
_EARLY_INFERENCE_RECORD, _MIN_SAMPLE_COUNT = FIRST_FIT_RECORDS - 8, 8
# A counter needs this many increases, and this many per decrease. A reset counts as this fraction of a decrease.
_MIN_INCREASES, _COUNTER_RATIO, _RESET_WEIGHT = 12, 64, 0.25
# Below this many increases per decrease it reverts to a gauge. Both counts are halved at this many increases.
_GAUGE_RATIO, _MAX_INCREASES = 16, 256
# Unix times in seconds are above this, and durations with names such as `load_time` are below.
_MIN_UNIX_TIME = 1e9
_TEXT_MARKER = -1.0  # the interval stored for a text among a field's first values


@no_alloc_kernel
def reset_role(field: np.void) -> None:
    field["role"], field["value_count"], field["mismatch_count"], field["is_baseline"] = Role.UNDECIDED, 0, 0, False


@no_alloc_kernel
def _compute_increase(field: np.void, previous: float, value: float) -> float:
    """A counter's increase, or NaN across a reset, since the increase before it is lost. A delta's is `value`."""
    if field["role"] != Role.COUNTER:
        return value
    return np.nan if value < (previous if is_declared_counter(field) else previous / 2) else value - previous


@no_alloc_kernel
def _compute_untimed_rate(field: np.void, increase: float, interval: float) -> float:
    """For an `interval` that is zero or unknown: the `increase` per record. A counter has none in zero time."""
    return np.nan if interval == 0 and field["role"] == Role.COUNTER else increase


@no_alloc_kernel
def _is_monotonic(field: np.void) -> bool:
    min_increases = 0 if field["hint"] == Hint.TOTAL else _MIN_INCREASES
    return field["increases"] >= max(min_increases, _COUNTER_RATIO * field["decreases"])


@no_alloc_kernel
def _is_timestamp(field: np.void, time: int) -> bool:
    value = field["previous_cell"]
    if field["hint"] == Hint.TIMESTAMP:
        return value >= _MIN_UNIX_TIME
    seconds = value
    while seconds > 100 * _MIN_UNIX_TIME:
        seconds /= 1000
    return time != NO_TIME and seconds >= _MIN_UNIX_TIME and abs(seconds - time / 1e6) < 86_400


@no_alloc_kernel
def _infer_role(field: np.void, key: np.void, workspace: np.void) -> int:
    cells, intervals, count = field["table_values"], field["table_weights"], field["value_count"]
    text_count = unit_step_count = 0
    for index in range(count):
        text_count += intervals[index] == _TEXT_MARKER
        unit_step_count += index > 0 and cells[index] - cells[index - 1] == 1
    if get_explicit_role(field):
        return get_explicit_role(field)
    is_sequence_number = unit_step_count == count - 1 and key["field_count"] > 1 and field["hint"] != Hint.TOTAL
    if field["hint"] == Hint.IDENTIFIER or is_sequence_number:
        add_notice(workspace, field["name_hash"], IS_IDENTIFIER)
        return Role.IGNORED.value
    if 2 * text_count >= count:
        return Role.CATEGORY.value
    if _is_timestamp(field, workspace["time"]):
        add_notice(workspace, field["name_hash"], IS_TIMESTAMP)
        return Role.IGNORED.value
    if _is_monotonic(field):
        add_notice(workspace, field["name_hash"], IS_COUNTER)
        return Role.COUNTER.value
    return Role.GAUGE.value


@no_alloc_kernel
def _compute_first_signals(field: np.void, workspace: np.void) -> int:
    """Write the signals of a gauge's or a counter's first values to `history`, and return their count."""
    cells, intervals, signals = field["table_values"], field["table_weights"], workspace["reading"]["history"]
    usual, previous, count = compute_usual_interval(field), np.nan, 0
    has_start_time = workspace["start_time"] != NO_TIME
    for index in range(field["value_count"]):
        interval, signal = np.float64(intervals[index]), cells[index]
        if interval == _TEXT_MARKER:
            continue
        if has_start_time or field["role"] == Role.COUNTER:
            increase = _compute_increase(field, previous, signal)
            if not interval > 0:
                signal = _compute_untimed_rate(field, increase, interval)
            elif has_start_time or interval == np.rint(interval):
                last_interval, previous_rate = np.float64(intervals[index - 1] if index else np.nan), np.nan
                if count:
                    previous_rate = signals[count - 1]
                signal = compute_rate(increase, interval, last_interval, usual, previous_rate, has_start_time)
            else:
                signal = increase / interval
        signals[count], previous = signal, cells[index]
        count += abs(signal) < MAX_MAGNITUDE and not (has_start_time and is_short_interval(interval, usual))
    return count


@no_alloc_kernel
def _assign_role(field: np.void, key: np.void, workspace: np.void) -> None:
    """Infer the role, and write the signals of the first values to `history`."""
    reading = workspace["reading"]
    field["role"] = _infer_role(field, key, workspace)
    cells, intervals, signals = field["table_values"], field["table_weights"], reading["history"]
    count = 0
    if field["role"] == Role.CATEGORY:
        count, field["category_total"], field["unseen_share"] = field["value_count"], 0, 0
        for index in range(MAX_CATEGORIES):
            signals[index], intervals[index] = cells[index], 0
        for index in range(count):
            count_category(field, signals[index])
        for index in range(count):
            field["unseen_share"] += (intervals[index] == 1) / count
        for index in range(count):
            for category_index in range(count):
                if cells[category_index] == signals[index]:
                    signals[index] = compute_rarity(field, intervals[category_index])
                    break
    elif field["role"] != Role.IGNORED:
        count = _compute_first_signals(field, workspace)
    reading["history_length"] = count


@no_alloc_kernel
def _count_change(field: np.void, workspace: np.void) -> None:
    value, previous = field["cell"], field["previous_cell"]
    field["previous_cell"], field["previous_time"] = value, workspace["time"]
    # Branch-free, since on noise half of the branches would be mispredicted.
    is_reset = (value >= 0) & (value < previous / 2)
    field["increases"] += np.float32(value > previous)
    discount = np.float32(1 - _RESET_WEIGHT) * np.float32(is_reset)
    field["decreases"] += np.float32((value < previous) | (value < 0)) - discount


@no_alloc_kernel
def _recheck_role(field: np.void, workspace: np.void) -> None:
    if get_explicit_role(field) or field["is_baseline"]:
        return
    if field["role"] == Role.GAUGE:
        if field["increases"] >= _MIN_INCREASES:
            reset_role(field)
    elif _GAUGE_RATIO * (field["decreases"] - 1) > field["increases"]:
        add_notice(workspace, field["name_hash"], IS_GAUGE)
        reset_role(field)
    elif field["increases"] > _MAX_INCREASES:
        field["increases"] /= 2
        field["decreases"] /= 2


@no_alloc_kernel
def read_plain_gauge(field: np.void, workspace: np.void) -> bool:
    """The fast path of `read_cell`, small enough to inline. Return False, with no effect, if it does not apply."""
    cell = field["cell"]
    if field["role"] != Role.GAUGE or field["is_text"] or abs(cell) >= MAX_MAGNITUDE or _is_monotonic(field):
        return False
    if workspace["start_time"] != NO_TIME:
        return False
    field["signal"], field["mismatch_count"] = cell, 0
    _count_change(field, workspace)
    return True


@no_alloc_kernel
def _compute_interval(field: np.void, time: int) -> float:
    """Seconds from the field's previous number to `time`; NaN if either has no event time."""
    has_times = time != NO_TIME and field["previous_time"] != NO_TIME
    return max((time - field["previous_time"]) / 1e6, 0.0) if has_times else np.nan


@no_alloc_kernel
def _apply_start_time(field: np.void, workspace: np.void) -> bool:
    """Start the field's interval at the row's start time where that applies. True if a counter has restarted."""
    start_time = workspace["start_time"]
    if start_time == NO_TIME:
        return False
    if field["declared_role"] != Role.COUNTER:
        field["previous_time"] = start_time
        return False
    if get_explicit_role(field) != Role.COUNTER or not detect_restart(field, start_time):
        return False
    if field["role"] == Role.UNDECIDED:
        for index in range(field["value_count"]):  # offset the first values, so that the latest is the new run's zero
            field["table_values"][index] -= field["previous_cell"]
    field["previous_cell"], field["previous_time"] = 0.0, start_time
    return True


@no_alloc_kernel
def _read_rate(field: np.void, workspace: np.void) -> None:
    """Set the signal of a counter, or of a delta: a gauge that accumulates from the row's start time."""
    has_start_time, restarted = workspace["start_time"] != NO_TIME, _apply_start_time(field, workspace)
    interval, last_interval = _compute_interval(field, workspace["time"]), np.float64(get_last_interval(field))
    record_interval(field, interval)
    if field["role"] == Role.COUNTER and not restarted and workspace["time"] == field["previous_time"] != NO_TIME:
        return  # its increase is counted with the next timestamp
    increase = _compute_increase(field, field["previous_cell"], field["cell"])
    _count_change(field, workspace)
    may_be_truncated = interval != last_interval and interval == np.rint(interval)
    usual = compute_usual_interval(field) if has_start_time or may_be_truncated else np.nan
    if interval > 0:
        field["signal"] = compute_rate(
            increase, interval, last_interval, usual, field["previous_signal"], has_start_time
        )
    else:
        field["signal"] = _compute_untimed_rate(field, increase, interval)
    # Collectors give a restart with an unknown start time a nominal one, just before the sample.
    if (
        has_start_time
        and is_short_interval(interval, usual)
        and (restarted or is_counting_noise(field, interval, usual))
    ):
        field["signal"] = np.nan


@no_alloc_kernel
def _read_number(field: np.void, workspace: np.void) -> None:
    """Set the signal of a gauge or a counter. A text counts as missing, and so does a counter's late value."""
    is_counter = field["role"] == Role.COUNTER
    if is_counter and workspace["moment"]["is_late"]:
        return  # the next value in sequence includes its increase
    if not field["is_text"]:
        if is_counter or workspace["start_time"] != NO_TIME:
            _read_rate(field, workspace)
        else:
            field["signal"] = field["cell"]
            _count_change(field, workspace)
    if is_counter or _is_monotonic(field):
        _recheck_role(field, workspace)


@no_alloc_kernel
def _collect_sample(field: np.void, key: np.void, workspace: np.void) -> bool:
    """Store one of a field's first cells. Return True if that completes the sample, and the role was assigned."""
    interval = _TEXT_MARKER
    if not field["is_text"]:
        _apply_start_time(field, workspace)
        interval = _compute_interval(field, workspace["time"])
        if field["value_count"] == 1 and field["table_weights"][0] == _TEXT_MARKER:
            add_notice(workspace, field["name_hash"], UNEXPECTED_TEXT)
        _count_change(field, workspace)
    if key["record_count"] > WARM_UP_RECORDS:
        add_notice_once(workspace, field, LATE_FIELD)
    field["notice_bits"] |= 1 << LATE_FIELD
    field["table_values"][field["value_count"]], field["table_weights"][field["value_count"]] = field["cell"], interval
    field["value_count"] += 1
    is_due = _EARLY_INFERENCE_RECORD <= key["record_count"] < FIRST_FIT_RECORDS
    if field["value_count"] < (_MIN_SAMPLE_COUNT if is_due else ROLE_SAMPLE_COUNT):
        return False
    _assign_role(field, key, workspace)
    return True


@no_alloc_kernel
def read_cell(field: np.void, key: np.void, workspace: np.void) -> bool:
    """Set the signal of a field that has a cell. Return True if its role was just assigned, and `history` filled."""
    role = field["role"]
    if role == Role.IGNORED:
        return False
    if role != Role.UNDECIDED and not get_explicit_role(field):
        # A field whose cells have all changed from text to numbers, or the reverse, has its role inferred again.
        field["mismatch_count"] = field["mismatch_count"] + 1 if field["is_text"] != (role == Role.CATEGORY) else 0
        if field["mismatch_count"] == ROLE_SAMPLE_COUNT:
            reset_role(field)
            return False
    if role == Role.CATEGORY:
        field["value_count"] += 1
        read_category(field, workspace)
        return False
    if field["is_text"]:
        if not np.isnan(field["previous_cell"]) and get_explicit_role(field) != Role.CATEGORY:
            add_notice(workspace, field["name_hash"], UNEXPECTED_TEXT)
    elif abs(field["cell"]) >= MAX_MAGNITUDE:
        field["reason"], field["deviation_ratio"] = RANGE, MAX_MAGNITUDE
        return False
    if role == Role.UNDECIDED:
        return _collect_sample(field, key, workspace)
    _read_number(field, workspace)
    return False
