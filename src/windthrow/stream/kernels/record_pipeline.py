"""The stages of one record, in order: read, score, test, verify, report, learn."""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.stream.batch import NO_TIME
from windthrow.stream.kernels.clock import advance_clock, count_span_records
from windthrow.stream.kernels.disturbances import accept_new_normal, track_disturbance
from windthrow.stream.kernels.ensemble import (
    add_tail_evidence,
    apply_member_scales,
    combine_members,
    count_outlier,
    update_member_scales,
)
from windthrow.stream.kernels.error_control import (
    add_calibration_score,
    compute_p_value,
    consume_alert_budget,
    select_candidate,
)
from windthrow.stream.kernels.evidence import collect_evidence, compute_severity
from windthrow.stream.kernels.fields.forecasts import is_stationary
from windthrow.stream.kernels.fields.learning import enter_slot, learn_signal
from windthrow.stream.kernels.fields.relearning import learn_first_values, replay_window
from windthrow.stream.kernels.fields.residuals import examine_signal, set_expected_range
from windthrow.stream.kernels.fields.roles import MAX_MAGNITUDE, read_cell, read_plain_gauge
from windthrow.stream.kernels.incidents import is_resent, track_incident
from windthrow.stream.kernels.model.joint_limits import measure_joint_ratio, update_joint_limits
from windthrow.stream.kernels.model.members import score_members
from windthrow.stream.kernels.model.rebuild import rebuild_model
from windthrow.stream.kernels.model.window import assemble_features, backfill_field, store_row
from windthrow.stream.kernels.verification import verify_candidate
from windthrow.stream.state.accessors import get_fields, is_numeric
from windthrow.stream.state.layout import BASELINE, BY_MEAN, WARM_UP_RECORDS, Role

# A field that is added late enters the model after this many records, instead of after a whole stride.
_LATE_FIELD_REBUILD_DELAY = 32


@no_alloc_kernel
def _count_overdue_fields(key: np.void) -> int:
    """For a partial record: the absent numeric fields that its key's previous sample lacked in all of its records."""
    fields = get_fields(key)
    previous_time, overdue_count = NO_TIME, 0
    for index in range(len(fields)):
        if not np.isnan(fields[index]["cell"]) and is_numeric(fields[index]):
            previous_time = max(previous_time, fields[index]["previous_time"])
    for index in range(len(fields)):
        field = fields[index]
        overdue_count += np.isnan(field["cell"]) and is_numeric(field) and field["previous_time"] < previous_time
    return overdue_count


@no_alloc_kernel
def _start_field(key: np.void, index: int, config: np.void, workspace: np.void) -> None:
    """Add a field whose role was just assigned to the model."""
    reading, field = workspace["reading"], get_fields(key)[index]
    field["is_anchored"] = field["is_deviating"] = False
    if is_numeric(field):
        learn_first_values(key, index, config, workspace)
    backfill_field(key, config, index, reading["history"][: reading["history_length"]])
    if key["rebuild_count"]:
        key["next_rebuild"] = min(key["next_rebuild"], key["record_count"] + _LATE_FIELD_REBUILD_DELAY)


@no_alloc_kernel
def _examine_field(key: np.void, index: int, config: np.void, workspace: np.void) -> None:
    reading, moment, field = workspace["reading"], workspace["moment"], get_fields(key)[index]
    if moment["is_timed"] and not moment["slot"] == field["season"]["loaded_slot"] == field["season"]["slot"]:
        enter_slot(key, index, config, moment)
    field["evidence"] = min(examine_signal(field, config, moment), MAX_MAGNITUDE)
    reading["max_evidence"] = max(reading["max_evidence"], field["evidence"])
    reading["breadth"] += min(field["evidence"], 1.0) ** 2


@no_alloc_kernel
def _read_fields(key: np.void, config: np.void, workspace: np.void, verdict: np.void) -> None:
    reading, fields = workspace["reading"], get_fields(key)
    reading["signal_count"], reading["has_repeat"] = 0, False
    reading["max_ratio"] = reading["max_varying_ratio"] = reading["max_evidence"] = reading["breadth"] = 0.0
    if workspace["is_partial"]:
        verdict["missing"] = _count_overdue_fields(key)
    for index in range(len(fields)):
        field = fields[index]
        if field["needs_replay"] and is_numeric(field):
            replay_window(key, index, config, workspace, config["window"])
        field["signal"], field["deviation_ratio"], field["evidence"], field["is_lasting"] = np.nan, 0.0, 0.0, False
        if np.isnan(field["cell"]):
            verdict["missing"] += field["role"] != Role.IGNORED and not workspace["is_partial"]
            continue
        verdict["usable"] = True
        if not read_plain_gauge(field, workspace) and read_cell(field, key, workspace):
            _start_field(key, index, config, workspace)
        elif not np.isnan(field["signal"]):
            reading["signal_count"] += 1
            if is_numeric(field):
                _examine_field(key, index, config, workspace)
        elif field["role"] == Role.COUNTER:
            verdict["missing"] += workspace["moment"]["is_late"]
        if field["deviation_ratio"] > 0:
            reading["max_ratio"] = max(reading["max_ratio"], field["deviation_ratio"])
            if field["forecast"]["errors"][BY_MEAN] > 0 or field["deviation_ratio"] >= MAX_MAGNITUDE:
                reading["max_varying_ratio"] = max(reading["max_varying_ratio"], field["deviation_ratio"])
    reading["breadth"] = max(reading["breadth"] - min(reading["max_evidence"], 1.0) ** 2, 0.0) / len(fields)


