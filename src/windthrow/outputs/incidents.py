"""The view model of an incident, which pages, reports and notifications share."""

from collections.abc import Sequence
from typing import NamedTuple

from windthrow.outputs.formatting import SILENCE_TEXT, format_explanation, format_kafka_timestamp, format_time
from windthrow.outputs.records import Alert, FieldEvidence, IncidentUpdate
from windthrow.settings.operations import OperationsSettings
from windthrow.settings.severity import SEVERITIES
from windthrow.stream.verdicts import Incident, format_incident_id, get_severity_level

_SILENCE_SEVERITY = "high"


class AlertSummary(NamedTuple):
    """The displayed attributes of an alert, from a topic or from a file."""

    time: str | None
    location: str
    severity: str
    p_value: float | None
    density_ratio: float | None
    fields: Sequence[FieldEvidence]

    @classmethod
    def from_alert(cls, alert: Alert) -> AlertSummary:
        location = f"{alert.source.topic}[{alert.source.partition}] offset {alert.source.offset}"
        time = alert.time or alert.logged_at
        return cls(time, location, alert.severity, alert.p_value, alert.density_ratio, alert.fields)


class IncidentView(NamedTuple):
    id: str
    kind: str
    topic: str
    key: str
    severity: str
    field: str | None
    opened_at: str | None
    alert_count: int = 0
    peak_alert: AlertSummary | None = None
    """The first of its most severe alerts. None for a silence, and for a restored incident until it alerts again."""
    resolved_at: str | None = None
    resolution: str | None = None
    """The reason for which it resolved; None while it is open."""

    @classmethod
    def from_detector(cls, incident: Incident, topic: str, key: str) -> IncidentView:
        incident_id, severity = format_incident_id(incident.id), get_severity_level(incident.peak_severity)
        opened_at = format_time(incident.opened_at)
        return cls(incident_id, "anomaly", topic, key, severity, incident.field, opened_at, incident.alerts)

    @classmethod
    def from_silence(cls, incident_id: str, opened_at_ms: int, topic: str, key: str) -> IncidentView:
        return cls(incident_id, "silence", topic, key, _SILENCE_SEVERITY, None, format_kafka_timestamp(opened_at_ms))

    @classmethod
    def from_update(cls, update: IncidentUpdate) -> IncidentView:
        topic, key = update.source.topic, update.key or ""
        view = cls(update.incident, update.kind, topic, key, update.severity, update.field, update.opened_at)
        return view.apply_resolution(update) if update.reason else view

    @property
    def identity(self) -> tuple[str, str]:
        return self.topic, self.id

    @property
    def severity_rank(self) -> int:
        return SEVERITIES.index(self.severity)

    @property
    def explanation(self) -> str:
        if self.kind == "silence":
            return SILENCE_TEXT
        return format_explanation(self.peak_alert.fields) if self.peak_alert else f"{self.field} is anomalous"

    def add_alert(self, alert: AlertSummary) -> IncidentView:
        """Return a copy that counts `alert`, and has it as `peak_alert` if it is the most severe."""
        view, rank = self._replace(alert_count=self.alert_count + 1), SEVERITIES.index(alert.severity)
        if rank < self.severity_rank or (rank == self.severity_rank and self.peak_alert):
            return view
        return view._replace(severity=alert.severity, field=alert.fields[0].name, peak_alert=alert)

    def apply_resolution(self, update: IncidentUpdate) -> IncidentView:
        return self._replace(alert_count=update.alerts, resolved_at=update.time, resolution=update.reason)


def should_notify(incident: IncidentView, settings: OperationsSettings) -> bool:
    """Whether `settings` select `incident` for the receivers. The service and `scan_incidents` both decide by this."""
    return incident.severity_rank >= SEVERITIES.index(settings.feed_severity)
