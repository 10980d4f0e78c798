"""Builds output records from verdicts."""

import math
from base64 import b64encode
from typing import Any, NamedTuple

from windthrow.inputs.decoded import DecodedBatch
from windthrow.inputs.text import truncate_text
from windthrow.outputs.formatting import format_kafka_timestamp, format_time
from windthrow.outputs.incidents import IncidentView
from windthrow.outputs.records import Alert, DeadLetter, FieldEvidence, IncidentUpdate, Source
from windthrow.outputs.redaction import Redactor
from windthrow.stream.batch import NO_TIME
from windthrow.stream.verdicts import Incident, Verdicts, format_incident_id, get_severity_level

# A category may be megabytes long. Evidence goes into pages and notifications; `record` has the whole text.
_MAX_CATEGORY_LENGTH = 200


class Origin(NamedTuple):
    """A Kafka message's position and timestamp, and the consumer group that read it."""

    source: Source
    timestamp: int
    group: str

    def to_dict(self) -> dict[str, Any]:
        return {"group": self.group, "source": self.source, "logged_at": format_kafka_timestamp(self.timestamp)}


def build_alert(
    decoded: DecodedBatch, row: int, verdicts: Verdicts, verdict_row: int, origin: Origin, redactor: Redactor
) -> Alert:
    """`verdict_row` is the index of `row` in `verdicts`, which may cover only a part of `decoded`."""
    return Alert(
        **origin.to_dict(),
        key=decoded.batch.get_key(row) or None,
        time=format_time(decoded.batch.times[row]),
        score=_replace_nan(verdicts.score[verdict_row]),
        p_value=_replace_nan(verdicts.p_value[verdict_row]),
        density_ratio=_replace_nan(verdicts.density_ratio[verdict_row]),
        severity=get_severity_level(verdicts.severity[verdict_row]),
        incident=format_incident_id(verdicts.incident[verdict_row]),
        fields=build_field_evidence(decoded, row, verdicts, verdict_row, redactor),
        record=redactor.redact_record(decoded.get_record(row), decoded.batch.get_key(row)),
    )


def build_field_evidence(
    decoded: DecodedBatch, row: int, verdicts: Verdicts, verdict_row: int, redactor: Redactor
) -> list[FieldEvidence]:
    fields = []
    for evidence in verdicts.explain(verdict_row):
        value: float | str | None = evidence.value
        if value is None and (category := decoded.get_field_value(row, evidence.name)) is not None:
            value = truncate_text(str(category), _MAX_CATEGORY_LENGTH)
        value = redactor.redact_evidence(evidence.name, value, decoded.batch.get_key(row))
        fields.append(FieldEvidence(**evidence._asdict() | {"value": value}))
    return fields


def build_anomaly_update(
    incident: Incident, key: str, origin: Origin, reason: Any = None, time: int = NO_TIME
) -> IncidentUpdate:
    return _build_update(IncidentView.from_detector(incident, origin.source.topic, key), origin, reason, time)


def build_silence_update(incident: str, opened_at: int, key: str, origin: Origin, reason: Any = None) -> IncidentUpdate:
    return _build_update(IncidentView.from_silence(incident, opened_at, origin.source.topic, key), origin, reason)


def build_dead_letter(key: bytes | None, value: bytes, reason: str, origin: Origin, redactor: Redactor) -> DeadLetter:
    return DeadLetter(**origin.to_dict(), value_size=len(value), **describe_rejection(key, value, reason, redactor))


def describe_rejection(key: bytes | None, value: bytes | None, reason: str, redactor: Redactor) -> dict[str, Any]:
    """The fields that the dead letters of the service and of a scan share."""
    redacted_key, redacted_value = (part and redactor.redact_message(part) for part in (key, value))
    return {
        "reason": redactor.redact_reason(reason, value or b""),
        "key_base64": None if redacted_key is None else b64encode(redacted_key).decode(),
        "value_base64": None if redacted_value is None else b64encode(redacted_value).decode(),
        "redacted": (redacted_key, redacted_value) != (key, value),
    }


def _build_update(incident: IncidentView, origin: Origin, reason: Any, event_time: int = NO_TIME) -> IncidentUpdate:
    """The incident's resolution if there is a `reason`, and otherwise its opening."""
    time = format_time(event_time) or format_kafka_timestamp(origin.timestamp)
    return IncidentUpdate(
        **origin.to_dict(),
        incident=incident.id,
        kind=incident.kind,
        status="resolved" if reason else "opened",
        reason=reason,
        key=incident.key or None,
        time=time,
        opened_at=incident.opened_at or (None if reason else time),
        alerts=incident.alert_count,
        severity=incident.severity,
        field=incident.field,
    )


def _replace_nan(number: float) -> float | None:
    return None if math.isnan(number) else float(number)
