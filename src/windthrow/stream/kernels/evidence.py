"""Selects the fields that an alert names, subject to the rules, and computes its severity."""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.stream.kernels.fields.residuals import set_expected_range
from windthrow.stream.kernels.results import MAX_EVIDENCE
from windthrow.stream.state.accessors import get_fields, is_declared_counter
from windthrow.stream.state.layout import BOUND, CATEGORY, FROZEN, VOLATILITY, Role

# An unseen category or a frozen value has no magnitude, and is graded as this relative change.
_NOMINAL_CHANGE = 0.25
# The factor on the severity of a value that is exactly at its limit. It approaches 1 further out.
_MIN_CONFIDENCE = 0.5
# A violated bound ranks above all other evidence, except a value past `MAX_MAGNITUDE`.
_BOUND_RATIO = 1e60
# A run of exceedances alerts this often, and then only when it grows by this factor. This many records end a run.
_MAX_RUN_ALERTS, _ESCALATION, _RUN_PAUSE = 4.0, 1.5, 8


@no_alloc_kernel
def _get_value(field: np.void) -> float:
    """The value for rules and alerts: the signal, or the cell if the field is not yet scored or the cell is extreme."""
    is_unscored = np.isnan(field["signal"]) and (field["role"] != Role.COUNTER or field["deviation_ratio"] > 0)
    return field["cell"] if is_unscored and not field["is_text"] else field["signal"]


@no_alloc_kernel
def violates_bound(field: np.void) -> bool:
    rule, value = field["rule"], _get_value(field)
    lacks_rate = field["role"] == Role.UNDECIDED and is_declared_counter(field)
    is_outside = value < rule["lower_bound"] or value > rule["upper_bound"]
    return is_outside and not lacks_rate and field["role"] != Role.CATEGORY


@no_alloc_kernel
def _passes_rule(field: np.void) -> bool:
    rule, midpoint = field["rule"], (field["expected_low"] + field["expected_high"]) / 2
    deviation = _get_value(field) - midpoint
    if field["reason"] in (FROZEN, CATEGORY) or np.isnan(deviation):
        return True
    if field["reason"] != VOLATILITY and deviation * rule["direction"] < 0:
        return False
    return abs(deviation) >= max(rule["min_deviation"], rule["min_relative_deviation"] * abs(midpoint))


@no_alloc_kernel
def _is_repeat(field: np.void, key: np.void, moment: np.void) -> bool:
    """Whether the open incident has reported this deviation enough. If not, the field's alert is counted.

    Records that have no time and no order are separate events, so each of them alerts.
    """
    pause, field["last_exceedance"] = moment["record"] - field["last_exceedance"], moment["record"]
    is_lasting, ratio = field["is_lasting"], field["deviation_ratio"]
    if not key["incident"]["id"] or not field["alert_count"] or (pause > _RUN_PAUSE and not is_lasting):
        field["alert_count"], field["peak_ratio"] = 0, 0.0
    is_reported = field["alert_count"] >= (1 if is_lasting else _MAX_RUN_ALERTS)
    is_ordered = is_lasting or moment["is_timed"] or key["is_serial"]
    if is_reported and is_ordered and ratio <= _ESCALATION * field["peak_ratio"]:
        return True
    field["alert_count"], field["peak_ratio"] = field["alert_count"] + 1, max(field["peak_ratio"], ratio)
    return False


@no_alloc_kernel
def compute_severity(evidence: np.void) -> float:
    """From 0 to 1, mainly by the change relative to the expected value: 200 to 201 is low at any confidence."""
    low, high = evidence["expected_low"], evidence["expected_high"]
    if evidence["reason"] == BOUND or evidence["deviation_ratio"] > _BOUND_RATIO:
        return 1.0
    change = _NOMINAL_CHANGE
    if evidence["reason"] not in (FROZEN, CATEGORY):
        midpoint = (low + high) / 2
        change = abs(evidence["value"] - midpoint) / max(abs(midpoint), high - low, 1e-200)
    confidence = 1 - (1 - _MIN_CONFIDENCE) / evidence["deviation_ratio"]
    return confidence * np.sqrt(change / (1 + change))


@no_alloc_kernel
def collect_evidence(key: np.void, workspace: np.void, is_verified: bool, evidence: np.ndarray) -> int:
    """Fill `evidence` in order of decreasing `deviation_ratio`, and return its count. 0 means no alert."""
    fields, count = get_fields(key), 0
    for index in range(len(fields)):
        field = fields[index]
        reason, ratio = field["reason"], field["deviation_ratio"]
        if field["rule"]["mute"]:
            continue
        if is_verified and ratio > 0 and reason <= FROZEN:
            set_expected_range(field)
        low, high = field["expected_low"], field["expected_high"]
        if violates_bound(field):
            reason, ratio = BOUND, _BOUND_RATIO
            low, high = field["rule"]["lower_bound"], field["rule"]["upper_bound"]
        elif not (is_verified and ratio > 0 and _passes_rule(field)):
            continue
        elif _is_repeat(field, key, workspace["moment"]):
            workspace["reading"]["has_repeat"] = True
            continue
        rank = count
        while rank and evidence[rank - 1]["deviation_ratio"] < ratio:
            if rank < MAX_EVIDENCE:
                evidence[rank] = evidence[rank - 1]
            rank -= 1
        if rank < MAX_EVIDENCE:
            entry = evidence[rank]
            entry["field"], entry["value"], entry["role"] = field["name_hash"], _get_value(field), field["role"]
            entry["expected_low"], entry["expected_high"] = low, high
            entry["reason"], entry["deviation_ratio"] = reason, ratio
        count = min(count + 1, MAX_EVIDENCE)
    return count
