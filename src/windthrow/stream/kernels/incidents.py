"""Groups alerts into incidents. An incident stays open while a field that alerted deviates from its earlier level."""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.scoring.random import draw_bits
from windthrow.stream.batch import NO_TIME
from windthrow.stream.kernels.clock import set_mark
from windthrow.stream.kernels.disturbances import has_recovered
from windthrow.stream.kernels.model.window import INCIDENT_STREAM
from windthrow.stream.kernels.results import NEW_NORMAL, OPENED, RECOVERED
from windthrow.stream.state.accessors import get_fields
from windthrow.stream.state.layout import BOUND


@no_alloc_kernel
def is_resent(key: np.void, workspace: np.void) -> bool:
    """Whether a record from the past falls within the key's latest incident, which has therefore reported it."""
    time, last_time = workspace["time"], key["last_activity_time"]
    is_past = workspace["moment"]["is_late"] or (time < last_time and not key["incident"]["id"])
    return (
        is_past and NO_TIME < key["incident"]["opened_at"] <= time <= last_time and key["last_activity"]["record"] > 0
    )


@no_alloc_kernel
def _add_alert(key: np.void, workspace: np.void, verdict: np.void, evidence: np.void) -> None:
    incident = key["incident"]
    if not incident["id"]:
        # With the time and value mixed in, a key that was evicted and came back does not repeat its ids.
        seed = draw_bits(draw_bits(key["seed"], INCIDENT_STREAM), key["record_count"])
        bits = draw_bits(draw_bits(seed, workspace["time"]), int(np.float64(evidence["value"]).view(np.int64)))
        incident["id"], incident["opened_at"] = np.int64(bits >> np.uint64(1)) | 1, workspace["time"]
        incident["alert_count"], incident["peak_severity"], key["last_activity_time"] = 0, -1.0, workspace["time"]
        verdict["transition"] = OPENED
    if verdict["severity"] > incident["peak_severity"]:
        incident["peak_severity"], incident["field"] = verdict["severity"], evidence["field"]
    incident["alert_count"] += 1
    verdict["incident"] = incident["id"]


@no_alloc_kernel
def track_incident(
    key: np.void, config: np.void, workspace: np.void, verdict: np.void, detail: np.void, is_new_normal: bool
) -> None:
    incident, fields, moment = key["incident"], get_fields(key), workspace["moment"]
    if verdict["alert"]:
        _add_alert(key, workspace, verdict, detail["evidence"][0])
    elif not incident["id"]:
        return
    is_active = verdict["alert"] or workspace["reading"]["has_repeat"]
    for index in range(len(fields)):
        field = fields[index]
        is_active |= field["alert_count"] > 0 and field["is_deviating"] and not np.isnan(field["signal"])
    if is_active:
        set_mark(key["last_activity"], moment)
        if not moment["is_late"]:
            key["last_activity_time"] = max(key["last_activity_time"], workspace["time"])
    if is_new_normal and not (verdict["alert"] and detail["evidence"][0]["reason"] == BOUND):
        verdict["transition"] |= NEW_NORMAL
    elif not is_active and has_recovered(key, config, moment, key["last_activity"]):
        verdict["transition"] |= RECOVERED
    if verdict["transition"]:
        copy = detail["incident"]
        copy["id"], copy["opened_at"] = incident["id"], incident["opened_at"]
        copy["alert_count"] = incident["alert_count"]
        copy["peak_severity"], copy["field"] = incident["peak_severity"], incident["field"]
    if verdict["transition"] > OPENED:
        incident["id"] = 0
        for index in range(len(fields)):
            fields[index]["alert_count"] = 0
