"""The open and recently resolved incidents of a worker's partitions, for the live page and the notifications."""

from collections import deque
from collections.abc import Callable, Sequence
from threading import Lock

from windthrow.outputs.incidents import AlertSummary, IncidentView
from windthrow.outputs.records import Alert, IncidentUpdate
from windthrow.service.observer import Observer

MAX_RESOLVED_INCIDENTS = 500


class IncidentStore(Observer):
    def __init__(self, on_change: Callable[[IncidentView, int, Alert | IncidentUpdate | None], None]) -> None:
        self._on_change, self._lock = on_change, Lock()
        self._open: dict[tuple[str, int], dict[str, IncidentView]] = {}
        self._resolved: deque[IncidentView] = deque(maxlen=MAX_RESOLVED_INCIDENTS)

    def get_incidents(self) -> tuple[list[IncidentView], list[IncidentView]]:
        """The open incidents, and the resolved ones, newest first. Thread-safe."""
        with self._lock:
            return [*incidents.values() for incidents in self._open.values()], list(self._resolved)

    def on_partition_restored(self, topic: str, partition: int, incidents: Sequence[IncidentView], _: object) -> None:
        with self._lock:
            self._open[topic, partition] = {incident.id: incident for incident in incidents if not incident.resolution}
        for incident in incidents:
            self._on_change(incident, partition, None)

    def on_commit(self, topic: str, partition: int, alerts: Sequence[Alert], updates: Sequence[IncidentUpdate]) -> None:
        changes: dict[str, tuple[IncidentView, Alert | IncidentUpdate]] = {}
        with self._lock:
            incidents = self._open.setdefault((topic, partition), {})
            for update in updates:
                incidents.setdefault(update.incident, IncidentView.from_update(update))
                changes[update.incident] = incidents[update.incident], update
            for alert in alerts:
                if incident := incidents.get(alert.incident):
                    incidents[alert.incident] = incident = incident.add_alert(AlertSummary.from_alert(alert))
                    changes[alert.incident] = incident, alert
            for update in updates:
                if update.reason and (incident := incidents.pop(update.incident, None)):
                    self._resolved.appendleft(incident := incident.apply_resolution(update))
                    changes[update.incident] = incident, update
        for incident, cause in changes.values():
            self._on_change(incident, partition, cause)

    def on_partition_released(self, topic: str, partition: int) -> None:
        with self._lock:
            self._open.pop((topic, partition), None)
