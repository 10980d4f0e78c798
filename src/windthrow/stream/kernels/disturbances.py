"""Runs of abnormal records, whether or not they alert, and the decision that one has become the key's new normal."""

import numpy as np

from windthrow.inference.tails import reset_tails
from windthrow.jit.decorators import no_alloc_kernel
from windthrow.stream.kernels.clock import DAY, is_duration, measure_span, set_mark
from windthrow.stream.kernels.fields.learning import extend_range
from windthrow.stream.kernels.fields.relearning import adopt_new_level
from windthrow.stream.kernels.model.window import trust_latest_rows
from windthrow.stream.state.accessors import get_fields, is_numeric

# A new normal needs this many records, and this share of them abnormal. A steady share of outliers is lower.
_MIN_RECORD_COUNT, _MIN_ABNORMAL_SHARE = 8, 1 / 6
# The first and the last of this many parts of the span are compared. Growth by one part extends the span, as in a leak.
_SPAN_PARTS = 8
_MAX_RELEARNED_ROWS = 256
# Pauses up to this multiple of `resolve_after` count as flapping.
_FLAPPING_SPANS = 6.0


@no_alloc_kernel
def has_recovered(key: np.void, config: np.void, moment: np.void, mark: np.void) -> bool:
    """Whether `resolve_after` has passed since `mark`. A duration is extended while the key flaps."""
    length, _, age = measure_span(config["resolve_after"], moment, mark)
    if is_duration(config["resolve_after"], moment):
        return age >= max(length, 2 * key["disturbance"]["max_pause"]) and moment["record"] - mark["record"] > 1
    return age >= length


@no_alloc_kernel
def _is_growing(disturbance: np.void) -> bool:
    """Whether the mean deviation has grown over the span. If so, the last part becomes the first of the next span."""
    sums, counts = disturbance["deviation_sums"], disturbance["deviation_counts"]
    if not sums[1] * counts[0] > (1 + 1 / _SPAN_PARTS) * sums[0] * counts[1] > 0:
        return False
    sums[0], counts[0], sums[1], counts[1] = sums[1], counts[1], 0.0, 0
    return True


@no_alloc_kernel
def _has_lasted(disturbance: np.void, config: np.void, moment: np.void, deviation: float) -> bool:
    length, past, age = measure_span(config["new_normal_after"], moment, disturbance["span_start"])
    # A change that has lasted as long as the key had before it is a new normal too.
    is_first_part, is_new_key, length = age < length / _SPAN_PARTS, past < length, min(length, past)
    if (is_first_part and not disturbance["is_extended"]) or age > length - length / _SPAN_PARTS:
        disturbance["deviation_sums"][int(not is_first_part)] += deviation
        disturbance["deviation_counts"][int(not is_first_part)] += 1
    record_count = moment["record"] - disturbance["start"]["record"] + 1
    includes_start = not is_duration(config["new_normal_after"], moment)
    if age + includes_start < length or record_count < _MIN_RECORD_COUNT:
        return False
    if not is_new_key and _is_growing(disturbance):
        set_mark(disturbance["span_start"], moment)
        disturbance["is_extended"] = True
        return False
    return disturbance["abnormal_count"] >= _MIN_ABNORMAL_SHARE * record_count


@no_alloc_kernel
def track_disturbance(key: np.void, config: np.void, workspace: np.void, is_abnormal: bool) -> bool:
    """Return whether the disturbance has lasted long enough to be the new normal."""
    disturbance, moment = key["disturbance"], workspace["moment"]
    if not is_abnormal:
        if disturbance["abnormal_count"] and has_recovered(key, config, moment, disturbance["latest"]):
            disturbance["abnormal_count"], fields = 0, get_fields(key)
            for index in range(len(fields)):
                extend_range(fields[index])
        return False
    pause = moment["position"] - disturbance["latest"]["position"]
    if not disturbance["abnormal_count"]:
        set_mark(disturbance["start"], moment)
        set_mark(disturbance["span_start"], moment)
        disturbance["max_pause"], disturbance["is_extended"] = 0.0, False
        for part in range(2):
            disturbance["deviation_sums"][part] = disturbance["deviation_counts"][part] = 0
    if disturbance["latest"]["record"] and pause < _FLAPPING_SPANS * config["resolve_after"]["duration"]:
        disturbance["max_pause"] = max(disturbance["max_pause"], pause)
    set_mark(disturbance["latest"], moment)
    disturbance["abnormal_count"] += 1
    has_lasted = _has_lasted(disturbance, config, moment, workspace["reading"]["max_deviation"])
    return has_lasted and key["stored_count"] > 0 and not key["is_baseline"]


@no_alloc_kernel
def accept_new_normal(key: np.void, config: np.void, workspace: np.void) -> None:
    """Trust the disturbance's rows, and relearn the fields that deviate."""
    disturbance, moment, fields = key["disturbance"], workspace["moment"], get_fields(key)
    row_count = min(moment["record"] - disturbance["start"]["record"] + 1, key["stored_count"], config["window"])
    trust_latest_rows(key, config, row_count)
    has_full_day = moment["position"] - disturbance["start"]["position"] >= DAY
    for index in range(len(fields)):
        if fields[index]["is_anchored"] and is_numeric(fields[index]):
            adopt_new_level(key, index, config, workspace, min(row_count, _MAX_RELEARNED_ROWS), has_full_day)
    reset_tails(key["tails"])
    disturbance["abnormal_count"] = disturbance["latest"]["record"] = 0
    key["smoothed_score"] = key["held_evidence"] = 0.0
    key["next_rebuild"] = min(key["next_rebuild"], key["record_count"]) if key["rebuild_count"] else key["next_rebuild"]