@no_alloc_kernel
def _score_record(key: np.void, config: np.void, workspace: np.void) -> np.float32:
    scoring = workspace["scoring"]
    score_members(key, config, scoring)
    score = combine_members(key, config, scoring)
    measure_joint_ratio(key, scoring, workspace["reading"]["breadth"])
    # An exact p-value requires a score that is a fixed function of the record.
    return np.float32(score if config["is_split"] else add_tail_evidence(key, config, workspace, score))


@no_alloc_kernel
def _report_alert(
    key: np.void, config: np.void, workspace: np.void, verdict: np.void, detail: np.void, is_verified: bool
) -> None:
    is_verified = is_verified and not is_resent(key, workspace)
    verdict["evidence_count"] = collect_evidence(key, workspace, is_verified, detail["evidence"])
    verdict["alert"] = verdict["evidence_count"] > 0 and consume_alert_budget(key, config, workspace)
    for index in range(verdict["evidence_count"] if verdict["alert"] else 0):
        verdict["severity"] = max(verdict["severity"], compute_severity(detail["evidence"][index]))


@no_alloc_kernel
def _update_fields(key: np.void, config: np.void, workspace: np.void, verdict: np.void, is_outlier: bool) -> bool:
    """Return whether any field deviates from its level before a disturbance."""
    fields, reading, moment = get_fields(key), workspace["reading"], workspace["moment"]
    is_deviating, reading["max_deviation"] = False, 0.0
    for index in range(len(fields)):
        field = fields[index]
        if not is_numeric(field) or np.isnan(field["signal"]):
            continue
        forecast = field["forecast"]
        if workspace["with_bands"] and not (verdict["alert"] and field["deviation_ratio"] > 0):
            set_expected_range(field)
        # A late value says nothing about the current level of a series.
        if not moment["is_late"] or (is_stationary(forecast) and not (is_outlier or field["is_anchored"])):
            learn_signal(key, index, config, moment, is_outlier)
            if field["is_deviating"]:
                deviation = abs(field["signal"] - forecast["baseline"]) / field["tails"]["limits"][BASELINE]
                is_deviating, reading["max_deviation"] = (
                    True,
                    max(reading["max_deviation"], min(deviation, MAX_MAGNITUDE)),
                )
    return is_deviating


@no_alloc_kernel
def _update_model(key: np.void, config: np.void, workspace: np.void, score: np.float32, is_abnormal: bool) -> None:
    scoring, is_held_out = workspace["scoring"], config["is_split"] and key["record_count"] % 2 == 0
    # Excluding all outliers from calibration makes p-values too small, and including all lets a burst mask itself. So
    # only the first of each burst is included.
    starts_burst = is_abnormal and count_outlier(key) and key["record_count"] >= WARM_UP_RECORDS
    if key["rebuild_count"] and (is_held_out or not config["is_split"]) and (starts_burst or not is_abnormal):
        add_calibration_score(key, config, scoring, score)
    if is_held_out:
        return
    store_row(key, config, scoring, not is_abnormal, workspace["moment"]["memory"])
    if is_abnormal or not key["rebuild_count"]:
        return
    update_member_scales(key, config, scoring)
    if not config["is_split"]:
        apply_member_scales(key, config)
    update_joint_limits(key, config)


@no_alloc_kernel
def process_record(key: np.void, config: np.void, workspace: np.void, verdict: np.void, detail: np.void) -> None:
    """Fill `verdict` from the cells in the fields of `key`. Outliers are not learned, even if they do not alert."""
    reading, moment = workspace["reading"], workspace["moment"]
    key["record_count"] += 1
    verdict["score"] = verdict["p_value"] = verdict["density_ratio"] = np.nan
    advance_clock(key, moment, workspace["time"], workspace["local_time"])
    moment["memory"] = count_span_records(config["memory"], key["clock"])
    _read_fields(key, config, workspace, verdict)
    is_verified = is_extreme = reading["max_ratio"] >= MAX_MAGNITUDE
    is_outlier, score = reading["max_ratio"] > 0, np.float32(0)
    if reading["signal_count"] or is_extreme:
        if key["has_model"]:
            assemble_features(key, config, workspace["scoring"])
        if key["rebuild_count"]:
            score = _score_record(key, config, workspace)
    if key["record_count"] >= WARM_UP_RECORDS and verdict["usable"]:
        # A record without a signal, such as a counter reset, has p = 1.
        verdict["score"], verdict["p_value"] = score, 1.0
        if key["rebuild_count"] and (reading["signal_count"] or is_extreme):
            verdict["p_value"], is_rare = compute_p_value(key, config, score)
            select_candidate(key, config, workspace, verdict)
            if verdict["candidate"]:
                is_verified = verify_candidate(key, config, workspace, verdict) or is_extreme
            is_outlier = is_verified or (is_outlier and is_rare)
    if is_verified or config["has_bounds"]:
        _report_alert(key, config, workspace, verdict, detail, is_verified)

    is_abnormal = _update_fields(key, config, workspace, verdict, is_outlier) or is_outlier
    if reading["signal_count"] and not key["is_baseline"]:
        _update_model(key, config, workspace, score, is_abnormal)
    is_new_normal = not (is_extreme or moment["is_late"]) and track_disturbance(key, config, workspace, is_abnormal)
    if is_new_normal:
        accept_new_normal(key, config, workspace)
    track_incident(key, config, workspace, verdict, detail, is_new_normal)
    if key["record_count"] >= key["next_rebuild"] and key["stored_count"] > 1 and not key["is_baseline"]:
        rebuild_model(key, config, workspace)
